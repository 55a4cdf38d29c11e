"""The state of a model of unit vectors, and its measurement."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, pointer_at, scratch
from certmc.compute.memory import aligned_zeros
from certmc.compute.reals import total
from certmc.compute.routine import Pointer, Routine, routine
from certmc.compute.team import Team, launch
from certmc.models.local_sums import Order
from certmc.models.spheres import SphereState, Vectors
from certmc.models.vector_fields import (
    BATCH_ROOM,
    LANES,
    Couplings,
    Wide,
    batch_in,
    component,
    dot,
    gather,
    set_component,
)

if TYPE_CHECKING:
    from certmc.models.vector import Vector

GRAIN = 2  # runs


class VectorState(SphereState):
    """Nothing is cached."""

    def __init__(self, model: "Vector", team: Team, reference: bool) -> None:
        super().__init__(model)
        self.reference, components = reference, model.components
        runs = len(model.order.addresses)
        sums = aligned_zeros(runs * (components + 1), np.float64)
        tally = _tally.bind(_Tally(Wide(), self.values, model.energy_couplings, model.order, sums))
        self.probe = _probe.bind(_Probe(self.vectors, team, tally, runs, sums))


class _Tally(NamedTuple):
    form: Wide
    values: Pointer
    couplings: Couplings  # with each bond listed once
    order: Order
    sums: Pointer  # by run: each component, then the energy


@routine
def _tally(data: _Tally, first: int, end: int, _base: int) -> float:
    batch = batch_in(scratch(BATCH_ROOM, np.float64), data.form, data.couplings)
    order, components, running = data.order, batch.components, batch.proposed
    for run in range(first, end):
        energy, stop = batch.like, order.bounds[run + 1]
        for index in range(components):
            set_component(running, index, batch.like)
        for start in range(order.bounds[run], stop, LANES):
            size = min(LANES, stop - start)
            gather(data.form, batch, data.couplings, data.values, order, start, size)
            axial = component(batch, batch.spins, components - 1)
            energy -= dot(batch, batch.spins, batch.fields)
            energy -= data.couplings.single_ion * axial * axial
            for index in range(components):
                spin = component(batch, batch.spins, index)
                set_component(running, index, component(batch, running, index) + spin)
        sums = offset(data.sums, run * (components + 1))
        for index in range(components):
            sums[index] = total(component(batch, running, index))
        sums[components] = total(energy)
    return 0.0


class _Probe(NamedTuple):
    vectors: Vectors
    team: Team
    tally: Routine
    runs: int
    sums: Pointer


@routine
def _probe(data: _Probe, address: int) -> float:
    """The energy, m2 and m. Runs are added in a fixed order, whichever thread summed them."""
    out, components = pointer_at(address, np.float64), data.vectors.components
    launch(data.team, data.tally, 0, data.runs, 2 * GRAIN, 0)
    out[1] = 0.0
    for index in range(components + 1):
        mean = 0.0
        for run in range(data.runs):
            mean += data.sums[run * (components + 1) + index]
        mean /= data.vectors.sites
        if index < components:
            out[1], out[2] = out[1] + mean * mean, mean
        else:
            out[0] = mean
    return 3.0
