"""Self-learning HMC: the trajectory follows a cheap action, and the true one decides.

Any force that depends on the field alone keeps the integrator reversible, with unit Jacobian. So
the usual test, on the true H, is exact however poor the surrogate is.
"""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from certmc.errors import InputError
from certmc.kernels.base import Chain, Contract, Pilot, specialises
from certmc.kernels.fields.fermions.pseudofermions import summed, together
from certmc.kernels.fields.hmc import HMC, Terms, own_terms
from certmc.kernels.slmc import SLMC
from certmc.models.base import Target
from certmc.models.fields import paths
from certmc.models.fields.base import FieldModel
from certmc.models.fields.gauge import Gauge
from certmc.spec import AnyCase, Real, unknown

LOOPS = (*paths.SHAPES, *paths.LINES)


@specialises(SLMC, FieldModel)
class LearnedHMC(HMC):
    """Without fermions the true action is as cheap as any, and there is nothing to learn."""

    kind: Literal["slmc"] = "slmc"  # type: ignore[assignment]
    move: Annotated[str, AnyCase] = "hmc"
    surrogate: dict[str, Real] | None = Field(
        default=None, description="What the trajectory follows, beside the model's own plaquettes."
    )

    @property
    def given(self) -> dict[str, float]:
        return self.surrogate or {}

    @property
    def loops(self) -> dict[str, float]:
        return {name: coupling for name, coupling in self.given.items() if name in LOOPS}

    def couplings(self, model: Target) -> list[str]:
        """Those that a surrogate of this model may hold."""
        if not isinstance(model, Gauge):
            return []
        return [name for name in LOOPS if paths.loops_of(name, model.tiling)]

    def check(self, model: Target) -> None:
        if self.move != "hmc":
            raise InputError(f'on a field, the move of slmc is "hmc", not "{self.move}". Remove it')
        for name in self.given.keys() - set(known := self.couplings(model)):
            if not known:
                raise InputError("surrogate: this model has no loops to follow. Remove it")
            raise unknown("coupling", name, known)

    def resolve(self, model: Target) -> Self:
        self.check(model)
        return super().resolve(model).replace(surrogate=self.given)

    def contract(self, model: Target) -> Contract:
        own = HMC.contract(self, model)
        return own.replace(
            proposal=f"{own.proposal}, along the surrogate's force",
            correction="min(1, exp(-dH)), with the true action",
        )

    def time_scales(self, model: FieldModel) -> int:
        return 1

    def link_terms(self, model: FieldModel, chain: Chain, tally: np.ndarray, true: bool) -> Terms:
        """The field's own action, which holds the loops too unless it is to be the true one."""
        theories = [model.theory]
        if self.loops:
            theories.append(paths.Paths.of(model.theory, model.tiling, self.loops))
        parts = [own_terms(chain, each, [each]) for each in theories]
        actions = [each.action for each in parts[: 1 if true else None]]
        kick = together([each.kicks[0] for each in parts], tally)
        return Terms(None, summed(actions, tally, true and not self.fermionic), [kick])

    def bound(self, model: FieldModel, chain: Chain, tally: np.ndarray, true: bool) -> Terms:
        """The surrogate's force, with the true action or with the surrogate's."""
        return self.link_terms(model, chain, tally, true)

    def terms(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Terms:
        return self.bound(model, chain, tally, True)

    def kick_work(self, model: FieldModel) -> int:
        steps = sum(len(each) for name in self.loops for each in paths.loops_of(name, model.tiling))
        plaquettes = 8 * model.dimension * max(1, model.dimension - 1)
        return super().kick_work(model) * (1 + math.ceil(2 * steps / plaquettes))

    def alone(self) -> "Followed":
        names = "steps", "length", "integrator", "substeps", "jitter"
        return Followed(guide=self, **{name: getattr(self, name) for name in names})

    def idealised(self) -> HMC:
        return self.alone()

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        return self.replace(steps=self.alone().learn(pilot)[0].steps), {}


class Followed(HMC):
    """Plain HMC of a surrogate, for tuning the steps and for checking the force."""

    guide: LearnedHMC = Field(exclude=True)

    def terms(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Terms:
        return self.guide.bound(model, chain, tally, False)._replace(records=np.empty(0))

    def trajectory_work(self, model: FieldModel) -> int:
        return self.guide.replace(steps=self.steps).trajectory_work(model)

    def label(self) -> str:
        return self.guide.label()
