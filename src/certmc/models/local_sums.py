"""Each spin times its local field, for many sites at once, where spins are not packed."""

import itertools
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import address_of, offset, opaque, pointer_at, scratch
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.memory import aligned
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.lattices.stencil import Stencil, expand
from certmc.models.couplings import Table, local_field
from certmc.models.packing import Layout

RUN_ROOM = BLOCK + WIDTH
_PADDING_LIMIT = 2.5  # past this, as on a dense graph, slices are slower than single sites
_SLICED_ENTRY_LIMIT = 1 << 26


class Order(NamedTuple):
    """The sites by colour, cut into runs. A run's addresses are consecutive, within one block."""

    sites: Pointer
    kinds: Pointer
    bounds: Pointer
    addresses: Pointer  # of each run's first site
    colour_bounds: Pointer  # in runs

    @property
    def colours(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise(self.colour_bounds.tolist()))


def site_order(stencil: Stencil, layout: Layout | None) -> Order:
    """Where the lattice can be packed, a site's address is its bit's. Otherwise it is its turn."""
    kinds = stencil.site_kinds()
    if layout:
        colours = layout.stencil.site_colours()
        addresses = layout.addresses(np.arange(len(kinds)))
        sites = np.lexsort((addresses, colours))
        addresses = addresses[sites]
    else:
        colours = stencil.colours[kinds]
        # With equal degrees together, slices need little padding.
        degrees = np.zeros(len(stencil.examples), np.int64)
        for terms in stencil.terms:
            degrees += np.diff(stencil.bounds(terms.owners)) * terms.others.shape[1]
        sites, addresses = np.lexsort((degrees[kinds], colours)), np.arange(len(kinds))
    colours = colours[sites]
    breaks = (np.diff(addresses, prepend=-2) != 1) | (np.diff(colours, prepend=-1) != 0)
    starts = np.flatnonzero(breaks | (addresses % BLOCK == 0))
    return Order(
        np.pad(sites, (0, WIDTH)).astype(np.int32),
        kinds[sites].astype(np.int32),
        np.append(starts, len(sites)),
        addresses[starts],
        np.searchsorted(colours[starts], np.arange(colours[-1] + 2)),
    )


class Slices(NamedTuple):
    """A table laid out for eight sites at a time.

    Each row holds one neighbour of each of the eight. A weight of zero means that the term goes on
    in the next row.
    """

    firsts: Pointer  # by run: its first slice
    bounds: Pointer  # by slice: its first row
    fields: Pointer
    neighbours: Pointer
    weights: Pointer


def slice_table(table: Table, order: Order) -> Slices | None:
    """The table in slices, or None where they would not pay."""
    owners, steps, weights = [], [], []
    for terms in (table.pairs, table.quartets, table.rest):
        kinds = np.arange(len(table.fields)).repeat(np.diff(terms.bounds))
        chosen = np.flatnonzero(terms.weights)
        places, members = expand(terms.step_bounds, chosen)
        owners.append(kinds[chosen][places])
        steps.append(terms.steps[members])
        weights.append(terms.weights[chosen][places] * (np.diff(places, append=-1) != 0))
    by_kind = np.argsort(np.concatenate(owners), kind="stable")
    degrees = np.bincount(np.concatenate(owners), minlength=len(table.fields))
    lengths = np.diff(order.bounds)
    firsts = np.append(0, (-(-lengths // WIDTH)).cumsum())
    seats = np.arange(lengths.sum()) + (firsts * WIDTH - order.bounds)[:-1].repeat(lengths)
    seated = np.zeros((2, firsts[-1] * WIDTH), np.int64)
    seated[:, seats] = degrees[order.kinds], table.fields[order.kinds]
    bounds = np.append(0, seated[0].reshape(-1, WIDTH).max(axis=1).cumsum())
    size = bounds[-1] * WIDTH
    if size > min(_PADDING_LIMIT * seated[0].sum(), _SLICED_ENTRY_LIMIT):
        return None
    kind_bounds = np.append(0, degrees.cumsum())
    places, entries = expand(kind_bounds, order.kinds)
    rows = bounds[seats // WIDTH][places] + entries - kind_bounds[order.kinds][places]
    cells = rows * WIDTH + seats[places] % WIDTH
    neighbours, row_weights = np.zeros(size, np.int32), np.zeros(size, np.int64)
    neighbours[cells] = order.sites[places] + np.concatenate(steps)[by_kind][entries]
    row_weights[cells] = np.concatenate(weights)[by_kind][entries]
    return Slices(firsts, bounds, aligned(seated[1]), neighbours, aligned(row_weights))


class _BySite(NamedTuple):
    values: Pointer
    order: Order
    table: Table


class _BySlice(NamedTuple):
    values: Pointer
    order: Order
    slices: Slices


def summer(values: np.ndarray, order: Order, table: Table, slices: Slices | None) -> Routine:
    """A routine of (run, address), which writes the run's sums there. Both forms agree exactly."""
    if slices:
        return _sum_by_slice.bind(_BySlice(values, order, slices))
    return _sum_by_site.bind(_BySite(values, order, table))


@routine
def _sum_by_site(data: _BySite, run: int, address: int) -> float:
    sums, order, start = pointer_at(address, np.int64), data.order, data.order.bounds[run]
    for index in range(start, order.bounds[run + 1]):
        site = order.sites[index]
        field = local_field(data.table, data.values, site, order.kinds[index])
        sums[index - start] = data.values[site] * field
    return 0.0


@routine
def _sum_by_slice(data: _BySlice, run: int, address: int) -> float:
    sums, slices, first = pointer_at(address, np.int64), data.slices, data.slices.firsts[run]
    sites = offset(data.order.sites, data.order.bounds[run])
    for index in range(slices.firsts[run + 1] - first):
        total, negative = lanes.load(slices.fields, (first + index) * WIDTH), lanes.splat(0)
        row, end = slices.bounds[first + index], slices.bounds[first + index + 1]
        while row < end:
            negative ^= lanes.negatives(data.values, offset(slices.neighbours, row * WIDTH))
            weights = lanes.load(slices.weights, row * WIDTH)
            total += (weights ^ negative) - negative
            negative &= lanes.zeros(weights)
            row = opaque(row + 1)
        negative = lanes.negatives(data.values, offset(sites, index * WIDTH))
        lanes.store(sums, index * WIDTH, (total ^ negative) - negative)
    return 0.0


class RunTotal(NamedTuple):
    summer: Routine
    bounds: Pointer
    runs: int
    unit: float


@routine
def run_total(data: RunTotal) -> float:
    """The sum over all runs. Halves are added as integers, so the order does not matter."""
    sums = scratch(RUN_ROOM, np.int64)
    high, low = 0, 0
    for run in range(data.runs):
        call(data.summer, run, address_of(sums))
        for index in range(data.bounds[run + 1] - data.bounds[run]):
            high += sums[index] >> 32
            low += sums[index] & 0xFFFFFFFF
    return (high * 2.0**32 + low) * data.unit
