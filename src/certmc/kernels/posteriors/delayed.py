"""Delayed acceptance: self-learning Monte Carlo for a posterior."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from certmc.compute.routine import Pointer, Routine
from certmc.errors import InputError
from certmc.kernels.base import Contract, specialises
from certmc.kernels.posteriors.base import SurrogateKernel
from certmc.kernels.posteriors.hmc import SurrogateHMC
from certmc.kernels.posteriors.subchains import subchain
from certmc.kernels.posteriors.survey import PosteriorPilot
from certmc.kernels.slmc import SLMC
from certmc.models.base import Target
from certmc.models.posteriors.state import Density
from certmc.rng.draws import Source
from certmc.spec import AnyCase, Integer
from certmc.surrogates.posteriors.frozen import Learned


@specialises(SLMC, Density)
class DelayedAcceptance(SurrogateKernel):
    """A reversible subchain on the surrogate, whose end is tested on the truth."""

    kind: Literal["slmc"] = "slmc"
    move: Annotated[Literal["cumulative", "hmc"] | None, AnyCase] = None
    steps: Integer | None = Field(default=None, ge=1, le=100_000)
    length: float | None = None
    integrator: str | None = None
    jitter: float | None = None

    def resolve(self, model: Target) -> Any:
        given = {name: each for name, each in self if each is not None and name != "kind"}
        if given.pop("move", None) == "hmc":
            return SurrogateHMC(**given).resolve(model)
        for name in given.keys() & {"length", "integrator", "jitter"}:
            raise InputError(f'{name} is unused unless move = "hmc". Remove it, or set that')
        return super().resolve(model)

    def contract(self, model: Target) -> Contract:
        return self.claims(
            "Metropolis-Hastings steps on the surrogate, then on each cheap model in turn",
            "min(1, r), with log r the change in (true - surrogate) log density",
            reversible=False,
        )

    def proposal(self, source: Source, tally: Pointer) -> Routine:
        return subchain(source, self.tuned, tally)

    def prepared(self, pilot: PosteriorPilot, learned: Learned) -> Learned:
        local = self.steps or 3 + pilot.survey.model.dimension
        return replace(learned, steps=self.steps or learned.steps, local_steps=local)

    def rivals(self, learned: Learned) -> list[Learned]:
        assert learned.surrogate
        rivals = [learned, replace(learned, local_chance=1.0)]
        if learned.surrogate.regression:
            mixture = replace(learned.surrogate, regression=None)
            rivals.append(replace(learned, surrogate=mixture, levels=()))
        return rivals
