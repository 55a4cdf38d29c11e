"""What production measures of its own kernels: their CPU time, and where their moves are accepted.

Both look at only some of the passes, so that even a sweep of a fraction of a microsecond is not
slowed. Neither changes a draw.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import types

from certmc.compute.intrinsics import address_of, offset, pointer_at, rarely, scratch
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, keeping, portable, routine
from certmc.kernels import counts
from certmc.kernels.base import Move
from certmc.kernels.compose import counters, descendants
from certmc.kernels.schedule import Pass

_UNTIMED_SECONDS = 1e-3  # between two timed calls, since the clock takes a microsecond to read
_ENTRIES, _FEWEST_PASSES = 8192, 32  # in the logs of all chains and kernels; and in one log
_CALLS, _DUE, _COVERED, _SECONDS = range(4)
_PASSES, _FILLED, _STRIDE = range(3)
_clock_gettime = types.ExternalFunction("clock_gettime", types.int32(types.int32, types.int64))


class _Timed(NamedTuple):
    part: Routine
    tally: Pointer
    wall_clock: int = time.CLOCK_MONOTONIC
    thread_clock: int = time.CLOCK_THREAD_CPUTIME_ID


@portable
def _nanoseconds(clock: int) -> int:
    moment = scratch(2, np.int64)
    _clock_gettime(np.int32(clock), address_of(moment))
    return int(moment[0] * 1_000_000_000 + moment[1])


@routine
def _timed(data: _Timed) -> float:
    tally = data.tally
    tally[_CALLS] += 1
    if not rarely(tally[_CALLS] >= tally[_DUE]):
        return float(call(data.part))
    # The wall's clock is quick to read. The thread's is slow, but leaves out time spent waiting.
    own, began = _nanoseconds(data.thread_clock), _nanoseconds(data.wall_clock)
    call(data.part)
    ended = _nanoseconds(data.wall_clock)
    reading = _nanoseconds(data.wall_clock) - ended
    seconds = 1e-9 * max(0, min(ended - began - reading, _nanoseconds(data.thread_clock) - own))
    # It stands for the calls since the last one, whose number was fixed before it was timed.
    tally[_SECONDS] += seconds * (tally[_CALLS] - tally[_COVERED])
    tally[_COVERED] = tally[_CALLS]
    usual = max(tally[_SECONDS] / tally[_CALLS], 1e-8)
    tally[_DUE] = tally[_CALLS] + min(_UNTIMED_SECONDS / usual, tally[_CALLS] / 2)
    return 0.0


class Timers:
    """Pass `timed` to a schedule's builder."""

    def __init__(self) -> None:
        self._tallies: dict[Routine, np.ndarray] = {}
        self._reported: np.ndarray | float = 0.0

    def timed(self, move: Move) -> Move:
        tally = aligned_zeros(4, np.float64)
        bound = _timed.bind(_Timed(move.routine, tally))
        self._tallies[bound] = tally
        return replace(move, routine=bound)

    def lap(self, passes: list[Pass]) -> list[float]:
        """Each component's seconds on the chains' own threads, since the last lap."""
        totals = np.sum([[*map(self._seconds, each.components)] for each in passes], axis=0)
        since, self._reported = totals - self._reported, totals
        return [float(f"{each:.6g}") for each in since]

    def _seconds(self, component: Move) -> float:
        tallies = (self._tallies.get(each.routine) for each in descendants(component))
        return sum(
            float(each[_SECONDS] * each[_CALLS] / each[_COVERED])
            for each in tallies
            if each is not None and each[_COVERED]
        )


class _Logged(NamedTuple):
    step: Routine
    progress: Pointer
    sources: Pointer  # rows: the address of some counts, and the component that they belong to
    source_count: int
    entries: Pointer  # (pass, component, proposed or accepted)
    width: int
    capacity: int


@portable
def _add_counts(data: _Logged, entry: Pointer, sign: int) -> None:
    for source in range(data.source_count):
        tally, place = pointer_at(data.sources[2 * source], np.int64), data.sources[2 * source + 1]
        entry[2 * place] += sign * tally[counts.PROPOSALS]
        entry[2 * place + 1] += sign * tally[counts.ACCEPTED]


@routine
def _logged(data: _Logged) -> float:
    progress, entries, width = data.progress, data.entries, data.width
    progress[_PASSES] += 1
    if not rarely(progress[_PASSES] > progress[_FILLED] * progress[_STRIDE]):
        return float(call(data.step))
    if progress[_FILLED] == data.capacity:  # keep every other entry, and log half as often
        progress[_FILLED], progress[_STRIDE] = data.capacity // 2, 2 * progress[_STRIDE]
        for kept in range(data.capacity // 2):
            for index in range(width):
                entries[kept * width + index] = entries[2 * kept * width + index]
    entry = offset(entries, progress[_FILLED] * width)
    progress[_FILLED] += 1
    for index in range(width):
        entry[index] = 0
    _add_counts(data, entry, -1)
    call(data.step)
    _add_counts(data, entry, 1)
    return 0.0


class AcceptanceLog:
    """Each component's proposals and acceptances, in passes spread evenly over the run.

    A logged pass is the first after a draw, so that draw's measurements say where it began.
    """

    def __init__(self, passes: list[Pass], thin: int) -> None:
        components, self._thin = len(passes[0].components), thin
        capacity = max(_FEWEST_PASSES, 2 * math.ceil(_ENTRIES / len(passes) / components / 2))
        self._entries = np.zeros((len(passes), capacity, components, 2), np.int64)
        self._progress = [aligned_zeros(3, np.int64) for _ in passes]
        self.steps = []
        for each, entries, progress in zip(passes, self._entries, self._progress, strict=True):
            progress[_STRIDE] = thin
            sources = [
                (tally.ctypes.data, place)
                for place, component in enumerate(each.components)
                for tally in counters(component)
            ]
            table = np.array(sources, np.int64), len(sources), entries, 2 * components, capacity
            self.steps.append(
                keeping(_logged.bind(_Logged(each.move.routine, progress, *table)), each)
            )

    def save(self) -> dict[str, np.ndarray]:
        _, filled, stride = self._progress[0]
        return {
            "logged.counts": self._entries[:, :filled].copy(),
            "logged.draws": np.arange(filled) * (stride // self._thin) - 1,
            "logged.progress": self._progress[0].copy(),
        }

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self._entries[:, : len(saved["logged.draws"])] = saved["logged.counts"]
        for progress in self._progress:
            progress[:] = saved["logged.progress"]
