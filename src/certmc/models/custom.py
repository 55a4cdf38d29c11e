"""Models whose energy is a user's Python function."""

import abc
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from certmc.compute.routine import from_python
from certmc.compute.team import Team
from certmc.digests import file_digest
from certmc.errors import InputError
from certmc.lattices import fragments
from certmc.lattices.lattice import Lattice
from certmc.models.base import MODELS, State
from certmc.models.callables import not_stored, one_number, source_of
from certmc.models.opaque import MOST_FEATURES, QUADRATIC, TERMS, Opaque, OpaqueModel
from certmc.models.opaque_vectors import OpaqueVectors
from certmc.models.spin_state import SpinState
from certmc.models.spins import SpinModel
from certmc.models.thermal import SmallSystems
from certmc.models.vector_fields import MOST_COMPONENTS
from certmc.rng.keys import Purpose, derive_key
from certmc.spec import Integer, Real, fold_keys
from certmc.user_files import UserFiles, UserFunction

_VALUE_LIMIT = 16


class _OwnEnergy(OpaqueModel):
    kind: Literal["custom"] = "custom"
    energy: UserFunction = Field(exclude=True, description='In a run file, "file.py:function".')
    components: Integer | None = Field(
        default=None, ge=2, le=MOST_COMPONENTS, description="For unit vectors, in place of values."
    )
    features: dict[str, UserFunction] = Field(
        default={},
        max_length=MOST_FEATURES,
        exclude=True,
        description="Cheap functions of a configuration, for the surrogate to weigh and add up.",
    )
    version: str = Field(
        default="", description="Change it when the energy changes in an unseen way."
    )
    depends_on: UserFiles = Field(default=(), exclude=True, description="Files that it reads.")

    @field_validator("features")
    @classmethod
    def _name_features(cls, features: dict[str, Any]) -> dict[str, Any]:
        folded = fold_keys(features)
        for name in folded.keys() & set(TERMS):
            raise InputError(f"{name} is a built-in coupling. Give your feature another name")
        return dict(sorted(folded.items()))

    def record(self) -> dict[str, Any]:
        files = [file_digest(path) for path in self.depends_on]
        sources = {name: source_of(function) for name, function in self.features.items()}
        functions = {"energy": source_of(self.energy)} | ({"features": sources} if sources else {})
        return super().record() | functions | {"depends_on": files}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        features = dict.fromkeys(record.get("features", ()), not_stored)
        unstored = {"energy": not_stored, "features": features, "depends_on": ()}
        return super().from_record({**record, **unstored})

    @property
    def own_features(self) -> dict[str, Callable[[np.ndarray], float]]:
        return self.features

    @property
    def usual_terms(self) -> list[str]:
        return ["field", QUADRATIC, *self.features]

    def _shown(self, values: np.ndarray) -> np.ndarray:
        """A configuration that a user's function may keep, or change."""
        return self.configuration(values.copy())

    def opaque_energy(self, values: np.ndarray) -> float:
        energy = one_number(self.energy(self._shown(values)), "energy")
        if energy == -math.inf:
            raise InputError("energy returned -inf, an infinite weight. Use +inf to forbid a state")
        return energy

    def _feature(self, values: np.ndarray, index: int) -> float:
        name, function = self._listed_features[index]
        value = one_number(function(self._shown(values)), f"the feature {name}")
        if not math.isfinite(value):
            raise InputError(
                f"the feature {name} returned {value}. Keep it finite; only energy forbids states"
            )
        return value

    @functools.cached_property
    def _listed_features(self) -> list[tuple[str, Callable[[np.ndarray], float]]]:
        return list(self.features.items())

    def opaque_part(self, state: State) -> Opaque:
        values, faults = state.values, state.faults
        evaluate = from_python(lambda _totals: self.opaque_energy(values), faults, (int,))
        feature = from_python(functools.partial(self._feature, values), faults, (int,))
        return Opaque.of(self, evaluate, feature=feature)

    def describe(self) -> str:
        name = getattr(self.energy, "__name__", type(self.energy).__name__)
        return self._description(f"Python energy {name}", "components")

    @property
    def system_name(self) -> str:
        return f"a built-in stand-in energy on {super().system_name}"

    def witnesses(self, seed: int) -> list[str]:
        keys = [derive_key(seed, Purpose.CERTIFICATE, chain) for chain in range(4)]
        states = [self.start("separated", chain, key) for chain, key in enumerate(keys)]
        features = range(len(self.features))
        rows = (
            (self.opaque_energy(state), *(self._feature(state, each) for each in features))
            for state in states
        )
        return [", ".join(f"{value:.12g}" for value in row) for row in rows]

    def small_systems(self, size: int) -> SmallSystems:
        """A user's function cannot shrink, so a stand-in takes its place."""
        corner = fragments.corner(self.lattice, min(size, self._stand_in_sites))
        return SmallSystems([self._stand_in(self.lattice.fragment(corner))], [])

    def full_size_system(self, size: int) -> Self:
        return self._stand_in(self.lattice)

    @property
    @abc.abstractmethod
    def _stand_in_sites(self) -> int: ...

    @abc.abstractmethod
    def _scaled(self, configuration: np.ndarray) -> np.ndarray:
        """A row for each site, of length at most 1."""

    def _stand_in(self, lattice: Lattice) -> Self:
        scale = 1 / (self.inverse_temperature or 1)

        def stand_in(configuration: np.ndarray) -> float:
            """Odd, even and three-site terms, which no surrogate matches."""
            spins = self._scaled(configuration)
            pairs, last = (spins[1:] * spins[:-1]).sum(axis=1), spins[:, -1]
            return float(scale * (0.3 * last[0] - 0.4 * pairs.sum() - 0.2 * pairs[1:] @ last[:-2]))

        def feature(configuration: np.ndarray) -> float:
            spins = self._scaled(configuration)
            return float(spins[0, 0] * (spins[-1, -1] + 0.5))

        features = dict.fromkeys(self.features, feature)
        return self.bare.variant(lattice=lattice, energy=stand_in, features=features, depends_on=())


@MODELS.register
class Model(_OwnEnergy, SpinModel):
    """Any Hamiltonian on finitely many values a site, or with `components`, on unit vectors.

    `energy` takes a configuration, shaped like the lattice, and returns the total H. NaN or +inf
    rejects the configuration.
    """

    values: tuple[Real, ...] = Field(default=(1.0, -1.0), min_length=2, max_length=_VALUE_LIMIT)

    def __new__(cls, *lattice: Any, **fields: Any) -> Any:
        folded = fold_keys(fields)
        if folded.get("components") is None:
            return super().__new__(cls)
        if "values" in folded:
            raise InputError("give values, or else components for unit vectors. Remove one")
        return VectorModel(*lattice, **fields)

    @field_validator("values")
    @classmethod
    def _descending(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(set(values)) < len(values):
            raise InputError("each value must appear once")
        return tuple(sorted(values, reverse=True))

    @property
    def site_values(self) -> tuple[float, ...]:
        return self.values

    @property
    def usual_terms(self) -> list[str]:
        """The square of +1 or -1 tells nothing."""
        return [each for each in super().usual_terms if each != QUADRATIC or len(self.values) > 2]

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

    def own_state(self, team: Team, reference: bool) -> SpinState:
        return SpinState(self, team, reference, self.opaque_part)

    @property
    def _stand_in_sites(self) -> int:
        return {2: 4, 3: 3, 4: 3}.get(len(self.values), 2)

    def _scaled(self, configuration: np.ndarray) -> np.ndarray:
        return np.asarray(configuration.reshape(-1, 1) / max(map(abs, self.values)))


class VectorModel(_OwnEnergy, OpaqueVectors):
    """Any Hamiltonian on unit vectors, which are uniform on the sphere but for exp(-beta H).

    `energy` takes a configuration, shaped like the lattice with a last axis of components, and
    returns the total H. NaN or +inf rejects the configuration.
    """

    @property
    def embedding_size(self) -> int:
        assert self.components
        return self.components

    @property
    def _stand_in_sites(self) -> int:
        return 3

    def _scaled(self, configuration: np.ndarray) -> np.ndarray:
        return configuration.reshape(-1, self.embedding_size)
