"""Metropolis and heat bath: one site at a time."""

import abc
import functools
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field

from certmc.errors import InputError
from certmc.kernels import block_update, counts, site_update
from certmc.kernels.acceptance import BARKER, METROPOLIS, Rule
from certmc.kernels.base import KERNELS, Builder, Chain, Contract, Kernel, Move
from certmc.kernels.changes import table_change
from certmc.kernels.correction import Corrector, residual_table
from certmc.kernels.needs import spin_model, spin_state, two_valued
from certmc.kernels.random_sites import random_sites, site_sweep
from certmc.kernels.sweep import Update, sweeps, there_and_back
from certmc.models.base import Target
from certmc.models.couplings import Table, build_table
from certmc.models.local_sums import Slices, slice_table, summer
from certmc.models.spin_state import own_values, own_words
from certmc.models.spins import SpinModel
from certmc.spec import AnyCase, Real

_SCHEDULES = {
    "fixed": "every site once, colour by colour",
    "palindromic": "every site colour by colour, then again in reverse",
    "random": "as many updates as there are sites, each at a random site",
}


class LocalKernel(Kernel):
    order: Annotated[Literal["fixed", "palindromic", "random"] | None, AnyCase] = Field(
        default=None,
        description="Of the sites. The default is fixed.",
    )
    unit = "sweep: one update for each site, or two if palindromic"

    @property
    @abc.abstractmethod
    def rule(self) -> Rule: ...

    def resolve(self, model: Target) -> Self:
        spin_model(model, self.kind)
        return self.replace(order=self.order or "fixed")

    def contract(self, model: Target) -> Contract:
        schedule = _SCHEDULES[self.order or "fixed"]
        return Contract(
            proposal="another value at one site, chosen uniformly",
            correction="r / (1 + r)" if self.rule.barker else f"{self.rule.scale} min(1, r)",
            coverage="every update can be accepted and can be rejected",
            schedule=schedule.replace("colour by colour", "by number")
            if model.opaque
            else schedule,
            failure_branches=("a NaN or +inf energy is rejected and counted",) * model.opaque,
            reversible=self.order != "fixed",
        )

    def table(self, model: SpinModel) -> Table:
        """The declared log weight, as this kernel sees it."""
        return build_table(model.stencil, _weights(model))

    def builder(self, model: Target) -> Builder:
        spins = spin_model(model, self.kind)
        if self.order != "random" and not model.opaque:
            return _Sweeps(spins, self.table(spins), self.rule, self.order == "palindromic").build
        # An opaque energy is weighed in the outer test. The inner one, on a flat weight, then only
        # applies the scale, and spares the evaluation when that rejects.
        rules = (self.rule, METROPOLIS)
        if model.opaque:
            rules = (METROPOLIS, BARKER) if self.rule.barker else rules
        corrector = Corrector(residual_table(spins, spins.interactions))
        once = random_sites(spins, self.table(spins), rules[0], 1, corrector, rules[1])
        return site_sweep(once, model.site_count, self.order)


@KERNELS.register
class Metropolis(LocalKernel):
    """Flip a site with probability `scale * min(1, r)`.

    Unscaled, a sweep in fixed order makes some flips for certain, and cannot reach every state.
    """

    kind: Literal["metropolis"] = "metropolis"
    scale: Real = Field(default=0.9, gt=0, le=0.99, description="Multiplies every acceptance.")

    step: Real | None = Field(
        default=None, gt=0, description="The size of a continuous proposal. By default it is tuned."
    )

    def resolve(self, model: Target) -> Self:
        if self.step:
            raise InputError("step is unused, as this model's values are discrete. Remove it")
        return super().resolve(model)

    @property
    def rule(self) -> Rule:
        return Rule(False, self.scale)


@KERNELS.register
class HeatBath(LocalKernel):
    """Draw a site's value from its distribution given all the others."""

    kind: Literal["heat_bath"] = "heat_bath"

    @property
    def rule(self) -> Rule:
        return BARKER

    def resolve(self, model: Target) -> Self:
        return super().resolve(two_valued(model, self.kind, "metropolis"))


def companion_sweeps(model: SpinModel, packed_sweeps: int = 16) -> Metropolis:
    """Local sweeps to go with a cluster move. Since that mixes too, they need little damping."""
    return Metropolis(repeat=packed_sweeps if model.block_plan else 1, scale=0.99)


def _weights(model: SpinModel) -> list[float]:
    return [model.inverse_temperature * each.coupling for each in model.interactions]


class _Sweeps:
    """The tables of a sweep in fixed order, each made when a chain first needs it."""

    def __init__(self, model: SpinModel, table: Table, rule: Rule, palindromic: bool) -> None:
        self._model, self._table, self._rule, self._palindromic = model, table, rule, palindromic
        self._plan = model.block_plan

    @functools.cached_property
    def _slices(self) -> Slices | None:
        return slice_table(self._table, self._model.order)

    @functools.cached_property
    def _cases(self) -> block_update.Cases:
        assert self._plan
        weights = _weights(self._model)
        return block_update.tabulate_cases(self._plan, weights, self._table.unit, self._rule)

    def build(self, chain: Chain) -> Move:
        state, tally = spin_state(chain), counts.new()
        spins, source = state.spins, chain.source
        if state.plan:
            ranges, grain = state.plan.passes, block_update.GRAIN
            update = block_update.update_blocks.bind(
                block_update.BlockUpdate(spins.words, source, tally, state.plan.blocks, self._cases)
            )
        else:
            order, grain = self._model.order, site_update.GRAIN
            ranges = order.colours
            sums = summer(
                spins.values, order, self._table, None if state.reference else self._slices
            )
            update = site_update.update_sites.bind(
                site_update.SiteUpdate(
                    spins.values, source, tally, sums, self._table.unit, self._rule, order
                )
            )
        span, work = (self._plan.layout.span, 1) if self._plan else (spins.size, counts.SITE_WORK)
        prepare = (own_words if state.plan else own_values).bind(spins)
        passes = there_and_back(ranges, self._palindromic)
        move = sweeps(chain, Update(update, grain, span, spins.size, work, prepare), tally, passes)
        perceive = functools.partial(table_change, self._table)
        return replace(move, perceive=perceive)
