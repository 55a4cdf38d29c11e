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
from certmc.compute.intrinsics import atomic_add, bit_count, offset, opaque, rarely, scratch, select
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.compute.team import Team, launch
from certmc.kernels import counts
from certmc.kernels.acceptance import BARKER
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.bonds import Bonds, bond_change, row_bonds, site_bonds
from certmc.kernels.correction import Corrector, Workspace
from certmc.kernels.forest import Forest, new_forest
from certmc.models.couplings import Interaction
from certmc.models.spins import SpinModel
from certmc.rng.chance import threshold_of
from certmc.rng.draws import bernoulli_at, bernoulli_group, claim, fetch

_BLOCK_GRAIN = 16


class _Free(NamedTuple):
    at: Workspace
    forest: Forest
    flips: Pointer


class _Stages(NamedTuple):
    free: _Free
    link: Routine
    toss: Routine
    follow: Routine


@routine
def _flip_freely(data: _Stages) -> float:
    """Flip each cluster with probability 1/2, by the uniform at its first site."""
    at, forest = data.free.at, data.free.forest
    count, tally = at.spins.size, at.counts
    clusters, accepted = tally[counts.PROPOSALS], tally[counts.ACCEPTED]
    call(data.link)
    blocks = (count + BLOCK - 1) // BLOCK
    launch(forest.team, data.toss, 0, blocks, _BLOCK_GRAIN, claim(at.source, count))
    launch(forest.team, data.follow, 0, forest.strips, 1, 0)
    tally[counts.PROPOSED_SITES] += count
    if tally[counts.PROPOSALS] == clusters + 1:
        tally[counts.GLOBAL_PROPOSALS] += 1
        tally[counts.GLOBAL_ACCEPTED] += tally[counts.ACCEPTED] - accepted
    return 0.0


@routine
def _toss(data: _Free, first_block: int, end_block: int, base: int) -> float:
    source, count = data.at.source, data.at.spins.size
    digits, halves = scratch(BLOCK, np.int16), scratch(WIDTH, np.int16)
    lanes.store(halves, 0, lanes.splat(threshold_of(0.5)))
    clusters, accepted = 0, 0
    for group in range(first_block * 64, min(end_block * 64, (count + WIDTH - 1) // WIDTH)):
        first, size = group * WIDTH, min(WIDTH, count - group * WIDTH)
        if first % BLOCK == 0:
            fetch(source, base + first, digits)
        leading, sites = offset(digits, first % BLOCK), lanes.lane_numbers() + first
        roots = ~np.int64(lanes.occupied(lanes.load(data.forest.parents, first) ^ sites))
        roots &= (1 << size) - 1
        drawn, singly = bernoulli_group(source, leading, halves, size)
        if singly:
            drawn = 0
            for each in range(size):
                address, needed = base + first + each, roots >> each & 1 == 1
                flips = bernoulli_at(source, address, leading[each], halves[0], (0.5,), needed)
                drawn |= flips << each
        lanes.store(data.flips, first, lanes.splat(drawn) >> lanes.lane_numbers() & 1)
        clusters += bit_count(roots)
        accepted += bit_count(roots & drawn)
    atomic_add(offset(data.at.counts, counts.PROPOSALS), clusters)
    atomic_add(offset(data.at.counts, counts.ACCEPTED), accepted)
    return 0.0


@routine
def _follow(data: _Free, first_strip: int, end_strip: int, _base: int) -> float:
    """Every site does as its root does."""
    values, parents, flips = data.at.spins.values, data.forest.parents, data.flips
    start, end, flipped = data.forest.starts[first_strip], data.forest.starts[end_strip], 0
    for site in range(start, end):
        parent = parents[opaque(site)]
        while rarely(parent < start) and parents[parent] != parent:  # another thread's site
            parent = parents[parent]
        flips[site] = flips[parent]
    for site in range(start, end):
        values[site] ^= -2 * flips[site]  # +1 and -1 differ in every bit but the last
        flipped += flips[site]
    atomic_add(offset(data.at.counts, counts.FLIPPED_SITES), flipped)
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
    count, clusters = data.turns.at.spins.size, 0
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


def cluster_sweep(at: Workspace, bonds: Bonds, corrector: Corrector, team: Team) -> Routine:
    forest, link = new_forest(at, bonds, team)
    if corrector.residual is None:
        free = _Free(at, forest, at.changes.others)
        return _flip_freely.bind(_Stages(free, link, _toss.bind(free), _follow.bind(free)))
    successors, roots = (aligned_zeros(at.spins.size + 1, np.int32) for _ in range(2))
    turns = _Turns(at, forest.parents, successors, aligned_zeros(1, np.int64))
    correct = corrector.around(_propose.bind(turns), at, BARKER)
    return _test_in_turn.bind(_InTurn(turns, link, correct, roots))


def all_clusters(model: SpinModel, pairs: Sequence[Interaction], corrector: Corrector) -> Builder:
    bonds = row_bonds(site_bonds(model, pairs))
    perceive = corrector.perceiving(functools.partial(bond_change, bonds, True))

    def build(chain: Chain) -> Move:
        at = Workspace.on(chain, model.site_count)
        return Move(cluster_sweep(at, bonds, corrector, chain.team), at.counts, perceive=perceive)

    return build
