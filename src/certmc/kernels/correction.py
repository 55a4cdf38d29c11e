"""The surrogate correction: propose, evaluate, decide.

The proposal is reversible for a cheap weight, or else returns the log of the ratio by which it is
not. One test on the change in (true - cheap) log weight then makes the move reversible for the
true weight, however poor the cheap one is.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, present, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule, decide
from certmc.kernels.base import Chain
from certmc.kernels.changes import Changes, redo, table_change, undoing
from certmc.kernels.needs import spin_state
from certmc.models.couplings import Interaction, Table
from certmc.models.lookup import Lookup, build_lookup
from certmc.models.opaque import keep, weigh
from certmc.models.spins import SpinModel
from certmc.rng.draws import Source
from certmc.surrogates.couplings import residual_of, table_of


class Workspace(NamedTuple):
    """Where a corrected move acts."""

    spins: Any  # with `size`, `values` and `opaque`, as `Spins` has
    source: Source
    changes: Any  # with `length` and `redo`, as `Changes` has
    counts: Pointer
    plain: bool  # whether to do without fast paths, which are for spins of +1 and -1

    @classmethod
    def on(cls, chain: Chain, capacity: int) -> "Workspace":
        state = spin_state(chain)
        plain = state.reference or len(state.model.levels) > 2
        return cls(state.spins, chain.source, Changes.with_room(capacity), counts.new(), plain)


class Correction(NamedTuple):
    at: Workspace
    rule: Rule
    propose: Routine  # changes the spins, and lists the changes
    weigh: Routine | None  # undoes them, and returns their part of the residual's change
    observe: Routine | None  # (the residual's change), during warm-up


def residual_table(
    model: SpinModel, cheap: Sequence[Interaction], quadratic: float = 0.0
) -> Table | None:
    """The table of the declared part of (true - cheap) log weight; None if nothing is left."""
    terms = residual_of(model, cheap)
    if not (terms or quadratic or model.opaque):
        return None
    return table_of(model, terms, model.inverse_temperature, -quadratic)


@dataclass(frozen=True)
class Corrector:
    """Wraps proposals in the correction for one cheap model."""

    residual: Any  # a table with a `change` method, or None if the cheap model misses nothing
    observer: Callable[[Workspace], Routine] | None = None  # shown every proposal that is weighed

    @functools.cached_property
    def _lookup(self) -> Lookup | None:
        return build_lookup(self.residual) if isinstance(self.residual, Table) else None

    def around(self, propose: Routine, at: Workspace, rule: Rule) -> Routine:
        undo = self.residual and weigher(at, (None if at.plain else self._lookup) or self.residual)
        observe = self.observer and self.observer(at)
        return correct.bind(Correction(at, rule, propose, undo, observe))

    def perceiving(
        self, cheap_change: Callable[[np.ndarray, np.ndarray], float]
    ) -> Callable[[np.ndarray, np.ndarray], float]:
        def perceive(old: np.ndarray, new: np.ndarray) -> float:
            missed = table_change(self.residual, old, new) if self.residual else 0.0
            return cheap_change(old, new) + missed

        return perceive


def weigher(at: Workspace, table: Any) -> Routine:
    return undoing(table, at.spins, at.changes)


@routine
def correct(data: Correction) -> float:
    spins, changes, tally = data.at.spins, data.at.changes, data.at.counts
    log_proposal_ratio = call(data.propose)
    size, accepted = changes.length[0], True
    if size and present(data.weigh):
        change = 0.0
        if present(spins.opaque.evaluate):
            change = weigh(spins.opaque)
            tally[counts.TRUE_EVALUATIONS] += 1
            tally[counts.NOT_FINITE] += math.isnan(change)
            tally[counts.WORK] += spins.opaque.work
        change += call(data.weigh)
        if present(data.observe):
            call(data.observe, change)
        accepted = decide(data.at.source, change, log_proposal_ratio, data.rule)
        if accepted:
            redo(changes, spins.values)
            keep(spins.opaque)
        tally[counts.LOCAL_EVALUATIONS] += size
        tally[counts.WORK] += size * counts.CLUSTER_WORK
    counts.count_proposal(tally, size, accepted and size > 0, spins.size)
    return 0.0
