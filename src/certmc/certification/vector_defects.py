"""Vector kernels with one part replaced by a wrong one. They show that the gates can fail."""

from dataclasses import replace
from typing import Any, NamedTuple

from certmc.certification.defects import Replay, replay
from certmc.compute.reals import Reals
from certmc.compute.routine import method
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.embedded import EmbeddedWolff
from certmc.kernels.vector_local import (
    VectorHeatBath,
    VectorMetropolis,
    VectorOverrelax,
    vector_model,
)
from certmc.kernels.vector_proposals import Reflection, Step, normalise
from certmc.models.base import Target
from certmc.models.vector import Vector
from certmc.models.vector_fields import Batch, Couplings, component, field_change, set_component
from certmc.rng.continuous import Addresses

_propose = method("propose")


class WrongTemperature(VectorHeatBath):
    """Samples at `factor` times beta."""

    factor: float = 1.1

    def beta(self, model: Vector) -> float:
        return self.factor * model.inverse_temperature


class WrongClusterTemperature(EmbeddedWolff):
    """Opens bonds as at `factor` times beta."""

    factor: float = 1.1

    def builder(self, model: Target) -> Builder:
        beta = self.factor * vector_model(model).inverse_temperature
        return super().builder(model.variant(temperature=None, beta=beta))


class _Leaning(NamedTuple):
    """Another proposal, pushed along the first axis, and weighed as if it were symmetric."""

    inner: Any
    push: float

    @staticmethod
    def propose(leaning: "_Leaning", batch: Batch, beta: float, at: Addresses) -> Reals:
        _propose(leaning.inner, batch, beta, at)
        set_component(batch.proposed, 0, component(batch, batch.proposed, 0) + leaning.push)
        normalise(batch)
        return beta * field_change(batch)


class BiasedProposal(VectorMetropolis):
    """Proposals lean along the first axis, and the proposal ratio is dropped."""

    bias: float = 0.1

    def proposal(self) -> tuple[Any, ...]:
        step = float(self.step or 1.0)
        return _Leaning(Step(step), self.bias * min(step, 1.0))


class StretchedReflection(VectorOverrelax):
    """Each reflected spin is then pushed along the first axis."""

    bias: float = 1e-4

    def proposal(self) -> tuple[Any, ...]:
        return _Leaning(Reflection(), self.bias)


class WrongAxis(VectorOverrelax):
    """Reflects about the field of the bonds alone, taken as isotropic."""

    def couplings(self, model: Vector) -> Couplings:
        return model.couplings._replace(anisotropy=1.0, field=0.0)


class WrongMirror(EmbeddedWolff):
    """Reflects clusters in any hyperplane, though the exchange is anisotropic."""

    def builder(self, model: Target) -> Builder:
        return super().builder(model.variant(anisotropy=1.0))


class ReusedDraws(VectorHeatBath):
    """Two sweeps, the second of which takes the first one's uniforms again."""

    def builder(self, model: Target) -> Builder:
        right = super().builder(model)

        def build(chain: Chain) -> Move:
            move = right(chain)
            twice = replay.bind(Replay(move.routine, move.routine, chain.source.cursor))
            return replace(move, routine=twice)

        return build
