"""Models whose energy is a sum of products of spins, plus perhaps a user's function."""

import functools

import numpy as np

from certmc.models.base import Observables
from certmc.models.blocks import BlockPlan
from certmc.models.couplings import Table, build_table
from certmc.models.discrete import DiscreteModel
from certmc.models.local_sums import Order, Slices, site_order, slice_table
from certmc.models.magnetisation import scalar_magnetisation


class SpinModel(DiscreteModel):
    @property
    def levels(self) -> tuple[int, ...]:
        """The small integers that kernels and surrogates multiply."""
        return (1, -1)

    @property
    def measured_values(self) -> tuple[float, ...]:
        """What each level counts as in `m`, and in further observables."""
        return self.site_values

    @property
    def embedding_size(self) -> int:
        return 1

    @property
    def own_observables(self) -> Observables:
        return scalar_magnetisation(self.inverse_temperature, self.site_count)

    @property
    def block_plan(self) -> BlockPlan | None:
        """How to pack the spins into bits, if that pays."""
        return None

    def site_colours(self) -> np.ndarray:
        return (self.block_plan.layout.stencil if self.block_plan else self.stencil).site_colours()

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
