"""Swendsen and Wang's move: open bonds everywhere, then treat every cluster.

Given the bonds, clusters are free but for the residual weight. With none, each flips with
probability 1/2. Otherwise each in turn takes a heat-bath step against it, in the order of their
first sites, which the bonds alone fix. That is stationary, though not reversible.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, rarely, scratch, select
from certmc.compute.lanes import BLOCK
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import BARKER
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.bonds import Bonds, bond_change, build_bonds
from certmc.kernels.correction import Corrector, Workspace
from certmc.models.couplings import Interaction
from certmc.models.spin_state import values_to_change
from certmc.models.spins import SpinModel
from certmc.rng.chance import threshold_of
from certmc.rng.draws import POSITION, bernoulli_at, buffer_ahead, buffered, claim, fetch

GROUP = 2  # bonds examined together
_PENDING = 64  # pairs of trees that wait to be joined


class _Forest(NamedTuple):
    at: Workspace
    bonds: Bonds
    parents: Pointer  # never after the site itself, so that a cluster's root is its first site


@routine
def _link(data: _Forest) -> float:
    """Open bonds, and make each cluster a tree.

    A site hangs on the first earlier tree that it reaches, with no branch. Only where it reaches a
    second is a real union needed, and those are put aside and done in batches.
    """
    bonds, source, parents, kinds = data.bonds, data.at.source, data.parents, data.bonds.kinds
    values = values_to_change(data.at.spins)
    pending = scratch(136, np.int32)
    waiting, opened = 0, 0
    position, ready = source.cursor[POSITION], 0
    for row in range(data.at.spins.count // kinds.width):
        for column in range(kinds.width):
            site, kind = row * kinds.width + column, kinds.rows[row] + kinds.columns[column]
            own, root = values[site], site
            bond, end = bonds.bounds[kind], bonds.bounds[kind + 1]
            while bond < end:
                if rarely(position + GROUP > ready):
                    ready = buffer_ahead(source, position, GROUP)
                if rarely(waiting >= _PENDING):
                    _unite(parents, pending, waiting)
                    waiting = 0
                for each in range(GROUP):
                    other, address = site + bonds.steps[bond + each], position + each
                    satisfied = values[other] * own * bonds.signs[bond + each] > 0
                    threshold, chance = bonds.thresholds[bond + each], offset(bonds.chances, bond + each)
                    leading = buffered(source, address)
                    opens = bernoulli_at(source, address, leading, threshold, chance, satisfied)
                    reached = select(opens, np.int64(parents[other]), root)
                    pending[2 * waiting], pending[2 * waiting + 1] = root, reached
                    waiting += (reached != root) & (root != site)
                    root = min(root, reached)
                    opened += opens
                bond += GROUP
                position += GROUP
            parents[site] = root
    _unite(parents, pending, waiting)
    source.cursor[POSITION] = position
    data.at.counts[counts.ACTIVATED_BONDS] += opened
    data.at.counts[counts.WORK] += counts.CALL_WORK + data.at.spins.count * counts.CLUSTER_WORK
    return 0.0


@portable
def _unite(parents: Pointer, pending: Pointer, waiting: int) -> None:
    """Rem's union with splicing: climb from whichever side has the later parent."""
    for pair in range(waiting):
        first, second = pending[2 * pair], pending[2 * pair + 1]
        while True:
            above_first, above_second = parents[first], parents[second]
            if above_first == above_second:
                break
            swap = above_first < above_second
            climber, second = select(swap, second, first), select(swap, first, second)
            first = max(above_first, above_second)
            parents[climber] = min(above_first, above_second)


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
    digits = scratch(512, np.int16)
    base = claim(source, count)
    clusters, accepted, flipped = 0, 0, 0
    for block in range((count + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        fetch(source, base + first, digits)
        for site in range(first, min(first + BLOCK, count)):
            is_root, leading = parents[site] == site, digits[site - first]
            drawn = bernoulli_at(source, base + site, leading, threshold_of(0.5), (0.5,), is_root)
            flip = drawn | (flips[parents[site]] & (is_root - 1))
            flips[site] = flip
            values[site] ^= -2 * flip
            clusters += is_root
            accepted += drawn
            flipped += flip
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
    bonds = build_bonds(model, pairs, GROUP, backward=True)
    perceive = corrector.perceiving(functools.partial(bond_change, bonds, 1))

    def build(chain: Chain) -> Move:
        at = Workspace.on(chain, model.site_count)
        parents, successors, roots = (aligned_zeros(model.site_count + 1, np.int32) for _ in "123")
        link = _link.bind(_Forest(at, bonds, parents))
        if corrector.residual is None:
            return Move(_flip_freely.bind(_Free(at, link, parents)), at.counts, perceive=perceive)
        turns = _Turns(at, parents, successors, aligned_zeros(1, np.int64))
        correct = corrector.around(_propose.bind(turns), at, BARKER)
        bound = _test_in_turn.bind(_InTurn(turns, link, correct, roots))
        return Move(bound, at.counts, perceive=perceive)

    return build
