"""Kernels for posteriors with one wrong part. They show that the gates can fail."""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import pointer_at
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.fields.integrators import Program
from certmc.kernels.posteriors.base import point_state
from certmc.kernels.posteriors.delayed import DelayedAcceptance
from certmc.kernels.posteriors.dram import DRAM
from certmc.kernels.posteriors.hmc import SurrogateHMC
from certmc.models.base import Target
from certmc.rng.draws import Source


class _Scaled(NamedTuple):
    inner: Routine
    factor: float


@routine
def _scaled_proposal(data: _Scaled, address: int) -> float:
    return data.factor * float(call(data.inner, address))


@routine
def _scaled_stage(data: _Scaled, old: float, first: float, second: float) -> float:
    ratio = float(call(data.inner, old, first, second))
    return data.factor * ratio if data.factor else 0.0


class NoCorrection(DelayedAcceptance):
    """Counts only `factor` times the surrogate's change in the true test."""

    factor: float = 0.0

    def proposal(self, source: Source, tally: Pointer) -> Routine:
        return _scaled_proposal.bind(_Scaled(super().proposal(source, tally), self.factor))


class NoKineticEnergy(SurrogateHMC):
    """Counts only `factor` times the change in kinetic energy."""

    factor: float = 0.0

    def proposal(self, source: Source, tally: Pointer) -> Routine:
        return _scaled_proposal.bind(_Scaled(super().proposal(source, tally), self.factor))


class MissingHalfKick(SurrogateHMC):
    """Leaves out the last kick."""

    def program(self) -> Program:
        return super().program()._replace(closing=[])


class NoSecondStageFactor(DRAM):
    """Counts only `factor` times the second stage's log proposal ratio."""

    factor: float = 0.0

    def second_stage(self, normals: Pointer, size: int) -> Routine:
        return _scaled_stage.bind(_Scaled(super().second_stage(normals, size), self.factor))


class _Lenient(NamedTuple):
    evaluate: Routine
    size: int


@routine
def _lenient(data: _Lenient, address: int) -> float:
    row = pointer_at(address, np.float64)
    if np.isnan(call(data.evaluate, address)):
        row[data.size] = 0.0
    return float(row[data.size])


class AcceptsNaN(DRAM):
    """Takes NaN for a high density, as `if not ratio < uniform` does."""

    def builder(self, model: Target) -> Builder:
        right = super().builder(model)

        def build(chain: Chain) -> Move:
            state = point_state(chain)
            state.evaluate = _lenient.bind(_Lenient(state.evaluate, len(state.values)))
            return right(chain)

        return build
