"""Swendsen and Wang's move: open bonds everywhere, then treat every cluster.

Given the bonds, clusters are free but for the residual weight. With none, each flips with
probability 1/2. Otherwise each in turn takes a heat-bath step against it, in the order of their
first sites, which the bonds alone fix. That is stationary, though not reversible.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import bit_count, offset, opaque, scratch, select
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import BARKER
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.bonds import (
    PER_SITE,
    Bonds,
    bond_change,
    draw_bonds,
    draw_singly,
    ends,
    row_bonds,
    satisfied,
    site_bonds,
)
from certmc.kernels.correction import Corrector, Workspace
from certmc.models.couplings import Interaction
from certmc.models.spin_state import values_to_change
from certmc.models.spins import SpinModel
from certmc.rng.chance import threshold_of
from certmc.rng.draws import POSITION, bernoulli_at, bernoulli_group, buffer_ahead, claim, fetch

_BATCH = 256  # bonds that are drawn and linked together
_ROOM = _BATCH + 2 * WIDTH
_PENDING_ROOM = 4 * _ROOM


class _Forest(NamedTuple):
    at: Workspace
    bonds: Bonds
    parents: Pointer  # never after the site itself, so that a cluster's root is its first site


@routine
def _link(data: _Forest) -> float:
    """Open bonds, and make each cluster a tree. Nothing branches on a spin or on a draw."""
    bonds, source, parents, width = data.bonds, data.at.source, data.parents, data.bonds.kinds.width
    values, count = values_to_change(data.at.spins), data.at.spins.count
    opened, pending = scratch(_ROOM, np.int64), scratch(_PENDING_ROOM, np.int64)
    position, waiting, activated = source.cursor[POSITION], 0, 0
    row, bond, end = -1, 0, 0
    while bond < end or (row + 1) * width < count:
        buffer_ahead(source, position, _BATCH + WIDTH)
        found, stop = 0, position + _BATCH
        while position < stop:
            if bond >= end:
                if (row + 1) * width == count:
                    break
                row += 1
                bond, end = (
                    bonds.bounds[bonds.kinds.rows[row]],
                    bonds.bounds[bonds.kinds.rows[row] + 1],
                )
                for site in range(row * width, (row + 1) * width):
                    parents[site] = site
            size = min(WIDTH, end - bond)
            drawn, singly = draw_bonds(bonds, source, position, bond, size)
            if singly:
                drawn = draw_singly(bonds, source, position, (bond, size, row * width), values, 1)
            words = lanes.load(bonds.words, bond) + row * width * PER_SITE
            lanes.store(opened, found, lanes.compress(words, drawn))
            found, bond, position = found + bit_count(drawn), bond + size, position + size
        # A site hangs on the earliest tree that it reaches. Any other that it reaches must wait.
        for index in range(found):
            word = opened[index]
            (owner, other), opens = ends(word), satisfied(values, word, 1)
            own, reached = parents[owner], parents[select(opens, other, owner)]
            parents[owner] = min(own, reached)
            pending[waiting] = own << 32 | reached << 1
            waiting += (own != owner) & (own != reached)
            activated += opens
        waiting = _unite(parents, pending, waiting)
        while waiting > _BATCH:
            waiting = _unite(parents, pending, waiting)
    while waiting:
        waiting = _unite(parents, pending, waiting)
    source.cursor[POSITION] = position
    data.at.counts[counts.ACTIVATED_BONDS] += activated
    data.at.counts[counts.WORK] += counts.CALL_WORK + count * counts.CLUSTER_WORK
    return 0.0


@portable
def _unite(parents: Pointer, pending: Pointer, waiting: int) -> int:
    """One step of Rem's union for every waiting pair. Returns how many are still apart.

    The side with the later parent is spliced under the other's, and its old parent takes its place
    in the pair. The trees and the pairs together always connect the same sites.
    """
    kept = 0
    for index in range(waiting):
        first, second = ends(pending[index])
        above_first, above_second = parents[first], parents[second]
        later, earlier = max(above_first, above_second), min(above_first, above_second)
        climber = select(above_first < above_second, second, first)
        parents[climber] = earlier
        pending[kept] = later << 32 | earlier << 1
        kept += (later != earlier) & (later != climber)
    return kept


class _Free(NamedTuple):
    at: Workspace
    link: Routine
    parents: Pointer


@routine
def _flip_freely(data: _Free) -> float:
    """Flip each cluster with probability 1/2, by the uniform at its first site."""
    call(data.link)
    source, values, parents = data.at.source, data.at.spins.values, data.parents
    count, flips = data.at.spins.count, data.at.changes.others
    digits, halves = scratch(512, np.int16), scratch(WIDTH, np.int16)
    lanes.store(halves, 0, lanes.splat(threshold_of(0.5)))
    base, clusters, accepted, flipped = claim(source, count), 0, 0, 0
    for group in range((count + WIDTH - 1) // WIDTH):
        first, size = group * WIDTH, min(WIDTH, count - group * WIDTH)
        if first % BLOCK == 0:
            fetch(source, base + first, digits)
        leading = offset(digits, first % BLOCK)
        roots = ~np.int64(
            lanes.occupied(lanes.load(parents, first) ^ (lanes.lane_numbers() + first))
        )
        roots &= (1 << size) - 1
        drawn, singly = bernoulli_group(source, leading, halves, size)
        if singly:
            drawn = 0
            for each in range(size):
                address, needed = base + first + each, roots >> each & 1 == 1
                drawn |= (
                    bernoulli_at(source, address, leading[each], halves[0], (0.5,), needed) << each
                )
        lanes.store(flips, first, lanes.splat(drawn) >> lanes.lane_numbers() & 1)
        clusters += bit_count(roots)
        accepted += bit_count(roots & drawn)
    for site in range(count):
        flips[site] = flips[parents[opaque(site)]]
    for site in range(count):
        values[site] ^= -2 * flips[site]  # +1 and -1 differ in every bit but the last
        flipped += flips[site]
    tally = data.at.counts
    tally[counts.PROPOSALS] += clusters
    tally[counts.ACCEPTED] += accepted
    tally[counts.PROPOSED_SITES] += count
    tally[counts.FLIPPED_SITES] += flipped
    tally[counts.GLOBAL_PROPOSALS] += clusters == 1
    tally[counts.GLOBAL_ACCEPTED] += flipped == count and clusters == 1
    return 0.0


class _Turns(NamedTuple):
    at: Workspace
    parents: Pointer
    successors: Pointer  # the next site of the same cluster, or 0 after its last
    root: Pointer  # of the cluster whose turn it is


class _InTurn(NamedTuple):
    turns: _Turns
    link: Routine
    correct: Routine
    roots: Pointer


@routine
def _test_in_turn(data: _InTurn) -> float:
    call(data.link)
    parents, successors = data.turns.parents, data.turns.successors
    count, clusters = data.turns.at.spins.count, 0
    for site in range(count):
        root = parents[parents[site]]
        parents[site], successors[site] = root, 0
        successors[site], successors[root] = successors[root], select(root == site, 0, site)
        data.roots[clusters] = site
        clusters += root == site
    for cluster in range(clusters):
        data.turns.root[0] = data.roots[cluster]
        call(data.correct)
    return 0.0


@routine
def _propose(data: _Turns) -> float:
    values, changes = data.at.spins.values, data.at.changes
    site, length = data.root[0], 0
    while True:
        changes.sites[length], changes.others[length] = site, values[site]
        values[site] = -values[site]
        length += 1
        site = data.successors[site]
        if site == 0:
            break
    changes.length[0] = length
    return 0.0


def all_clusters(model: SpinModel, pairs: Sequence[Interaction], corrector: Corrector) -> Builder:
    bonds = row_bonds(site_bonds(model, pairs))
    perceive = corrector.perceiving(functools.partial(bond_change, bonds, True))

    def build(chain: Chain) -> Move:
        at = Workspace.on(chain, model.site_count)
        parents, successors, roots = (
            aligned_zeros(model.site_count + WIDTH, np.int32) for _ in "123"
        )
        link = _link.bind(_Forest(at, bonds, parents))
        if corrector.residual is None:
            return Move(_flip_freely.bind(_Free(at, link, parents)), at.counts, perceive=perceive)
        turns = _Turns(at, parents, successors, aligned_zeros(1, np.int64))
        correct = corrector.around(_propose.bind(turns), at, BARKER)
        bound = _test_in_turn.bind(_InTurn(turns, link, correct, roots))
        return Move(bound, at.counts, perceive=perceive)

    return build
