"""Choosing between moves by how far they carry the slowest observable for the work spent.

Acceptance would be no safe objective: it is highest for moves that do nothing.
"""

from collections.abc import Sequence

import numpy as np

from certmc.kernels import counts
from certmc.kernels.base import Builder, Pilot


def preferred(pilot: Pilot, candidates: Sequence[Builder], share: float, margin: float) -> int:
    """The index of the first candidate that no other beats by a factor of `margin`."""
    observables = pilot.model.observables
    # Each draw also has to be measured, stored and analysed.
    overhead = 4 * counts.CALL_WORK + counts.SITE_WORK * pilot.model.site_count
    guides, works = [], []
    for candidate in candidates:
        work = pilot.trial([candidate], pilot.share(0.0, 1.0)).work
        series, work = pilot.trial([candidate], pilot.share(share, work))
        measured = observables.split(series)
        guides.append(np.array([observables.series(name, measured) for name in observables.guides]))
        works.append(work + overhead)
    variances = np.concatenate(guides, axis=2).var(axis=(1, 2))
    varying = variances > 1e-24
    if not varying.any():
        return 0
    jumps = np.array([(np.diff(each) ** 2).mean(axis=(1, 2)) for each in guides])
    scores = (jumps[:, varying] / variances[varying]).min(axis=1) / works
    return int((margin * scores >= scores.max()).argmax())
