"""Models with q values at each site, numbered from 0, and an energy for each pair of values."""

import abc
import functools
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Routine
from certmc.compute.team import Team
from certmc.models.base import Observables, Start, State
from certmc.models.discrete import DiscreteModel
from certmc.models.local_sums import Order, site_order
from certmc.models.mirror import Reflectable
from certmc.models.multistate_state import MultistateState, bond_total
from certmc.models.pair_table import PairTable, build_pair_table
from certmc.models.thermal import Coupling, SmallSystems
from certmc.models.value_mirror import ANY_AXIS, ValueMirror
from certmc.spec import Integer

VALUE_LIMIT = 128  # a site is one signed byte
ValueCount = Annotated[Integer, Field(ge=2, le=VALUE_LIMIT)]

# Enumeration costs about the square of the number of states. A single bond may take more of them.
_STATES, _BOND_STATES = 256, 400
_LOOP_SITES, _FEW_VALUES = 4, 3


class MultistateModel(DiscreteModel, Reflectable):
    """H is minus the sum of `J * pair_terms[a, b]` over bonds and of `site_terms[a]` over sites."""

    field: Coupling = 0.0
    site_keys: ClassVar[tuple[str, ...]] = ("field",)

    @property
    def site_couplings(self) -> list[float]:
        return [getattr(self, name) for name in self.site_keys]

    @property
    @abc.abstractmethod
    def pair_terms(self) -> np.ndarray:
        """A symmetric (value, value) matrix."""

    @property
    @abc.abstractmethod
    def site_terms(self) -> np.ndarray: ...

    @property
    @abc.abstractmethod
    def vectors(self) -> np.ndarray:
        """What each value is embedded as: a (component, value) array."""

    @property
    @abc.abstractmethod
    def order_parameters(self) -> tuple[Any, ...]:
        """A `NamedTuple` with the static method `write(itself, sites by value, sites, out)`.

        That writes the measurements of `order_observables`, and returns how many there are.
        """

    @property
    @abc.abstractmethod
    def order_observables(self) -> Observables:
        """They include `m`, the order along the field."""

    @property
    def own_observables(self) -> Observables:
        own = self.order_observables
        if self.field:
            return replace(own, guides=(*own.guides, "m"))
        return replace(own, vanishing=("m",))

    @property
    def separated_starts(self) -> tuple[int | None, ...]:
        """The value at every site of successive chains, or None for random ones."""
        return 0, None, len(self.levels) // 2, None

    @property
    def embedding_size(self) -> int:
        return len(self.vectors)

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        if how != "separated":
            return super().start(how, chain, key)
        value = self.separated_starts[chain % len(self.separated_starts)]
        if value is None:
            return super().start("hot", chain, key)
        return np.full(self.site_count, value, np.int8)

    def own_state(self, team: Team, reference: bool) -> MultistateState:
        return MultistateState(self, reference)

    @property
    def mirror_axis(self) -> int:
        """The r for which a -> r - a (mod q) keeps the pair terms."""
        return ANY_AXIS

    def new_mirror(self, state: State) -> ValueMirror:
        count, singles = len(self.levels), self.inverse_temperature * self.site_terms
        images = aligned_zeros(count, np.int8)
        return ValueMirror(state.values, count, self.pair_terms, singles, self.mirror_axis, images)

    @property
    def has_site_terms(self) -> bool:
        return bool(self.field)

    @functools.cached_property
    def order(self) -> Order:
        return site_order(self.stencil, None)

    def pair_table(self, factor: float, once: bool = False) -> PairTable:
        """The table of `-factor * H`."""
        weights = [factor * each.coupling for each in self.interactions]
        singles = factor * self.site_terms
        return build_pair_table(self.stencil, weights, self.pair_terms, singles, once)

    @functools.cached_property
    def _energy_table(self) -> PairTable:
        return self.pair_table(1.0, once=True)

    def bond_total(self, values: np.ndarray, reference: bool) -> Routine:
        """A routine that gives the bonds' part of -H."""
        return bond_total(self._energy_table, values)

    def small_systems(self, size: int) -> SmallSystems:
        """Fragments of as many sites as this many values allow.

        Where that leaves no room for a loop of bonds, the same model with fewer values adds one.
        """
        count = len(self.levels)
        fitting = [each for each in range(3, size + 1) if count**each <= _STATES]
        sites = max(fitting, default=min(size, 2))
        if count**2 <= _BOND_STATES:
            own = super().small_systems(sites).models
        else:
            own = [self.bare.variant(lattice=self.lattice.fragment((0,)))]
        if count**_LOOP_SITES <= _STATES or own[0].site_count == self.site_count:
            return SmallSystems(own, [])
        return SmallSystems(own + self.bare.variant(q=_FEW_VALUES).small_systems(size).models, [])

    @property
    def system_name(self) -> str:
        return f"{super().system_name} with {len(self.levels)} values"
