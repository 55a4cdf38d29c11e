"""Two-link operators: their means within slabs of time, and the loops that they make up.

With A and B the products of the links across a slab at two sites, the operator is the linear map
X -> A^+ X B. The maps of all slabs in a row have the trace tr(A..)^* tr(B..), a product of two
Polyakov loops. Those of a few slabs carry the bottom of a Wilson loop to its top. An operator is
stored as the images of the unit matrices, or of the unit quaternions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.reals import Reals, read, write, write_all, zero_lanes
from certmc.compute.routine import Pointer, Routine, portable, routine
from certmc.compute.tracing import traced
from certmc.lattices.tiling import EVERY_LANE
from certmc.models.fields import groups
from certmc.models.fields.algebra import Quaternion
from certmc.models.fields.groups import Group, Value
from certmc.models.fields.loops import pair_counts
from certmc.models.fields.slices import (
    Slices,
    Stack,
    Sums,
    add_to,
    away,
    here,
    lengthen,
    link_room,
    means,
    numbered,
    on_every_tile,
    overlap,
    space_links,
    time_lines,
)
from certmc.models.fields.state import FieldState
from certmc.models.fields.wilson import ROOM

BATCH = 16  # samples whose lines are kept, so that operators are seldom fetched from memory
_BATCH_ROOM = BATCH * ROOM


class Layout(NamedTuple):
    """What is estimated, and from which slabs."""

    boundaries: Sequence[int]  # in time, from 0 on; the last may be the first again
    distances: Sequence[int]
    polyakov: bool
    times: Sequence[int]  # of Wilson loops

    def starts(self, duration: int, time: int) -> dict[int, int]:
        """The boundaries, by number, from which another is so much later; and the slabs between."""
        ends, slabs = list(self.boundaries), len(self.boundaries) - 1
        if ends[-1] == duration:
            ends += [each + duration for each in ends[1:]]
        numbers = {end: number for number, end in enumerate(ends)}
        tops = {start: numbers.get(ends[start] + time) for start in range(slabs)}
        return {start: top - start for start, top in tops.items() if top is not None}


@traced
def _blank_block(group: Group) -> Value:
    """The part of an operator that one row of A and one of B make. A quaternion is one row."""
    return [0.0] * (16 if group.element is Quaternion else group.element.size)


@traced
def _with_sample(group: Group, block: Value, near: Value, far: Value) -> Value:
    if group.element is Quaternion:
        units = map(Quaternion, np.eye(4).tolist())
        images = [(Quaternion(near).dagger() * unit * Quaternion(far)).reals for unit in units]
        return [each + images[at // 4][at % 4] for at, each in enumerate(block)]
    entries = range(0, 2 * group.element.colours, 2)
    grown: list[Reals] = []
    for a, b in ((near[at], near[at + 1]) for at in entries):
        for c, d in ((far[at], far[at + 1]) for at in entries):
            real, imaginary = block[len(grown) : len(grown) + 2]
            grown += [real + a * c + b * d, imaginary + a * d - b * c]
    return grown


@traced
def _applied(group: Group, operator: Value, factor: float, value: Value) -> Value:
    size = group.element.size
    image = [0.0] * size
    if group.element is Quaternion:
        for unit, at in np.ndindex(size, size):
            image[at] = image[at] + value[unit] * operator[unit * size + at]
    else:
        for unit, at in np.ndindex(size // 2, size // 2):
            a, b = value[2 * unit], value[2 * unit + 1]
            c, d = operator[unit * size + 2 * at], operator[unit * size + 2 * at + 1]
            image[2 * at] = image[2 * at] + a * c - b * d
            image[2 * at + 1] = image[2 * at + 1] + a * d + b * c
    return [factor * each for each in image]


class _Operators(NamedTuple):
    slices: Slices
    reals: Pointer  # sums over samples: (tile, axis, distance, slab, real number, lane)
    distances: Pointer
    distance_count: int
    slabs: int


@portable
def _rows(group: Group) -> int:
    return 3 if len(groups.zero(group)) == 18 else 1


@portable
def _operator(operators: _Operators, tile: int, axis: int, index: int, slab: int) -> Pointer:
    slices = operators.slices
    number = ((tile * slices.axes + axis) * operators.distance_count + index) * operators.slabs
    size = len(_blank_block(slices.group)) * _rows(slices.group) ** 2
    return offset(operators.reals, (number + slab) * size * WIDTH)


class _Batch(NamedTuple):
    operators: _Operators
    lines: Stack  # (slab, sample)


@routine
def _add_batch(data: _Batch, first: int, end: int, last_sample: int) -> float:
    operators, slices = data.operators, data.operators.slices
    far, room, count = scratch(_BATCH_ROOM, np.float64), link_room(slices), last_sample % BATCH + 1
    for tile in range(first, end):
        for slab in range(operators.slabs):
            near = here(slices, data.lines, tile, slab * BATCH)
            for pair in range(slices.axes * operators.distance_count):
                axis, index = divmod(pair, operators.distance_count)
                for sample in range(count):
                    row, spare = slab * BATCH + sample, offset(far, sample * room)
                    distance = operators.distances[index]
                    line = away(slices, data.lines, tile, row, axis, distance, spare)
                    write_all(spare, EVERY_LANE, groups.loaded(groups.zero(slices.group), line))
                operator = _operator(operators, tile, axis, index, slab)
                _add_samples(slices, operator, near, far, count, last_sample < BATCH)
    return 0.0


@portable
def _add_samples(
    slices: Slices, operator: Pointer, near: Pointer, far: Pointer, count: int, afresh: bool
) -> None:
    group, room, rows = slices.group, link_room(slices), _rows(slices.group)
    for number in range(rows * rows):
        block = _blank_block(group)
        place = offset(operator, number * len(block) * WIDTH)
        if not afresh:
            block = groups.loaded(block, place)
        left = offset(near, number // rows * (room // rows))
        right = offset(far, number % rows * (room // rows))
        for at in range(count):
            block = _with_sample(group, block, offset(left, at * room), offset(right, at * room))
        write_all(place, EVERY_LANE, block)


class _Products(NamedTuple):
    operators: _Operators
    share: float  # of one sample
    polyakov: int  # its columns, which come first
    links: Stack  # along space, as (axis, boundary)
    lines: Stack  # by boundary
    indices: Pointer  # by distance: its place among those asked for, or -1
    tops: Pointer  # (first slab, further slabs): the place of that time among those asked, or -1
    longest: int  # the most slabs in a Wilson loop
    time_count: int
    sums: Sums


@routine
def _multiply(data: _Products, first: int, end: int, _base: int) -> float:
    slices = data.operators.slices
    for tile in range(first, end):
        for axis in range(slices.axes):
            for distance in range(1, slices.reach + 1):
                index = data.indices[distance]
                if data.longest:
                    lengthen(slices, data.links, data.lines, tile, axis, distance)
                if index >= 0 and data.longest:
                    _wilson_loops(data, tile, axis, index)
                if index >= 0 and data.polyakov:
                    _polyakov_pair(data, tile, axis, index)
    return 0.0


@portable
def _polyakov_pair(data: _Products, tile: int, axis: int, index: int) -> None:
    """The trace, over the real numbers, is their count times Re P^* P."""
    slices, value, trace = data.operators.slices, scratch(ROOM, np.float64), zero_lanes(WIDTH)
    size = len(groups.zero(slices.group))
    for unit in range(size):
        write_all(value, EVERY_LANE, groups.zero(slices.group))
        write(value, unit * WIDTH, zero_lanes(WIDTH) + 1.0)
        for slab in range(data.operators.slabs):
            operator = _operator(data.operators, tile, axis, index, slab)
            write_all(value, EVERY_LANE, _applied(slices.group, operator, data.share, value))
        trace += read(value, unit * WIDTH, trace)
    add_to(slices, data.sums, tile, index, trace / size)


@portable
def _wilson_loops(data: _Products, tile: int, axis: int, index: int) -> None:
    slices, slabs, value = data.operators.slices, data.operators.slabs, scratch(ROOM, np.float64)
    for start in range(slabs):
        bottom = groups.loaded(groups.zero(slices.group), here(slices, data.lines, tile, start))
        write_all(value, EVERY_LANE, bottom)
        for step in range(data.longest):
            operator = _operator(data.operators, tile, axis, index, (start + step) % slabs)
            write_all(value, EVERY_LANE, _applied(slices.group, operator, data.share, value))
            time = data.tops[start * data.longest + step]
            if time >= 0:
                top = here(slices, data.lines, tile, (start + step + 1) % data.lines.rows)
                column = data.polyakov + index * data.time_count + time
                add_to(slices, data.sums, tile, column, overlap(slices.group, value, top))


class Estimator(NamedTuple):
    keep: Routine  # (place in the batch): the lines of the present state
    add: Routine  # (number of the last sample kept): the batch, to the operators
    finish: Routine  # a probe


def estimator(state: FieldState, group: Group, layout: Layout, samples: int) -> Estimator:
    boundaries, distances, polyakov, times = layout
    slices, slabs = Slices.of(state, group, distances[-1]), len(boundaries) - 1
    count = slices.tiles * slices.axes * len(distances) * slabs
    reals = aligned_zeros(count * operator_size(group) * WIDTH, np.float64)
    operators = _Operators(slices, reals, np.array(distances), len(distances), slabs)
    batch = _Batch(operators, slices.stack(slabs * BATCH))

    starts = [layout.starts(slices.duration, each) for each in times]
    tops = np.full((slabs, max((max(each.values()) for each in starts), default=0)), -1)
    for place, found in enumerate(starts):
        tops[list(found), [each - 1 for each in found.values()]] = place
    pairs = pair_counts(state.tiling.shape, state.tiling.wraps, distances)
    terms = pairs * polyakov + [each * len(found) for each in pairs for found in starts]
    frozen = [each for each in boundaries if each < slices.duration]
    (links, gather), sums = space_links(slices, frozen), slices.sums(len(terms))
    loops = links, slices.stack(len(frozen)), numbered(distances), tops, tops.shape[1], len(times)
    products = _Products(operators, 1 / samples, len(distances) * polyakov, *loops, sums)
    return Estimator(
        on_every_tile(state, slices, time_lines(slices, batch.lines, boundaries)),
        on_every_tile(state, slices, _add_batch.bind(batch)),
        means(state, slices, [gather, _multiply.bind(products)], sums, terms),
    )


def operator_size(group: Group) -> int:
    return 16 if group.element is Quaternion else int(2 * group.element.colours**4)
