"""Wilson loops, and correlators of Polyakov loops."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from certmc.compute.intrinsics import scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import write_all, zero_lanes
from certmc.compute.routine import Pointer, Routine, routine
from certmc.compute.tracing import traced
from certmc.errors import InputError
from certmc.lattices.tiling import EVERY_LANE
from certmc.models.base import Observables
from certmc.models.fields import groups
from certmc.models.fields.groups import GROUPS, Group, Value
from certmc.models.fields.measures import Measure, check_count, placements, separations
from certmc.models.fields.slices import (
    Slices,
    Stack,
    Sums,
    add_to,
    away,
    here,
    lengthen,
    means,
    numbered,
    overlap,
    space_links,
    time_lines,
)
from certmc.models.fields.state import FieldState
from certmc.models.fields.wilson import ROOM

if TYPE_CHECKING:
    from certmc.models.fields.gauge import Gauge

USERS = {"distances": ("wilson_loops", "polyakov_correlator"), "times": ("wilson_loops",)}


def pair_counts(shape: Sequence[int], wraps: Sequence[bool], distances: Sequence[int]) -> list[int]:
    """At each distance, how many pairs of sites of space lie along an axis."""
    sites, axes = math.prod(shape[:-1]), list(zip(shape[:-1], wraps, strict=False))
    return [
        sum(sites // side * placements(side, periodic, each) for side, periodic in axes)
        for each in distances
    ]


def polyakov_names(distances: Sequence[int]) -> tuple[str, ...]:
    return tuple(f"polyakov_correlator_{each}" for each in distances)


def wilson_names(distances: Sequence[int], times: Sequence[int]) -> tuple[str, ...]:
    return tuple(f"wilson_{distance}_{time}" for distance in distances for time in times)


class _Pairs(Measure):
    """Of two lines in time, at each distance along each axis of space."""

    def __init__(self, model: "Gauge") -> None:
        shape = model.lattice.shape
        if len(shape) == 1:
            raise InputError("measure: loops need an axis of space, and a chain has only time")
        self._group, self._shape, self._wraps = GROUPS[model.group], shape, model.wraps
        self.distances = separations("distances", model.distances, min(shape[:-1]), 1)
        check_count(len(self.distances))

    @property
    def pairs(self) -> list[int]:
        return pair_counts(self._shape, self._wraps, self.distances)


class _Correlator(NamedTuple):
    slices: Slices
    lines: Stack
    distances: Pointer
    sums: Sums


@routine
def _correlate(data: _Correlator, first: int, end: int, _base: int) -> float:
    slices, spare = data.slices, scratch(ROOM, np.float64)
    for tile in range(first, end):
        own = groups.trace(slices.group, here(slices, data.lines, tile, 0))
        for axis in range(slices.axes):
            for column in range(data.sums.columns):
                line = away(slices, data.lines, tile, 0, axis, data.distances[column], spare)
                other = groups.trace(slices.group, line)
                add_to(slices, data.sums, tile, column, own[0] * other[0] + own[1] * other[1])
    return 0.0


class PolyakovCorrelator(_Pairs):
    """Re P(x)^* P(x + r), where P is the trace over N."""

    def __init__(self, model: "Gauge") -> None:
        super().__init__(model)
        if not model.wraps[-1]:
            raise InputError("measure: a Polyakov loop winds round the last axis. Make it periodic")
        self.observables = Observables(polyakov_names(self.distances))
        self.site_bytes = 8 + 4 * model.site_shape[1]

    def probe(self, state: FieldState) -> Routine:
        slices = Slices.of(state, self._group, self.distances[-1])
        lines, sums = slices.stack(1), slices.sums(len(self.distances))
        products = _Correlator(slices, lines, np.array(self.distances, np.int64), sums)
        work = [time_lines(slices, lines, [0, slices.duration]), _correlate.bind(products)]
        return means(state, slices, work, sums, self.pairs)


class _Loops(NamedTuple):
    slices: Slices
    links: Stack  # along space, as (axis, time)
    lines: Stack  # by time: first along time from 0; then along space
    columns: Pointer  # by distance: its place among those asked for, or -1
    times: Pointer
    starts: Pointer  # for each of those, the slices on which a loop can start
    time_count: int
    sums: Sums


@traced
def _transformed(group: Group, near: Value, link: Value, far: Value) -> Value:
    return group.element(near).chained(group.element(link), group.element(far).dagger()).reals


@routine
def _fix_gauge(data: _Loops, first: int, end: int, _base: int) -> float:
    slices, spare, span = data.slices, scratch(ROOM, np.float64), data.lines.rows
    for tile in range(first, end):
        for row in range(data.links.rows):
            near = here(slices, data.lines, tile, row % span)
            far = away(slices, data.lines, tile, row % span, row // span, 1, spare)
            link = here(slices, data.links, tile, row)
            write_all(link, EVERY_LANE, _transformed(slices.group, near, link, far))
    return 0.0


@routine
def _close(data: _Loops, first: int, end: int, _base: int) -> float:
    slices, lines = data.slices, data.lines
    for tile in range(first, end):
        for axis in range(slices.axes):
            for distance in range(1, slices.reach + 1):
                lengthen(slices, data.links, lines, tile, axis, distance)
                for index in range(data.time_count if data.columns[distance] >= 0 else 0):
                    loops = zero_lanes(WIDTH)
                    for time in range(data.starts[index]):
                        top = here(slices, lines, tile, time + data.times[index])
                        loops += overlap(slices.group, here(slices, lines, tile, time), top)
                    column = data.columns[distance] * data.time_count + index
                    add_to(slices, data.sums, tile, column, loops)
    return 0.0


class WilsonLoops(_Pairs):
    """Re tr / N of each rectangle of a distance in space and a time.

    The links in time are gauged away, on an axis unrolled past its end. Then a loop is just the
    overlap of two lines in space, and a further time costs no matrix product.
    """

    def __init__(self, model: "Gauge") -> None:
        super().__init__(model)
        self.times = separations("times", model.times, model.lattice.shape[-1], 1)
        check_count(len(self.distances) * len(self.times))
        self.observables = Observables(wilson_names(self.distances, self.times))
        self.site_bytes = 16 * model.dimension * model.site_shape[1]

    def probe(self, state: FieldState) -> Routine:
        slices = Slices.of(state, self._group, self.distances[-1])
        starts = [placements(slices.duration, self._wraps[-1], each) for each in self.times]
        span = starts[-1] + self.times[-1]
        (links, gather), lines = space_links(slices, range(span)), slices.stack(span)
        sums = slices.sums(len(self.observables.measured))
        sizes = numbered(self.distances), np.array(self.times), np.array(starts), len(starts)
        data = _Loops(slices, links, lines, *sizes, sums)
        transport = time_lines(slices, lines, [0, *range(span)], cumulative=True)
        work = [gather, transport, _fix_gauge.bind(data), _close.bind(data)]
        return means(state, slices, work, sums, np.outer(self.pairs, starts).ravel().tolist())


def measures_of(model: "Gauge") -> list[_Pairs]:
    kinds = {"polyakov_correlator": PolyakovCorrelator, "wilson_loops": WilsonLoops}
    return [kind(model) for name, kind in kinds.items() if name in model.measure]
