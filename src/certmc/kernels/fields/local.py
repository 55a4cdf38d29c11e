"""Metropolis, heat bath and overrelaxation for fields."""

import abc
from typing import Any, Literal, Self

from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import Builder, Contract, Kernel, specialises
from certmc.kernels.continuous import ColourSweep, TunedStep
from certmc.kernels.fields.order import Order
from certmc.kernels.fields.proposals import GaussianDraw, GaussianReflection, Walk
from certmc.kernels.fields.subgroups import InSubgroups, OnCircle, OnThreeSphere, Reflection
from certmc.kernels.fields.update import Rule, field_sweeps
from certmc.kernels.local import HeatBath, Metropolis
from certmc.kernels.overrelax import Overrelax
from certmc.models.base import Target
from certmc.models.fields.base import FieldModel
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.phi4 import Phi4

FIELD: dict[str, Any] = {
    "target": "the model's weight exp(-S)",
    "reference_measure": "Lebesgue's measure on each scalar, and Haar's on each link",
    "numerics": "double precision; real uniforms of 52 bits; chances realised exactly",
}
_QUARTIC_TEST = "min(1, r) on what the Gaussian leaves out of the quartic term"
IN_ORDER = "every variable once, slice by slice"


def field_model(model: Target, kernel: str) -> FieldModel:
    if not isinstance(model, FieldModel):
        raise InputError(
            f"{kernel} moves continuous fields: phi4 or gauge. For a {model.kind!r} model, leave "
            "[[kernel]] out to get a good default"
        )
    return model


class FieldSweep(Kernel):
    """A sweep over a field. Subclasses say what is proposed for each variable."""

    @abc.abstractmethod
    def proposal(self, model: Any) -> Any:
        """As `update.py` describes."""

    def tested(self, model: Any) -> float:
        """What multiplies every acceptance, or 0 if every proposal is taken."""
        return 1.0

    def theory(self, model: FieldModel) -> Any:
        """The action, as this kernel sees it."""
        return model.theory

    def passes(self, order: Order) -> list[Order]:
        return [order]

    def builder(self, model: Target) -> Builder:
        return self.sweeps(field_model(model, self.kind))

    def sweeps(
        self, model: FieldModel, order: Order | None = None, proposal: Any = None
    ) -> Builder:
        """By default, of every variable, and with the kernel's own proposal."""
        orders = self.passes(order or Order.of(model))
        proposal = self.proposal(model) if proposal is None else proposal
        rule = Rule(self.theory(model), proposal, self.tested(model))
        return lambda chain: field_sweeps(chain, rule, orders, self.work(model))

    def work(self, model: FieldModel) -> int:
        """For one variable."""
        return model.variable_work * 3 + counts.SITE_WORK * model.site_shape[2]


class Refreshing(FieldSweep, ColourSweep):
    def passes(self, order: Order) -> list[Order]:
        return [order, order.reversed()] if self.order == "palindromic" else [order]

    def contract(self, model: Target) -> Contract:
        schedule = IN_ORDER + ", then again in reverse" * (self.order == "palindromic")
        common = ColourSweep.contract(self, model)
        return common.replace(geometry="a density; no Jacobian", schedule=schedule, **FIELD)


@specialises(Metropolis, FieldModel)
class FieldMetropolis(Refreshing, TunedStep):
    """A random walk of each variable."""

    kind: Literal["metropolis"] = "metropolis"

    def proposal(self, model: FieldModel) -> Walk:
        assert self.step
        return Walk(float(self.step))

    def tested(self, model: FieldModel) -> float:
        return self.rule.scale

    def step_range(self, model: Any) -> tuple[float, float]:
        return 2 / model.frequency, 8.0 if isinstance(model, Gauge) else 1e100

    def sweep_work(self, model: Any) -> int:
        return self.work(model) * int(model.site_count * model.site_shape[0])

    def contract(self, model: Target) -> Contract:
        return (
            super()
            .contract(model)
            .replace(
                proposal="add step times a normal, or multiply a link by the exponential of that",
                coverage="every value has a positive density",
            )
        )


@specialises(HeatBath, Phi4)
class ScalarHeatBath(Refreshing, HeatBath):
    """Draw from the Gaussian that best matches a site's law. With lam = 0, that is the law."""

    kind: Literal["heat_bath"] = "heat_bath"

    def proposal(self, model: Phi4) -> Any:
        return GaussianDraw()

    def tested(self, model: Phi4) -> float:
        return float(model.lam > 0)

    def contract(self, model: Target) -> Contract:
        return (
            super()
            .contract(model)
            .replace(
                proposal="a Gaussian draw that depends on the neighbours alone",
                correction=_QUARTIC_TEST,
                coverage="every value has a positive density",
            )
        )


@specialises(HeatBath, Gauge)
class GaugeHeatBath(Refreshing, HeatBath):
    """Draw a link from its law given its staples; for SU(3), in three SU(2) subgroups."""

    kind: Literal["heat_bath"] = "heat_bath"

    def proposal(self, model: Gauge) -> Any:
        return InSubgroups(OnCircle() if model.group == "u1" else OnThreeSphere(), 1)

    def tested(self, model: Gauge) -> float:
        return 0.0

    def contract(self, model: Target) -> Contract:
        common = super().contract(model)
        return common.replace(
            proposal="an exact draw in each subgroup, given the staples",
            correction="none",
            coverage="the subgroups generate the group, and each draw has a positive density",
            # The subgroups keep their order on the way back.
            reversible=common.reversible and getattr(model, "group", "") != "su3",
        )


class FieldOverrelax(FieldSweep, Overrelax):
    @abc.abstractmethod
    def reflection(self, hits: int) -> Any:
        """The proposal, with each reflection made so many times in a row."""

    def resolve(self, model: Target) -> Self:
        return self

    def proposal(self, model: Any) -> Any:
        return self.reflection(1)

    def doubled(self, model: Target) -> Builder:
        return self.sweeps(field_model(model, self.kind), proposal=self.reflection(2))

    def work(self, model: FieldModel) -> int:
        return model.variable_work * 4

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal="a reflection about the least local action",
            correction=_QUARTIC_TEST if self.tested(model) else "none",
            geometry="an involution that keeps the measure; unit Jacobian",
            coverage="none alone, since the action that it follows never changes",
            schedule=IN_ORDER,
            reversible=False,
            **FIELD,
        )


@specialises(Overrelax, Phi4)
class ScalarOverrelax(FieldOverrelax):
    """Reflect a site about the centre of the Gaussian that best matches its law."""

    kind: Literal["overrelax"] = "overrelax"

    def reflection(self, hits: int) -> Any:
        return GaussianReflection(hits)

    def tested(self, model: Any) -> float:
        return float(model.lam > 0)


@specialises(Overrelax, Gauge)
class GaugeOverrelax(FieldOverrelax):
    """Reflect a link about its staples, in each subgroup."""

    kind: Literal["overrelax"] = "overrelax"

    def reflection(self, hits: int) -> Any:
        return InSubgroups(Reflection(), hits)

    def tested(self, model: Any) -> float:
        return 0.0
