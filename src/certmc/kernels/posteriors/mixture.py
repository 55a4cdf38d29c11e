"""A mixture of Student distributions, as a compiled density."""

import math
from typing import NamedTuple

import numpy as np

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import pointer_at
from certmc.compute.memory import aligned_zeros
from certmc.compute.real_functions import logarithm
from certmc.compute.reals import read, total, write, zero_lanes
from certmc.compute.routine import Pointer, Routine, routine
from certmc.kernels.posteriors.arrays import in_lanes
from certmc.models.posteriors.limits import MOST_COMPONENTS
from certmc.surrogates.posteriors.frozen import Frame, Mixture

_LANES = MOST_COMPONENTS


class _Mixture(NamedTuple):
    """A component to a lane."""

    size: int
    components: int
    means: Pointer
    inverses: Pointer  # lower triangles, over the root of the degrees of freedom
    constants: Pointer
    powers: Pointer
    whitened: Pointer
    shares: Pointer


@routine
def _mixture(data: _Mixture, address: int, gradient_address: int) -> float:
    point, like = pointer_at(address, np.float64), zero_lanes(_LANES)
    radii, entry = like + 1.0, 0
    for row in range(data.size):
        whitened = like
        for column in range(row + 1):
            gap = point[column] - read(data.means, _LANES * column, like)
            whitened += read(data.inverses, entry, like) * gap
            entry += _LANES
        write(data.whitened, _LANES * row, whitened)
        radii += whitened * whitened
    powers = read(data.powers, 0, like)
    write(data.shares, 0, read(data.constants, 0, like) - powers * logarithm(radii))
    largest, whole = -np.inf, 0.0
    for lane in range(data.components):
        largest = max(largest, data.shares[lane])
    for lane in range(data.components):
        data.shares[lane] = decay(data.shares[lane] - largest)
        whole += data.shares[lane]
    if gradient_address:
        gradient, entry = pointer_at(gradient_address, np.float64), 0
        pulls = read(data.shares, 0, like) * powers / radii * (-2.0 / whole)
        for row in range(data.size):
            gradient[row], pull = 0.0, pulls * read(data.whitened, _LANES * row, like)
            for column in range(row + 1):
                gradient[column] += total(pull * read(data.inverses, entry, like))
                entry += _LANES
    return float(largest + logarithm(whole))


def mixture_density(mixture: Mixture) -> Routine:
    (count, size), freedoms = mixture.means.shape, mixture.freedoms
    inverses = [
        Frame(mean, factor).inverse()[np.tril_indices(size)] / math.sqrt(freedom)
        for mean, factor, freedom in zip(mixture.means, mixture.factors, freedoms, strict=True)
    ]
    constants = np.log(mixture.weights) - size / 2 * np.log(math.pi * freedoms)
    constants -= np.log(np.diagonal(mixture.factors, 0, 1, 2)).sum(axis=1)
    constants += [math.lgamma((each + size) / 2) - math.lgamma(each / 2) for each in freedoms]
    tables = mixture.means, np.array(inverses), constants, (freedoms + size) / 2
    means, *others = (in_lanes(each, _LANES) for each in tables)
    room = aligned_zeros(_LANES * size, np.float64), aligned_zeros(_LANES, np.float64)
    return _mixture.bind(_Mixture(size, count, means, others[0], others[1], others[2], *room))
