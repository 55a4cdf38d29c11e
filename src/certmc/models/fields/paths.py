"""An action of small Wilson loops, S = -sum of coupling times Re tr W / N, as a theory."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from certmc.compute.intrinsics import offset, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import zero_lanes
from certmc.compute.routine import Pointer, portable
from certmc.compute.tracing import traced
from certmc.lattices.tiling import Tiling
from certmc.models.fields import groups
from certmc.models.fields.groups import Group, Value
from certmc.models.fields.wilson import ROOM, Wilson, link_at, own_link

Path: TypeAlias = tuple[int, ...]  # of steps: n goes forwards along axis n - 1, and -n backwards

# Each stands for every loop that the lattice's symmetries make of it.
SHAPES: dict[str, Path] = {
    "plaquette": (1, 2, -1, -2),
    "rectangle": (1, 1, 2, -1, -1, -2),
    "square": (1, 1, 2, 2, -1, -1, -2, -2),
    "chair": (1, 2, -1, 3, -2, -3),
    "twist": (1, 2, 3, -1, -2, -3),
}
LINES = "polyakov", "winding"  # straight round the last axis, and round each of the others


def loops_of(name: str, tiling: Tiling) -> list[Path]:
    """The loops of one kind that start at a site with a step forwards. Each link has its own."""
    axes = range(1, len(tiling.shape) + 1)
    if name in LINES:
        chosen = axes[-1:] if name == "polyakov" else axes[:-1]
        return [(axis,) * tiling.shape[axis - 1] for axis in chosen if tiling.wraps[axis - 1]]
    return sorted({each for each in _images(SHAPES[name], axes) if each[0] > 0})


def _images(shape: Path, axes: Sequence[int]) -> Iterator[Path]:
    for chosen in itertools.permutations(axes, max(shape)):
        for signed in itertools.product(*((each, -each) for each in chosen)):
            forth = tuple(signed[abs(step) - 1] * (1 if step > 0 else -1) for step in shape)
            for path in (forth, tuple(-step for step in reversed(forth))):
                yield from (path[at:] + path[:at] for at in range(len(path)))


@traced
def _times_inverse(group: Group, left: Value, right: Value) -> Value:
    return group.element(left).chained(group.element(right).dagger()).reals


class Paths(NamedTuple):
    links: Wilson  # for its table of neighbours
    firsts: Pointer  # by direction: where its staples start
    bounds: Pointer  # by staple: where its steps start
    steps: Pointer  # rows: the link's displacement, its direction, and whether it is run backwards
    couplings: Pointer  # by staple

    @classmethod
    def of(cls, theory: Wilson, tiling: Tiling, couplings: Mapping[str, float]) -> "Paths":
        hops, *tables, names = _tables(tiling, tuple(couplings))
        weights = np.array([couplings[name] for name in names], float)
        return cls(theory._replace(hops=hops), *tables, weights)  # type: ignore[call-arg]

    @staticmethod
    def blank(theory: "Paths") -> Value:
        return groups.zero(theory.links.group)

    @staticmethod
    def variables_of(theory: "Paths") -> int:
        return theory.links.dimension

    @staticmethod
    def surroundings(theory: "Paths", field: Pointer, tile: int, mu: int) -> Value:
        return _staples(theory, field, tile, mu, False)

    @staticmethod
    def force(theory: "Paths", link: Value, staples: Value) -> Value:
        return groups.gradient(theory.links.group, link, staples)

    @staticmethod
    def sums(theory: "Paths", field: Pointer, tile: int) -> Value:
        action = zero_lanes(WIDTH)
        for mu in range(theory.links.dimension):
            link, staples = (
                own_link(theory.links, field, tile, mu),
                _staples(theory, field, tile, mu, True),
            )
            action -= groups.product_trace(theory.links.group, link, staples)[0]
        return (action,)


@portable
def _staples(theory: Paths, field: Pointer, tile: int, mu: int, shared: bool) -> Value:
    """If `shared`, each loop is divided among its links."""
    group, spare = theory.links.group, scratch(ROOM, np.float64)
    total = groups.zero(group)
    for staple in range(theory.firsts[mu], theory.firsts[mu + 1]):
        product, first, end = (
            groups.identity(group),
            theory.bounds[staple],
            theory.bounds[staple + 1],
        )
        for step in range(first, end):
            row = offset(theory.steps, 3 * step)
            link = link_at(theory.links, field, tile, row[0], row[1], spare)
            product = (
                _times_inverse(group, product, link)
                if row[2]
                else groups.times(group, product, link)
            )
        share = 1.0 / (end - first + 1) if shared else 1.0
        total = groups.added(total, share * theory.couplings[staple], product)
    return total


@functools.lru_cache(maxsize=32)
def _tables(tiling: Tiling, names: tuple[str, ...]) -> tuple[Any, ...]:
    staples = sorted((path, name) for name in names for path in loops_of(name, tiling))
    axes, steps = np.eye(len(tiling.shape), dtype=int), []
    displacements: dict[tuple[int, ...], int] = {(0,) * len(axes): 0}
    for path, _ in staples:
        places = np.cumsum([np.sign(step) * axes[abs(step) - 1] for step in path], axis=0)
        for before, after, step in zip(places, places[1:], path[1:], strict=False):
            start = tuple((before if step > 0 else after).tolist())
            steps.append(
                (displacements.setdefault(start, len(displacements)), abs(step) - 1, step < 0)
            )
    firsts = np.searchsorted([path[0] for path, _ in staples], range(1, len(axes) + 2))
    bounds = np.cumsum([0, *(len(path) - 1 for path, _ in staples)])
    rows = np.array(steps, np.int64).reshape(-1, 3)
    return tiling.hops(list(displacements)), firsts, bounds, rows, [name for _, name in staples]
