"""The spinless Falicov-Kimball model."""

import contextlib
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from certmc.compute.routine import Pointer, Routine, routine
from certmc.compute.spectrum import Hermitian
from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.lattices.waves import staggered_wave
from certmc.models import further
from certmc.models.base import MODELS, Observables, Start
from certmc.models.electrons import ElectronModel, Hops
from certmc.models.spin_state import SpinState
from certmc.models.spins import SpinModel
from certmc.models.thermal import Coupling
from certmc.spec import AnyCase


@MODELS.register
class FalicovKimball(ElectronModel, SpinModel):
    """Mobile c fermions among fixed f particles, with n_f = 0 or 1 at each site.

    H = -t sum (c+ c' + h.c.) + u sum n_c n_f, and the weight is the trace over the c fermions of
    exp(-beta (H - mu_c N_c - mu_f N_f)). Orders and surrogates see a site as the spin 2 n_f - 1.
    """

    kind: Literal["falicov_kimball"] = "falicov_kimball"
    u: Coupling = Field(description="The repulsion of a c and an f on one site.")
    mu_c: Coupling | None = Field(default=None, description="By default u / 2, half filling.")
    mu_f: Coupling | None = Field(default=None, description="By default u / 2, half filling.")
    measure: tuple[Annotated[further.Name, AnyCase], ...] = Field(
        default=(), validate_default=True, description="Further built-in observables."
    )

    @field_validator("measure")
    @classmethod
    def _with_staggered(cls, asked: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        """The checkerboard is measured wherever there are two sublattices."""
        with contextlib.suppress(InputError, KeyError):  # the latter, if the lattice is invalid
            staggered_wave(info.data["lattice"])
            return tuple(dict.fromkeys(("staggered", *asked)))
        return asked

    @property
    def orbitals(self) -> int:
        return self.site_count

    @property
    def is_complex(self) -> bool:
        return False

    @property
    def chemical_potential(self) -> float:
        return self.u / 2 if self.mu_c is None else self.mu_c

    @property
    def f_potential(self) -> float:
        return self.u / 2 if self.mu_f is None else self.mu_f

    @property
    def local_energies(self) -> list[float]:
        return [self.u, self.chemical_potential, self.f_potential]

    @property
    def usual_shells(self) -> int:
        return min(super().usual_shells, 6)

    @property
    def usual_terms(self) -> list[str]:
        return ["plaquette", "field"]

    def bond_strengths(self, hoppings: np.ndarray) -> np.ndarray:
        return np.asarray(hoppings**2)

    @property
    def site_values(self) -> tuple[float, ...]:
        return (1, 0)

    @property
    def measured_values(self) -> tuple[float, ...]:
        return self.levels

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((super().configuration(values) + 1) // 2)

    @property
    def own_observables(self) -> Observables:
        filling = {"n_f": lambda m: (1 + m) / 2}
        classical = Observables(("m",), per_draw=filling, auxiliary=("m",), guides=("n_f",))
        return classical + self.fermion_observables("n_c")

    def own_state(self, team: Team, reference: bool) -> SpinState:
        return SpinState(self, team, reference, self.opaque_part)

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """Separated starts go round: full, empty, cold, random. Cold is any checkerboard."""
        ordered = how == "cold" or (how == "separated" and chain % 4 == 2)
        if not (ordered and "staggered" in self.measure):
            return super().start(how, chain, key)
        wave = staggered_wave(self.lattice)
        return np.asarray(np.sign(wave.rows.T @ wave.columns).astype(np.int8).ravel())

    def filler(self, values: np.ndarray, matrix: Hermitian) -> Routine:
        return _fill.bind(
            _Filling(values, matrix, self.hops, self.u / self.unit, float(self.f_potential))
        )

    def describe(self) -> str:
        title = (
            f"Falicov-Kimball model, mu_c={self.chemical_potential:g}, mu_f={self.f_potential:g}"
        )
        return self._description(title, "u", "t")


class _Filling(NamedTuple):
    values: Pointer
    matrix: Hermitian
    hops: Hops
    u: float
    mu_f: float


@routine
def _fill(data: _Filling) -> float:
    matrix, hops, filled = data.matrix, data.hops, 0
    for hop in range(hops.length):
        matrix.real[matrix.starts[hops.rows[hop]] + hops.columns[hop]] += hops.amplitudes[hop]
    for site in range(matrix.order):
        if data.values[site] > 0:
            matrix.diagonal[site] = data.u
            filled += 1
    return -data.mu_f * filled
