"""The Potts model."""

import functools
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from certmc.compute.routine import Pointer, Routine
from certmc.models.base import MODELS, Observables
from certmc.models.equal_bonds import Windows, equal_bond_total, plan_windows
from certmc.models.magnetisation import vector_magnetisation
from certmc.models.multistate import MultistateModel, ValueCount
from certmc.models.multistate_state import majority
from certmc.models.thermal import Coupling


class _Excesses(NamedTuple):
    q: int

    @staticmethod
    def write(data: "_Excesses", tallies: Pointer, sites: int, out: Pointer) -> int:
        q, squares = data.q, 0.0
        for colour in range(q):  # from whole differences, so a small m2 keeps its digits
            excess = float(q * tallies[colour] - sites)
            squares += excess * excess
        commonest, most = majority(tallies, q), float((q - 1) * sites)
        out[0] = squares / (most * (q * sites))
        out[1] = (q * tallies[commonest] - sites) / most
        out[2] = (q * tallies[0] - sites) / most
        out[3] = commonest
        return 4


@MODELS.register
class Potts(MultistateModel):
    """Colours 0 to q - 1, with the weight exp(-beta H).

    Each bond whose sites have the same colour adds -J to H, and each site of colour 0 adds -field.
    """

    kind: Literal["potts"] = "potts"
    q: ValueCount = Field(description="The number of colours.")
    field: Coupling = Field(default=0.0, description="Each site of colour 0 adds -field to H.")

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(range(self.q))

    @property
    def pair_terms(self) -> np.ndarray:
        return np.eye(self.q)

    @property
    def site_terms(self) -> np.ndarray:
        return np.asarray(self.field * self.pair_terms[0])

    @property
    def vectors(self) -> np.ndarray:
        """The corners of a regular simplex, as unit vectors. Colour 0 is along the first axis."""
        axis, colour = np.ogrid[: self.q - 1, : self.q]
        later = self.q - 1 - axis
        contrasts = np.where(colour == axis, later, 0) - (colour > axis)
        return np.asarray(contrasts * np.sqrt(self.q / ((self.q - 1) * later * (later + 1))))

    @property
    def order_parameters(self) -> _Excesses:
        return _Excesses(self.q)

    @property
    def order_observables(self) -> Observables:
        return vector_magnetisation(self.inverse_temperature, self.site_count) + Observables(
            measured=("m_max", "m", "majority"), auxiliary=("majority",), sector="majority"
        )

    @functools.cached_property
    def _windows(self) -> Windows:
        return plan_windows(self.stencil, [each.coupling for each in self.interactions])

    def bond_total(self, values: np.ndarray, reference: bool) -> Routine:
        if reference or not self.stencil.regular:
            return super().bond_total(values, reference)
        return equal_bond_total(self._windows, values)

    def describe(self) -> str:
        return self._description("Potts model", "q", "field")
