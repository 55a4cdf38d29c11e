"""Metropolis and heat bath, as they act on models with q values at each site."""

import abc
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer, method, routine
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import Builder, Chain, Contract, Move, specialises
from certmc.kernels.changes import table_change
from certmc.kernels.compose import repeated
from certmc.kernels.conditionals import Computed, Tabulated, tabulate
from certmc.kernels.local import HeatBath, LocalKernel, Metropolis
from certmc.kernels.sweep import Update, sweeps, there_and_back
from certmc.kernels.value_proposals import Proposed
from certmc.kernels.value_sweep import GRAIN, ValueUpdate, update_values
from certmc.kernels.windowed import Windowed, in_windows
from certmc.models.base import Target
from certmc.models.multistate import MultistateModel
from certmc.models.multistate_state import MultistateState
from certmc.models.pair_table import PairTable
from certmc.rng.categorical import forest_of
from certmc.rng.draws import Source, integer

NUMERICS = (
    "double-precision local sums in a fixed order; double-precision chances, realised exactly"
)


class _Choosers(NamedTuple):
    """What picks a site's next value."""

    enumerated: tuple[Any, ...]
    fast: Callable[[], tuple[Any, ...] | None]  # picks the same values
    uniforms: int  # for each site


class MultistateLocal(LocalKernel):
    @abc.abstractmethod
    def choosers(self, table: PairTable, model: MultistateModel) -> _Choosers: ...

    def pair_table(self, model: MultistateModel) -> PairTable:
        """The log weight, as this kernel sees it."""
        return model.pair_table(model.inverse_temperature)

    def resolve(self, model: Target) -> Self:
        if not isinstance(model, MultistateModel):
            raise InputError(f"{type(self).__name__} needs a Potts, clock or Blume-Capel model")
        return self.replace(order=self.order or "fixed")

    def contract(self, model: Target) -> Contract:
        return super().contract(model).replace(numerics=NUMERICS)

    def builder(self, model: Target) -> Builder:
        assert isinstance(model, MultistateModel)
        table: Any = self.pair_table(model)
        choosers = self.choosers(table, model)
        bind = _at_random if self.order == "random" else self._in_colours

        def build(chain: Chain) -> Move:
            tally = counts.new()
            move = bind(model, chain, choosers, tally)
            return replace(move, counts=tally, perceive=functools.partial(table_change, table))

        return build

    def _in_colours(
        self, model: MultistateModel, chain: Chain, choosers: _Choosers, tally: np.ndarray
    ) -> Move:
        state, source, _ = chain
        assert isinstance(state, MultistateState)
        chooser = (not state.reference and choosers.fast()) or choosers.enumerated
        distance = -(-model.site_count // BLOCK) * BLOCK
        addresses = choosers.uniforms, distance
        update = update_values.bind(
            ValueUpdate(state.values, source, tally, model.order, *addresses, chooser)
        )
        span, passes = (
            choosers.uniforms * distance,
            there_and_back(model.order.colours, self.order == "palindromic"),
        )
        return sweeps(
            chain, Update(update, GRAIN, span, model.site_count, counts.SITE_WORK), tally, passes
        )


@specialises(Metropolis, MultistateModel)
class MultistateMetropolis(Metropolis, MultistateLocal):
    def choosers(self, table: PairTable, model: MultistateModel) -> _Choosers:
        others = len(model.levels) - 1
        ranks = forest_of(np.ones((1, others)))
        return _Choosers(Proposed(table, self.rule, others, ranks), lambda: None, ranks.depth + 1)


@specialises(HeatBath, MultistateModel)
class MultistateHeatBath(HeatBath, MultistateLocal):
    def resolve(self, model: Target) -> Self:
        return MultistateLocal.resolve(self, model)

    def contract(self, model: Target) -> Contract:
        return (
            super()
            .contract(model)
            .replace(
                proposal="one site's value, from its distribution given all the others",
                correction="none",
                coverage="every update can give every value",
            )
        )

    def choosers(self, table: PairTable, model: MultistateModel) -> _Choosers:
        fast = functools.cache(functools.partial(_fastest, table, model))
        return _Choosers(Computed(table), fast, table.depth)


def _fastest(table: PairTable, model: MultistateModel) -> Tabulated | Windowed | None:
    tabulated = tabulate(table, len(model.levels))
    return in_windows(tabulated, model.order) if tabulated and model.stencil.regular else tabulated


class _Step(NamedTuple):
    values: Pointer
    size: int
    source: Source
    counts: Pointer
    chooser: Any


_choose_at = method("choose_at")


@routine
def _step(data: _Step) -> float:
    site = integer(data.source, data.size)
    new = _choose_at(data.chooser, data.source, data.values, site)
    counts.count_proposal(data.counts, 1, new != data.values[site], data.size)
    data.values[site] = new
    data.counts[counts.LOCAL_EVALUATIONS] += 1
    data.counts[counts.WORK] += 3 * counts.CLUSTER_WORK
    return 0.0


def _at_random(
    model: MultistateModel, chain: Chain, choosers: _Choosers, tally: np.ndarray
) -> Move:
    data = _Step(chain.state.values, model.site_count, chain.source, tally, choosers.enumerated)
    return repeated(Move(_step.bind(data)), model.site_count)
