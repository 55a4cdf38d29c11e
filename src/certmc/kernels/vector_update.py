"""The local update of vector spins, a batch of sites at a time."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import atomic_add, bit_count, lowest_bit, offset, opaque, scratch
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.reals import lane_count, total, where
from certmc.compute.routine import Pointer, method, portable, routine
from certmc.kernels import counts
from certmc.kernels.lane_acceptance import decide_lanes
from certmc.models.local_sums import Order
from certmc.models.vector_fields import (
    BATCH_ROOM,
    LANES,
    Batch,
    Couplings,
    Plain,
    Wide,
    batch_in,
    field_change,
    gather,
    single_ion_change,
)
from certmc.rng.continuous import Addresses
from certmc.rng.draws import Source, fetch

_DIGIT_ROOM = BLOCK + LANES
_propose = method("propose")


class VectorUpdate(NamedTuple):
    form: Plain | Wide
    values: Pointer
    source: Source
    counts: Pointer
    order: Order
    couplings: Couplings
    beta: float
    proposal: Any
    tested: bool  # or every proposal is taken
    scale: float  # multiplies every acceptance


@routine
def update_vectors(data: VectorUpdate, first: int, end: int, base: int) -> float:
    """Update every site of some runs. A run's sites are of one colour, and so independent."""
    order, couplings = data.order, data.couplings
    batch = batch_in(scratch(BATCH_ROOM, np.float64), data.form, couplings)
    digits, lanes = scratch(_DIGIT_ROOM, np.int16), lane_count(batch.like)
    fetched, accepted = -1, 0
    for run in range(first, end):
        stop, shift = order.bounds[run + 1], base + order.addresses[run] - order.bounds[run]
        for start in range(order.bounds[run], stop, lanes):
            at = Addresses(data.source, start + shift, min(lanes, stop - start), batch.like)
            gather(data.form, batch, couplings, data.values, order, start, at.size)
            change = _propose(data.proposal, batch, data.beta, at)
            taken = (1 << at.size) - 1
            if data.tested:
                if at.first & -BLOCK != fetched:
                    fetched = at.first & -BLOCK
                    fetch(data.source, fetched, digits)
                change += data.beta * single_ion_change(batch, couplings)
                taken = decide_lanes(at, offset(digits, at.first - fetched), change, data.scale)
            accepted += bit_count(taken)
            _scatter(batch, data.values, offset(order.sites, start), taken)
    atomic_add(offset(data.counts, counts.ACCEPTED), accepted)
    return 0.0


@portable
def _scatter(batch: Batch, values: Pointer, sites: Pointer, taken: int) -> None:
    lanes = lane_count(batch.like)
    while taken:
        lane = lowest_bit(taken)
        spin, new = offset(values, sites[lane] * batch.components), offset(batch.proposed, lane)
        # Written out, or the compiler would fetch the components with a slow gather instruction.
        spin[0], spin[1] = new[0], new[lanes]
        for index in range(2, batch.components):
            spin[index] = new[opaque(index * lanes)]
        taken &= taken - 1


class _Path(NamedTuple):
    form: Wide
    values: Pointer
    target: Pointer
    order: Order
    couplings: Couplings


def energy_drop(couplings: Couplings, order: Order, old: np.ndarray, new: np.ndarray) -> float:
    """H(old) - H(new), as the sum of the local changes that a sweep would find."""
    path = _Path(Wide(), np.pad(old, (0, WIDTH)), np.ascontiguousarray(new), order, couplings)
    return _follow.bind(path)(len(order.addresses))


@routine
def _follow(path: _Path, runs: int) -> float:
    order = path.order
    batch = batch_in(scratch(BATCH_ROOM, np.float64), path.form, path.couplings)
    change = batch.like
    for run in range(runs):
        for start in range(order.bounds[run], order.bounds[run + 1], LANES):
            sites, size = offset(order.sites, start), min(LANES, order.bounds[run + 1] - start)
            gather(path.form, batch, path.couplings, path.values, order, start, size)
            for lane in range(size):
                spin = offset(path.target, sites[lane] * batch.components)
                for index in range(batch.components):
                    batch.proposed[index * LANES + lane] = spin[index]
            local = field_change(batch) + single_ion_change(batch, path.couplings)
            change += where((1 << size) - 1, local, 0.0)
            _scatter(batch, path.values, sites, (1 << size) - 1)
    return float(total(change))
