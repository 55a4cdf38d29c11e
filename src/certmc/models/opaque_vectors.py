"""Unit vectors whose energy is known only as a whole."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, pointer_at
from certmc.compute.routine import Pointer, routine
from certmc.compute.team import Team
from certmc.models.base import Observables
from certmc.models.magnetisation import vector_magnetisation
from certmc.models.opaque import Opaque, OpaqueModel, refresh, write_totals
from certmc.models.spheres import SphereModel, SphereState


class OpaqueVectors(OpaqueModel, SphereModel):
    @property
    def own_observables(self) -> Observables:
        """`m` is the mean of the last components."""
        moments = vector_magnetisation(self.inverse_temperature, self.site_count)
        return moments + Observables(measured=("m",), guides=("m",), sector="m")

    def own_state(self, team: Team, reference: bool) -> "OpaqueVectorState":
        return OpaqueVectorState(self)


class UnitSpins(NamedTuple):
    """To the surrogate correction, what `Spins` is for discrete values."""

    size: int
    components: int
    values: Pointer
    opaque: Opaque


class OpaqueVectorState(SphereState):
    def __init__(self, model: OpaqueVectors) -> None:
        super().__init__(model)
        self.opaque = model.opaque_part(self)
        self.spins = UnitSpins(model.site_count, model.embedding_size, self.values, self.opaque)
        self.buffers.append(self.opaque.results)
        self.adopt, self.probe = _adopt.bind(self.spins), _probe.bind(self.spins)

    def assign(self, values: np.ndarray) -> None:
        super().assign(values)
        self.opaque.require_finite()

    def save(self) -> dict[str, np.ndarray]:
        return super().save() | {"opaque_energy": self.opaque.current.copy()}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        super().restore(saved)
        self.opaque.current[:] = saved["opaque_energy"]


@routine
def _adopt(spins: UnitSpins) -> float:
    refresh(spins.opaque)
    return 0.0


@routine
def _probe(spins: UnitSpins, address: int) -> float:
    """The energy, m2, m, and the totals that came with the energy."""
    out = pointer_at(address, np.float64)
    out[0], out[1] = spins.opaque.results[0] / spins.size, 0.0
    for index in range(spins.components):
        mean = 0.0
        for site in range(spins.size):
            mean += spins.values[site * spins.components + index]
        out[2] = mean / spins.size
        out[1] += out[2] * out[2]
    return 3 + write_totals(spins.opaque, offset(out, 3), spins.size)
