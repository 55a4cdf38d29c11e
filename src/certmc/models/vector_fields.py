"""Local fields of vector spins, for a batch of sites at a time.

A state holds each site's components together, which suits clusters, and lets one load fetch a
neighbour. A batch holds each component's sites together, which suits lanes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, opaque, scratch
from certmc.compute.reals import Reals, lane_count, read, read_columns, write, zero_lanes
from certmc.compute.routine import Pointer, method, portable
from certmc.lattices.stencil import Stencil
from certmc.models.local_sums import Order, site_order

MOST_COMPONENTS = 1024  # a batch lives on the stack
LANES = 32
QUAD = 4  # components loaded at once; a state has this much slack at its end
BATCH_ROOM = 4 * MOST_COMPONENTS * LANES
SITE_ROOM = 4 * MOST_COMPONENTS + QUAD  # for a batch of one
_STAGE_ROOM = 2 * QUAD * LANES


class Components(NamedTuple):
    """How many there are. The usual counts are part of the type, so that their loops unroll."""

    marks: tuple[int, ...]
    number: int

    @classmethod
    def of(cls, number: int) -> "Components":
        return cls((0,) * number if number <= QUAD else (), number)


@portable
def count_of(components: Components) -> int:
    return len(components.marks) if len(components.marks) > 0 else components.number


class Couplings(NamedTuple):
    """The terms of -H. Bonds are listed by kind of site."""

    components: Components
    bounds: Pointer
    steps: Pointer  # from a site's first component to its neighbour's
    weights: Pointer
    anisotropy: float
    field: float
    single_ion: float


def batch_order(stencil: Stencil) -> Order:
    """The sites by colour, and within each run by kind."""
    order = site_order(stencil, None)
    runs = np.arange(len(order.addresses)).repeat(np.diff(order.bounds))
    by_kind = np.lexsort((order.kinds, runs))
    return order._replace(sites=order.sites[by_kind], kinds=order.kinds[by_kind])


def list_bonds(
    stencil: Stencil, couplings: Sequence[float], components: int, once: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bounds, steps and weights. With `once`, only a bond's earlier site lists it."""
    parts: list[tuple[np.ndarray, ...]] = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    ]
    for terms, coupling in zip(stencil.terms, couplings, strict=True):
        steps = terms.others[:, 0] - stencil.examples[terms.owners]
        kept = (terms.scales != 0) & ((steps > 0) | (not once))
        parts.append((terms.owners[kept], steps[kept], coupling * terms.scales[kept]))
    owners, steps, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    return stencil.bounds(owners), steps[order] * components, weights[order]


class Batch(NamedTuple):
    """Vectors as (component, lane). Made in compiled code."""

    components: int
    like: Reals  # zero in every lane
    spins: Pointer
    fields: Pointer  # what each spin multiplies in -H
    proposed: Pointer
    spare: Pointer


@portable
def component(batch: Batch, vectors: Pointer, index: int) -> Reals:
    return read(vectors, index * lane_count(batch.like), batch.like)


@portable
def set_component(vectors: Pointer, index: int, value: Reals) -> None:
    write(vectors, index * lane_count(value), value)


@portable
def dot(batch: Batch, left: Pointer, right: Pointer) -> Reals:
    result = component(batch, left, 0) * component(batch, right, 0)
    for index in range(1, batch.components):
        result += component(batch, left, index) * component(batch, right, index)
    return result


@portable
def single_ion_change(batch: Batch, couplings: Couplings) -> Reals:
    """What the single-ion term adds to -H, were the proposed spins taken."""
    old = component(batch, batch.spins, batch.components - 1)
    new = component(batch, batch.proposed, batch.components - 1)
    return couplings.single_ion * (new - old) * (new + old)


@portable
def field_change(batch: Batch) -> Reals:
    """What all other terms add."""
    change = batch.like
    for index in range(batch.components):
        moved = component(batch, batch.proposed, index) - component(batch, batch.spins, index)
        change += component(batch, batch.fields, index) * moved
    return change


@portable
def _neighbour_sum(couplings: Couplings, around: Pointer, kind: int, zero: Reals) -> Reals:
    result, bond, end = zero, couplings.bounds[kind], couplings.bounds[kind + 1]
    while bond < end:
        result += couplings.weights[bond] * read(around, couplings.steps[bond], zero)
        bond = opaque(bond + 1)
    return result


@portable
def _four_places(values: Pointer, sites: Pointer, components: int) -> Any:
    first, second = offset(values, sites[0] * components), offset(values, sites[1] * components)
    third, fourth = offset(values, sites[2] * components), offset(values, sites[3] * components)
    return first, second, third, fourth


@portable
def _collect_four(
    couplings: Couplings, places: Any, kind: int, spins: Pointer, fields: Pointer
) -> None:
    """`_neighbour_sum` for four sites of one kind, which share each look at the table."""
    first = second = third = fourth = zero = zero_lanes(QUAD)
    bond, end = couplings.bounds[kind], couplings.bounds[kind + 1]
    while bond < end:
        weight, step = couplings.weights[bond], couplings.steps[bond]
        first += weight * read(places[0], step, zero)
        second += weight * read(places[1], step, zero)
        third += weight * read(places[2], step, zero)
        fourth += weight * read(places[3], step, zero)
        bond = opaque(bond + 1)
    sums = first, second, third, fourth
    for each in range(4):
        write(spins, QUAD * each, read(places[each], 0, zero))
        write(fields, QUAD * each, sums[each])


class Plain(NamedTuple):
    """One site at a time."""

    width: int = 1

    @staticmethod
    def zero(_form: "Plain") -> Reals:
        return 0.0

    @staticmethod
    def collect(
        _form: "Plain",
        batch: Batch,
        couplings: Couplings,
        values: Pointer,
        sites: Pointer,
        kinds: Pointer,
        _size: int,
    ) -> None:
        for index in range(batch.components):
            around = offset(values, sites[0] * batch.components + index)
            batch.spins[index] = around[0]
            batch.fields[index] = _neighbour_sum(couplings, around, kinds[0], 0.0)


class Wide(NamedTuple):
    """A site in each lane. Idle lanes hold zeros."""

    width: int = LANES

    @staticmethod
    def zero(_form: "Wide") -> Reals:
        return zero_lanes(LANES)

    @staticmethod
    def collect(
        _form: "Wide",
        batch: Batch,
        couplings: Couplings,
        values: Pointer,
        sites: Pointer,
        kinds: Pointer,
        size: int,
    ) -> None:
        spins, zero = scratch(_STAGE_ROOM, np.float64), zero_lanes(QUAD)
        fields = offset(spins, QUAD * LANES)
        for lane in range(size, LANES):
            write(spins, QUAD * lane, zero)
            write(fields, QUAD * lane, zero)
        for first in range(0, batch.components, QUAD):
            # What a load takes in from the next site lands in columns that are never read.
            lane, part = 0, offset(values, first)
            while lane < size:
                kind = kinds[lane]
                own, sums = offset(spins, QUAD * lane), offset(fields, QUAD * lane)
                if lane + 3 < size and kinds[lane + 3] == kind:
                    places = _four_places(part, offset(sites, lane), batch.components)
                    _collect_four(couplings, places, kind, own, sums)
                    lane += 4
                else:
                    around = offset(part, sites[lane] * batch.components)
                    write(own, 0, read(around, 0, zero))
                    write(sums, 0, _neighbour_sum(couplings, around, kind, zero))
                    lane += 1
            _transpose(batch, spins, batch.spins, first)
            _transpose(batch, fields, batch.fields, first)


@portable
def _transpose(batch: Batch, table: Pointer, vectors: Pointer, first: int) -> None:
    columns = read_columns(table, 0, batch.like)
    set_component(vectors, first, columns[0])
    if first + 1 < batch.components:
        set_component(vectors, first + 1, columns[1])
    if first + 2 < batch.components:
        set_component(vectors, first + 2, columns[2])
    if first + 3 < batch.components:
        set_component(vectors, first + 3, columns[3])


_zero, _collect = method("zero"), method("collect")


@portable
def batch_in(room: Pointer, form: Any, couplings: Couplings) -> Batch:
    """A batch that occupies `room`, which holds BATCH_ROOM doubles."""
    components, like = count_of(couplings.components), _zero(form)
    size = components * lane_count(like)
    rest = offset(room, 2 * size)
    return Batch(components, like, room, offset(room, size), rest, offset(rest, size))


@portable
def _long_sum(couplings: Couplings, around: Pointer, kind: int) -> Reals:
    """`_neighbour_sum` for many neighbours, with four additions under way."""
    first = second = third = fourth = zero = zero_lanes(QUAD)
    bond, end = couplings.bounds[kind], couplings.bounds[kind + 1]
    while bond + 3 < end:
        weights, steps = offset(couplings.weights, bond), offset(couplings.steps, bond)
        first += weights[0] * read(around, steps[0], zero)
        second += weights[1] * read(around, steps[1], zero)
        third += weights[2] * read(around, steps[2], zero)
        fourth += weights[3] * read(around, steps[3], zero)
        bond = opaque(bond + 4)
    while bond < end:
        first += couplings.weights[bond] * read(around, couplings.steps[bond], zero)
        bond = opaque(bond + 1)
    return (first + second) + (third + fourth)


@portable
def gather_site(batch: Batch, couplings: Couplings, values: Pointer, site: int, kind: int) -> None:
    """`gather` for a batch of one site, and isotropic bonds. It overwrites the proposed spin."""
    own = offset(values, site * batch.components)
    for first in range(0, batch.components, QUAD):
        write(batch.fields, first, _long_sum(couplings, offset(own, first), kind))
    for index in range(batch.components):
        batch.spins[index] = own[index]
    batch.fields[batch.components - 1] += couplings.field


@portable
def gather(
    form: Any,
    batch: Batch,
    couplings: Couplings,
    values: Pointer,
    order: Any,
    start: int,
    size: int,
) -> None:
    """Fill in the spins and the fields of `size` sites, from place `start` in the order."""
    sites, kinds = offset(order.sites, start), offset(order.kinds, start)
    _collect(form, batch, couplings, values, sites, kinds, size)
    last = batch.components - 1
    along = couplings.anisotropy * component(batch, batch.fields, last) + couplings.field
    set_component(batch.fields, last, along)
