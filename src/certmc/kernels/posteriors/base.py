"""What the kernels for posteriors share."""

import abc
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from certmc.compute.routine import Pointer, Routine, call, present, routine
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import Builder, Chain, Contract, Kernel, Move, Pilot
from certmc.kernels.posteriors import adaptation, proposals
from certmc.kernels.posteriors.exploration import Exploration
from certmc.kernels.posteriors.proposals import WALK, Tally
from certmc.kernels.posteriors.subchains import through_levels
from certmc.kernels.posteriors.survey import PosteriorPilot
from certmc.kernels.slmc import LearnedSurrogate
from certmc.models.base import Observables, Target
from certmc.models.posteriors.state import Density, PointState
from certmc.rng.chance import chance_of
from certmc.rng.draws import POSITION, Source, bernoulli
from certmc.spec import AnyCase
from certmc.surrogates.posteriors.frozen import Learned

STREAM_POSITION = "stream_position"  # where each draw began, so that a chain can shadow it


def point_state(chain: Chain) -> PointState:
    assert isinstance(chain.state, PointState)
    return chain.state


class PosteriorKernel(Kernel):
    learned: SkipJsonSchema[Learned | None] = Field(default=None, repr=False)

    @property
    def frozen(self) -> bool:
        return self.learned is not None

    @property
    def most_evaluations(self) -> int:
        """In one application."""
        return 2

    @property
    def tuned(self) -> Learned:
        if self.learned is None:
            raise InputError("this kernel is not frozen, as only a run's warm-up learns and tunes")
        return self.learned

    def resolve(self, model: Target) -> Self:
        if not isinstance(model, Density):
            raise InputError(f"{self.kind} needs a posterior, as from mc.Posterior")
        if self.learned and len(self.learned.frame.centre) != model.dimension:
            raise InputError(f"this {self.kind} was learned in another dimension. Make a new one")
        return self

    def claims(self, proposal: str, correction: str, reversible: bool) -> Contract:
        return Contract(
            target="the posterior, times the Jacobian of the map from free coordinates",
            reference_measure="Lebesgue measure on free coordinates",
            proposal=proposal,
            correction=correction,
            geometry="a density in free coordinates: logarithms or logits of bounded parameters",
            numerics="double precision; chances realised exactly",
            coverage="Gaussian steps on the true density reach every open set",
            schedule="all that is learned is frozen before the first draw",
            failure_branches=(
                "NaN, -inf, a declared exception or a timeout is a counted rejection",
            ),
            reversible=reversible,
        )

    def bare(self) -> Self:
        return self.replace(learned=None)

    def label(self) -> str:
        return Kernel.label(self.bare())

    def summary(self, totals: np.ndarray, model: Target) -> dict[str, Any]:
        return Kernel.summary(self.bare(), totals, model) | {"stride": self.tuned.stride}


class _Step(NamedTuple):
    source: Source
    main: Routine | None
    walk: Routine
    walk_chance: float
    address: int
    records: Pointer


@routine
def _step(data: _Step) -> float:
    data.records[0] = data.source.cursor[POSITION]
    if present(data.main):
        call(data.main, data.address)
    if bernoulli(data.source, chance_of(data.walk_chance)):
        call(data.walk, data.address)
    return 0.0


class SurrogateKernel(PosteriorKernel):
    """A proposal by the surrogate and one true test; then, at random, a walk on the truth alone.

    The walk keeps the tails covered wherever the surrogate is too low.
    """

    surrogate: Annotated[LearnedSurrogate | None, AnyCase] = None
    unit = "one proposal by the surrogate, and at times a step on the true density"
    own_counts = proposals.OWN_COUNTS

    @abc.abstractmethod
    def proposal(self, source: Source, tally: Pointer) -> Routine: ...

    def on_surrogate(self, source: Source, tally: Pointer) -> Routine:
        """The move with the surrogate in place of the truth, which takes the same draws."""
        return self.proposal(source, tally)

    def recorded(self, model: Target) -> Observables:
        return Observables((STREAM_POSITION,), auxiliary=(STREAM_POSITION,))

    def prepared(self, pilot: PosteriorPilot, learned: Learned) -> Learned:
        """With what this kind of move tunes on the surrogate alone."""
        return learned

    def rivals(self, learned: Learned) -> list[Learned]:
        """The forms of this move that may beat a walk."""
        return [learned]

    @property
    def most_evaluations(self) -> int:
        return 1 + bool(self.tuned.surrogate and self.tuned.walk_chance)

    def resolve(self, model: Target) -> Self:
        resolved = super().resolve(model)
        emulable = getattr(model, "forward", None) is not None
        if self.surrogate == "emulator" and not emulable:
            raise InputError("an emulator needs a posterior with forward, data and noise")
        return resolved.replace(surrogate=self.surrogate or "gaussian_process")

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        if self.frozen:
            return self, {}
        pilot = cast(PosteriorPilot, pilot)
        exploration = Exploration(pilot.survey, str(self.surrogate))
        learned = self.prepared(pilot, exploration.run())
        findings: dict[str, Any] = {"predicted_acceptance": exploration.acceptance}
        pilot.scatter()

        def builder(each: Learned) -> Builder:
            return self.replace(learned=each).builder(pilot.model)

        if exploration.acceptance < 0.4 or not adaptation.works(pilot, builder(learned), learned):
            learned, gains = adaptation.adapt(pilot, learned, builder, self.rivals)
            several = len(pilot.survey.modes()) > 1
            learned = adaptation.paying(learned, self.rivals(learned), gains, several)
            findings["gains_over_a_walk"] = gains
        return self.replace(learned=learned), findings

    def builder(self, model: Target) -> Builder:
        learned = self.tuned

        def build(chain: Chain) -> Move:
            state, source, tally = point_state(chain), chain.source, counts.new()
            shape, main = (len(state.values), len(state.row)), None
            if learned.surrogate:
                own = self.proposal(source, tally)
                propose = through_levels(source, own, learned, state.cheap, tally)
                counted = Tally(tally, counts.PROPOSALS)
                main = proposals.tested(source, propose, state.evaluate, shape, counted)
            step = proposals.walk(source, learned.frame, learned.stride)
            counted = Tally(tally, WALK if main else counts.PROPOSALS)
            walk = proposals.tested(source, step, state.evaluate, shape, counted)
            chance, records = float(learned.walk_chance), np.full(1, np.nan)
            data = _Step(source, main, walk, chance, state.row.ctypes.data, records)
            return Move(_step.bind(data), tally, records=records)

        return build

    def shrunk(self, model: Target) -> Self:
        learned = self.tuned
        levels = tuple(replace(each, steps=min(each.steps, 2)) for each in learned.levels)
        steps, local_steps = min(learned.steps, 3), min(learned.local_steps, 3)
        short = replace(learned, levels=levels, steps=steps, local_steps=local_steps)
        return super().shrunk(model).replace(learned=short)

    def label(self) -> str:
        dropped = self.learned and not self.learned.surrogate
        return super().label() + ", as adaptive Metropolis: the surrogate did not pay" * bool(
            dropped
        )

    def summary(self, totals: np.ndarray, model: Target) -> dict[str, Any]:
        learned = self.tuned
        regression = learned.surrogate and learned.surrogate.regression
        return super().summary(totals, model) | {
            "surrogate": self.surrogate if regression else learned.surrogate and "mixture",
            "surrogate_dropped": learned.surrogate is None,
            "surrogate_steps": learned.steps,
            "walk_chance": learned.walk_chance,
            "cheap_models_used": [each.index for each in learned.levels],
        }
