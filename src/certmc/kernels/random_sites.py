"""Single-site updates at random sites. Any number of them together is reversible."""

import functools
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
        site = integer(at.source, at.spins.count)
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


def random_sites(
    model: SpinModel, table: Table, inner: Rule, steps: int, corrector: Corrector, outer: Rule
) -> Builder:
    """`steps` updates under `inner` on the table's weight, then one test under `outer`."""
    levels = np.array(model.levels, np.int8)
    perceive = corrector.perceiving(functools.partial(table_change, table))

    def build(chain: Chain) -> Move:
        at = Workspace.on(chain, steps)
        propose = _walk.bind(_Walk(at, table, inner, steps, levels, len(levels)))
        return Move(corrector.around(propose, at, outer), at.counts, perceive=perceive)

    return build
