"""The double-exchange model: electrons that move among classical spins."""

import functools
import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator

from certmc.compute.intrinsics import offset, opaque
from certmc.compute.memory import aligned_zeros
from certmc.compute.reals import root
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.compute.spectrum import Hermitian
from certmc.lattices.waves import sublattices
from certmc.models.base import MODELS, Observables
from certmc.models.electrons import ElectronModel, Hops
from certmc.models.opaque_vectors import OpaqueVectors
from certmc.models.thermal import NO_SHARP_CROSSING, Coupling

_INFINITE = ("inf", "infinite", "infinity")


@MODELS.register
class DoubleExchange(ElectronModel, OpaqueVectors):
    """Electrons with spin among unit vectors S, which are uniform on the sphere but for the weight.

    H = -t sum (c+ c' + h.c.) - (hund / 2) sum S . c+ sigma c, and the weight is the trace over the
    electrons of exp(-beta (H - mu N)). With infinite hund, each site keeps only the orbital along
    its S, at energy 0, and t is multiplied by the overlap of two such, Berry phase included.
    """

    kind: Literal["double_exchange"] = "double_exchange"
    hund: Coupling | Literal["infinite"] = Field(description="A number, or inf.")
    mu: Coupling = Field(
        description="The lower band is centred on -hund / 2; with infinite hund, on 0."
    )

    @field_validator("hund", mode="before")
    @classmethod
    def _spell_infinity(cls, hund: Any) -> Any:
        """As a word, since a record is JSON."""
        spelled = isinstance(hund, str) and hund.strip().lower() in _INFINITE
        return "infinite" if spelled or hund is None or hund == math.inf else hund

    @property
    def embedding_size(self) -> int:
        return 3

    @property
    def orbitals(self) -> int:
        return self.site_count * (1 if self.hund == "infinite" else 2)

    @property
    def is_complex(self) -> bool:
        return True

    @property
    def chemical_potential(self) -> float:
        return self.mu

    @property
    def local_energies(self) -> list[float]:
        return [self.mu, 0.0 if self.hund == "infinite" else self.hund / 2]

    def bond_strengths(self, hoppings: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(hoppings))

    @property
    def own_observables(self) -> Observables:
        spins = replace(super().own_observables, guides=("abs_m",), vanishing=("m",))
        return spins + self.fermion_observables("electrons_per_site")

    def objection_to_crossings(self, dimension: int) -> str | None:
        return NO_SHARP_CROSSING if dimension == 2 else super().objection_to_crossings(dimension)

    @functools.cached_property
    def coarse(self) -> Self | None:
        """The band nearest to mu, as it would be with infinite hund. It costs far less."""
        if self.hund == "infinite" or not (self.hund and self.t):
            return None
        mu = self.mu - math.copysign(self.hund / 2, self.mu)
        return self.bare.variant(hund="infinite", mu=mu)

    @functools.cached_property
    def _stars(self) -> "_Stars | None":
        hops = self.hops
        pairs = np.column_stack([hops.rows, hops.columns])
        inside = sublattices(pairs, self.site_count)
        if self.hund != "infinite" or inside is None or not hops.length:
            return None
        inside = ~inside if 2 * inside.sum() > len(inside) else inside
        ends, hubs = np.where(inside[pairs[:, :1]], pairs, pairs[:, ::-1]).T
        order = np.lexsort((ends, hubs))
        bounds = np.searchsorted(hubs[order], np.arange(self.site_count + 1))
        by_hub = Hops(hops.length, ends[order], hubs[order], hops.amplitudes[order])
        return _Stars(by_hub, bounds, np.cumsum(inside) - 1, int(inside.sum()))

    @property
    def squared_order(self) -> int | None:
        return self._stars.order if self._stars else None

    def projector(self, values: np.ndarray, hops: Hops, overlaps: np.ndarray) -> Routine:
        """What writes each hop's amplitude with infinite hund, as a real and an imaginary part."""
        orbitals = aligned_zeros(4 * self.site_count, np.float64)
        return _project.bind(_Projection(values, self.site_count, hops, orbitals, overlaps))

    def filler(self, values: np.ndarray, matrix: Hermitian) -> Routine:
        if self.hund != "infinite":
            return _fill.bind(_Filling(values, matrix, self.hops, self.hund / 2 / self.unit))
        stars, overlaps = self._stars, aligned_zeros(2 * self.hops.length, np.float64)
        project = self.projector(values, stars.hops if stars else self.hops, overlaps)
        if stars:
            return _fill_squared.bind(_Projected(matrix, project, overlaps, stars))
        return _fill_projected.bind(_Projected(matrix, project, overlaps, self.hops))

    def describe(self) -> str:
        hund = self.hund if self.hund == "infinite" else f"{self.hund:g}"
        return self._description(f"Double-exchange model, hund={hund}, mu={self.mu:g}", "t")


class _Filling(NamedTuple):
    values: Pointer
    matrix: Hermitian
    hops: Hops
    splitting: float  # half of hund


@routine
def _fill(data: _Filling) -> float:
    """A site's up orbital, then its down orbital."""
    matrix, hops, splitting = data.matrix, data.hops, data.splitting
    for hop in range(hops.length):
        for down in range(2):
            place = matrix.starts[2 * hops.rows[hop] + down] + 2 * hops.columns[hop] + down
            matrix.real[place] += hops.amplitudes[hop]
    for site in range(matrix.order // 2):
        spin, up = offset(data.values, 3 * site), 2 * site
        matrix.diagonal[up], matrix.diagonal[up + 1] = -splitting * spin[2], splitting * spin[2]
        place = matrix.starts[up + 1] + up
        matrix.real[place], matrix.imaginary[place] = -splitting * spin[0], -splitting * spin[1]
    return 0.0


class _Stars(NamedTuple):
    """The hops to the smaller sublattice, listed by the site that they come from."""

    hops: Hops
    bounds: Pointer
    places: Pointer  # by site: its number within that sublattice
    order: int


class _Projected(NamedTuple):
    matrix: Hermitian
    project: Routine
    overlaps: Pointer
    bonds: Any


@routine
def _fill_projected(data: _Projected) -> float:
    matrix, hops = data.matrix, data.bonds
    call(data.project)
    for hop in range(hops.length):
        place = matrix.starts[hops.rows[hop]] + hops.columns[hop]
        matrix.real[place] += data.overlaps[2 * hop]
        matrix.imaginary[place] += data.overlaps[2 * hop + 1]
    return 0.0


@routine
def _fill_squared(data: _Projected) -> float:
    """Every way to hop off the sublattice and back on."""
    matrix, stars, hops = data.matrix, data.bonds, data.bonds.hops
    call(data.project)
    for hop in range(hops.length):
        row, x, y = stars.places[hops.rows[hop]], data.overlaps[2 * hop], data.overlaps[2 * hop + 1]
        matrix.diagonal[row] += x * x + y * y
        for other in range(stars.bounds[hops.columns[hop]], hop):
            column = stars.places[hops.rows[opaque(other)]]
            s, t = data.overlaps[2 * other], data.overlaps[2 * other + 1]
            if column == row:  # a doubled bond
                matrix.diagonal[row] += 2.0 * (x * s + y * t)
            else:
                matrix.real[matrix.starts[row] + column] += x * s + y * t
                matrix.imaginary[matrix.starts[row] + column] += y * s - x * t
    return 0.0


class _Projection(NamedTuple):
    values: Pointer
    sites: int
    hops: Hops
    orbitals: Pointer
    overlaps: Pointer


@routine
def _project(data: _Projection) -> float:
    hops = data.hops
    for site in range(data.sites):
        own = offset(data.orbitals, 4 * site)
        own[0], own[1], own[2], own[3] = _spinor(offset(data.values, 3 * site))
    for hop in range(hops.length):
        a = offset(data.orbitals, 4 * hops.rows[opaque(hop)])
        b = offset(data.orbitals, 4 * hops.columns[hop])
        real = (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])
        imaginary = (a[0] * b[1] - a[1] * b[0]) + (a[2] * b[3] - a[3] * b[2])
        data.overlaps[2 * hop] = hops.amplitudes[hop] * real
        data.overlaps[2 * hop + 1] = hops.amplitudes[hop] * imaginary
    return 0.0


@portable
def _spinor(spin: Pointer) -> tuple[float, float, float, float]:
    """The real and imaginary parts of the orbital along a spin, in a gauge that is smooth there."""
    x, y, height = spin[0], spin[1], 1.0 + abs(spin[2])
    scale = 1.0 / root(2.0 * height)
    if spin[2] >= 0.0:
        return height * scale, 0.0, x * scale, y * scale
    return x * scale, -y * scale, height * scale, 0.0
