"""Observables at zero solver tolerance, from a scan over tolerances."""

from collections.abc import Iterator, Sequence

import numpy as np

from certmc.analysis.estimates import Estimate
from certmc.ensemble.points import grouped, without
from certmc.ensemble.readings import Reading
from certmc.ensemble.store import Record

_POOR_FIT = 1e-3  # a p-value


def extrapolations(readings: Sequence[Reading]) -> list[Record]:
    """A row for each scanned tolerance, each value of the other keys, and each observable."""
    keys = [key for each in readings[:1] for key in each.values if key.endswith("tolerance")]
    return [row for key in keys for row in _rows(readings, key)]


def _rows(readings: Sequence[Reading], key: str) -> Iterator[Record]:
    for family in grouped(readings, lambda each: without(each.values, [key])):
        head = {"where": without(family[0].values, [key]), "parameter": key}
        for name in family[0].model.observables.names if len(family) > 1 else []:
            trusted = [each for each in family if each.estimates[name].reliable]
            points = [(each.values[key], each.estimates[name]) for each in trusted]
            yield head | {"observable": name} | line(points)


def line(points: Sequence[tuple[float, Estimate]]) -> Record:
    """A straight line, as a loose draw of the pseudofermions errs in the first order."""
    from scipy.special import chdtrc

    if len(points) < 2:
        reason = "fewer than two tolerances have a reliable estimate; take more draws"
        return Estimate(np.nan, reason=reason).record()
    tolerances, means, errors = np.array([(at, each.mean, each.error) for at, each in points]).T
    design = np.vander(tolerances / tolerances.max(), 2, increasing=True) / errors[:, None]
    solver = np.linalg.pinv(design)
    fit, spreads = solver @ (means / errors), np.linalg.norm(solver, axis=1)
    chi_squared = float(((design @ fit - means / errors) ** 2).sum())
    p_value = float(chdtrc(len(points) - 2, chi_squared)) if len(points) > 2 else None
    found = Estimate(float(fit[0]), float(spreads[0]))
    if p_value is not None and p_value < _POOR_FIT:
        found = found.distrusted("the points lie on no line; leave out the loosest tolerance")
    shift = {"loosest": tolerances.max(), "shift": fit[1], "shift_error": spreads[1]}
    return (
        found.record() | {name: float(each) for name, each in shift.items()} | {"p_value": p_value}
    )
