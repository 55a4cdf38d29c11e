"""The multilevel estimates that some samples of the slabs give, from whole tensors."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from certmc.exact.correlations import along_space, inside, line
from certmc.exact.gauge import ahead, trace


def _operators(
    samples: np.ndarray, boundaries: Sequence[int], axis: int, distance: int
) -> list[np.ndarray]:
    """For each slab and site of space, the mean of A^* (x) B, as an N^2 by N^2 matrix."""
    dimension, colours, found = samples.shape[-3], samples.shape[-1], []
    for start, end in itertools.pairwise(boundaries):
        near = line(samples[..., start:end, :, :, :], dimension - 1, end - start)[..., 0, :, :]
        far = ahead(near, dimension - 1, axis, distance)
        tensor = np.einsum("s...ab,s...cd->...acbd", near.conj(), far) / len(samples)
        found.append(tensor.reshape(*tensor.shape[:-4], colours**2, colours**2))
    return found


def estimates(
    samples: np.ndarray,
    wraps: Sequence[bool],
    boundaries: Sequence[int],
    distance: int,
    times: Sequence[int],
) -> tuple[float, list[float]]:
    """The Polyakov correlator, and a Wilson loop for each time, between any two boundaries."""
    axes, duration, colours = len(wraps) - 1, samples.shape[-4], samples.shape[-1]
    slabs, pairs = len(boundaries) - 1, []
    ends = [*boundaries, *(each + duration for each in boundaries[1:] if wraps[-1])]
    loops: dict[int, list[np.ndarray]] = {time: [] for time in times}
    for axis, steps in enumerate(along_space(axes, distance)):
        operators = _operators(samples, boundaries, axis, distance)
        pairs.append(inside(trace(functools.reduce(np.matmul, operators)).real, wraps[:-1], steps))
        across = line(samples[0], axis, distance)
        across = across.reshape(*across.shape[:-2], 1, colours**2)
        for start in range(slabs):
            carried = across[..., ends[start], :, :]
            for top in range(start + 1, min(start + slabs + 1, len(ends))):
                carried = carried @ operators[(top - 1) % slabs]
                if (time := ends[top] - ends[start]) in loops:
                    closed = carried * across[..., ends[top] % duration, :, :].conj()
                    traces = closed.real.sum(axis=(-2, -1)) / colours
                    loops[time].append(inside(traces, wraps[:-1], steps))
    means = [float(np.concatenate(each).mean()) for each in (pairs, *loops.values())]
    return means[0], means[1:]
