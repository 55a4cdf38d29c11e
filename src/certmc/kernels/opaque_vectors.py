"""Metropolis and self-learning for unit vectors whose energy is known only as a whole."""

from collections.abc import Callable
from typing import Any, Literal, Self

from certmc.compute.routine import Routine
from certmc.errors import InputError
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.base import Builder, Chain, Contract, specialises
from certmc.kernels.continuous import TunedStep
from certmc.kernels.correction import Corrector
from certmc.kernels.local import Metropolis
from certmc.kernels.opaque_slmc import OpaqueSLMC
from certmc.kernels.own_features import Own
from certmc.kernels.random_sites import site_sweep
from certmc.kernels.slmc import SLMC
from certmc.kernels.vector_local import SPHERES
from certmc.kernels.vector_walk import step_work, turning_workspace, vector_step, walk_on
from certmc.models.base import Target
from certmc.models.opaque import TERMS
from certmc.models.opaque_vectors import OpaqueVectors
from certmc.models.thermal import LatticeModel
from certmc.surrogates.couplings import Couplings
from certmc.surrogates.vectors import VectorTotal, vector_table, vector_total

_GEOMETRY = "a density on the sphere, or an isometry of it; no Jacobian"
_STEPS = 2.0, 16.0  # a first guess, and one that is all but uniform


def _vectors(model: Target) -> OpaqueVectors:
    assert isinstance(model, OpaqueVectors)
    return model


@specialises(Metropolis, OpaqueVectors)
class OpaqueMetropolis(TunedStep):
    """Turn one spin towards a random direction, and evaluate the whole energy."""

    kind: Literal["metropolis"] = "metropolis"

    def resolve(self, model: Target) -> Self:
        return self.replace(order=self.order or "fixed")

    def contract(self, model: Target) -> Contract:
        common = super().contract(model)
        return common.replace(
            proposal="the direction of S + step u, for a uniform unit vector u",
            coverage="a few steps reach any direction",
            geometry=_GEOMETRY,
            **SPHERES,
        )

    def step_range(self, model: Any) -> tuple[float, float]:
        return _STEPS

    def sweep_work(self, model: Any) -> int:
        return int(model.site_count * model.evaluation_work)

    def builder(self, model: Target) -> Builder:
        assert self.step
        flat = vector_table(_vectors(model), {}, 0.0)
        once = vector_step(flat, float(self.step), Corrector(flat), self.rule)
        return site_sweep(once, model.site_count, self.order)


@specialises(SLMC, OpaqueVectors)
class VectorSLMC(OpaqueSLMC):
    bytes_per_site = 100

    def check(self, model: LatticeModel) -> None:
        if self.move != "cumulative":
            raise InputError(f'for a {model.kind} model of vectors, slmc has move = "cumulative"')
        if "plaquette" in self.first_guess(model):
            raise InputError("a surrogate of vectors has no plaquette term. Remove it")

    def contract(self, model: Target) -> Contract:
        proposal = "heat baths and reflections on the surrogate, in order or in reverse at random"
        return super().contract(model).replace(proposal=proposal, geometry=_GEOMETRY, **SPHERES)

    def shrunk(self, model: Target) -> Self:
        """Nothing is enumerated, so a walk may turn every site."""
        return super().shrunk(model).replace(steps=min(self.steps or 1, 2 * model.site_count))

    def table(self, model: LatticeModel, couplings: Couplings, factor: float) -> Any:
        return vector_table(_vectors(model), couplings, factor)

    def term_total(self, model: LatticeModel, name: str) -> Callable[[Chain], Routine]:
        if name not in TERMS:
            return super().term_total(model, name)
        table = vector_table(_vectors(model), {name: 1.0}, 1.0, once=True)
        return lambda chain: vector_total.bind(
            VectorTotal(table, chain.state.values, model.site_count)
        )

    def corrector(self, model: LatticeModel, surrogate: Couplings) -> Corrector:
        return Corrector(self.table(model, surrogate, -model.inverse_temperature))

    def step_work(self, model: LatticeModel, surrogate: Couplings) -> int:
        return step_work(self.table(model, surrogate, 1.0), Own.of(model, surrogate, 1.0))

    def walk(self, model: LatticeModel, surrogate: Couplings, corrector: Corrector) -> Builder:
        steps, beta = self.steps, model.inverse_temperature
        assert steps
        table, own = self.table(model, surrogate, beta), Own.of(model, surrogate, beta)
        return lambda chain: walk_on(turning_workspace(chain, steps), table, own, steps, corrector)

    def local_update(self, model: LatticeModel, corrector: Corrector) -> Builder:
        return vector_step(self.table(model, {}, 0.0), 0.0, corrector, METROPOLIS)
