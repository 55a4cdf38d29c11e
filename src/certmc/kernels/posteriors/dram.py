"""Delayed rejection with adaptive Metropolis (Haario, Laine, Mira and Saksman, 2006)."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
from pydantic import Field

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import copy_bytes, offset
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.real_functions import logarithm
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS, decide
from certmc.kernels.base import KERNELS, Builder, Chain, Contract, Move, Pilot
from certmc.kernels.posteriors.adaptation import adapt
from certmc.kernels.posteriors.arrays import multiply
from certmc.kernels.posteriors.base import PosteriorKernel, point_state
from certmc.kernels.posteriors.proposals import Normals, refill, weigh
from certmc.kernels.posteriors.subchains import usual_stride
from certmc.kernels.posteriors.survey import PosteriorPilot
from certmc.models.base import Target
from certmc.spec import Integer, Real
from certmc.surrogates.posteriors.frozen import Learned

_SECOND_PROPOSALS, _SECOND_ACCEPTED = counts.OWN, counts.OWN + 1
_BOLDER = 1.3  # the first stage can afford to be, as the second catches it


class _Steps(NamedTuple):
    normals: Pointer  # of the first stage, and then of the second
    size: int
    shrink: float


@portable
def _log_rejection(change: float) -> float:
    chance = 1.0 - decay(min(change, 0.0))
    return float(logarithm(chance)) if chance > 0.0 else -np.inf


@routine
def _second_stage(steps: _Steps, old: float, first: float, second: float) -> float:
    """The way back must propose the same first point, and reject it (Tierney and Mira, 1999)."""
    squares = 0.0
    for axis in range(steps.size):
        there = steps.normals[axis]
        back = there - steps.shrink * steps.normals[steps.size + axis]
        squares += there * there - back * back
    return squares / 2 + _log_rejection(first - second) - _log_rejection(first - old)


class _Stages(NamedTuple):
    normals: Normals
    evaluate: Routine
    second_stage: Routine
    row: Pointer
    proposed: Pointer
    size: int
    width: int
    factor: Pointer
    shrink: float
    stages: int
    counts: Pointer


@portable
def _try(data: _Stages, stage: int, scale: float) -> float:
    copy_bytes(data.proposed, data.row, 8 * data.size)
    normals = offset(data.normals.values, stage * data.size)
    multiply(data.factor, normals, data.proposed, data.size, scale)
    return weigh(data.evaluate, data.proposed, data.counts)


@routine
def _stages(data: _Stages) -> float:
    source, tally, old = data.normals.source, data.counts, data.row[data.size]
    refill(data.normals, 2 * data.size)
    first = _try(data, 0, 1.0)
    accepted = decide(source, first - old, 0.0, METROPOLIS)
    if not accepted and data.stages == 2:
        second = _try(data, 1, data.shrink)
        accepted = decide(
            source, second - old, call(data.second_stage, old, first, second), METROPOLIS
        )
        tally[_SECOND_PROPOSALS] += 1
        tally[_SECOND_ACCEPTED] += accepted
    if accepted:
        copy_bytes(data.row, data.proposed, 8 * data.width)
    tally[counts.PROPOSALS] += 1
    tally[counts.ACCEPTED] += accepted
    return 0.0


@KERNELS.register
class DRAM(PosteriorKernel):
    """A Gaussian step with the posterior's covariance; if it is rejected, a shorter one."""

    kind: Literal["dram"] = "dram"
    stages: Integer = Field(default=2, ge=1, le=2, description="1 gives adaptive Metropolis.")
    shrink: Real = Field(default=0.5, gt=0, le=1, description="The second step, over the first.")
    unit = "one step, with its second try"
    own_counts = "second_proposals", "second_accepted"

    @property
    def most_evaluations(self) -> int:
        return self.stages

    def contract(self, model: Target) -> Contract:
        second = "; at the second stage, times the ratio of the chances of the first's rejection"
        return self.claims(
            "a Gaussian step with the covariance found in warm-up",
            "min(1, r)" + second * (self.stages == 2),
            reversible=True,
        )

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        if self.frozen:
            return self, {}
        pilot = cast(PosteriorPilot, pilot)
        first = Learned(pilot.survey.overall(), usual_stride(pilot.survey.model.dimension))
        pilot.scatter()
        learned, _ = adapt(
            pilot, first, lambda each: self.replace(stages=1, learned=each).builder(pilot.model)
        )
        stride = learned.stride * _BOLDER ** (self.stages - 1)
        return self.replace(learned=replace(learned, stride=stride)), {}

    def second_stage(self, normals: Pointer, size: int) -> Routine:
        """The log proposal ratio, from the three log densities."""
        return _second_stage.bind(_Steps(normals, size, float(self.shrink)))

    def builder(self, model: Target) -> Builder:
        factor = aligned(self.tuned.stride * self.tuned.frame.factor)

        def build(chain: Chain) -> Move:
            state, tally = point_state(chain), counts.new()
            size, width = len(state.values), len(state.row)
            normals = Normals.with_room(chain.source, 2 * size)
            data = _Stages(
                normals,
                state.evaluate,
                self.second_stage(normals.values, size),
                state.row,
                aligned_zeros(width, np.float64),
                size,
                width,
                factor,
                float(self.shrink),
                self.stages,
                tally,
            )
            return Move(_stages.bind(data), tally)

        return build
