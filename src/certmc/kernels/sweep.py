"""A sweep, colour by colour, over spins stored as bytes or as bits.

Sites of one colour share no term, so they can be updated in any order, or at once. Each takes the
uniform at its own address, so every way of doing so gives the same spins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, routine
from certmc.compute.team import Team, launch
from certmc.kernels import counts
from certmc.models.spin_state import Spins, values_to_change, words_to_change
from certmc.rng.draws import Source, claim

_SERIAL = 1 << 60


class Sweep(NamedTuple):
    spins: Spins
    source: Source
    team: Team
    counts: Pointer
    packed: bool
    site_work: int
    update: Routine  # (first item, end, the address that the sweep's uniforms start from)
    span: int  # addresses that one sweep takes
    stages: Pointer  # rows: first item, end, and the least that is worth a thread
    stage_count: int


def staged(ranges: Sequence[tuple[int, int]], grain: int) -> np.ndarray:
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
def sweep(data: Sweep) -> float:
    sites = data.spins.size
    if data.packed:
        words_to_change(data.spins)
    else:
        values_to_change(data.spins)
    base = claim(data.source, data.span)
    for stage in range(data.stage_count):
        row = 3 * stage
        first, end, grain = data.stages[row], data.stages[row + 1], data.stages[row + 2]
        launch(data.team, data.update, first, end, grain, base)
    data.counts[counts.PROPOSALS] += sites
    data.counts[counts.PROPOSED_SITES] += sites
    data.counts[counts.LOCAL_EVALUATIONS] += sites
    data.counts[counts.FLIPPED_SITES] = data.counts[counts.ACCEPTED]
    data.counts[counts.WORK] += counts.CALL_WORK + sites * data.site_work
    return 0.0
