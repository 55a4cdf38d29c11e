"""What all thermal models on a lattice have in common."""

import abc
import functools
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.lattices import fragments
from certmc.lattices.families import SHELLS, Family, named_family
from certmc.lattices.far import FAR_SHELLS, far_family
from certmc.lattices.stencil import Stencil, stencil_of
from certmc.models import further
from certmc.models.base import Observables, State
from certmc.models.couplings import Interaction
from certmc.models.on_lattice import OnLattice
from certmc.spec import AnyCase, Real

COUPLING_LIMIT = 1e100
Coupling = Annotated[Real, Field(ge=-COUPLING_LIMIT, le=COUPLING_LIMIT)]
_COUPLING_RANGE = 1e6
NO_SHARP_CROSSING = (
    "in two dimensions this model has at most a Kosterlitz-Thouless transition, which crossings "
    "approach only logarithmically"
)
_BYTES_PER_TERM = 400  # where terms differ from site to site, and are listed one by one
_LARGEST_ENUMERATED_TERM = 9


class SmallSystems(NamedTuple):
    models: list[Any]
    omitted: list[str]  # terms too large for any of them


class LatticeModel(OnLattice):
    """The weight exp(-beta H). Its first measurement is that H, per site."""

    temperature: Real | None = Field(
        default=None, ge=1 / COUPLING_LIMIT, description="Or give `beta`."
    )
    beta: Real | None = Field(default=None, ge=0, le=COUPLING_LIMIT, description="1 / temperature.")
    measure: tuple[Annotated[further.Name, AnyCase], ...] = Field(
        default=(), description="Further built-in observables."
    )

    @model_validator(mode="after")
    def _check_thermal(self) -> Self:
        if (self.temperature is None) == (self.beta is None):
            raise InputError("give exactly one of temperature and beta")
        _ = self.observables  # this, like the interactions, refuses what the lattice does not have
        sizes = np.abs(
            np.concatenate([self.site_couplings, *(each.couplings for each in self.interactions)])
        )
        weakest, strongest = sizes[sizes > 0].min(initial=np.inf), sizes.max(initial=0.0)
        if strongest > _COUPLING_RANGE * max(weakest, 1 / (self.inverse_temperature or 1e-200)):
            raise InputError(
                f"a coupling of {strongest:g} is over a million times both the temperature and "
                "another coupling, which rounding would erase. To rule a value out, "
                "50 times the temperature beyond a site's bonds is enough"
            )
        return self

    def __hash__(self) -> int:
        return hash((self.kind, self.lattice, self.inverse_temperature))

    @property
    def inverse_temperature(self) -> float:
        return 1 / self.temperature if self.temperature else self.beta or 0.0

    @property
    def table_bytes(self) -> int:
        if all(each.family.uniform for each in self.interactions):
            return 0
        return int(
            _BYTES_PER_TERM
            * sum(
                len(each.family.listed) + len(each.family.motifs) * self.site_count
                for each in self.interactions
            )
        )

    @property
    def copies(self) -> int:
        return 2 if "overlap" in self.measure else 1

    @property
    def interactions(self) -> list[Interaction]:
        """The terms that join sites. What a term's energy is depends on the kind of model."""
        return []

    @property
    def site_couplings(self) -> list[float]:
        """The sizes of any single-site terms that are not among `interactions`."""
        return []

    @property
    def reweightable(self) -> bool:
        """Whether H is the same at every temperature, as a free energy is not."""
        return True

    @property
    def rounding_span(self) -> float:
        """If log weights are small differences of large terms, a span that would round as badly."""
        return 0.0

    @property
    def sensitivity(self) -> float:
        """How many times more than a plain sum rounding can move a measurement."""
        return 1.0

    @property
    def fragment_families(self) -> list[Family]:
        """The terms that small systems must hold."""
        return [each.family for each in self.interactions]

    def opaque_energy(self, values: np.ndarray) -> float:
        """The part of H that is not declared, for one state's values."""
        return 0.0

    def objection_to_crossings(self, dimension: int) -> str | None:
        """Why a crossing of finite-size curves would be no critical point, if that is known."""
        return "in one dimension there is no transition" if dimension == 1 else None

    def family(self, name: str) -> Family:
        """The terms that a named coupling multiplies."""
        build = far_family if name in FAR_SHELLS[len(SHELLS) :] else named_family
        return build(self.lattice.whole, name)

    @functools.cached_property
    def stencil(self) -> Stencil:
        return stencil_of(self.lattice, tuple(each.family for each in self.interactions))

    def site_colours(self) -> np.ndarray:
        """Sweeps update the sites of one colour together."""
        return self.stencil.site_colours()

    @property
    @abc.abstractmethod
    def embedding_size(self) -> int:
        """The components of the vector that `State.embed` writes for each site."""

    @property
    @abc.abstractmethod
    def own_observables(self) -> Observables:
        """What the state's own probe measures after the energy, and what follows from that."""

    @abc.abstractmethod
    def own_state(self, team: Team, reference: bool) -> State:
        """A state whose probe measures the energy and `own_observables`."""

    @property
    def energy_observables(self) -> Observables:
        """The first measurement, and what follows from it."""
        beta, sites = self.inverse_temperature, self.site_count
        return Observables(
            measured=("energy_per_site",),
            per_draw={"energy2": lambda energy_per_site: energy_per_site**2},
            of_means={
                "specific_heat": lambda energy2, energy_per_site: (
                    beta**2 * sites * (energy2 - energy_per_site**2)
                )
            },
            auxiliary=("energy2",),
            guides=("energy_per_site",),
        )

    @functools.cached_property
    def observables(self) -> Observables:
        return self.energy_observables + self.own_observables + further.observables(self)

    def new_state(self, team: Team, reference: bool = False) -> State:
        state = self.own_state(team, reference)
        state.energy_probe, state.probe = state.probe, further.probe(self, state)
        return state

    def small_systems(self, size: int) -> SmallSystems:
        """Models of about `size` sites that between them hold every kind of term."""
        if self.site_count <= size:
            return SmallSystems([self.bare], [])
        families = self.fragment_families
        omitted = [each.name for each in families if each.arity > _LARGEST_ENUMERATED_TERM]
        terms = [
            term
            for family in sorted(families, key=lambda each: -each.arity)
            if family.name not in omitted
            for term in fragments.example_terms(self.lattice, family)
        ]
        pieces: list[tuple[int, ...]] = []
        for term in terms or [(0,)]:
            if not any(set(term) <= set(piece) for piece in pieces):
                pieces.append(fragments.grow(self.lattice, families, term, size))
        return SmallSystems(
            [self.bare.variant(lattice=self.lattice.fragment(each)) for each in pieces], omitted
        )

    def full_size_system(self, size: int) -> Self:
        """The cheap model on which identities are checked: at most about `size` sites."""
        if self.site_count <= size:
            return self.bare
        families = [each.family for each in self.interactions]
        return self.bare.variant(lattice=fragments.slab(self.lattice, families, size))

    def _description(self, title: str, *names: str) -> str:
        """The title, the named fields that are not zero, the temperature and the lattice."""
        given = [f"{name}={getattr(self, name):g}" for name in names if getattr(self, name)]
        heat = f"T={self.temperature:g}" if self.temperature else f"beta={self.beta:g}"
        return ", ".join([title, *given, heat, f"on the {self.lattice.describe()}"])
