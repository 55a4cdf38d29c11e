"""The local update, one spin at a time. This is the form that the certificate enumerates."""

from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import address_of, atomic_add, bit_count, offset, scratch
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule, acceptance_chance
from certmc.models.local_sums import RUN_ROOM, Order
from certmc.rng.chance import threshold_of
from certmc.rng.draws import Source, bernoulli_at, bernoulli_group, fetch

GRAIN = 8  # runs


class SiteUpdate(NamedTuple):
    values: Pointer
    source: Source
    counts: Pointer
    summer: Routine
    unit: float
    rule: Rule
    order: Order


@routine
def update_sites(data: SiteUpdate, first: int, end: int, base: int) -> float:
    """Offer a flip to every site of some runs. The steps are separate loops, for SIMD."""
    values, order = data.values, data.order
    digits, thresholds = scratch(RUN_ROOM, np.int16), scratch(RUN_ROOM, np.int16)
    sums, chances = scratch(RUN_ROOM, np.int64), scratch(RUN_ROOM, np.float64)
    flipped = scratch(RUN_ROOM, np.int32)
    fetched, accepted = -1, 0
    for run in range(first, end):
        start, address = order.bounds[run], base + order.addresses[run]
        length = order.bounds[run + 1] - start
        sites = offset(order.sites, start)
        if address & -BLOCK != fetched:
            fetched = address & -BLOCK
            fetch(data.source, fetched, digits)
        call(data.summer, run, address_of(sums))
        for index in range(length):
            chances[index] = acceptance_chance(-2.0 * data.unit * sums[index], data.rule)
            thresholds[index] = threshold_of(chances[index])
        leading, count = offset(digits, address - fetched), 0
        for group in range((length + WIDTH - 1) // WIDTH):
            index, size = group * WIDTH, min(WIDTH, length - group * WIDTH)
            flips, singly = bernoulli_group(
                data.source, offset(leading, index), offset(thresholds, index), size
            )
            if singly:
                flips = 0
                for each in range(index, index + size):
                    chance = offset(chances, each)
                    flips |= bernoulli_at(
                        data.source, address + each, leading[each], thresholds[each], chance, True
                    ) << (each - index)
            lanes.store(flipped, count, lanes.compress(lanes.load(sites, index), flips))
            count += bit_count(flips)
        for index in range(count):
            values[flipped[index]] = -values[flipped[index]]
        accepted += count
    atomic_add(offset(data.counts, counts.ACCEPTED), accepted)
    return 0.0
