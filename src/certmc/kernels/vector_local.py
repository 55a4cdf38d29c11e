"""Metropolis, heat bath and overrelaxation for vector spins."""

import abc
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from certmc.kernels import counts
from certmc.kernels.base import Builder, Chain, Contract, Kernel, Move, specialises
from certmc.kernels.continuous import ColourSweep, TunedStep
from certmc.kernels.local import HeatBath, LocalKernel, Metropolis
from certmc.kernels.overrelax import Overrelax
from certmc.kernels.sweep import Update, sweeps
from certmc.kernels.vector_proposals import Conditional, Reflection, Step
from certmc.kernels.vector_update import VectorUpdate, energy_drop, update_vectors
from certmc.models.base import Target
from certmc.models.vector import Vector
from certmc.models.vector_fields import Couplings, Plain, Wide
from certmc.models.vector_state import GRAIN, VectorState

SPHERES: dict[str, Any] = {
    "reference_measure": "the uniform measure on each site's sphere",
    "numerics": "double precision; real uniforms of 52 bits; chances realised exactly",
}
_SINGLE_ION = "min(1, r) on the single-ion term alone"
_LARGEST_STEP = 16.0  # the proposal is then all but uniform


def vector_model(model: Target) -> Vector:
    assert isinstance(model, Vector)
    return model


class VectorSweep(Kernel):
    """A sweep, colour by colour. Subclasses say what is proposed at a site."""

    follows_field: ClassVar[bool] = True  # so that only a single-ion term is left to test
    component_work: ClassVar[int] = counts.SITE_WORK

    @abc.abstractmethod
    def proposal(self) -> tuple[Any, ...]:
        """A NamedTuple with a static method `propose`."""

    def couplings(self, model: Vector) -> Couplings:
        """The terms of -H, as this kernel sees them."""
        return model.couplings

    def beta(self, model: Vector) -> float:
        return float(model.inverse_temperature)

    def builder(self, model: Target) -> Builder:
        return self.sweeps(vector_model(model), [vector_model(model).order.colours])

    def sweeps(
        self, model: Vector, passes: Sequence[Sequence[tuple[int, int]]], scale: float = 1.0
    ) -> Builder:
        """One sweep for each list of colours."""
        couplings, beta, order = self.couplings(model), self.beta(model), model.order
        tested = bool(couplings.single_ion) or not self.follows_field
        rule = order, couplings, beta, self.proposal(), tested, scale
        sites, work = model.site_count, self.component_work * model.components

        def perceive(old: np.ndarray, new: np.ndarray) -> float:
            return beta * energy_drop(couplings, order, old, new)

        def build(chain: Chain) -> Move:
            state, tally = chain.state, counts.new()
            assert isinstance(state, VectorState)
            form = Plain() if state.reference else Wide()
            update = update_vectors.bind(
                VectorUpdate(form, state.values, chain.source, tally, *rule)
            )
            move = sweeps(chain, Update(update, GRAIN, sites, sites, work), tally, passes)
            return replace(move, perceive=perceive)

        return build


class _Refreshing(VectorSweep, ColourSweep):
    def contract(self, model: Target) -> Contract:
        geometry = "a density on the sphere; no Jacobian"
        return LocalKernel.contract(self, model).replace(geometry=geometry, **SPHERES)

    def builder(self, model: Target) -> Builder:
        colours = vector_model(model).order.colours
        passes = [colours, colours[::-1]] if self.order == "palindromic" else [colours]
        return self.sweeps(vector_model(model), passes, self.rule.scale)


@specialises(Metropolis, Vector)
class VectorMetropolis(_Refreshing, TunedStep):
    """Turn a spin towards a random direction."""

    kind: Literal["metropolis"] = "metropolis"
    follows_field = False

    def proposal(self) -> tuple[Any, ...]:
        assert self.step
        return Step(float(self.step))

    def contract(self, model: Target) -> Contract:
        common = super().contract(model)
        return common.replace(
            proposal="the direction of S + step u, for a uniform unit vector u",
            coverage="a few steps reach any direction",
        )

    def step_range(self, model: Vector) -> tuple[float, float]:
        """From the width of a harmonic well."""
        stiffness = model.inverse_temperature * model.strongest_coupling
        return 1 / math.sqrt(max(stiffness, _LARGEST_STEP**-2)), _LARGEST_STEP

    def sweep_work(self, model: Vector) -> int:
        return self.component_work * model.components * model.site_count


@specialises(HeatBath, Vector)
class VectorHeatBath(_Refreshing, HeatBath):
    """Draw a spin from its law in the local field. A single-ion term is then met by a test."""

    kind: Literal["heat_bath"] = "heat_bath"
    component_work = 2 * counts.SITE_WORK

    def proposal(self) -> tuple[Any, ...]:
        return Conditional()

    def contract(self, model: Target) -> Contract:
        common = super().contract(model)
        return common.replace(
            proposal="a von Mises-Fisher draw about the local field",
            correction=_SINGLE_ION if vector_model(model).single_ion else "none",
            coverage="every direction has a positive density",
        )


@specialises(Overrelax, Vector)
class VectorOverrelax(VectorSweep, Overrelax):
    """Turn each spin half way round its local field."""

    kind: Literal["overrelax"] = "overrelax"
    component_work = counts.SITE_WORK // 2

    def resolve(self, model: Target) -> Self:
        return self

    def proposal(self) -> tuple[Any, ...]:
        return Reflection()

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal="half a turn about the local field",
            correction=_SINGLE_ION if vector_model(model).single_ion else "none",
            geometry="an involution and an isometry of each sphere; unit Jacobian",
            coverage="none alone, since the energy of the bonds and the field never changes",
            schedule="every site once, colour by colour",
            reversible=False,
            **SPHERES,
        )

    def doubled(self, model: Target) -> Builder:
        colours = vector_model(model).order.colours
        return self.sweeps(vector_model(model), [[each for each in colours for _ in range(2)]])
