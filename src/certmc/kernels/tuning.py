"""Choosing between moves by how far they carry the slowest observable for the work spent.

Acceptance would be no safe objective: it is highest for moves that do nothing.
"""

from collections.abc import Callable, Sequence

import numpy as np

from certmc.compute.routine import Routine
from certmc.kernels import counts
from certmc.kernels.base import Builder, Chain, Move, Pilot, Trial
from certmc.kernels.compose import counters


def counted(
    pilot: Pilot,
    builder: Builder,
    draws: int,
    probe: Callable[[Chain], list[Routine]] = lambda _chain: [],
) -> tuple[Trial, np.ndarray]:
    """A trial of one move, and all that it counted."""
    moves = []

    def noted(chain: Chain) -> Move:
        moves.append(builder(chain))
        return moves[-1]

    trial = pilot.trial([noted], draws, probe)
    return trial, np.sum([each for move in moves for each in counters(move)], axis=0)


def preferred(
    pilot: Pilot,
    candidates: Sequence[Builder],
    share: float,
    margin: float,
    long_moves: bool = False,
) -> int:
    """The index of the first candidate that no other beats by a factor of `margin`.

    `long_moves` may be all but independent. A jump's length undersells those, and only tens of
    draws tell them apart.
    """
    observables = pilot.model.observables
    # Each draw also has to be measured, stored and analysed.
    overhead = 4 * counts.CALL_WORK + counts.SITE_WORK * pilot.model.site_count
    guides, works = [], []
    for candidate in candidates:
        work = pilot.trial([candidate], pilot.share(0.0, 1.0)).work
        series, work = pilot.trial([candidate], pilot.share(share, work, 48 * long_moves))
        measured = observables.split(series)
        guides.append(np.array([observables.series(name, measured) for name in observables.guides]))
        works.append(work + overhead)
    variances = np.concatenate(guides, axis=2).var(axis=(1, 2))
    varying = variances > 1e-24
    if not varying.any():
        return 0
    jumps = np.array([(np.diff(each) ** 2).mean(axis=(1, 2)) for each in guides])
    reach = (jumps[:, varying] / variances[varying]).min(axis=1)  # 2 (1 - rho)
    scores = (reach / (4 - np.minimum(reach, 2)) if long_moves else reach) / works
    return int((margin * scores >= scores.max()).argmax())
