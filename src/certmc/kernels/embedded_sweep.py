"""Swendsen and Wang's move by embedding: the Ising move, on bonds that are weighed afresh."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import opaque, scratch
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Routine, call, routine
from certmc.compute.team import Team, launch
from certmc.kernels import counts
from certmc.kernels.all_clusters import cluster_sweep
from certmc.kernels.bonds import PER_SITE, Bonds, ends
from certmc.kernels.correction import Corrector, Workspace
from certmc.kernels.embedding import opening_chance
from certmc.models.mirror import choose, gap, reflect
from certmc.rng.chance import threshold_of

_GRAIN = 1 << 12  # sites


class _Embedding(NamedTuple):
    at: Workspace
    bonds: Bonds  # with a list for every row
    mirror: Any


@routine
def _weigh(data: _Embedding, first_row: int, end_row: int, _base: int) -> float:
    bonds = data.bonds
    for row in range(first_row, end_row):
        for bond in range(bonds.bounds[row], bonds.bounds[row + 1]):
            owner, other = ends(bonds.words[opaque(bond)] + row * bonds.kinds.width * PER_SITE)
            bonds.chances[bond] = bonds.strengths[bond] * gap(data.mirror, owner, other)
    chances, thresholds = bonds.chances, bonds.thresholds
    for bond in range(bonds.bounds[first_row], bonds.bounds[end_row]):
        chances[bond] = opening_chance(chances[bond])
        thresholds[bond] = threshold_of(chances[bond])
    return 0.0


@routine
def _follow(data: _Embedding, first: int, end: int, _base: int) -> float:
    signs, chosen = data.at.spins.values, scratch(BLOCK, np.int64)
    while first < end:
        found, stop = 0, min(first + BLOCK - 1, end)
        for site in range(first, stop):
            chosen[found] = site
            found += signs[site] < 0
            signs[site] = 1
        for index in range(found):
            reflect(data.mirror, chosen[index])
        first = stop
    return 0.0


class _Stages(NamedTuple):
    embedding: _Embedding
    team: Team
    weigh: Routine
    sweep: Routine
    follow: Routine


@routine
def _step(data: _Stages) -> float:
    at, width = data.embedding.at, data.embedding.bonds.kinds.width
    choose(data.embedding.mirror, at.source, -1)
    launch(data.team, data.weigh, 0, at.spins.size // width, _GRAIN // width + 1, 0)
    call(data.sweep)
    launch(data.team, data.follow, 0, at.spins.size, _GRAIN, 0)
    at.counts[counts.WORK] += at.spins.size * 2 * counts.CLUSTER_WORK
    return 0.0


def embedded_sweep(
    at: Workspace, bonds: Bonds, mirror: Any, corrector: Corrector, team: Team
) -> Routine:
    """`bonds` are from `each_row`. Their chances are this chain's own."""
    own = bonds._replace(chances=bonds.chances.copy(), thresholds=bonds.thresholds.copy())
    embedding = _Embedding(at, own, mirror)
    sweep = cluster_sweep(at, own, corrector, team)
    return _step.bind(
        _Stages(embedding, team, _weigh.bind(embedding), sweep, _follow.bind(embedding))
    )
