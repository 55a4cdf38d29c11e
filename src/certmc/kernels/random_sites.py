"""Single-site updates at random sites. Any number of them together is reversible."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule, decide
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.changes import table_change
from certmc.kernels.correction import Corrector, Workspace
from certmc.models.couplings import Table, local_change
from certmc.models.spin_state import values_to_change
from certmc.models.spins import SpinModel
from certmc.rng.draws import integer

_PLAYED_STEPS = 3
_ENUMERABLE_SITES = 12


class _Walk(NamedTuple):
    at: Workspace
    table: Table
    rule: Rule
    steps: int
    levels: Pointer
    level_count: int


@routine
def _walk(data: _Walk) -> float:
    """Offer random sites one of their other values, and list those that take it."""
    at = data.at
    values, length = values_to_change(at.spins), 0
    last = data.level_count - 1
    for _ in range(data.steps):
        site = integer(at.source, at.spins.size)
        old = values[site]
        new = data.levels[integer(at.source, last) if last > 1 else 0]
        new = data.levels[last] if new == old else new
        if decide(at.source, local_change(data.table, values, site, new), 0.0, data.rule):
            at.changes.sites[length], at.changes.others[length] = site, old
            values[site] = new
            length += 1
    at.changes.length[0] = length
    at.counts[counts.LOCAL_EVALUATIONS] += data.steps
    at.counts[counts.WORK] += data.steps * 3 * counts.CLUSTER_WORK
    return 0.0


class _Jump(NamedTuple):
    at: Workspace
    levels: Pointer
    level_count: int


@routine
def _jump(data: _Jump) -> float:
    """Propose any state at all, uniformly."""
    at, length = data.at, 0
    values = values_to_change(at.spins)
    for site in range(at.spins.size):
        at.changes.sites[length], at.changes.others[length] = site, values[site]
        values[site] = data.levels[integer(at.source, data.level_count)]
        length += values[site] != at.changes.others[length]
    at.changes.length[0] = length
    return 0.0


def _nested(steps: int, matrices: list[np.ndarray]) -> np.ndarray:
    """The corrected walk's matrix, from one step's and from that of the corrected jump."""
    proposal, acceptance = (
        np.linalg.matrix_power(matrices[0], steps),
        matrices[1] * len(matrices[1]),
    )
    np.fill_diagonal(acceptance, 1.0)
    rejected = (proposal * np.maximum(1 - acceptance, 0.0)).sum(axis=1)
    return np.asarray(proposal * acceptance + np.diag(rejected))


def random_sites(
    model: SpinModel, table: Table, inner: Rule, steps: int, corrector: Corrector, outer: Rule
) -> Builder:
    """`steps` updates under `inner` on the table's weight, then one test under `outer`."""
    levels = np.array(model.levels, np.int8)
    perceive = corrector.perceiving(functools.partial(table_change, table))

    def build(chain: Chain) -> Move:
        at = Workspace.on(chain, max(steps, _ENUMERABLE_SITES))
        walk = _Walk(at, table, inner, steps, levels, len(levels))
        move = Move(corrector.around(_walk.bind(walk), at, outer), at.counts, perceive=perceive)
        if steps <= _PLAYED_STEPS or model.site_count > _ENUMERABLE_SITES:
            return move
        # The paths of a long walk are too many to play. Its matrix follows from these two.
        jump = replace(corrector, observer=None).around(
            _jump.bind(_Jump(at, levels, len(levels))), at, outer
        )
        parts = Move(_walk.bind(walk._replace(steps=1))), Move(jump)
        return replace(move, parts=parts, combine=functools.partial(_nested, steps))

    return build
