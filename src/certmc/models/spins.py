"""What all thermal models with a few values at each site have in common."""

import abc
import functools
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.errors import InputError
from certmc.lattices.lattice import Lattice
from certmc.lattices.stencil import Stencil
from certmc.models.base import Observables, Start, Target
from certmc.models.blocks import BlockPlan
from certmc.models.couplings import Interaction, Table, build_table
from certmc.models.local_sums import Order, Slices, site_order, slice_table
from certmc.rng.stream import stream, uniform_integers
from certmc.spec import Real

COUPLING_LIMIT = 1e100


class SmallSystems(NamedTuple):
    models: list["SpinModel"]
    omitted: list[str]  # terms too large for any of them


class SpinModel(Target):
    """The weight exp(-beta H). H is the declared interactions, plus any opaque energy."""

    lattice: Lattice
    temperature: Real | None = Field(
        default=None, ge=1 / COUPLING_LIMIT, description="Or give `beta`."
    )
    beta: Real | None = Field(default=None, ge=0, le=COUPLING_LIMIT, description="1 / temperature.")

    def __init__(self, lattice: Any = None, **fields: Any) -> None:
        super().__init__(**fields if lattice is None else {"lattice": lattice, **fields})

    @model_validator(mode="after")
    def _check_temperature(self) -> Self:
        if (self.temperature is None) == (self.beta is None):
            raise InputError("give exactly one of temperature and beta")
        return self

    def record(self) -> dict[str, Any]:
        return super().record() | {"lattice": self.lattice.record()}

    @property
    def inverse_temperature(self) -> float:
        return 1 / self.temperature if self.temperature else self.beta or 0.0

    @property
    def site_count(self) -> int:
        return self.lattice.site_count

    @property
    def levels(self) -> tuple[int, ...]:
        """The small integers that kernels and surrogates see at a site."""
        return (1, -1)

    @property
    def site_values(self) -> tuple[float, ...]:
        """What each level stands for."""
        return self.levels

    @property
    def interactions(self) -> list[Interaction]:
        return []

    def opaque_energy(self, values: np.ndarray) -> float:
        """The part of H that is not declared, for one state's levels."""
        return 0.0

    @property
    def system_name(self) -> str:
        """How a certificate names this model as a system that it checked."""
        return ("" if self.lattice.subset else "the ") + self.lattice.describe()

    @abc.abstractmethod
    def small_systems(self, size: int) -> SmallSystems:
        """Models of about `size` sites that between them hold every kind of term."""

    @abc.abstractmethod
    def full_size_system(self, size: int) -> "SpinModel":
        """The cheap model on which identities are checked: at most about `size` sites."""

    @functools.cached_property
    def stencil(self) -> Stencil:
        return Stencil(self.lattice, [each.family for each in self.interactions])

    @property
    def block_plan(self) -> BlockPlan | None:
        """How to pack the spins into bits, if that pays."""
        return None

    @functools.cached_property
    def order(self) -> Order:
        return site_order(self.stencil, self.block_plan and self.block_plan.layout)

    @functools.cached_property
    def energy_slices(self) -> Slices | None:
        return slice_table(self.energy_table, self.order)

    @functools.cached_property
    def energy_table(self) -> Table:
        shares = [each.coupling / each.family.arity for each in self.interactions]
        return build_table(self.stencil, shares)

    @property
    def observables(self) -> Observables:
        beta, sites = self.inverse_temperature, self.site_count
        return Observables(
            measured=("energy_per_site", "m"),
            per_draw={
                "abs_m": lambda m: abs(m),
                "m2": lambda m: m * m,
                "m4": lambda m: (m * m) ** 2,
                "energy2": lambda energy_per_site: energy_per_site**2,
            },
            of_means={
                "specific_heat": lambda energy2, energy_per_site: (
                    beta**2 * sites * (energy2 - energy_per_site**2)
                ),
                "susceptibility": lambda m2, abs_m: beta * sites * (m2 - abs_m**2),
                "binder": lambda m2, m4: 1 - m4 / (3 * m2**2),
            },
            auxiliary=("energy2",),
            guides=("energy_per_site", "abs_m"),
        )

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """Separated starts go round: all first level, random, all last level, random."""
        levels = np.array(self.levels, np.int8)
        if how == "hot" or (how == "separated" and chain % 2):
            return np.asarray(levels[uniform_integers(stream(key), len(levels), self.site_count)])
        return np.full(self.site_count, levels[-1 if how == "separated" and chain % 4 else 0])

    def compress(self, values: np.ndarray) -> np.ndarray:
        if len(self.levels) > 2:
            return values.copy()
        return np.packbits(values < 0, axis=-1, bitorder="little")

    def expand(self, stored: np.ndarray) -> np.ndarray:
        if len(self.levels) > 2:
            return stored
        bits = np.unpackbits(stored, axis=-1, count=self.site_count, bitorder="little")
        return np.asarray(1 - 2 * bits.view(np.int8))

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], *self.lattice.array_shape)

    def values_of(self, configuration: Any) -> np.ndarray:
        matches = np.asarray(configuration).reshape(-1, 1) == np.array(self.site_values)
        if len(matches) != self.site_count or not matches.any(axis=1).all():
            raise InputError(
                f"a configuration of this model has {self.site_count} sites, "
                f"each with one of the values {self.site_values}"
            )
        return np.asarray(np.array(self.levels, np.int8)[matches.argmax(axis=1)])

    def _conditions(self) -> str:
        heat = f"T={self.temperature:g}" if self.temperature else f"beta={self.beta:g}"
        return f"{heat}, on the {self.lattice.describe()}"
