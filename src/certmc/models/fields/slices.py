"""A gauge field as a stack of time slices, for observables that are made of long lines.

Space alone is cut into tiles here. So a step in time never changes lanes, and all the work on one
spatial tile is a thread's own. Sums go by tile, and so do not depend on the threads.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, opaque, pointer_at, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.reals import Reals, total, where, write_all
from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, portable, routine
from certmc.compute.team import Team, launch
from certmc.compute.tracing import traced
from certmc.lattices.tiling import EVERY_LANE, Hops, Tiling, neighbour, tiling_of
from certmc.models.fields import groups
from certmc.models.fields.algebra import dot
from certmc.models.fields.groups import Group, Value
from certmc.models.fields.state import CHUNK, FieldState
from certmc.models.fields.wilson import ROOM


class Slices(NamedTuple):
    group: Group
    field: Pointer
    places: Pointer  # (tile, time, lane): where the site is in the state's own tiles
    masks: Pointer
    hops: Hops  # (axis, distance from 0 to `reach`)
    reach: int
    axes: int  # of space
    duration: int
    tiles: int

    @classmethod
    def of(cls, state: FieldState, group: Group, reach: int) -> "Slices":
        whole = state.tiling
        space, places, hops = _geometry(whole, reach)
        sizes = reach, len(space.shape), whole.shape[-1], space.tiles
        return cls(group, state.field.reals, places, space.masks, hops, *sizes)

    def stack(self, rows: int) -> "Stack":
        size = self.tiles * rows * self.group.element.size * WIDTH
        return Stack(aligned_zeros(size, np.float64), rows)

    def sums(self, columns: int) -> "Sums":
        return Sums(aligned_zeros(self.tiles * columns, np.float64), columns)


@functools.lru_cache(maxsize=8)
def _geometry(whole: Tiling, reach: int) -> tuple[Tiling, np.ndarray, Hops]:
    space = tiling_of(whole.shape[:-1], whole.wraps[:-1])
    # An idle lane repeats some site, and is left out of every sum.
    places = whole.places.reshape(-1, whole.shape[-1])[space.sites].swapaxes(1, 2).copy()
    axes = np.eye(len(space.shape), dtype=int)
    steps = [(step * axis).tolist() for axis in axes for step in range(reach + 1)]
    return space, places, space.hops(steps)


class Stack(NamedTuple):
    """Some links, or products of them, at each site of space."""

    reals: Pointer  # (tile, row, real number, lane)
    rows: int


class Sums(NamedTuple):
    parts: Pointer  # (tile, column)
    columns: int


@portable
def link_room(slices: Slices) -> int:
    """In doubles."""
    return len(groups.zero(slices.group)) * WIDTH


@portable
def here(slices: Slices, stack: Stack, tile: int, row: int) -> Pointer:
    return offset(stack.reals, (tile * stack.rows + row) * link_room(slices))


@portable
def away(
    slices: Slices, stack: Stack, tile: int, row: int, axis: int, distance: int, spare: Pointer
) -> Pointer:
    """Beyond an open boundary, it is zero."""
    hop, room = (tile * slices.axes + axis) * (slices.reach + 1) + distance, link_room(slices)
    first = here(slices, stack, 0, row)
    return neighbour(slices.hops, hop, first, stack.rows * room, room // WIDTH, spare)


@portable
def add_to(slices: Slices, sums: Sums, tile: int, column: int, terms: Reals) -> None:
    sums.parts[tile * sums.columns + column] += total(where(slices.masks[tile], terms, 0.0))


@traced
def overlap(group: Group, left: Value, right: Value) -> Reals:
    """Re tr(A B^+) / N."""
    element = group.element
    one = element.exponential([0.0] * element.generators).reals
    return dot(element(left).reals, element(right).reals) * (1 / dot(one, one))


@portable
def _gather(slices: Slices, tile: int, time: int, direction: int, out: Pointer) -> None:
    room = link_room(slices)
    places = offset(slices.places, (tile * slices.duration + time % slices.duration) * WIDTH)
    for lane in range(opaque(WIDTH)):
        place = places[lane]
        link = (place // WIDTH * (slices.axes + 1) + direction) * room + place % WIDTH
        for index in range(0, room, WIDTH):
            out[index + lane] = slices.field[link + index]


class _TimeLines(NamedTuple):
    slices: Slices
    lines: Stack
    ends: Pointer
    segments: int
    cumulative: bool


@routine
def _time_lines(data: _TimeLines, first: int, end: int, sample: int) -> float:
    slices, group = data.slices, data.slices.group
    link, line = scratch(ROOM, np.float64), scratch(ROOM, np.float64)
    for tile in range(first, end):
        for segment in range(data.segments):
            if segment == 0 or not data.cumulative:
                write_all(line, EVERY_LANE, groups.identity(group))
            for time in range(data.ends[segment], data.ends[segment + 1]):
                _gather(slices, tile, time, slices.axes, link)
                write_all(line, EVERY_LANE, groups.times(group, line, link))
            row = segment * (data.lines.rows // data.segments) + sample
            product = groups.loaded(groups.zero(group), line)
            write_all(here(slices, data.lines, tile, row), EVERY_LANE, product)
    return 0.0


def time_lines(
    slices: Slices, lines: Stack, ends: Sequence[int], cumulative: bool = False
) -> Routine:
    """Work that multiplies the links in time up to each end, from the last one or from the first.

    The rows are (segment, sample), and the work's argument is the sample.
    """
    data = _TimeLines(slices, lines, np.array(ends, np.int64), len(ends) - 1, cumulative)
    return _time_lines.bind(data)


class _SpaceLinks(NamedTuple):
    slices: Slices
    links: Stack
    times: Pointer


@routine
def _space_links(data: _SpaceLinks, first: int, end: int, _base: int) -> float:
    slices = data.slices
    count = data.links.rows // slices.axes
    for tile in range(first, end):
        for row in range(data.links.rows):
            out = here(slices, data.links, tile, row)
            _gather(slices, tile, data.times[row % count], row // count, out)
    return 0.0


def space_links(slices: Slices, times: Sequence[int]) -> tuple[Stack, Routine]:
    """Rows (axis, time), and work that fills them with the links along space."""
    links = slices.stack(slices.axes * len(times))
    return links, _space_links.bind(_SpaceLinks(slices, links, np.array(times, np.int64)))


@portable
def lengthen(slices: Slices, links: Stack, lines: Stack, tile: int, axis: int, length: int) -> None:
    """Add its last link to the line along an axis, at each time."""
    group, spare = slices.group, scratch(ROOM, np.float64)
    for row in range(lines.rows):
        line = here(slices, lines, tile, row)
        if length == 1:
            write_all(line, EVERY_LANE, groups.identity(group))
        link = away(slices, links, tile, axis * lines.rows + row, axis, length - 1, spare)
        write_all(line, EVERY_LANE, groups.times(group, line, link))


def numbered(steps: Sequence[int]) -> np.ndarray:
    """For each step up to the last, its place in the list, or -1."""
    places = np.full(steps[-1] + 1, -1, np.int64)
    places[list(steps)] = range(len(steps))
    return places


class _Launch(NamedTuple):
    team: Team
    work: Routine
    tiles: int
    grain: int


@routine
def _launch(data: _Launch, argument: int) -> float:
    launch(data.team, data.work, 0, data.tiles, data.grain, argument)
    return 0.0


def on_every_tile(state: FieldState, slices: Slices, work: Routine) -> Routine:
    """A routine of one integer, which it hands to the work."""
    grain = math.ceil(state.grain * CHUNK * (slices.axes + 1) / slices.duration)
    return _launch.bind(_Launch(state.team, work, slices.tiles, grain))


class _Means(NamedTuple):
    stages: Pointer
    stage_count: int
    sums: Sums
    tiles: int
    terms: Pointer


@routine
def _means(data: _Means, address: int) -> float:
    out, (parts, columns) = pointer_at(address, np.float64), data.sums
    for index in range(data.tiles * columns):
        parts[index] = 0.0
    for stage in range(data.stage_count):
        call(pick(data.stages, stage), 0)
    for tile in range(1, data.tiles):
        for column in range(columns):
            parts[column] += parts[tile * columns + column]
    for column in range(columns):
        out[column] = parts[column] / data.terms[column]
    return float(columns)


def means(
    state: FieldState, slices: Slices, work: list[Routine], sums: Sums, terms: Sequence[int]
) -> Routine:
    """A probe that does each work on every tile, and divides each sum by its number of terms."""
    stages = [on_every_tile(state, slices, each) for each in work]
    data = _Means(handles(stages), len(stages), sums, slices.tiles, np.array(terms, np.float64))
    return keeping(_means.bind(data), stages)
