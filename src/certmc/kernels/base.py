"""What every kernel declares, and what it builds."""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from pydantic import Field

from certmc.compute.routine import Routine
from certmc.compute.team import Team
from certmc.kernels import counts
from certmc.models.base import Observables, State, Target
from certmc.rng.draws import Source
from certmc.spec import Integer, Registry, Spec


class Contract(Spec):
    """What a kernel claims. The certificate checks it."""

    target: str = "the model's weight exp(-beta H)"
    reference_measure: str = "counting measure on configurations"
    proposal: str
    correction: str
    geometry: str = "a relabelling of discrete states; no Jacobian"
    numerics: str = "64-bit fixed-point local fields; double-precision chances, realised exactly"
    coverage: str
    schedule: str
    failure_branches: tuple[str, ...] = ()
    conserves: tuple[str, ...] = ()  # measured observables; coverage is judged at fixed values
    reversible: bool


class Chain(NamedTuple):
    """All that a move may touch."""

    state: State
    source: Source
    team: Team


@dataclass(frozen=True)
class Move:
    """A kernel bound to one chain."""

    routine: Routine
    counts: np.ndarray | None = None
    # For a move made of others: those, and how their transition matrices combine into its own.
    parts: tuple["Move", ...] = ()
    combine: Callable[[list[np.ndarray]], np.ndarray] | None = None
    # The change in the declared log weight between two states, by this move's own tables.
    perceive: Callable[[np.ndarray, np.ndarray], float] | None = None
    # Where the move leaves the values that its kernel's `recorded` names.
    records: np.ndarray | None = None


Builder: TypeAlias = Callable[[Chain], Move]


class Trial(NamedTuple):
    series: np.ndarray  # (chain, draw, column): the model's measurements, then any extra ones
    work: float  # per draw of one chain


class Pilot(Protocol):
    """Warm-up, as a kernel sees it while it learns."""

    model: Target

    def share(self, fraction: float, work: float, fewest: int = 0) -> int:
        """Draws for each chain that make up this fraction of one kernel's allowance.

        However small that is, all chains together take `fewest`.
        """

    def trial(
        self,
        builders: Sequence[Builder],
        draws: int,
        probe: Callable[[Chain], list[Routine]] = ...,
    ) -> Trial:
        """Run the moves in turn on every chain. `probe` gives routines whose values to record."""

    def relax(self, builder: Builder, draws: int) -> None:
        """Take chains that start far from equilibrium towards it, by a move that may be inexact."""


class Kernel(Spec, abc.ABC):
    """A Markov move. Register a subclass in `KERNELS` to name it in run files."""

    kind: str
    repeat: Integer = Field(default=1, ge=1, le=2**40, description="Applications in each pass.")
    unit: ClassVar[str]  # what one application is
    bytes_per_site: ClassVar[int] = 0  # working memory for each chain
    fallible: ClassVar[bool] = False  # whether it calls a function of the user's
    fermionic: ClassVar[bool] = False  # whether it weighs the determinant of a model's flavours
    own_counts: ClassVar[tuple[str, ...]] = ()  # kept from `counts.OWN` on, in place of move sizes

    @abc.abstractmethod
    def contract(self, model: Target) -> Contract: ...

    @abc.abstractmethod
    def builder(self, model: Target) -> Builder:
        """Do the work that chains can share, and return what binds one application to a chain."""

    def site_bytes(self, model: Target) -> int:
        """`bytes_per_site`, for a resolved kernel whose memory depends on the model."""
        return self.bytes_per_site

    def recorded(self, model: Target) -> Observables:
        """Series of the kernel's own. Each draw keeps the latest value, or NaN if there is none."""
        return Observables(())

    def borrow(self, stored_surrogate: Callable[[Path], Mapping[str, float]]) -> Self:
        """The kernel with whatever it takes from an earlier ensemble filled in."""
        return self

    def followers(self, model: Target) -> list["Kernel"]:
        """Kernels that this one, as it was asked for, needs after it in the schedule."""
        return []

    def resolve(self, model: Target) -> Self:
        """Refuse a model that lacks what this kernel needs, and settle what needs no samples."""
        return self

    @property
    def frozen(self) -> bool:
        """Whether nothing is left to learn or to tune."""
        return True

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        """The kernel with all its open parameters frozen, and findings for the record."""
        return self, {}

    def shrunk(self, model: Target) -> Self:
        """The kernel with size-like parameters small enough to enumerate, and to bind."""
        return self if self.repeat <= 4 else self.replace(repeat=4 - self.repeat % 2)

    def summary(self, totals: np.ndarray, model: Target) -> dict[str, Any]:
        """The kernel's parameters and its work, from its counts."""
        return self.record() | {"unit": self.unit} | counts.describe(totals, self.own_counts)

    def doubts(self, totals: np.ndarray) -> list[str]:
        """Reasons, from its counts, to trust no estimate."""
        return []

    def label(self) -> str:
        defaults = {name: field.default for name, field in type(self).model_fields.items()}
        record = self.record().items()
        given = {key: each for key, each in record if getattr(self, key) != defaults[key]}
        return f"{self.kind}({', '.join(f'{key}={_short(each)}' for key, each in given.items())})"


def _short(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={_short(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_short, value)) if len(value) <= 4 else '...'}]"
    return f"{value:.5g}" if isinstance(value, float) else str(value)


KERNELS: Registry[Kernel] = Registry("kernel")
_SPECIALISED: list[tuple[type[Kernel], Callable[[Any], bool], type[Kernel]]] = []
Special = TypeVar("Special", bound=Kernel)


def specialises(
    general: type[Kernel], *families: type, when: Callable[[Any], Any] = bool
) -> Callable[[type[Special]], type[Special]]:
    """Class decorator: on these models, this subclass of `general` takes its place."""

    def register(special: type[Special]) -> type[Special]:
        _SPECIALISED.append((general, lambda on: isinstance(on, families) and when(on), special))
        return special

    return register


def specialised(kernel: Kernel, model: Target) -> Kernel:
    """The kernel, as the class that implements it for this model."""
    special = implementation(type(kernel), model)
    if special is type(kernel):
        return kernel
    return special(**{name: getattr(kernel, name) for name in kernel.model_fields_set})


def implementation(kind: type[Kernel], model: Target) -> type[Kernel]:
    for general, applies, special in reversed(_SPECIALISED):
        if kind is general and applies(model):
            found: type[Kernel] = special
            return found
    return kind
