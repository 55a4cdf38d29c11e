"""A right-angled lattice cut into eight blocks, one for each SIMD lane.

A *tile* is the same site of every block, so its neighbour is another tile, unless that lies across
the blocks' edges. Then the lanes are permuted. A side need not divide evenly: a shorter block, or
a lattice too small for eight, leaves lanes idle. The cut depends on the shape alone.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import offset, rarely
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import permuted, read, where, write, zero_lanes
from certmc.compute.routine import Pointer, portable

EVERY_LANE = (1 << WIDTH) - 1
_ABSENT = -(1 << 60)
_EDGE_COST = 0.1  # of a tile that lies on one axis's edge, relative to any tile


class Hops(NamedTuple):
    """Where each tile finds its neighbours at some displacements."""

    entries: Pointer  # (tile, displacement): a tile; and above bit 32, any place in `recipes`
    displacements: int
    recipes: Pointer  # the lanes' order; then pairs of a step in tiles and its lanes, until none


class Tiling:
    def __init__(self, shape: tuple[int, ...], wraps: tuple[bool, ...]) -> None:
        self.shape, self.wraps, self.cuts = shape, wraps, _cuts(shape)
        self.block = tuple(-(-side // cut) for side, cut in zip(shape, self.cuts, strict=True))
        self.tiles, axes = math.prod(self.block), len(shape)
        # By axis, the coordinate of each (site of a block, block), or -1.
        lines = [_line(side, cut) for side, cut in zip(shape, self.cuts, strict=True)]
        sites, inside = np.zeros(self.block + self.cuts, np.int32), np.ones((), bool)
        for axis, line in enumerate(lines):
            spread = np.expand_dims(line, [at for at in range(2 * axes) if at % axes != axis])
            sites, inside = sites * shape[axis] + spread, inside & (spread >= 0)
        self.sites = np.full((self.tiles, WIDTH), -1, np.int32)  # by tile and lane; -1 where idle
        self.sites[:, : math.prod(self.cuts)] = np.where(inside, sites, -1).reshape(self.tiles, -1)
        self.masks = self.lanes_of(np.ones(shape, bool))
        self.places = np.empty(shape, np.int64)  # by site: its tile times eight, plus its lane
        self.places.ravel()[self.sites[self.sites >= 0]] = np.flatnonzero(self.sites >= 0)

    def lanes_of(self, chosen: np.ndarray) -> np.ndarray:
        """For each tile, the lanes whose sites are chosen in an array of the lattice's shape."""
        return _bits(np.append(chosen.ravel(), False)[self.sites])

    def spread(self, numbers: np.ndarray) -> np.ndarray:
        """One number a site, as (tile, lane). Idle lanes get zero."""
        return np.asarray(np.append(numbers.ravel(), 0)[self.sites])

    @functools.cached_property
    def colours(self) -> np.ndarray:
        """By tile. Neighbouring sites are never of one colour."""
        return self.colouring(len(self.shape))

    def colouring(self, axes: int) -> np.ndarray:
        """The same, for neighbours along the first few axes; by a block's sites along those."""
        sides = list(zip(self.shape, self.cuts, self.wraps, strict=True))[:axes]
        even = all(side % (2 * cut) == 0 or (cut == 1 and not wraps) for side, cut, wraps in sides)
        steps = np.indices(self.block[:axes]).reshape(axes, -1)
        # Else a block's first site gets a third colour, so that it may follow any other site.
        return np.asarray(steps.sum(0) % 2 if even else ((1 + steps % 2) * (steps > 0)).sum(0) % 3)

    def hops(self, displacements: Sequence[Sequence[int]]) -> Hops:
        """A neighbour beyond an open boundary is read as zeros."""
        entries, recipes = np.empty((self.tiles, len(displacements)), np.int64), np.zeros(1, int)
        for column, displacement in enumerate(displacements):
            places = np.append(self._displaced(displacement), -1)[self.sites]
            entries[:, column] = first = (places.max(axis=1) // WIDTH).clip(0)
            steps = np.where(places < 0, _ABSENT, places - first[:, None] * WIDTH)
            edge = ((steps != np.arange(WIDTH)) & (self.sites >= 0)).any(axis=1)
            # Tiles on one edge share a recipe, so that all recipes stay in the cache.
            rows = steps[edge].view(f"V{8 * WIDTH}")[:, 0]
            distinct, kinds = np.unique(rows, return_inverse=True)
            own = _recipes(distinct.view(np.int64).reshape(-1, WIDTH))
            entries[edge, column] += (len(recipes) + own.shape[1] * kinds) << 32
            recipes = np.append(recipes, own)
        return Hops(entries, len(displacements), recipes.astype(np.int32))

    def _displaced(self, displacement: Sequence[int]) -> np.ndarray:
        places = np.roll(self.places, np.negative(displacement), range(len(self.shape)))
        for axis, step in enumerate(displacement):
            if step and not self.wraps[axis]:
                np.moveaxis(places, axis, 0)[slice(-step, None) if step > 0 else slice(-step)] = -1
        return places


tiling_of = functools.lru_cache(maxsize=8)(Tiling)


def _cuts(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Blocks along each axis. Each is two sites long or more, so no tile holds two neighbours.

    Ties go to the later axes, which keeps slices across the first one small enough for the cache.
    """

    def cost(cuts: tuple[int, ...]) -> float:
        block = [-(-side // cut) for side, cut in zip(shape, cuts, strict=True)]
        edges = sum(1 / side for side, cut in zip(block, cuts, strict=True) if cut > 1)
        return math.prod(block) * (1 + _EDGE_COST * edges)

    every = itertools.product(*(range(1, 1 + min(WIDTH, max(1, side // 2))) for side in shape))
    return min((cuts for cuts in every if math.prod(cuts) <= WIDTH), key=cost)


def _line(side: int, cut: int) -> np.ndarray:
    starts = -(-np.arange(cut + 1, dtype=np.int32) * side // cut)
    line = np.add.outer(np.arange(starts[1], dtype=np.int32), starts[:-1])
    return np.where(line < starts[1:], line, -1)


def _bits(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, axis=-1, bitorder="little")[..., 0]


def _recipes(places: np.ndarray) -> np.ndarray:
    """From places that are counted from the latest tile among them."""
    steps, left, columns = places // WIDTH, places != _ABSENT, list((places % WIDTH).T)
    while True:
        step = np.where(left, steps, _ABSENT).max(axis=1) * left.any(axis=1)
        taken = left & (steps == step[:, None])
        columns += [step, _bits(taken)]
        if not taken.any() and len(columns) > WIDTH + 2:
            return np.column_stack(columns)
        left &= ~taken


@portable
def source_tile(hops: Hops, hop: int) -> int:
    """A tile that entry `hop` of the table reads."""
    return int(hops.entries[hop] & 0xFFFFFFFF)


@portable
def neighbour(
    hops: Hops, hop: int, field: Pointer, stride: int, size: int, spare: Pointer
) -> Pointer:
    """Where `size` groups of lanes are, for entry `hop` of the table. They may be put in `spare`.

    `field` points to the same groups of tile 0, and tiles lie `stride` doubles apart.
    """
    entry = hops.entries[hop]
    if entry >> 32 == 0:
        return offset(field, entry * stride)
    field, recipe = (
        offset(field, source_tile(hops, hop) * stride),
        offset(hops.recipes, entry >> 32),
    )
    piece = offset(recipe, WIDTH)
    _take(field, recipe, piece[1], size, spare, False)
    while rarely(piece[3] != 0):
        piece = offset(piece, 2)
        _take(offset(field, piece[0] * stride), recipe, piece[1], size, spare, True)
    return spare


@portable
def _take(
    source: Pointer, recipe: Pointer, chosen: int, size: int, out: Pointer, more: bool
) -> None:
    like = zero_lanes(WIDTH)
    for index in range(size):
        moved = permuted(read(source, index * WIDTH, like), lanes.load(recipe, 0))
        write(
            out,
            index * WIDTH,
            where(chosen, moved, read(out, index * WIDTH, like) if more else like),
        )
