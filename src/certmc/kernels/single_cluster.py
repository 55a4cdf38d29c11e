"""Wolff's proposal: grow one cluster from a random site, and flip it.

A cluster is as likely to grow back from the flipped state but for its boundary bonds, whose chances
of staying shut make up just the ratio of the two states' bond weights. So the move is reversible
for that weight.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, rarely
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.bonds import Bonds, bond_change, build_bonds
from certmc.kernels.correction import Corrector, Workspace
from certmc.lattices.stencil import kind_of
from certmc.models.couplings import Interaction
from certmc.models.spin_state import values_to_change
from certmc.models.spins import SpinModel
from certmc.rng.draws import POSITION, bernoulli_at, buffer_ahead, buffered, integer

GROUP = 4  # bonds examined together


class _Growth(NamedTuple):
    at: Workspace
    bonds: Bonds
    free: Pointer  # the spins that may join, and zero elsewhere; those that join become zero


@routine
def _grow(data: _Growth, seed: int) -> float:
    """List the seed's cluster. Nothing branches on a spin or on a draw."""
    bonds, source, free = data.bonds, data.at.source, data.free
    sites, signs = data.at.changes.sites, data.at.changes.others
    sites[0], signs[0], free[seed] = seed, free[seed], 0
    head, tail = 0, 1
    position, ready = source.cursor[POSITION], 0
    while head < tail:
        site, own = sites[head], signs[head]
        head += 1
        kind = kind_of(bonds.kinds, site)
        bond, end = bonds.bounds[kind], bonds.bounds[kind + 1]
        while bond < end:
            if rarely(position + GROUP > ready):
                ready = buffer_ahead(source, position, GROUP)
            # All four are read before any is written, so that no load waits on a store.
            reached = (
                _reach(data, site, own, bond, position),
                _reach(data, site, own, bond + 1, position + 1),
                _reach(data, site, own, bond + 2, position + 2),
                _reach(data, site, own, bond + 3, position + 3),
            )
            for other, value, joins in reached:
                sites[tail], signs[tail], free[other] = other, value, value & (joins - 1)
                tail += joins
            bond += GROUP
            position += GROUP
    source.cursor[POSITION] = position
    data.at.changes.length[0] = tail
    data.at.counts[counts.ACTIVATED_BONDS] += tail - 1
    data.at.counts[counts.WORK] += counts.CALL_WORK + tail * counts.CLUSTER_WORK
    return 0.0


@portable
def _reach(data: _Growth, site: int, own: int, bond: int, address: int) -> tuple[int, int, bool]:
    bonds, source = data.bonds, data.at.source
    other = site + bonds.steps[bond]
    value = data.free[other]
    satisfied = value * own * bonds.signs[bond] > 0
    leading, chance = buffered(source, address), offset(bonds.chances, bond)
    return other, value, bernoulli_at(source, address, leading, bonds.thresholds[bond], chance, satisfied)


@portable
def _flip_listed(at: Workspace) -> None:
    for index in range(at.changes.length[0]):
        at.spins.values[at.changes.sites[index]] = -at.changes.others[index]


class _Whole(NamedTuple):
    at: Workspace
    grow: Routine


@routine
def _propose(data: _Whole) -> float:
    values_to_change(data.at.spins)
    call(data.grow, integer(data.at.source, data.at.spins.count))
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
    seed = integer(data.at.source, data.at.spins.count)
    ball[0], free[seed] = seed, values[seed]
    rim, size = 0, 1
    for _ in range(data.radius):
        inner, rim = rim, size
        if inner == size:
            break
        for index in range(inner, rim):
            kind = kind_of(bonds.kinds, ball[index])
            for bond in range(bonds.bounds[kind], bonds.bounds[kind + 1]):
                other = ball[index] + bonds.steps[bond]
                ball[size] = other
                size += free[other] == 0
                free[other] = values[other]
    call(data.grow, seed)
    for index in range(size):  # now mark the ball: 1 for the cluster, and 2 for the rest
        free[ball[index]] = 1 + (free[ball[index]] != 0)
    blocked = 0.0
    for index in range(rim, size):
        site = ball[index]
        kind = kind_of(bonds.kinds, site)
        for bond in range(bonds.bounds[kind], bonds.bounds[kind + 1]):
            other = site + bonds.steps[bond]
            leaves = (free[site] == 1) & (free[other] == 0)
            blocked -= 2.0 * bonds.strengths[bond] * (values[site] * values[other] * leaves)
    for index in range(size):
        free[ball[index]] = 0
    _flip_listed(data.at)
    data.at.counts[counts.WORK] += size * counts.CLUSTER_WORK
    return blocked


def single_cluster(
    model: SpinModel, pairs: Sequence[Interaction], corrector: Corrector, radius: int | None = None
) -> Builder:
    bonds = build_bonds(model, pairs, GROUP)
    perceive = corrector.perceiving(functools.partial(bond_change, bonds, 2))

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
