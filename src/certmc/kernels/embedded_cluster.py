"""Wolff's move by embedding: grow one cluster from a random site, and reflect it."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, opaque, scratch
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Routine, call, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.bonds import Bonds, other_end
from certmc.kernels.correction import Corrector, Workspace
from certmc.kernels.embedding import opening_chance
from certmc.lattices.stencil import kind_of
from certmc.models.mirror import choose, gap, reflect
from certmc.rng.chance import threshold_of
from certmc.rng.draws import POSITION, bernoulli_at, buffer_ahead, buffered, integer


class _Growth(NamedTuple):
    at: Workspace
    bonds: Bonds
    mirror: Any


@routine
def _propose(data: _Growth) -> float:
    """List the frontier's bonds to sites outside, weigh them all, then draw them in turn."""
    at, bonds = data.at, data.bonds
    signs, sites, source = at.spins.values, at.changes.sites, at.source
    owners, reached = scratch(BLOCK, np.int32), scratch(BLOCK, np.int32)
    chances, thresholds = scratch(BLOCK, np.float64), scratch(BLOCK, np.int16)
    sites[0] = site = integer(source, at.spins.size)
    choose(data.mirror, source, site)
    signs[site] = -1
    head, tail, bond, end, position = 0, 1, 0, 0, source.cursor[POSITION]
    while head < tail or bond < end:
        found = 0
        while found < BLOCK - 1 and (head < tail or bond < end):
            if bond == end:
                site = sites[head]
                kind = kind_of(bonds.kinds, site)
                head, bond, end = head + 1, bonds.bounds[kind], bonds.bounds[kind + 1]
            stop = min(end, bond + BLOCK - 1 - found)
            while bond < stop:
                other = other_end(bonds, bond, site)
                owners[found], reached[found], chances[found] = site, other, bonds.strengths[bond]
                found += signs[other] > 0
                bond = opaque(bond + 1)
        for index in range(found):
            chances[index] *= gap(data.mirror, owners[opaque(index)], reached[index])
        # Rounded up to whole vectors; the surplus is never read.
        for index in range(found, (found + 7) & -8):
            chances[index] = 0.0
        for index in range((found + 7) & -8):
            chances[index] = opening_chance(chances[index])
            thresholds[index] = threshold_of(chances[index])
        buffer_ahead(source, position, found)
        for index in range(found):
            other, address = reached[index], position + index
            leading, chance, outside = (
                buffered(source, address)[0],
                offset(chances, index),
                signs[other] > 0,
            )
            joins = bernoulli_at(source, address, leading, thresholds[index], chance, outside)
            sites[tail] = other
            signs[other] -= 2 * joins
            tail += joins
        position += found
    source.cursor[POSITION] = position
    for index in range(tail):
        at.changes.others[index] = 1
    at.changes.length[0] = tail
    at.counts[counts.ACTIVATED_BONDS] += tail - 1
    at.counts[counts.WORK] += counts.CALL_WORK + tail * 4 * counts.CLUSTER_WORK
    return 0.0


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
