"""Unit cells, and the neighbour shells that follow from them."""

import functools
import itertools
import math
from typing import NamedTuple, TypeAlias

import numpy as np

Point: TypeAlias = tuple[int, ...]  # a cell offset on each axis, then the site within the cell
Motif: TypeAlias = tuple[Point, ...]


class Cell(NamedTuple):
    vectors: tuple[tuple[float, ...], ...]
    basis: tuple[tuple[float, ...], ...]  # in units of the vectors


_HEXAGONAL = ((1.0, 0.0), (-0.5, math.sqrt(3) / 2))  # 120 degrees apart, so (1, 1) is a neighbour
_CELLS = {
    "triangular": Cell(_HEXAGONAL, ((0, 0),)),
    "honeycomb": Cell(_HEXAGONAL, ((0, 0), (2 / 3, 1 / 3))),
    "kagome": Cell(_HEXAGONAL, ((0, 0), (1 / 2, 0), (1 / 2, 1 / 2))),
}
DIMENSIONS = {"chain": 1, "square": 2, "cubic": 3} | dict.fromkeys(_CELLS, 2)


def unit_cell(kind: str, dimension: int) -> Cell:
    identity = tuple(map(tuple, np.eye(dimension).tolist()))
    return _CELLS.get(kind) or Cell(identity, ((0,) * dimension,))


@functools.cache
def shell_motifs(cell: Cell, shell: int) -> tuple[Motif, ...]:
    """The bonds at the `shell`-th smallest distance, each once for a cell."""
    dimension = len(cell.vectors)
    reach = shell if dimension < 3 else min(shell, 3)  # which holds the first twelve shells
    offsets = np.array(list(itertools.product(range(-reach, reach + 1), repeat=dimension)))
    by_distance: dict[float, list[Motif]] = {}
    for start, end in itertools.product(range(len(cell.basis)), repeat=2):
        apart = (offsets + np.subtract(cell.basis[end], cell.basis[start])) @ np.array(cell.vectors)
        distances = np.round((apart**2).sum(axis=1), 9)
        origin = (0,) * dimension + (start,)
        for step, distance in zip(offsets.tolist(), distances.tolist(), strict=True):
            if (*step, end) > origin:
                by_distance.setdefault(distance, []).append((origin, (*step, end)))
    return tuple(by_distance[sorted(by_distance)[shell - 1]])


def plaquette_motifs(cell: Cell) -> tuple[Motif, ...]:
    """The elementary squares. Only lattices with right angles have any."""
    if cell.vectors == _HEXAGONAL:
        return ()
    axes = np.eye(len(cell.vectors), len(cell.vectors) + 1, dtype=int)
    return tuple(
        tuple(tuple(corner.tolist()) for corner in (0 * first, first, first + second, second))
        for first, second in itertools.combinations(axes, 2)
    )
