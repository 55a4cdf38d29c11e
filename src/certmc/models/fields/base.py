"""What all models of a continuous field have in common."""

import abc
import functools
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.compute.routine import Routine
from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.lattices.tiling import Tiling, tiling_of
from certmc.models import further
from certmc.models.base import Observables
from certmc.models.fields.measures import Measure, Steps, check_count, check_keys
from certmc.models.fields.state import FieldState
from certmc.models.on_lattice import OnLattice

_RIGHT_ANGLED = ("chain", "square", "cubic", "hypercubic")
_MOST_AXES = 4


class FieldModel(OnLattice):
    """The weight exp(-S). A state's values are (site, variable, real number), flattened."""

    distances: Steps | None = Field(
        default=None, description="In space, for `measure`. By default, all up to half a side."
    )
    times: Steps | None = Field(default=None, description="The same, along the last axis.")

    @model_validator(mode="after")
    def _check_field(self) -> Self:
        if self.lattice.kind not in _RIGHT_ANGLED or self.dimension > _MOST_AXES:
            raise InputError(
                f"a {self.kind} field lives on a chain, or a square, cubic or hypercubic lattice "
                f"of up to {_MOST_AXES} axes, not on the {self.lattice.describe()}"
            )
        check_keys(self, self.measure, self.measure_keys)
        _ = self.observables  # this refuses what cannot be measured
        return self

    def __hash__(self) -> int:
        return hash((self.kind, self.lattice))

    @property
    def dimension(self) -> int:
        return len(self.lattice.shape)

    @property
    def wraps(self) -> tuple[bool, ...]:
        """For each axis, whether a link joins its last site to its first."""
        return self.lattice.wraps

    @property
    def tiling(self) -> Tiling:
        return tiling_of(self.lattice.shape, self.wraps)

    @property
    @abc.abstractmethod
    def site_shape(self) -> tuple[int, int, int]:
        """The variables at a site; the real numbers in each; and those in its momentum."""

    @property
    @abc.abstractmethod
    def theory(self) -> Any:
        """The action, as `theory.py` describes."""

    @property
    def theory_parts(self) -> list[Any]:
        """Theories that add up to the action, for nested time scales: the gentlest comes first."""
        return [self.theory]

    @property
    @abc.abstractmethod
    def frequency(self) -> float:
        """Roughly that of the fastest motion in molecular dynamics."""

    @property
    @abc.abstractmethod
    def variable_work(self) -> int:
        """What it costs to find one variable's surroundings."""

    @property
    def freedom(self) -> int:
        """The dimension of the space of configurations."""
        return self.site_count * self.site_shape[0] * self.site_shape[2]

    @property
    def site_bytes(self) -> int:
        # Molecular dynamics keeps two more copies of the field, and momenta.
        own = 12 * self.site_shape[0] * self.site_shape[1]
        return own + sum(each.site_bytes for each in self.measures) // 3  # a plan allows for three

    @property
    def table_bytes(self) -> int:
        return 64 * self.site_count

    @property
    @abc.abstractmethod
    def own_observables(self) -> Observables: ...

    @abc.abstractmethod
    def own_probes(self, state: FieldState) -> list[Routine]:
        """Routines that write `own_observables` to an address, and return their count."""

    @property
    @abc.abstractmethod
    def measures(self) -> list[Measure]:
        """What `measure` asks for."""

    @functools.cached_property
    def observables(self) -> Observables:
        asked = (each.observables for each in self.measures)
        every = sum(asked, self.own_observables) + further.observed(self)
        check_count(len(every.measured))
        return every

    def new_state(self, team: Team, reference: bool = False) -> FieldState:
        state = FieldState(self.tiling, self.site_shape, team, self.variable_work)
        state.assign(self.start("cold", 0, 0), idle_too=True)
        probes = self.own_probes(state) + [each.probe(state) for each in self.measures]
        state.probe = further.in_a_row(probes + further.observing(self, state))
        return state

    def compress(self, values: np.ndarray) -> np.ndarray:
        return values.copy()

    def expand(self, stored: np.ndarray) -> np.ndarray:
        return stored

    def resized(self, shape: tuple[int, ...], wraps: tuple[bool, ...]) -> Self:
        """The same couplings on another lattice, with nothing further to measure."""
        kind = _RIGHT_ANGLED[len(shape) - 1]
        lattice = self.lattice.replace(kind=kind, shape=shape, periodic=wraps)
        return self.bare.variant(lattice=lattice)

    def full_size_system(self, size: int) -> Self:
        """The model on which identities are checked. Sides shrink, and keep their remainders."""
        shape = list(self.lattice.shape)
        while np.prod(shape) > size and max(shape) >= 8:
            longest = max(shape)
            shape[shape.index(longest)] -= 4 * max(1, longest // 8)
        return (
            self.bare if tuple(shape) == self.lattice.shape else self.resized((*shape,), self.wraps)
        )

    @property
    def system_name(self) -> str:
        opened = sum(not each for each in self.lattice.wraps)
        boundary = "open " if opened == self.dimension else "partly open " * bool(opened)
        return f"the {boundary}{self.lattice.describe()}"
