"""The local update, one spin at a time. This is the form that the certificate enumerates."""

import itertools
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import atomic_add, offset, scratch
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule, acceptance_chance
from certmc.lattices.stencil import Stencil
from certmc.models.couplings import Table, local_field
from certmc.models.packing import Layout
from certmc.rng.chance import threshold_of
from certmc.rng.draws import Source, bernoulli_at, fetch

GRAIN = 8  # runs


class Order(NamedTuple):
    """The sites in the order of their colours, cut into runs within one block of addresses."""

    sites: Pointer
    kinds: Pointer
    places: Pointer  # of each site's address within its block
    bounds: Pointer
    blocks: Pointer  # by run


def site_order(stencil: Stencil, layout: Layout | None) -> tuple[Order, list[tuple[int, int]]]:
    """The order, and each colour's range of runs.

    Where the lattice can be packed, a site's address is its bit's. Otherwise it is its turn.
    """
    kinds = stencil.site_kinds()
    colours = stencil.colours[kinds]
    if layout:
        addresses = layout.addresses(np.arange(len(kinds)))
        sites = np.lexsort((addresses, colours))
        addresses = addresses[sites]
    else:
        # With equal degrees together, the loops over neighbours are predictable.
        degrees = sum((np.diff(stencil.bounds(each.owners))[kinds] for each in stencil.terms), 0 * kinds)
        sites, addresses = np.lexsort((degrees, colours)), np.arange(len(kinds))
    colours = colours[sites]
    blocks, places = np.divmod(addresses, BLOCK)
    starts = np.flatnonzero(np.diff(blocks, prepend=-1) | np.diff(colours, prepend=-1))
    order = Order(
        sites.astype(np.int32),
        kinds[sites].astype(np.int32),
        places.astype(np.int16),
        np.append(starts, len(sites)),
        blocks[starts] * BLOCK,
    )
    firsts = np.searchsorted(colours[starts], np.arange(colours[-1] + 2)).tolist()
    return order, list(itertools.pairwise(firsts))


class SiteUpdate(NamedTuple):
    values: Pointer
    source: Source
    counts: Pointer
    table: Table
    rule: Rule
    order: Order


@routine
def update_sites(data: SiteUpdate, first: int, end: int, base: int) -> float:
    """Offer a flip to every site of some runs. The steps are separate loops, so that one is SIMD."""
    values, table, order = data.values, data.table, data.order
    digits, thresholds = scratch(512, np.int16), scratch(512, np.int32)
    chances = scratch(512, np.float64)
    fetched, accepted = -1, 0
    for run in range(first, end):
        start, block = order.bounds[run], base + order.blocks[run]
        length = order.bounds[run + 1] - start
        sites, kinds = offset(order.sites, start), offset(order.kinds, start)
        if block != fetched:
            fetch(data.source, block, digits)
            fetched = block
        for index in range(length):
            site = sites[index]
            chances[index] = values[site] * local_field(table, values, site, kinds[index])
        for index in range(length):
            chances[index] = acceptance_chance(-2.0 * table.unit * chances[index], data.rule)
            thresholds[index] = threshold_of(chances[index])
        for index in range(length):
            place, chance = order.places[start + index], offset(chances, index)
            flip = bernoulli_at(
                data.source, block + place, digits[place], thresholds[index], chance, True
            )
            values[sites[index]] ^= -2 * flip  # +1 and -1 differ in every bit but the last
            accepted += flip
    atomic_add(offset(data.counts, counts.ACCEPTED), accepted)
    return 0.0
