"""Wolff's proposal: grow one cluster from a random site, and flip it.

A cluster is as likely to grow back from the flipped state but for its boundary bonds, whose chances
of staying shut make up just the ratio of the two states' bond weights. So the move is reversible
for that weight.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import bit_count, offset, opaque, rarely, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.bonds import (
    Bonds,
    bond_change,
    draw_bonds,
    draw_singly,
    ends,
    other_end,
    site_bonds,
)
from certmc.kernels.correction import Corrector, Workspace
from certmc.lattices.stencil import kind_of
from certmc.models.couplings import Interaction
from certmc.models.spin_state import values_to_change
from certmc.models.spins import SpinModel
from certmc.rng.draws import POSITION, buffer_ahead, integer
from certmc.surrogates.couplings import table_of

_BATCH = 64  # sites whose bonds are drawn together
_ROOM = (_BATCH + 2) * WIDTH


class _Growth(NamedTuple):
    at: Workspace
    bonds: Bonds
    free: Pointer  # the spins that may join, and zero elsewhere; those that join are doubled


@routine
def _grow(data: _Growth, seed: int) -> float:
    """List the seed's cluster. Nothing branches on a spin or on a draw.

    The frontier's bonds are drawn in one loop and followed in another, so that in neither does a
    load wait to learn where an earlier store goes.
    """
    bonds, source, free, sites = data.bonds, data.at.source, data.free, data.at.changes.sites
    opened = scratch(_ROOM, np.int32)  # twice the site reached, plus 1 if it must be negative
    sites[0] = seed
    free[seed] *= 2
    head, tail, skipped, position = 0, 1, 0, source.cursor[POSITION]
    while head < tail:
        buffer_ahead(source, position, _ROOM)
        found, stop = 0, head if skipped else min(tail, head + _BATCH)
        while head < stop:  # the usual case, free of calls so that it stays in registers
            site = sites[head]
            kind = kind_of(bonds.kinds, site)
            first, size = bonds.bounds[kind], bonds.bounds[kind + 1] - bonds.bounds[kind]
            drawn, singly = draw_bonds(bonds, source, position, first, size & 15)
            if rarely(singly | (size > WIDTH)):
                break
            found = _append(opened, found, offset(bonds.words, first), site, free[site], drawn)
            head, position = head + 1, position + size
        if head < stop or skipped:  # a tie, or some of the bonds of a site that has many
            site = sites[head]
            kind = kind_of(bonds.kinds, site)
            first = bonds.bounds[kind] + skipped
            left = min(bonds.bounds[kind + 1] - first, _BATCH * WIDTH - found)
            for group in range((left + WIDTH - 1) // WIDTH):
                bond, size = first + group * WIDTH, min(WIDTH, left - group * WIDTH)
                buffer_ahead(source, position, WIDTH)
                drawn, singly = draw_bonds(bonds, source, position, bond, size)
                if singly:
                    drawn = draw_singly(bonds, source, position, (bond, size, site), free, 2)
                found = _append(opened, found, offset(bonds.words, bond), site, free[site], drawn)
                position += size
            skipped = skipped + left if first + left < bonds.bounds[kind + 1] else 0
            head += skipped == 0
        lanes.store(opened, found, lanes.splat(2 * seed))  # fills the last group, and never joins
        for group in range((found + WIDTH - 1) // WIDTH):
            words, joined = offset(opened, opaque(group * WIDTH)), 0
            for each in range(WIDTH):
                other = ends(words[each])[1]
                joins = free[other] == -(words[each] & 1) | 1
                free[other] <<= joins
                joined += joins << each
            lanes.store(sites, tail, lanes.compress(ends(lanes.load(words, 0))[1], joined))
            tail += bit_count(joined)
    source.cursor[POSITION] = position
    data.at.changes.length[0] = tail
    data.at.counts[counts.ACTIVATED_BONDS] += tail - 1
    data.at.counts[counts.WORK] += counts.CALL_WORK + tail * counts.CLUSTER_WORK
    return 0.0


@portable
def _append(opened: Pointer, found: int, words: Pointer, site: int, own: int, drawn: int) -> int:
    reached = (lanes.load(words, 0) + 2 * site) ^ np.int64(own < 0)
    lanes.store(opened, found, lanes.compress(reached, drawn))
    return found + int(bit_count(drawn))


@portable
def _flip_listed(at: Workspace) -> None:
    for index in range(at.changes.length[0]):
        site = at.changes.sites[index]
        old = at.spins.values[site] >> 7 | 1  # doubled or not
        at.changes.others[index], at.spins.values[site] = old, -old


class _Whole(NamedTuple):
    at: Workspace
    grow: Routine


@routine
def _propose(data: _Whole) -> float:
    values_to_change(data.at.spins)
    call(data.grow, integer(data.at.source, data.at.spins.size))
    _flip_listed(data.at)
    return 0.0


class _Restricted(NamedTuple):
    at: Workspace
    grow: Routine
    bonds: Bonds
    radius: int
    free: Pointer
    ball: Pointer


@routine
def _propose_within(data: _Restricted) -> float:
    """Grow no further than `radius` bonds from the seed.

    Bonds that leave the ball were never tried, so their change in weight, aligned or not, is no
    part of the proposal's ratio. It is returned, for the acceptance to make up.
    """
    bonds, free, ball = data.bonds, data.free, data.ball
    values = values_to_change(data.at.spins)
    seed = integer(data.at.source, data.at.spins.size)
    ball[0], free[seed] = seed, values[seed]
    rim, size = 0, 1
    for _ in range(data.radius):
        inner, rim = rim, size
        if inner == size:
            break
        for index in range(inner, rim):
            kind = kind_of(bonds.kinds, ball[index])
            for bond in range(bonds.bounds[kind], bonds.bounds[kind + 1]):
                other = other_end(bonds, bond, ball[index])
                ball[size] = other
                size += free[other] == 0
                free[other] = values[other]
    call(data.grow, seed)
    blocked = 0.0
    for index in range(rim, size):
        site = ball[index]
        kind = kind_of(bonds.kinds, site)
        for bond in range(bonds.bounds[kind], bonds.bounds[kind + 1]):
            other = other_end(bonds, bond, site)
            leaves = (abs(free[site]) == 2) & (free[other] == 0)
            blocked -= 2.0 * bonds.strengths[bond] * (values[site] * values[other] * leaves)
    for index in range(size):
        free[ball[index]] = 0
    _flip_listed(data.at)
    data.at.counts[counts.WORK] += size * counts.CLUSTER_WORK
    return blocked


def single_cluster(
    model: SpinModel, pairs: Sequence[Interaction], corrector: Corrector, radius: int | None = None
) -> Builder:
    if radius and corrector.residual is None:  # the blocked bonds still need their test
        corrector = replace(corrector, residual=table_of(model, [], 0.0))
    bonds = site_bonds(model, pairs)
    perceive = corrector.perceiving(functools.partial(bond_change, bonds, False))

    def build(chain: Chain) -> Move:
        at = Workspace.on(chain, model.site_count)
        if radius is None:
            propose = _propose.bind(_Whole(at, _grow.bind(_Growth(at, bonds, at.spins.values))))
        else:
            free, ball = (aligned_zeros(model.site_count + 1, kind) for kind in (np.int8, np.int32))
            grow = _grow.bind(_Growth(at, bonds, free))
            propose = _propose_within.bind(_Restricted(at, grow, bonds, radius, free, ball))
        return Move(corrector.around(propose, at, METROPOLIS), at.counts, perceive=perceive)

    return build
