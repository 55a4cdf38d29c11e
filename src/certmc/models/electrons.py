"""Classical fields coupled to free fermions, which are summed over exactly."""

import abc
import functools
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import pointer_at
from certmc.compute.memory import require_memory
from certmc.compute.real_functions import logarithm
from certmc.compute.reals import root
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.compute.spectrum import Hermitian, clear, diagonalise, matrix_bytes
from certmc.errors import InputError
from certmc.lattices.families import Family, incident, named_family
from certmc.lattices.far import FAR_SHELLS
from certmc.lattices.lattice import Lattice
from certmc.models.base import Observables, State, named
from certmc.models.opaque import Opaque, OpaqueModel
from certmc.models.thermal import Coupling

ORBITAL_LIMIT = 4096  # one diagonalisation then takes some ten seconds
_STIFFEST = 1e6  # beta times the largest energy; rounding then moves a log weight by 1e-9 a site
_GRAPH_SHELLS = 3
_TOTALS = 4


class Hops(NamedTuple):
    """The entries below the diagonal of the hopping matrix, in the model's `unit`."""

    length: int
    rows: Pointer
    columns: Pointer
    amplitudes: Pointer


def _limit(lattice: Lattice, orbitals: int) -> None:
    if orbitals > ORBITAL_LIMIT:
        raise InputError(
            f"each weight is a diagonalisation, and the {lattice.describe()} is past the limit of "
            f"{ORBITAL_LIMIT:,} orbitals. Use a smaller lattice"
        )


class ElectronModel(OpaqueModel):
    """Its energy is the fermions' free energy in the fields, and so depends on the temperature."""

    t: Coupling = Field(
        default=1.0, description="Hopping between nearest neighbours. A graph's edges multiply it."
    )

    antiperiodic: tuple[bool, ...] | None = Field(
        default=None, description="For each axis: whether a hop across its boundary changes sign."
    )

    @field_validator("lattice")
    @classmethod
    def _check_sites(cls, lattice: Lattice) -> Lattice:
        _limit(lattice, lattice.site_count)  # before anything is built for it
        return lattice

    @model_validator(mode="after")
    def _check_electrons(self) -> Self:
        _limit(self.lattice, self.orbitals)
        flags, lattice = self.antiperiodic, self.lattice
        if flags is not None and (
            len(flags) != len(lattice.wraps)
            or any(flag and not wraps for flag, wraps in zip(flags, lattice.wraps, strict=True))
            or (any(flags) and lattice.double_bonds == "merge")
        ):
            raise InputError(
                "antiperiodic takes one flag for each axis. Only a periodic one can be true, and "
                'only without double_bonds = "merge"'
            )
        if self.t:
            _ = self.hopping  # which refuses a lattice whose bonds are in doubt
        stiffness = self.inverse_temperature * self.unit
        if not 1 / _STIFFEST <= stiffness <= _STIFFEST:
            raise InputError(
                f"beta times the largest of the model's energies is {stiffness:.3g}. Outside "
                f"{1 / _STIFFEST:g} to {_STIFFEST:g}, rounding swamps the weight. "
                "Change the temperature, or that energy"
            )
        return self

    @property
    @abc.abstractmethod
    def orbitals(self) -> int: ...

    @property
    @abc.abstractmethod
    def is_complex(self) -> bool: ...

    @property
    @abc.abstractmethod
    def chemical_potential(self) -> float: ...

    @property
    @abc.abstractmethod
    def local_energies(self) -> list[float]:
        """Every parameter that is an energy, but for the hopping."""

    @abc.abstractmethod
    def filler(self, values: np.ndarray, matrix: Hermitian) -> Routine:
        """What writes H / `unit` for these values in a clear matrix, and returns the rest of K."""

    @property
    def squared_order(self) -> int | None:
        """If H only joins two sublattices, the smaller one's size. `filler` then writes H^2 on it.

        The levels are the roots of that matrix's, with either sign, and zeros.
        """
        return None

    @functools.cached_property
    def hopping(self) -> Family:
        whole = self.lattice.whole
        try:
            bonds = named_family(whole, "j1")
        except InputError as error:
            raise InputError(str(error).replace("j1", "t")) from None
        if not any(self.antiperiodic or ()):
            return bonds
        cells = np.indices(whole.extent).reshape(len(whole.extent), -1).T
        reached = cells + np.array(bonds.motifs)[:, 1, None, :-1]
        crossings = (reached // whole.extent * self.antiperiodic).sum(axis=-1)
        return replace(bonds, scales=1.0 - 2 * (crossings.ravel() % 2))

    @functools.cached_property
    def unit(self) -> float:
        """The largest energy among the parameters."""
        hopping = (
            abs(self.t) * (np.abs(self.hopping.scales).max(initial=0.0) or 1.0) if self.t else 0
        )
        return float(max(hopping, *map(abs, self.local_energies)))

    @functools.cached_property
    def hops(self) -> Hops:
        family = self.hopping if self.t else Family("t", listed=np.empty((0, 2), np.int64))
        rows, others, scales = incident(self.lattice, family, np.arange(self.site_count))
        lower = others[:, 0] < rows
        columns = others[lower, 0].astype(np.int64)
        return Hops(len(columns), rows[lower], columns, -self.t / self.unit * scales[lower])

    @property
    def reweightable(self) -> bool:
        return False

    @property
    def rounding_span(self) -> float:
        return 10 * self.inverse_temperature * self.unit

    @property
    def sensitivity(self) -> float:
        """A level is off by a rounding of `unit`, and its occupation by beta times that."""
        return max(1.0, self.unit) ** 2 * max(1.0, self.inverse_temperature * self.unit)

    @property
    def fallible(self) -> bool:
        return bool(self.observe)

    @property
    def site_bytes(self) -> int:
        """With a share of the chain's matrix."""
        return super().site_bytes + matrix_bytes(self.orbitals, self.is_complex) // self.site_count

    @property
    def evaluation_work(self) -> int:
        order = self.squared_order or self.orbitals
        return (
            int(order**2 * (60 + order * (0.4 if self.is_complex else 0.15))) + 400 * self.orbitals
        )

    @property
    def usual_shells(self) -> int:
        return _GRAPH_SHELLS if self.lattice.edges else len(FAR_SHELLS)

    @property
    def fragment_families(self) -> list[Family]:
        return [self.hopping] if self.t else []

    def family(self, name: str) -> Family:
        """On a graph, a surrogate's nearest bonds grow with their hopping."""
        family = super().family(name)
        if name == "j1" and self.lattice.edges:
            return self._weighted_bonds
        return family

    @functools.cached_property
    def _weighted_bonds(self) -> Family:
        bonds = self.hopping
        return Family("j1", listed=bonds.listed, scales=self.bond_strengths(bonds.scales))

    @abc.abstractmethod
    def bond_strengths(self, hoppings: np.ndarray) -> np.ndarray:
        """How the coupling that the fermions mediate across an edge goes with its hopping."""

    def _description(self, title: str, *names: str) -> str:
        axes = np.flatnonzero(self.antiperiodic or ()).tolist()
        return super()._description(title + f", antiperiodic along {axes}" * bool(axes), *names)

    @property
    def energy_observables(self) -> Observables:
        return Observables(
            ("free_energy",), auxiliary=("free_energy",), guides=("energy_per_site",)
        )

    def fermion_observables(self, density: str) -> Observables:
        """The totals that each evaluation gives. K is H less the chemical potentials' terms."""
        beta, sites = self.inverse_temperature, self.site_count
        return Observables(
            measured=("energy_per_site", density, "k", "k_variance"),
            per_draw={"k2": named(np.square, "k")},
            of_means={
                "specific_heat": lambda k, k2, k_variance: (
                    beta**2 * (sites * (k2 - k**2) + k_variance)
                )
            },
            auxiliary=("k", "k2", "k_variance"),
        )

    def opaque_part(self, state: State) -> Opaque:
        size = matrix_bytes(self.orbitals, self.is_complex)
        require_memory(size, "one chain's matrix", "Use a smaller lattice")
        matrix = Hermitian.with_room(self.squared_order or self.orbitals, self.is_complex)
        parts = self.orbitals, self.filler(state.values, matrix), diagonalise.bind(matrix)
        scales = self.unit, float(self.chemical_potential), float(self.inverse_temperature)
        return Opaque.of(self, _free_energy.bind(_Sea(matrix, *parts, *scales)), 1 + _TOTALS)


class _Sea(NamedTuple):
    matrix: Hermitian
    orbitals: int
    fill: Routine
    diagonalise: Routine
    unit: float
    mu: float
    beta: float


@portable
def _level(sea: _Sea, index: int) -> float:
    """Every total is even in a pair of levels, so a root loses none of its digits."""
    if sea.matrix.order == sea.orbitals:
        return float(sea.matrix.diagonal[index])
    if index >= 2 * sea.matrix.order:
        return 0.0
    return float(root(max(sea.matrix.diagonal[index >> 1], 0.0)) * (1 - 2 * (index & 1)))


@routine
def _free_energy(sea: _Sea, address: int) -> float:
    """-T log tr exp(-beta K). The totals are <H>, the fermions' number, <K> and K's variance."""
    clear(sea.matrix)
    classical: float = call(sea.fill)
    classical += call(sea.diagonalise)  # NaN if that failed, which rejects the proposal
    free = energy = number = grand = variance = 0.0
    for index in range(sea.orbitals):
        level = sea.unit * _level(sea, index)
        excess = level - sea.mu
        odds = decay(-sea.beta * abs(excess))  # of the rarer occupation
        rarer = odds / (1.0 + odds)
        filling = 1.0 - rarer if excess < 0.0 else rarer
        free += min(excess, 0.0) - logarithm(1.0 + odds) / sea.beta
        energy += filling * level
        number += filling
        grand += filling * excess
        variance += rarer * (1.0 - rarer) * excess * excess
    totals = pointer_at(address, np.float64)
    totals[0], totals[1], totals[2], totals[3] = energy, number, grand + classical, variance
    return free + classical
