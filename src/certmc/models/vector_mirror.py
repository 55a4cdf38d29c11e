"""Reflections of vector spins in a hyperplane, for cluster moves."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, portable
from certmc.models.vector_fields import Components, count_of
from certmc.rng.continuous import Addresses, direction
from certmc.rng.draws import Source, integer, next_address

if TYPE_CHECKING:
    from certmc.models.vector import Vector

# Where the hyperplane's normal may point: anywhere, across the last axis, or along it.
_ANYWHERE, _ACROSS, _ALONG = range(3)


class VectorMirror(NamedTuple):
    components: Components
    values: Pointer
    normal: Pointer  # then twice the exchange of the component along it
    sorts: Pointer  # of normal, which are equally likely
    sort_count: int
    anisotropy: float
    field: float  # times beta, as is the next
    single_ion: float

    @classmethod
    def of(cls, model: "Vector", values: np.ndarray) -> "VectorMirror":
        """Anisotropic exchange is kept only by normals across the last axis, or along it.

        Where any normal will do, those that keep the single-site terms are mixed in, since a large
        cluster is otherwise seldom accepted.
        """
        sorts = [_ANYWHERE] + [_ACROSS] * model.has_site_terms + [_ALONG] * bool(model.single_ion)
        if model.anisotropy != 1:
            sorts = [_ACROSS, _ALONG]
        beta = float(model.inverse_temperature)
        return cls(
            Components.of(model.components),
            values,
            aligned_zeros(model.components + 1, np.float64),
            np.array(sorts, np.int64),
            len(sorts),
            float(model.anisotropy),
            beta * model.field,
            beta * model.single_ion,
        )

    @staticmethod
    def choose(mirror: "VectorMirror", source: Source, _seed: int) -> None:
        components, normal = count_of(mirror.components), mirror.normal
        sort = mirror.sorts[integer(source, mirror.sort_count) if mirror.sort_count > 1 else 0]
        free = components - (sort == _ACROSS)
        for index in range(components):
            normal[index] = 0.0
        if sort == _ALONG or free == 1:
            normal[free - 1] = 1.0
        else:
            direction(Addresses(source, next_address(source), 1, 0.0), 0, free, normal)
        normal[components] = 2.0 * mirror.anisotropy if sort == _ALONG else 2.0

    @staticmethod
    def pair(mirror: "VectorMirror", site: int, other: int) -> float:
        last = count_of(mirror.components) - 1
        first, second = _spin(mirror, site), _spin(mirror, other)
        result: float = mirror.anisotropy * first[last] * second[last]
        for index in range(last):
            result += first[index] * second[index]
        return result

    @staticmethod
    def gap(mirror: "VectorMirror", site: int, other: int) -> float:
        exchange: float = mirror.normal[count_of(mirror.components)]
        return exchange * (_projection(mirror, site) * _projection(mirror, other))

    @staticmethod
    def own_change(mirror: "VectorMirror", site: int) -> float:
        last = count_of(mirror.components) - 1
        old = _spin(mirror, site)[last]
        shift = -2.0 * _projection(mirror, site) * mirror.normal[last]
        return float(shift * (mirror.field + mirror.single_ion * (2.0 * old + shift)))

    @staticmethod
    def reflect(mirror: "VectorMirror", site: int) -> None:
        spin, twice, square = _spin(mirror, site), 2.0 * _projection(mirror, site), 0.0
        for index in range(count_of(mirror.components)):
            square += spin[index] * spin[index]
        # One step of Newton's method stops rounding errors in the length from adding up.
        scale = 1.5 - 0.5 * square
        for index in range(count_of(mirror.components)):
            spin[index] = scale * (spin[index] - twice * mirror.normal[index])


@portable
def _spin(mirror: VectorMirror, site: int) -> Pointer:
    return offset(mirror.values, site * count_of(mirror.components))


@portable
def _projection(mirror: VectorMirror, site: int) -> float:
    spin = _spin(mirror, site)
    result: float = spin[0] * mirror.normal[0]
    for index in range(1, count_of(mirror.components)):
        result += spin[index] * mirror.normal[index]
    return result
