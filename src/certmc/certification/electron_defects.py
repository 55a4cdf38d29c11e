"""Kernels and models for electrons, each with one wrong part. They show that the gates can fail."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from certmc.certification import defects
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.correction import Corrector
from certmc.kernels.opaque_slmc import OpaqueSLMC
from certmc.kernels.opaque_vectors import VectorSLMC
from certmc.kernels.screening import ScreenedSLMC
from certmc.models.base import Target
from certmc.models.double_exchange import DoubleExchange
from certmc.models.electrons import Hops
from certmc.models.falicov_kimball import FalicovKimball
from certmc.models.thermal import LatticeModel
from certmc.surrogates.couplings import Couplings


class UncorrectedWalk(defects.Uncorrected, VectorSLMC):
    """For vectors: accepts on dH_true alone."""


class MismatchedWalk(VectorSLMC):
    """For vectors: walks on `factor` times the surrogate that it corrects for."""

    factor: float = 1.2

    def walk(self, model: LatticeModel, surrogate: Couplings, corrector: Corrector) -> Builder:
        scaled = {name: self.factor * each for name, each in surrogate.items()}
        return super().walk(model, scaled, corrector)


class UncorrectedScreen(ScreenedSLMC):
    """Takes no account of the coarse energy that its proposals followed."""

    def followed(self, surrogate: Couplings) -> float:
        return 0.0


class _Stale(NamedTuple):
    move: Routine
    results: Pointer


@routine
def _with_old_energy(data: _Stale) -> float:
    before = data.results[0]
    call(data.move)
    data.results[0] = before
    return 0.0


class StaleEnergy(OpaqueSLMC):
    """Goes on comparing with the energy of the state that it has left."""

    def builder(self, model: Target, observer: Any = None) -> Builder:
        right = super().builder(model, observer)

        def build(chain: Chain) -> Move:
            move = right(chain)
            stale = _with_old_energy.bind(_Stale(move.routine, chain.state.opaque.results))
            return replace(move, routine=stale)

        return build


class MissingHop(FalicovKimball):
    """Its matrix lacks the last hop, which crosses the boundary."""

    @property
    def hops(self) -> Hops:
        right = super().hops
        return right._replace(length=right.length - 1)


class _Moduli(NamedTuple):
    project: Routine
    overlaps: Pointer
    length: int


@routine
def _without_phases(data: _Moduli) -> float:
    call(data.project)
    for hop in range(data.length):
        x, y = data.overlaps[2 * hop], data.overlaps[2 * hop + 1]
        data.overlaps[2 * hop], data.overlaps[2 * hop + 1] = -np.sqrt(x * x + y * y), 0.0
    return 0.0


class NoBerryPhase(DoubleExchange):
    """With infinite hund, hops by t cos(theta / 2), which is right only where there is no loop."""

    def projector(self, values: np.ndarray, hops: Hops, overlaps: np.ndarray) -> Routine:
        right = super().projector(values, hops, overlaps)
        return _without_phases.bind(_Moduli(right, overlaps, hops.length))
