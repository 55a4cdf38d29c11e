"""Wolff's move by embedding: grow one cluster from a random site, and reflect it."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import bit_count, bits_float, float_bits, offset, opaque, scratch
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.reals import write, zero_lanes
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.bonds import Bonds, other_end
from certmc.kernels.correction import Corrector, Workspace
from certmc.kernels.embedding import opening_chance
from certmc.lattices.stencil import kind_of
from certmc.models.mirror import choose, gap, reflect
from certmc.rng.chance import threshold_of
from certmc.rng.draws import (
    POSITION,
    Source,
    bernoulli_at,
    bernoulli_group,
    buffer_ahead,
    buffered,
    integer,
)

_ROOM = BLOCK + WIDTH


class _Growth(NamedTuple):
    at: Workspace
    bonds: Bonds
    mirror: Any


@routine
def _propose(data: _Growth) -> float:
    """Weigh the frontier's bonds, draw them all, then follow those that opened.

    These are separate loops, so that no load waits to learn where an earlier store goes.
    """
    at, bonds = data.at, data.bonds
    signs, sites, source = at.spins.values, at.changes.sites, at.source
    reached, opened = scratch(_ROOM, np.int32), scratch(_ROOM, np.int32)
    chances = scratch(_ROOM, np.float64)
    sites[0] = site = seed = integer(source, at.spins.size)
    choose(data.mirror, source, seed)
    signs[seed] = -1
    head, tail, bond, end, position = 0, 1, 0, 0, source.cursor[POSITION]
    while head < tail or bond < end:
        found = 0
        while found < BLOCK and (head < tail or bond < end):
            if bond == end:
                site = sites[head]
                kind = kind_of(bonds.kinds, site)
                head, bond, end = head + 1, bonds.bounds[kind], bonds.bounds[kind + 1]
            stop = min(end, bond + BLOCK - found)
            while bond < stop:  # not `opaque`, which would keep the site's share of `gap` inside
                other = other_end(bonds, bond, site)
                weight = bonds.strengths[bond] * gap(data.mirror, site, other)
                reached[found] = other
                # A bond within the cluster gets the weight zero.
                chances[found] = bits_float(float_bits(weight) & ~np.int64(signs[other] >> 1))
                bond, found = bond + 1, found + 1
        count = _open(source, position, (reached, chances, found), opened)
        position += found
        lanes.store(opened, count, lanes.splat(seed))  # fills the last group, and never joins
        for group in range((count + WIDTH - 1) // WIDTH):
            ends, joined = offset(opened, opaque(group * WIDTH)), 0
            for each in range(WIDTH):
                joined += (signs[ends[each]] > 0) << each
                signs[ends[each]] = -1
            lanes.store(sites, tail, lanes.compress(lanes.load(ends, 0), joined))
            tail += bit_count(joined)
    source.cursor[POSITION] = position
    for index in range(tail):
        at.changes.others[index] = 1
    at.changes.length[0] = tail
    at.counts[counts.ACTIVATED_BONDS] += tail - 1
    at.counts[counts.WORK] += counts.CALL_WORK + tail * 4 * counts.CLUSTER_WORK
    return 0.0


@portable
def _open(source: Source, position: int, weighed: Any, opened: Pointer) -> int:
    """Draw bonds, given their far ends, weights and number. List the ends of those that open."""
    (reached, chances, found), thresholds = weighed, scratch(_ROOM, np.int16)
    write(chances, found, zero_lanes(WIDTH))
    for index in range((found + WIDTH - 1) & -WIDTH):  # whole vectors; the surplus is never drawn
        chances[index] = opening_chance(chances[index])
        thresholds[index] = threshold_of(chances[index])
    buffer_ahead(source, position, found)
    count = 0
    for first in range(0, found, WIDTH):
        leading, size = buffered(source, position + first), min(WIDTH, found - first)
        drawn, singly = bernoulli_group(source, leading, offset(thresholds, first), size)
        if not singly:
            lanes.store(opened, count, lanes.compress(lanes.load(reached, first), drawn))
            count += bit_count(drawn)
            continue
        for index in range(first, first + size):
            # A tape need not branch on a bond that cannot open, or whose end has just joined.
            needed = float_bits(chances[index]) != 0
            for earlier in range(count):
                needed &= opened[earlier] != reached[index]
            address, digits, chance = position + index, leading[index - first], chances[index]
            opened[count] = reached[index]
            count += bernoulli_at(source, address, digits, thresholds[index], (chance,), needed)
    return count


class _Step(NamedTuple):
    at: Workspace
    mirror: Any
    correct: Routine


@routine
def _step(data: _Step) -> float:
    call(data.correct)
    signs, changes = data.at.spins.values, data.at.changes
    if signs[changes.sites[0]] < 0:
        for index in range(changes.length[0]):
            reflect(data.mirror, changes.sites[index])
            signs[changes.sites[index]] = 1
    return 0.0


def embedded_cluster(at: Workspace, bonds: Bonds, mirror: Any, corrector: Corrector) -> Routine:
    correct = corrector.around(_propose.bind(_Growth(at, bonds, mirror)), at, METROPOLIS)
    return _step.bind(_Step(at, mirror, correct))
