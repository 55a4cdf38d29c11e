"""Wilson's action, S = beta sum over plaquettes of (1 - Re tr P / N), as a theory."""

import math
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, prefetch, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.real_functions import angle
from certmc.compute.reals import Reals, zero_lanes
from certmc.compute.routine import Pointer, portable
from certmc.compute.tracing import traced
from certmc.lattices.tiling import Hops, Tiling, neighbour, source_tile
from certmc.models.fields import groups
from certmc.models.fields.groups import Group, Value

ROOM = 18 * WIDTH  # doubles that any link takes
_CACHED_BYTES, _FORESIGHT = 10 << 20, 16


def _staple_hops(tiling: Tiling) -> Hops:
    """Forwards along each axis, backwards, and then forwards along one and back along another."""
    axes = np.eye(len(tiling.shape), dtype=int)
    diagonals = (axes[:, None] - axes).reshape(-1, len(axes))
    return tiling.hops(np.vstack([axes, -axes, diagonals]).tolist())


@traced
def _add_upper(group: Group, total: Value, far: Value, top: Value, near: Value) -> Value:
    far, top, near = map(group.element, (far, top, near))
    staple = far.chained(top.dagger(), near.dagger()).reals
    return [a + b for a, b in zip(total, staple, strict=True)]


@traced
def _add_lower(group: Group, total: Value, far: Value, bottom: Value, near: Value) -> Value:
    far, bottom, near = map(group.element, (far, bottom, near))
    staple = far.dagger().chained(bottom.dagger(), near).reals
    return [a + b for a, b in zip(total, staple, strict=True)]


class Wilson(NamedTuple):
    group: Group
    dimension: int
    hops: Hops
    beta: float
    anticipating: int  # the tiles before this one ask memory for the links of later tiles

    @classmethod
    def of(cls, group: Group, tiling: Tiling, beta: float) -> "Wilson":
        dimension, tiles = len(tiling.shape), tiling.tiles
        large = dimension > 2 and 8 * WIDTH * tiles * dimension * group.element.size > _CACHED_BYTES
        return cls(group, dimension, _staple_hops(tiling), beta, large * (tiles - _FORESIGHT))

    @staticmethod
    def blank(theory: "Wilson") -> Value:
        return groups.zero(theory.group)

    @staticmethod
    def at_rest(theory: "Wilson") -> Value:
        return groups.at_rest(theory.group)

    @staticmethod
    def variables_of(theory: "Wilson") -> int:
        return theory.dimension

    @staticmethod
    def surroundings(theory: "Wilson", field: Pointer, tile: int, mu: int) -> Value:
        """The sum of the staples."""
        group, dimension = theory.group, theory.dimension
        first, second, third = (
            scratch(ROOM, np.float64),
            scratch(ROOM, np.float64),
            scratch(ROOM, np.float64),
        )
        total = groups.zero(group)
        for nu in range(dimension):
            if nu != mu:
                turn = 2 * (nu - (nu > mu))
                _anticipate(theory, field, tile, mu, turn)
                total = _upper(theory, field, tile, mu, nu, total, first, second)
                _anticipate(theory, field, tile, mu, turn + 1)
                far = link_at(theory, field, tile, (2 + mu) * dimension + nu, nu, first)
                bottom = link_at(theory, field, tile, dimension + nu, mu, second)
                near = link_at(theory, field, tile, dimension + nu, nu, third)
                total = _add_lower(group, total, far, bottom, near)
        return total

    @staticmethod
    def local_weight(theory: "Wilson", link: Value, staples: Value) -> Reals:
        return theory.beta * groups.product_trace(theory.group, link, staples)[0]

    @staticmethod
    def force(theory: "Wilson", link: Value, staples: Value) -> Value:
        return groups.scaled(theory.beta, groups.gradient(theory.group, link, staples))

    @staticmethod
    def moved(theory: "Wilson", link: Value, momentum: Value, step: float) -> Value:
        return groups.rotated(theory.group, link, momentum, step)

    @staticmethod
    def sums(theory: "Wilson", field: Pointer, tile: int) -> Value:
        """The action less a constant; the plaquettes; and in 2D U(1), their angles in turns."""
        first, second = scratch(ROOM, np.float64), scratch(ROOM, np.float64)
        plaquettes, turns, blank = zero_lanes(WIDTH), zero_lanes(WIDTH), groups.zero(theory.group)
        for mu in range(theory.dimension):
            for nu in range(mu + 1, theory.dimension):
                staple = _upper(theory, field, tile, mu, nu, blank, first, second)
                trace = groups.product_trace(
                    theory.group, own_link(theory, field, tile, mu), staple
                )
                plaquettes += trace[0]
                if len(blank) == 2 and theory.dimension == 2:
                    turns = angle(trace[0], trace[1]) * (0.5 / math.pi)
        return -theory.beta * plaquettes, plaquettes, turns


@portable
def own_link(theory: Wilson, field: Pointer, tile: int, mu: int) -> Pointer:
    return offset(field, (tile * theory.dimension + mu) * len(groups.zero(theory.group)) * WIDTH)


@portable
def link_at(
    theory: Wilson, field: Pointer, tile: int, hop: int, mu: int, spare: Pointer
) -> Pointer:
    """The link along `mu`, at one of the displacements of the theory's table."""
    size = len(groups.zero(theory.group))
    entry, stride = tile * theory.hops.displacements + hop, theory.dimension * size * WIDTH
    return neighbour(theory.hops, entry, own_link(theory, field, 0, mu), stride, size, spare)


@portable
def _anticipate(theory: Wilson, field: Pointer, tile: int, mu: int, turn: int) -> None:
    """Ask memory for a later tile's link, or its neighbour's on one of the first two axes.

    Those lie in more streams than a processor follows. A burst of requests would stall it, and so
    they take turns between the products.
    """
    if tile < theory.anticipating and turn < 5:
        hop = (turn >> 1) * theory.dimension + (turn & 1)
        entry = (tile + _FORESIGHT) * theory.hops.displacements + hop
        link = own_link(theory, field, source_tile(theory.hops, entry), mu)
        for line in range(len(groups.zero(theory.group))):
            prefetch(offset(link, line * WIDTH))


@portable
def _upper(
    theory: Wilson,
    field: Pointer,
    tile: int,
    mu: int,
    nu: int,
    total: Value,
    first: Pointer,
    second: Pointer,
) -> Value:
    far = link_at(theory, field, tile, mu, nu, first)
    top = link_at(theory, field, tile, nu, mu, second)
    return _add_upper(theory.group, total, far, top, own_link(theory, field, tile, nu))
