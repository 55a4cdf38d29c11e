"""A sweep over sites with q values: the part that is the same for every way of choosing a value.

A site takes several uniforms, each from a copy of the lattice's addresses.
"""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import atomic_add, offset, scratch
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer, method, portable, routine
from certmc.kernels import counts
from certmc.models.local_sums import Order
from certmc.models.multistate import VALUE_LIMIT
from certmc.rng.categorical import Uniforms, depth_for
from certmc.rng.draws import Source, fetch

GRAIN = 4  # runs
_DIGIT_ROOM = (depth_for(VALUE_LIMIT) + 1) * BLOCK


class Batch(NamedTuple):
    """Sites of one colour, which are updated together."""

    values: Pointer
    source: Source
    run: int
    sites: Pointer
    kinds: Pointer
    length: int
    uniforms: Uniforms


class ValueUpdate(NamedTuple):
    values: Pointer
    source: Source
    counts: Pointer
    order: Order
    copies: int  # uniforms for each site
    distance: int  # between them; a whole number of blocks
    chooser: Any  # a `NamedTuple` with the static method `update(itself, batch)`


_update = method("update")  # returns how many sites changed


@portable
def write_back(batch: Batch, chosen: Pointer) -> int:
    """Give each site its chosen value, and return how many changed."""
    changed = 0
    for index in range(batch.length):
        site, new = batch.sites[index], chosen[index]
        changed += batch.values[site] != new
        batch.values[site] = new
    return changed


@routine
def update_values(data: ValueUpdate, first: int, end: int, base: int) -> float:
    order, digits = data.order, scratch(_DIGIT_ROOM, np.int16)
    fetched, changed = -1, 0
    for run in range(first, end):
        start, address = order.bounds[run], base + order.addresses[run]
        if address & -BLOCK != fetched:
            fetched = address & -BLOCK
            for copy in range(data.copies):
                fetch(data.source, fetched + copy * data.distance, offset(digits, copy * BLOCK))
        sites, length = offset(order.sites, start), order.bounds[run + 1] - start
        uniforms = Uniforms(address, data.distance, offset(digits, address - fetched))
        kinds = offset(order.kinds, start)
        batch = Batch(data.values, data.source, run, sites, kinds, length, uniforms)
        changed += _update(data.chooser, batch)
    atomic_add(offset(data.counts, counts.ACCEPTED), changed)
    return 0.0
