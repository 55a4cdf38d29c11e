"""The Blume-Capel model."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from certmc.compute.routine import Pointer
from certmc.models.base import MODELS, Observables
from certmc.models.magnetisation import scalar_magnetisation
from certmc.models.multistate import MultistateModel
from certmc.models.thermal import Coupling

_UP, _EMPTY, _DOWN = range(3)


class _Occupation(NamedTuple):
    up: int = _UP
    down: int = _DOWN

    @staticmethod
    def write(data: "_Occupation", tallies: Pointer, sites: int, out: Pointer) -> int:
        out[0] = (tallies[data.up] - tallies[data.down]) / sites
        out[1] = (tallies[data.up] + tallies[data.down]) / sites
        return 2


@MODELS.register
class BlumeCapel(MultistateModel):
    """Spins s of +1, 0 or -1, with the weight exp(-beta H).

    Each bond adds -J s s' to H, and each site adds crystal_field s^2 - field s.
    """

    kind: Literal["blume_capel"] = "blume_capel"
    crystal_field: Coupling = Field(
        default=0.0, description="Each spin of +1 or -1 adds this to H. Positive favours 0."
    )
    field: Coupling = Field(default=0.0, description="Each spin s adds -field s to H.")
    site_keys = ("crystal_field", "field")

    @property
    def levels(self) -> tuple[int, ...]:
        return _UP, _EMPTY, _DOWN

    @property
    def site_values(self) -> tuple[float, ...]:
        return 1, 0, -1

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return super().configuration(_EMPTY - values)

    @property
    def pair_terms(self) -> np.ndarray:
        return np.asarray(self.vectors.T * self.vectors)

    @property
    def site_terms(self) -> np.ndarray:
        spins = self.vectors[0]
        return np.asarray(self.field * spins - self.crystal_field * spins**2)

    @property
    def vectors(self) -> np.ndarray:
        return np.array([self.site_values], np.float64)

    @property
    def separated_starts(self) -> tuple[int | None, ...]:
        """The first two lie on opposite sides of the first-order transition."""
        return _UP, _EMPTY, _DOWN, None

    @property
    def mirror_axis(self) -> int:
        """The change of sign, which leaves empty sites as they are."""
        return _UP + _DOWN

    @property
    def order_parameters(self) -> _Occupation:
        return _Occupation()

    @property
    def order_observables(self) -> Observables:
        density = Observables(measured=("density",), guides=("density",))
        return scalar_magnetisation(self.inverse_temperature, self.site_count) + density

    @property
    def clusters_suffice(self) -> bool:
        return False

    def describe(self) -> str:
        return self._description("Blume-Capel model", *self.site_keys)
