"""What every model and every state offers to the rest of certmc."""

import abc
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from certmc.compute.routine import Routine
from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.spec import Registry, Spec, unknown

Start = Literal["separated", "hot", "cold"]
MOST_MEASURED = 4096


def arguments(function: Callable[..., Any]) -> list[str]:
    """The names of the observables that a function takes."""
    return list(getattr(function, "takes", None) or inspect.signature(function).parameters)


def named(function: Callable[..., Any], *takes: str) -> Callable[..., Any]:
    """`function`, taking the named observables whatever its parameters are called."""
    wrapper: Any = functools.partial(function)
    wrapper.takes = takes
    return wrapper  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Observables:
    """What is measured at each draw, and what follows from that."""

    measured: tuple[str, ...]
    # Functions of one draw's measurements, which they take by name.
    per_draw: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # Functions of the means of any of the above, which they take by name.
    of_means: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # Series that only serve `of_means`, and are left out of summaries.
    auxiliary: tuple[str, ...] = ()
    # The series by whose decorrelation warm-up judges a kernel.
    guides: tuple[str, ...] = ()
    # A series whose sign tells symmetry sectors apart; or whose value does, if it is auxiliary.
    sector: str | None = None
    # Series whose mean is zero by a symmetry.
    vanishing: tuple[str, ...] = ()
    # Topological charges, each with roughly the probability that it is not zero, if that is known.
    charges: Mapping[str, float | None] = field(default_factory=dict)
    # Names for several measured series at once, whose history has a last axis for them.
    vectors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __add__(self, more: "Observables") -> "Observables":
        for name in {*self.names, *self.auxiliary} & {*more.names, *more.auxiliary}:
            raise InputError(f"{name} is already an observable. Choose another name")
        return Observables(
            self.measured + more.measured,
            {**self.per_draw, **more.per_draw},
            {**self.of_means, **more.of_means},
            self.auxiliary + more.auxiliary,
            self.guides + more.guides,
            more.sector or self.sector,
            self.vanishing + more.vanishing,
            {**self.charges, **more.charges},
            vectors={**self.vectors, **more.vectors},
        )

    @property
    def names(self) -> list[str]:
        """Everything that a summary reports."""
        every = [*self.measured, *self.per_draw, *self.of_means]
        return [name for name in every if name not in self.auxiliary]

    def split(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """The measured series, from an array with one in each column of its last axis."""
        return {name: table[..., column] for column, name in enumerate(self.measured)}

    def series(self, name: str, measured: Mapping[str, np.ndarray]) -> np.ndarray:
        """An observable's value at each draw."""
        if name in self.vectors:
            return np.stack([measured[each] for each in self.vectors[name]], axis=-1)
        if name in self.measured:
            return measured[name]
        if name in self.of_means:
            raise InputError(
                f"{name} is a function of means, and has no value at a single draw. It is made "
                f"from {' and '.join(arguments(self.of_means[name]))}"
            )
        if name not in self.per_draw:
            raise unknown("observable", name, self.names)
        function = self.per_draw[name]
        return np.asarray(function(*(measured[each] for each in arguments(function))))


class State(abc.ABC):
    """One chain's configuration, with whatever is cached about it."""

    values: np.ndarray  # up to date after `expose`
    expose: Routine
    adopt: Routine  # to be called after `values` is overwritten
    probe: Routine  # writes the measured observables to an address, and returns their count
    energy_probe: Routine  # the same, for the first few alone
    embed: Routine  # writes each site as a vector to an address, as (component, site) doubles
    buffers: list[np.ndarray]  # all that changes hands when two states of one layout are exchanged
    faults: list[BaseException]  # raised by Python code inside a routine
    opaque: Any  # where the weight is opaque, its evaluations: see models/opaque.py

    def assign(self, values: np.ndarray) -> None:
        self.values[:] = values.ravel()
        self.adopt()
        self.raise_faults()

    def read(self) -> np.ndarray:
        self.expose()
        return self.values

    def measure(self) -> np.ndarray:
        out = np.empty(MOST_MEASURED)
        return out[: int(self.probe(out.ctypes.data))]

    def quick_overlap(self, other: "State") -> Routine | None:
        """A probe of the overlap with another copy, if there is one faster than through `embed`."""
        return None

    def raise_faults(self) -> None:
        if self.faults:
            raise self.faults.pop()

    @abc.abstractmethod
    def save(self) -> dict[str, np.ndarray]:
        """Copies of all that `restore` needs to continue bit for bit."""

    @abc.abstractmethod
    def restore(self, saved: Mapping[str, np.ndarray]) -> None: ...


class Target(Spec, abc.ABC):
    """A distribution to sample. Register a subclass in `MODELS` to name it in run files."""

    kind: str
    in_run_files: ClassVar[bool] = True
    needs_lattice: ClassVar[bool] = True
    incidental: ClassVar[tuple[str, ...]] = ()  # keys that do not change the distribution

    @property
    @abc.abstractmethod
    def site_count(self) -> int: ...

    @property
    @abc.abstractmethod
    def observables(self) -> Observables: ...

    @property
    def opaque(self) -> bool:
        """Whether the weight is known only as a whole, as a user's function gives it."""
        return False

    @property
    def evaluation_work(self) -> int:
        """What an opaque weight costs, in the unit of counted work."""
        return 0

    @property
    def fallible(self) -> bool:
        """Whether sampling calls any function of the user's."""
        return self.opaque

    @property
    def flavours(self) -> int:
        """The power of a fermion determinant in the weight. Most kernels cannot see one."""
        return 0

    @property
    def copies(self) -> int:
        """How many independent copies of the system each chain needs for its measurements."""
        return 1

    @property
    def settling_rounds(self) -> int:
        """How many rounds of warm-up in a row must look settled."""
        return 1

    @property
    def site_bytes(self) -> int:
        """What one site's value takes in a state."""
        return 1

    @property
    def table_bytes(self) -> int:
        """Roughly what the tables that all chains share will take."""
        return 0

    def witnesses(self, seed: int) -> list[str]:
        """A user's function at a few fixed states. If these change, so has the target."""
        return []

    @abc.abstractmethod
    def describe(self) -> str: ...

    @abc.abstractmethod
    def new_state(self, team: Team, reference: bool = False) -> State:
        """With `reference`, the state offers no fast path."""

    @abc.abstractmethod
    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """A chain's first values. `key` names a stream of its own."""

    @abc.abstractmethod
    def compress(self, values: np.ndarray) -> np.ndarray:
        """States' values, along the last axis, as they are stored."""

    @abc.abstractmethod
    def expand(self, stored: np.ndarray) -> np.ndarray:
        """The inverse of `compress`."""

    @abc.abstractmethod
    def configuration(self, values: np.ndarray) -> np.ndarray:
        """States' values, along the last axis, as users see them."""

    @abc.abstractmethod
    def values_of(self, configuration: Any) -> np.ndarray:
        """The inverse of `configuration`, for one that a user supplies."""

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The model of a stored ensemble. No code from the record is run."""
        return cls(**record)

    def variant(self, **changes: Any) -> Self:
        """An unvalidated copy, for a model that is derived from a valid one."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_construct(**fields | changes)


MODELS: Registry[Target] = Registry("model")
