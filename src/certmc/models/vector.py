"""O(n) models: a unit vector at each site."""

import functools
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.models.base import MODELS, Observables, State
from certmc.models.local_sums import Order
from certmc.models.magnetisation import vector_magnetisation
from certmc.models.mirror import Reflectable
from certmc.models.spheres import SphereModel
from certmc.models.thermal import NO_SHARP_CROSSING, Coupling
from certmc.models.vector_fields import (
    MOST_COMPONENTS,
    Components,
    Couplings,
    batch_order,
    list_bonds,
)
from certmc.models.vector_mirror import VectorMirror
from certmc.models.vector_state import VectorState
from certmc.spec import Integer

_STIFFEST = 1e9  # beta times a coupling; rounding a spin then moves its log weight by 1e-7
_NAMES = {2: "XY model", 3: "Heisenberg model"}


@MODELS.register
class Vector(Reflectable, SphereModel):
    """Unit vectors S, uniform on the sphere but for exp(-beta H). z is the last component.

    Each bond adds -J (S.S' + (anisotropy - 1) z z') to H, and each site -field z - single_ion z^2.
    """

    kind: Literal["vector"] = "vector"
    components: Integer = Field(
        ge=2, le=MOST_COMPONENTS, description="2 for the XY model, 3 for the Heisenberg model."
    )
    field: Coupling = Field(default=0.0, description="Along the last component.")
    anisotropy: Coupling = Field(
        default=1.0, description="Multiplies the last component's exchange, in every shell (XXZ)."
    )
    single_ion: Coupling = Field(
        default=0.0, description="Positive makes the last component an easy axis."
    )

    @model_validator(mode="after")
    def _check_vector(self) -> Self:
        if self.anisotropy != 1 and not self.shells:
            raise InputError("anisotropy multiplies the exchange, which is 0. Remove it")
        stiffness = self.inverse_temperature * self.strongest_coupling
        if stiffness > _STIFFEST:
            raise InputError(
                f"beta times the strongest coupling is {stiffness:.3g}, and past {_STIFFEST:g} "
                "double precision does not resolve thermal motion. Raise the temperature"
            )
        return self

    @property
    def strongest_coupling(self) -> float:
        """The most that one term adds to H."""
        bonds = [float(np.abs(each.couplings).max()) for each in self.shells]
        exchange = max(bonds, default=0.0) * max(1.0, abs(self.anisotropy))
        return max(exchange, abs(self.field), abs(self.single_ion))

    @property
    def has_site_terms(self) -> bool:
        return bool(self.field or self.single_ion)

    @property
    def clusters_suffice(self) -> bool:
        return self.anisotropy == 1

    def objection_to_crossings(self, dimension: int) -> str | None:
        # An easy axis leaves an Ising symmetry; so does an easy plane, of two components.
        axis = abs(self.anisotropy) > 1 or self.single_ion > 0
        discrete = axis or (self.components == 2 and (self.anisotropy != 1 or self.single_ion))
        if dimension == 2 and not discrete:
            return NO_SHARP_CROSSING
        return super().objection_to_crossings(dimension)

    def new_mirror(self, state: State) -> VectorMirror:
        return VectorMirror.of(self, state.values)

    @functools.cached_property
    def order(self) -> Order:
        return batch_order(self.stencil)

    @functools.cached_property
    def couplings(self) -> Couplings:
        """The table of local fields."""
        return self._tabulate(once=False)

    @functools.cached_property
    def energy_couplings(self) -> Couplings:
        return self._tabulate(once=True)

    def _tabulate(self, once: bool) -> Couplings:
        strengths = [each.coupling for each in self.interactions]
        return Couplings(
            Components.of(self.components),
            *list_bonds(self.stencil, strengths, self.components, once),
            float(self.anisotropy),
            float(self.field),
            float(self.single_ion),
        )

    @property
    def embedding_size(self) -> int:
        return self.components

    @property
    def own_observables(self) -> Observables:
        axial = Observables(
            measured=("m",),
            per_draw={"axial_m2": lambda m: m * m, "planar_m2": lambda m2, m: m2 - m * m},
            guides=("m",) if self.field else (),  # spins can be caught against the field
            sector="m",
            vanishing=() if self.field else ("m",),
        )
        return vector_magnetisation(self.inverse_temperature, self.site_count) + axial

    def own_state(self, team: Team, reference: bool) -> VectorState:
        return VectorState(self, team, reference)

    def ordered_spin(self, opposed: bool) -> np.ndarray:
        easy_plane = (abs(self.anisotropy) < 1 or self.single_ion < 0) and not self.field
        spin = super().ordered_spin(opposed != (self.field < 0))
        return np.roll(spin, 1) if easy_plane else spin

    def describe(self) -> str:
        title = _NAMES.get(self.components, f"O({self.components}) model")
        title += f", anisotropy={self.anisotropy:g}" * (self.anisotropy != 1)
        return self._description(title, "field", "single_ion")
