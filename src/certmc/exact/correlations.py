"""Correlators and loops of one configuration, straight from their definitions.

The last axis of the lattice is time. Means leave out whatever would cross an open boundary.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from certmc.exact.gauge import ahead, dagger, polyakov_lines, trace


def inside(terms: np.ndarray, wraps: Sequence[bool], steps: Sequence[int]) -> np.ndarray:
    """The terms at those sites from which the steps stay on the lattice."""
    kept = (
        slice(None) if periodic else slice(max(0, -step), side - max(0, step))
        for side, periodic, step in zip(terms.shape, wraps, steps, strict=True)
    )
    return terms[tuple(kept)].ravel()


def _products(field: np.ndarray, wraps: Sequence[bool], steps: Sequence[int]) -> np.ndarray:
    shifted = np.roll(field, np.negative(steps), tuple(range(field.ndim)))
    return inside((field.conj() * shifted).real, wraps, steps)


def propagator(phi: np.ndarray, wraps: Sequence[bool], steps: Sequence[int]) -> float:
    """Over both signs of each step."""
    mirrored = itertools.product(*({each, -each} for each in steps))
    return float(np.mean([_products(phi, wraps, each) for each in mirrored]))


def slice_correlator(phi: np.ndarray, wraps: bool, time: int) -> float:
    slices = phi.reshape(-1, phi.shape[-1])
    return float(_products(slices.sum(axis=0), [wraps], [time]).mean() / len(slices))


def along_space(dimension: int, distance: int) -> list[list[int]]:
    return [[distance * (at == axis) for at in range(dimension)] for axis in range(dimension)]


def polyakov_correlator(links: np.ndarray, wraps: Sequence[bool], distance: int) -> float:
    lines, steps = polyakov_lines(links), along_space(len(wraps) - 1, distance)
    return float(np.concatenate([_products(lines, wraps[:-1], each) for each in steps]).mean())


def line(links: np.ndarray, axis: int, length: int) -> np.ndarray:
    """The product of so many links along an axis, from each site."""
    own, dimension = links[..., axis, :, :], links.shape[-3]
    return functools.reduce(np.matmul, (ahead(own, dimension, axis, at) for at in range(length)))


def wilson_loop(
    links: np.ndarray,
    wraps: Sequence[bool],
    distance: int,
    time: int,
    starts: Sequence[int] | None = None,
) -> float:
    """Of the loops that start at the given times; by default, of all."""
    dimension, loops = len(wraps), []
    upright = line(links, dimension - 1, time)
    for axis, steps in enumerate(along_space(dimension - 1, distance)):
        across = line(links, axis, distance)
        one_way = across @ ahead(upright, dimension, axis, distance)
        other_way = upright @ ahead(across, dimension, dimension - 1, time)
        traces = trace(one_way @ dagger(other_way)).real
        if starts is None:
            loops.append(inside(traces, wraps, [*steps, time]))
        else:
            loops.append(inside(traces[..., starts], wraps, [*steps, 0]))
    return float(np.concatenate(loops).mean())
