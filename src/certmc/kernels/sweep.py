"""A sweep, colour by colour, whatever the sites hold.

Sites of one colour share no term, so they can be updated in any order, or at once. Each takes the
uniform at its own address, so every way of doing so gives the same state.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, present, routine
from certmc.compute.team import Team, launch
from certmc.kernels import counts
from certmc.kernels.base import Chain, Move
from certmc.kernels.compose import in_order
from certmc.rng.draws import Source, claim

_SERIAL = 1 << 60


class Update(NamedTuple):
    """The part of a sweep that is particular to a kernel and a model."""

    routine: Routine  # (first item, end, the address that the sweep's uniforms start from)
    grain: int  # the fewest items that are worth a thread
    span: int  # addresses that one sweep takes
    sites: int
    site_work: int
    prepare: Routine | None = None  # brings the state into the form that `routine` changes


class _Sweep(NamedTuple):
    update: Update
    source: Source
    team: Team
    counts: Pointer
    stages: Pointer  # rows: first item, end, and the least that is worth a thread
    stage_count: int


def sweeps(
    chain: Chain, update: Update, tally: np.ndarray, passes: Sequence[Sequence[tuple[int, int]]]
) -> Move:
    """One sweep for each list of ranges of independent items."""
    stages = [_staged(ranges, update.grain) for ranges in passes]
    bound = (
        _sweep.bind(_Sweep(update, chain.source, chain.team, tally, each, len(each)))
        for each in stages
    )
    return replace(in_order(list(map(Move, bound))), counts=tally)


def there_and_back(
    ranges: Sequence[tuple[int, int]], palindromic: bool
) -> list[Sequence[tuple[int, int]]]:
    return [ranges, ranges[::-1]] if palindromic else [ranges]


def _staged(ranges: Sequence[tuple[int, int]], grain: int) -> np.ndarray:
    """Ranges of independent items as stages. Small ones that adjoin are joined, for one thread."""
    stages: list[list[int]] = []
    for first, end in ranges:
        if end - first >= 2 * grain:
            stages.append([first, end, grain])
        elif stages and stages[-1][1:] == [first, _SERIAL]:
            stages[-1][1] = end
        else:
            stages.append([first, end, _SERIAL])
    return np.array(stages, np.int64)


@routine
def _sweep(data: _Sweep) -> float:
    update, sites = data.update, data.update.sites
    if present(update.prepare):
        call(update.prepare)
    base = claim(data.source, update.span)
    for stage in range(data.stage_count):
        row = 3 * stage
        first, end, grain = data.stages[row], data.stages[row + 1], data.stages[row + 2]
        launch(data.team, update.routine, first, end, grain, base)
    data.counts[counts.PROPOSALS] += sites
    data.counts[counts.PROPOSED_SITES] += sites
    data.counts[counts.LOCAL_EVALUATIONS] += sites
    data.counts[counts.FLIPPED_SITES] = data.counts[counts.ACCEPTED]
    data.counts[counts.WORK] += counts.CALL_WORK + sites * update.site_work
    return 0.0
