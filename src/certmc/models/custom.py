"""A model whose energy is a user's Python function."""

import functools
import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from certmc.compute.team import Team
from certmc.digests import file_digest
from certmc.errors import InputError
from certmc.lattices import fragments
from certmc.models.base import MODELS
from certmc.models.callables import not_stored, one_number, source_of
from certmc.models.spin_state import SpinState
from certmc.models.spins import SpinModel
from certmc.models.thermal import SmallSystems
from certmc.rng.keys import Purpose, derive_key
from certmc.spec import Real
from certmc.user_files import UserFiles, UserFunction

_VALUE_LIMIT = 16


@MODELS.register
class Model(SpinModel):
    """Any Hamiltonian on finitely many values a site.

    `energy` takes a configuration, shaped like the lattice, and returns the total H. NaN or +inf
    rejects the configuration.
    """

    kind: Literal["custom"] = "custom"
    values: tuple[Real, ...] = Field(default=(1.0, -1.0), min_length=2, max_length=_VALUE_LIMIT)
    energy: UserFunction = Field(exclude=True, description='In a run file, "file.py:function".')
    version: str = Field(
        default="", description="Change it when the energy changes in an unseen way."
    )
    depends_on: UserFiles = Field(default=(), exclude=True, description="Files that it reads.")

    @field_validator("values")
    @classmethod
    def _descending(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(set(values)) < len(values):
            raise InputError("each value must appear once")
        return tuple(sorted(values, reverse=True))

    def record(self) -> dict[str, Any]:
        files = [file_digest(path) for path in self.depends_on]
        return super().record() | {"energy": source_of(self.energy), "depends_on": files}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return super().from_record({**record, "energy": not_stored, "depends_on": ()})

    @property
    def opaque(self) -> bool:
        return True

    @property
    def site_values(self) -> tuple[float, ...]:
        return self.values

    @functools.cached_property
    def levels(self) -> tuple[int, ...]:
        """Two values are +1 and -1, small whole numbers are themselves, and others are ranked."""
        count = len(self.values)
        if count > 2 and all(
            value % 1 == 0 and abs(value) <= _VALUE_LIMIT for value in self.values
        ):
            return tuple(map(int, self.values))
        return tuple(range(count - 1, -count, -2))

    @functools.cached_property
    def _meanings(self) -> Any:
        """Values by level, where a negative level counts from the end. Whole numbers stay whole."""
        whole = all(value % 1 == 0 and abs(value) < 2**31 for value in self.values)
        meanings = np.zeros(256, np.int64 if whole else np.float64)
        meanings[list(self.levels)] = self.values
        return meanings

    @functools.cached_property
    def _array_shape(self) -> tuple[int, ...]:
        return self.lattice.array_shape

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._meanings[values].reshape(values.shape[:-1] + self._array_shape))

    def opaque_energy(self, values: np.ndarray) -> float:
        energy = one_number(self.energy(self.configuration(values)), "energy")
        if energy == -math.inf:
            raise InputError("energy returned -inf, an infinite weight. Use +inf to forbid a state")
        return energy

    def own_state(self, team: Team, reference: bool) -> SpinState:
        return SpinState(self, team, reference, self.opaque_energy)

    def describe(self) -> str:
        name = getattr(self.energy, "__name__", type(self.energy).__name__)
        return self._description(f"Python energy {name}")

    def small_systems(self, size: int) -> SmallSystems:
        """A user's function cannot shrink, so a stand-in takes its place."""
        sites = {2: 4, 3: 3, 4: 3}.get(len(self.values), 2)
        lattice = self.lattice.fragment(fragments.corner(self.lattice, min(size, sites)))
        return SmallSystems([self._stand_in(lattice)], [])

    @property
    def system_name(self) -> str:
        return f"a built-in stand-in energy on {super().system_name}"

    def witnesses(self, seed: int) -> list[str]:
        keys = [derive_key(seed, Purpose.CERTIFICATE, chain) for chain in range(4)]
        states = [self.start("separated", chain, key) for chain, key in enumerate(keys)]
        return [f"{self.opaque_energy(state):.12g}" for state in states]

    def full_size_system(self, size: int) -> Self:
        return self._stand_in(self.lattice)

    def _stand_in(self, lattice: Any) -> Self:
        largest = max(map(abs, self.values))

        def stand_in(configuration: np.ndarray) -> float:
            """Odd, even and three-site terms, which no surrogate matches."""
            spins = configuration.ravel() / largest
            pairs = spins[1:] * spins[:-1]
            scale = 1 / (self.inverse_temperature or 1)
            return float(
                scale * (0.3 * spins[0] - 0.4 * pairs.sum() - 0.2 * pairs[1:] @ spins[:-2])
            )

        return self.bare.variant(lattice=lattice, energy=stand_in, depends_on=())
