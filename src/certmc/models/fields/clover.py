"""The field strength from the four plaquettes about a site, and the densities that it gives."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, opaque, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import Reals, write_all, zero_lanes
from certmc.compute.routine import Pointer, portable
from certmc.compute.tracing import traced
from certmc.lattices.tiling import EVERY_LANE, Hops, Tiling, neighbour
from certmc.models.fields import groups
from certmc.models.fields.algebra import dot
from certmc.models.fields.groups import Group, Value
from certmc.models.fields.wilson import ROOM

_DUAL_PAIRS = (0, 1), (2, 3), (0, 2), (3, 1), (0, 3), (1, 2)
_SIDES = _LEAVES = 4


@traced
def _daggered(group: Group, link: Value) -> Value:
    return group.element(link).dagger().reals


@traced
def _gradient(group: Group, leaves: Value) -> Value:
    return group.element(leaves).gradient()


@traced
def _dot(left: Value, right: Value) -> Reals:
    return dot(left, right)


class Clover(NamedTuple):
    """A summand. The gradient g of Re tr / N of the four leaves is proportional to F."""

    group: Group
    dimension: int
    hops: Hops
    walks: Pointer  # (plane, leaf, side), rows: a hop, a direction, and whether against it
    planes: int

    @classmethod
    def of(cls, group: Group, tiling: Tiling) -> "Clover":
        hops, walks = _walks(tiling)
        return cls(group, len(tiling.shape), hops, walks, len(walks) // (_LEAVES * _SIDES))

    @staticmethod
    def sums(clover: "Clover", field: Pointer, tile: int) -> Value:
        """Over planes: g.g; Re tr / N of the leaves; and over pairs of dual planes, g.g'."""
        group, squares = clover.group, zero_lanes(WIDTH)
        traces, duals, previous = squares, squares, groups.at_rest(group)
        for plane in range(clover.planes):
            leaves = groups.zero(group)
            for leaf in range(opaque(_LEAVES)):
                walk = offset(clover.walks, 3 * _SIDES * (_LEAVES * plane + leaf))
                leaves = groups.added(leaves, 1.0, _product(clover, field, tile, walk))
            strength = _gradient(group, leaves)
            squares += groups.square(strength)
            traces += groups.trace(group, leaves)[0]
            if plane % 2:
                duals += _dot(strength, previous)
            previous = strength
        return squares, traces, duals


@portable
def _product(clover: Clover, field: Pointer, tile: int, walk: Pointer) -> Value:
    group, spare = clover.group, scratch(ROOM, np.float64)
    product = groups.zero(group)
    room = len(product) * WIDTH
    for side in range(opaque(_SIDES)):
        step = offset(walk, 3 * side)
        hop, links = tile * clover.hops.displacements + step[0], offset(field, step[1] * room)
        link = neighbour(clover.hops, hop, links, clover.dimension * room, len(product), spare)
        if step[2]:
            write_all(spare, EVERY_LANE, _daggered(group, link))
            link = spare
        product = groups.times(group, product, link) if side else groups.loaded(product, link)
    return product


@functools.lru_cache(maxsize=8)
def _walks(tiling: Tiling) -> tuple[Hops, np.ndarray]:
    dimension, rows = len(tiling.shape), []
    hops: dict[tuple[int, ...], int] = {}
    for mu, nu in _DUAL_PAIRS if dimension == 4 else itertools.combinations(range(dimension), 2):
        square = [(mu, 1), (nu, 1), (mu, -1), (nu, -1)]
        for leaf in range(_LEAVES):
            place = [0] * dimension
            for axis, sign in square[leaf:] + square[:leaf]:
                place[axis] -= sign < 0  # a link belongs to the site at its lower end
                rows.append((hops.setdefault(tuple(place), len(hops)), axis, sign < 0))
                place[axis] += sign > 0
    return tiling.hops(list(hops)), np.array(rows, np.int64)
