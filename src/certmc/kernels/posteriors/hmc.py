"""Hybrid Monte Carlo on a surrogate's gradient, with a true test at the end."""

import math
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from certmc.compute.routine import Pointer, Routine
from certmc.kernels import counts
from certmc.kernels.base import Contract, specialises
from certmc.kernels.fields.hmc import HMC, MOST_STEPS
from certmc.kernels.fields.integrators import SCHEMES, Name, Program
from certmc.kernels.posteriors.base import SurrogateKernel
from certmc.kernels.posteriors.densities import surrogate_density
from certmc.kernels.posteriors.dynamics import Phase, trajectory
from certmc.kernels.posteriors.proposals import Tally, corrected, path
from certmc.kernels.posteriors.survey import PosteriorPilot
from certmc.models.base import Target
from certmc.models.posteriors.state import Density
from certmc.rng.draws import Source
from certmc.spec import AnyCase, Integer, Real
from certmc.surrogates.posteriors.frozen import Learned

_STEPS, _TRIALS, _ENOUGH = (4, 6, 9, 14, 21, 32), 300, 0.97


@specialises(HMC, Density)
class SurrogateHMC(SurrogateKernel):
    """`length` is in standard deviations. A quarter turn carries a Gaussian's memory away."""

    kind: Literal["hmc"] = "hmc"
    steps: Integer | None = Field(default=None, ge=1, le=MOST_STEPS)
    length: Real = Field(default=math.pi / 2, gt=0, le=1e6)
    integrator: Annotated[Name, AnyCase] = "omelyan2"
    jitter: Real = Field(default=0.5, ge=0, lt=1)

    def contract(self, model: Target) -> Contract:
        return self.claims(
            f"normal momenta, then {self.integrator} under the surrogate's gradient",
            "min(1, exp(-dH)), with the true density in H",
            reversible=False,
        )

    def program(self) -> Program:
        return Program.of(SCHEMES[self.integrator], ())

    def proposal(self, source: Source, tally: Pointer) -> Routine:
        learned = self.tuned
        assert learned.surrogate
        phase = Phase.of(source, learned.surrogate, learned.frame)
        return trajectory(phase, self.program(), learned.steps, self.length, self.jitter)

    def on_surrogate(self, source: Source, tally: Pointer) -> Routine:
        learned, counted = self.tuned, Tally(tally, counts.PROPOSALS)
        assert learned.surrogate
        density, size = surrogate_density(learned.surrogate), len(learned.frame.centre)
        return corrected(source, self.proposal(source, tally), density, size, 1, counted)

    def prepared(self, pilot: PosteriorPilot, learned: Learned) -> Learned:
        """The fewest steps that keep the surrogate's own H, which costs no evaluation to find."""
        survey = pilot.survey
        for steps in [self.steps] if self.steps else _STEPS:
            learned, tally = replace(learned, steps=steps), counts.new()
            move = self.replace(learned=learned).on_surrogate(survey.source, tally)
            path(move, survey.points[survey.heights.argmax()], _TRIALS)
            if tally[counts.ACCEPTED] >= _ENOUGH * _TRIALS:
                break
        return learned

    def shrunk(self, model: Target) -> "SurrogateHMC":
        shrunk = super().shrunk(model)
        return shrunk.replace(length=self.length * shrunk.tuned.steps / self.tuned.steps)
