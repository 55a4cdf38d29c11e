"""A run's matrix: each claim with its measured values and thresholds, and only then its speed."""

import collections
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from certmc.analysis.convergence import r_hat_limit
from certmc.certification.topics import by_column
from certmc.ensemble.store import Record
from certmc.kernels import counts
from certmc.kernels.fields.trajectory import REVERSAL_TOLERANCE

if TYPE_CHECKING:
    from certmc.ensemble.ensemble import Ensemble

_QUANTILES = (0.05, 0.35, 0.65, 0.95)  # the edges of the regions: two tails, and the bulk in three
_CLEARLY = 5.0  # standard errors
_ROUNDING = 1e-11  # so that no edge parts two roundings of one level
_EXCHANGE = "replica exchange"


def matrix_of(ensemble: "Ensemble", summary: Record, restart: dict[str, np.ndarray]) -> Record:
    """`summary` is all the rest of the ensemble's summary."""
    labels = [each.label() for each in ensemble.schedule.kernels]
    if len(set(labels)) < len(labels):
        labels = [f"{number}. {each}" for number, each in enumerate(labels, 1)]
    certificate = ensemble.certificate
    columns: Record = by_column(certificate, labels + [_EXCHANGE] * ("tempering" in summary))
    for column, name, value, threshold in _measured(ensemble, summary):
        if value is not None and np.isfinite(value):
            columns[column]["measured"][name] = {"value": value, "threshold": threshold}
    performance = _performance(ensemble, summary, restart, labels) if certificate.passed else None
    return columns | {"performance": performance}


def _measured(
    ensemble: "Ensemble", summary: Record
) -> Iterator[tuple[str, str, Any, float | None]]:
    """What the draws themselves say. None of it is a gate."""
    totals: collections.Counter[str] = collections.Counter()
    for kernel, counted in zip(ensemble.schedule.kernels, summary["kernels"], strict=True):
        totals.update({name: counted[name] for name in ("not_finite", *kernel.own_counts)})
    yield "target", "proposals that were not finite", totals.pop("not_finite"), None
    for name, count in totals.items():
        if name.endswith(("outliers", "failures", "excursions")):
            yield "geometry" if "reversal" in name else "numerics", name.replace("_", " "), count, 0
    for name in ensemble.observables.measured if ensemble.draws else ():
        if name.startswith("exp_minus_dH"):
            found = ensemble.estimate(name)
            misses = abs(found.mean - 1) / found.error
            yield "correction", f"|<{name}> - 1|, in standard errors", misses, _CLEARLY
        elif name.startswith("dH"):
            yield "numerics", f"mean {name}", ensemble.estimate(name).mean, None
        elif name.startswith("reversal"):
            largest = float(np.fmax.reduce(ensemble.history(name), axis=None))
            yield "geometry", f"largest {name} error in the run", largest, REVERSAL_TOLERANCE
    yield "coverage", "smallest spectral gap", ensemble.certificate.spectral_gap, None
    if slowest := summary["slowest"]:
        found = ensemble.estimate(slowest["name"])
        limit = r_hat_limit(ensemble.chains, ensemble.chains * ensemble.draws / (2 * found.tau_int))
        yield "coverage", f"R-hat of {slowest['name']}", found.r_hat, limit
    if "tempering" in summary:
        yield "coverage", "round trips", summary["tempering"]["round_trips"], None


def _performance(
    ensemble: "Ensemble", summary: Record, restart: dict[str, np.ndarray], labels: list[str]
) -> Record:
    """Ensembles from before times and regions were kept have null for them."""
    totals, segments = restart["counts"].sum(axis=0), ensemble.store.segments
    timed = all("kernel_seconds" in each for each in segments)
    seconds = np.sum([each["kernel_seconds"] for each in segments], axis=0) if timed else None
    first = sum(len(each.kernels) for each in ensemble.schedules[: ensemble.rung])
    rows = {label: [first + place] for place, label in enumerate(labels)}
    units = [(each.unit, each.repeat) for each in ensemble.schedule.kernels]
    if "tempering" in summary:
        others = [row for row in range(len(totals) - 1) if not 0 <= row - first < len(labels)]
        rows |= {_EXCHANGE: [len(totals) - 1], "the other rungs": others}
        units += [("a swap offered to each pair", 1), ("one pass of each", 1)]
    passes = ensemble.chains * ensemble.draws * summary["thin"]
    observable = ensemble.model.observables.measured[0]
    kernels = []
    for (label, own), (unit, repeat) in zip(rows.items(), units, strict=True):
        counted = totals[own].sum(axis=0).tolist()
        spent = None if seconds is None else max(0.0, float(seconds[own].sum()))
        regional = "logged.counts" in restart and label in labels
        kernels.append(
            {
                "kernel": label,
                "unit": unit,
                "repeat": repeat,
                "acceptance": _ratio(counted[counts.ACCEPTED], counted[counts.PROPOSALS]),
                "acceptance_by_region": _regions(ensemble.history(observable), restart, own[0])
                if regional
                else None,
                "work_share": _ratio(counted[counts.WORK], int(totals[:, counts.WORK].sum())),
                "cpu_seconds": spent,
                "cpu_seconds_per_unit": _ratio(spent, passes * repeat),
            }
        )
    return {
        "sites": ensemble.model.site_count,
        "regions_of": observable,
        "kernels": kernels,
        "cpu_seconds": summary["cpu_seconds"],
        "slowest": summary["slowest"],
    }


def _regions(series: np.ndarray, restart: dict[str, np.ndarray], row: int) -> list[Record]:
    """The acceptance in logged passes, by the value of the series at the draw before each."""
    values = series[:, restart["logged.draws"][1:]].ravel()
    proposed, accepted = restart["logged.counts"][:, 1:, row].reshape(-1, 2).T
    if not proposed.any():
        return []
    edges = np.quantile(values, _QUANTILES, method="nearest")
    regions = np.searchsorted(edges + _ROUNDING * abs(values).max(), values)
    return [
        {
            "low": float(values[inside].min()),
            "high": float(values[inside].max()),
            "proposals": int(proposed[inside].sum()),
            "acceptance": _ratio(int(accepted[inside].sum()), int(proposed[inside].sum())),
        }
        for inside in (regions == each for each in np.unique(regions))
    ]


def _ratio(part: float | None, whole: float) -> float | None:
    return part / whole if whole and part is not None else None
