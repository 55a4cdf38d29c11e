"""Neighbours without a per-site table.

Sites whose terms lie at the same index offsets are of one *kind*. A regular lattice has a few
dozen kinds, however large: one for each way of being near an edge, times the position in a small
repeating tile. On a graph, every site is its own kind.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, portable, routine
from certmc.lattices.families import Family, incident
from certmc.lattices.lattice import Lattice


class Kinds(NamedTuple):
    """The kind of a site is the sum of a part from its row and a part from its column."""

    rows: Pointer
    columns: Pointer
    width: int
    reciprocal: int  # of the width, in fixed point, exact for sites below 2**31
    shift: int


@portable
def kind_of(kinds: Kinds, site: int) -> int:
    row = (site * kinds.reciprocal) >> kinds.shift
    kind: int = kinds.rows[row] + kinds.columns[site - row * kinds.width]
    return kind


class Axis(NamedTuple):
    period: int  # of the tile; sites this far apart share no term
    kinds: np.ndarray  # by coordinate
    examples: np.ndarray  # a coordinate of each kind
    classes: np.ndarray  # by kind; two coordinates of one class are out of each other's reach


def _axis(length: int, reach: int, wraps: bool) -> Axis:
    fitting = [each for each in range(reach + 1, 2 * reach + 2) if wraps and length % each == 0]
    period = min(fitting[0] if fitting else reach + 1, length)
    seam = length - length % period if wraps else length
    coordinates = np.arange(length)
    inner = (coordinates >= reach) & (coordinates < seam - reach)
    folded = np.where(inner, reach + (coordinates - reach) % period, coordinates)
    examples = np.flatnonzero(folded == coordinates)
    classes = np.where(examples < seam, examples % period, period + examples - seam)
    return Axis(period, np.searchsorted(examples, folded).astype(np.int32), examples, classes)


def _separate(length: int) -> Axis:
    each = np.arange(length, dtype=np.int32)
    return Axis(length, each, each, each)


def outer_sum(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Every sum of one element from each part, in C order."""
    start = np.zeros(1, parts[0].dtype if parts else np.int32)
    return functools.reduce(lambda total, part: np.add.outer(total, part).ravel(), parts, start)


def expand(bounds: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All entries of the chosen lists, each with its list's position among them."""
    lengths = np.diff(bounds)[lists]
    places = np.arange(len(lists)).repeat(lengths)
    return places, np.arange(len(places)) + (bounds[lists] + lengths - lengths.cumsum())[places]


def strides_of(shape: Sequence[int]) -> list[int]:
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


class Stencil:
    """The terms of `families` at one example site of each kind."""

    def __init__(self, lattice: Lattice, families: Sequence[Family]) -> None:
        self.site_count = lattice.site_count
        self.regular = lattice.subset is None and all(family.uniform for family in families)
        if self.regular:
            reaches = [family.reach(len(lattice.extent)) for family in families]
            reach = np.max([np.zeros(len(lattice.extent), int), *reaches], axis=0).tolist()
            axes = map(_axis, lattice.extent, reach, lattice.wraps)
            self.axes = [*axes, _separate(lattice.grid[-1])]
        else:
            self.axes = [_separate(self.site_count), _separate(1)]
        self.grid = [len(axis.kinds) for axis in self.axes]
        self.examples = self._combined([axis.examples for axis in self.axes], self.grid)
        self.terms = [incident(lattice, family, self.examples) for family in families]
        strides = strides_of([len(axis.examples) for axis in self.axes])
        self.kind_parts = [axis.kinds * step for axis, step in zip(self.axes, strides, strict=True)]
        columns = outer_sum(self.kind_parts[-2:])
        shift = 31 + (len(columns) - 1).bit_length()
        reciprocal = -(-(1 << shift) // len(columns))
        self.kinds = Kinds(
            outer_sum(self.kind_parts[:-2]), columns, len(columns), reciprocal, shift
        )

    @staticmethod
    def _combined(parts: list[np.ndarray], shape: list[int]) -> np.ndarray:
        pairs = zip(parts, strides_of(shape), strict=True)
        return outer_sum([part.astype(np.int64) * stride for part, stride in pairs])

    def site_kinds(self) -> np.ndarray:
        return outer_sum(self.kind_parts)

    def site_colours(self) -> np.ndarray:
        return np.asarray(self.colours[self.site_kinds()])

    def kind_sizes(self) -> np.ndarray:
        """How many sites are of each kind."""
        sizes = [np.bincount(axis.kinds) for axis in self.axes]
        return np.asarray(functools.reduce(np.multiply.outer, sizes).ravel())

    def bounds(self, owners: np.ndarray) -> np.ndarray:
        """Where each kind's entries start in a list sorted by kind, and where the list ends."""
        return np.append(0, np.bincount(owners, minlength=len(self.examples)).cumsum())

    @functools.cached_property
    def colours(self) -> np.ndarray:
        """A colour for each kind, such that no term holds two sites of one colour."""
        sizes = [int(axis.classes.max()) + 1 for axis in self.axes]
        classes = self._combined([axis.classes for axis in self.axes], sizes)
        count = int(classes.max()) + 1
        starts, ends = [np.empty(0, int)], [np.empty(0, int)]
        for owners, others, _ in self.terms:
            rows, columns = np.divmod(others.ravel(), self.kinds.width)
            starts.append(classes[owners].repeat(others.shape[1]))
            ends.append(classes[self.kinds.rows[rows] + self.kinds.columns[columns]])
        start = np.concatenate(starts)
        graph = _Graph(
            np.append(0, np.bincount(start, minlength=count).cumsum()),
            np.concatenate(ends)[np.argsort(start, kind="stable")],
            np.full(count, count),
            np.full(count + 1, -1),
        )
        _colour_greedily.bind(graph)(count)
        return np.asarray(graph.colours[classes])


class _Graph(NamedTuple):
    bounds: Pointer
    neighbours: Pointer
    colours: Pointer
    taken_at: Pointer  # by colour: the last vertex that saw it on a neighbour


@routine
def _colour_greedily(graph: _Graph, count: int) -> float:
    for vertex in range(count):
        for entry in range(graph.bounds[vertex], graph.bounds[vertex + 1]):
            graph.taken_at[graph.colours[graph.neighbours[entry]]] = vertex
        colour = 0
        while graph.taken_at[colour] == vertex:
            colour += 1
        graph.colours[vertex] = colour
    return 0.0


@functools.lru_cache(maxsize=16)
def stencil_of(lattice: Lattice, families: tuple[Family, ...]) -> Stencil:
    return Stencil(lattice, families)
