"""Sums over the lattice, in an order that does not depend on the threads."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, pointer_at, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.reals import read, total, where, write, zero_lanes
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.models.fields.state import CHUNK, FieldState, Tiled
from certmc.models.fields.theory import sums

_MOST_SUMS = 8
_ROOM = _MOST_SUMS * WIDTH


class _Chunks(NamedTuple):
    summand: Any
    field: Tiled
    parts: Pointer  # by chunk


@routine
def _sum_chunks(data: _Chunks, first: int, end: int, _base: int) -> float:
    running, like = scratch(_ROOM, np.float64), zero_lanes(WIDTH)
    for chunk in range(first, end):
        for index in range(_MOST_SUMS):
            write(running, index * WIDTH, like)
        count = 0
        for tile in range(chunk * CHUNK, min(data.field.tiles, (chunk + 1) * CHUNK)):
            terms = sums(data.summand, data.field.reals, tile)
            count = len(terms)
            for index in range(count):
                term = where(data.field.masks[tile], terms[index], 0.0)
                write(running, index * WIDTH, read(running, index * WIDTH, like) + term)
        for index in range(count):
            data.parts[chunk * _MOST_SUMS + index] = total(read(running, index * WIDTH, like))
    return 0.0


class _Totals(NamedTuple):
    every_chunk: Routine
    parts: Pointer
    chunks: int
    out: Pointer


@routine
def _total(data: _Totals) -> float:
    call(data.every_chunk, 0.0)
    running = lost = zero_lanes(_MOST_SUMS)
    for chunk in range(data.chunks):  # Kahan's sum, as dH is a small difference of two of these
        term = read(data.parts, chunk * _MOST_SUMS, running) - lost
        grown = running + term
        running, lost = grown, (grown - running) - term
    write(data.out, 0, running)
    return float(data.out[0])


class Totals(NamedTuple):
    routine: Routine  # returns the first
    values: Pointer


def totals(state: FieldState, summand: Any, field: Tiled | None = None) -> Totals:
    """The sums of a `NamedTuple`'s static method `sums`, which gives up to eight terms a tile."""
    parts, out = (aligned_zeros(each * _MOST_SUMS, np.float64) for each in (state.chunks, 1))
    every_chunk = state.launcher(_sum_chunks.bind(_Chunks(summand, field or state.field, parts)))
    return Totals(_total.bind(_Totals(every_chunk, parts, state.chunks, out)), out)


class _Probe(NamedTuple):
    totals: Totals
    weights: Pointer
    rounded: Pointer
    columns: int


@routine
def _probe(data: _Probe, address: int) -> float:
    call(data.totals.routine)
    out = pointer_at(address, np.float64)
    for column in range(data.columns):
        weights = offset(data.weights, 3 * column)
        value = weights[2] + weights[1] * data.totals.values[int(weights[0])]
        out[column] = np.rint(value) + 0.0 if data.rounded[column] else value
    return data.columns


class Column(NamedTuple):
    """A measurement: `factor` times one of the totals, plus `shift`."""

    total: int
    factor: float = 1.0
    shift: float = 0.0
    whole: bool = False  # an integer but for rounding errors


def probe_of(found: Totals, columns: list[Column]) -> Routine:
    weights = aligned(np.array([each[:3] for each in columns], np.float64))
    rounded = np.array([each.whole for each in columns], np.uint8)
    return _probe.bind(_Probe(found, weights, rounded, len(columns)))
