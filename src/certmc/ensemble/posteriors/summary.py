"""A posterior's spreads, quantiles and evaluations; and reasons to doubt its tails."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from certmc.analysis.estimates import Estimate
from certmc.analysis.tails import stays, tail_index
from certmc.ensemble.doubts import model_doubts
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.summary import model_summary
from certmc.kernels import counts
from certmc.models.posteriors.limits import RESERVED
from certmc.models.posteriors.posterior import Posterior
from certmc.models.posteriors.state import OUTCOMES, TIMED_OUT

QUANTILES = 0.05, 0.5, 0.95
_NO_VARIANCE, _OUTER_SHARE = 1.8, 0.1  # the index of a Student's tail of power 2, over this share
_UNUSUAL = 3.0  # times the longest stay that even rejections would give
_LEVERAGE = 6.0  # of a point in a tail on a variance, in units of a typical point's


def draws_of(model: Posterior, ensemble: Ensemble) -> np.ndarray:
    return np.stack([ensemble.history(name) for name in model.labels], axis=-1)


def _outcomes(ensemble: Ensemble) -> np.ndarray:
    return np.asarray(ensemble.restart()["state.outcomes"].sum(axis=0))


@model_summary.register
def _summary(model: Posterior, ensemble: Ensemble) -> dict[str, Any]:
    warmup, parameters = ensemble.store.founding["warmup"], {}
    for name in model.labels:
        found: dict[str, Estimate] = {"mean": ensemble.estimate(name), "sd": ensemble.sd(name)}
        found |= {f"q{100 * each:02.0f}": ensemble.quantile(name, each) for each in QUANTILES}
        tail = float(np.min([found["q05"].ess, found["q95"].ess]))
        records = {key: each.record() for key, each in found.items()}
        parameters[name] = records | {"tail_ess": tail if math.isfinite(tail) else None}
    production = int(ensemble.restart()["counts"][..., counts.TRUE_EVALUATIONS].sum())
    spent, starts = warmup["true_evaluations"], len(model.starts)
    parts = {"start": starts, "warmup": spent - starts - RESERVED, "certificate": RESERVED}
    return {
        "true_evaluations": {"total": spent + production, **parts, "production": production},
        "posterior": {
            "parameters": parameters,
            "evaluations": spent + production,
            "warmup_evaluations": spent,
            "outcomes": dict(zip(OUTCOMES, _outcomes(ensemble).tolist(), strict=True)),
            "longest_rejection_run": int(stays(draws_of(model, ensemble)).max(initial=1)) - 1,
            "starts": len(model.starts),
            "modes": warmup["modes"],
        },
    }


@model_doubts.register
def _doubts(model: Posterior, ensemble: Ensemble) -> Iterator[str]:
    """Each of these weighs enough to move a mean or a variance by more than its error."""
    sizes = [ensemble.unguarded(name).ess for name in model.labels]
    resolution = 1 / math.sqrt(min((each for each in sizes if each > 0), default=1.0))
    points, outcomes = draws_of(model, ensemble), _outcomes(ensemble)
    held = stays(points)
    if not len(held):
        return
    usual = 1 + math.log(len(held)) * np.sort(held)[: 1 + 99 * len(held) // 100].mean()
    if held.max() > max(_UNUSUAL * usual, resolution * held.sum() / _LEVERAGE):
        yield (
            f"a chain stuck for {held.max():,} draws where the surrogate is too low, so a tail "
            "may be missed; start a new run with a larger budget, and import these evaluations"
        )
    free = np.moveaxis(model.limits.free(points), -1, 0)
    for name, series in zip(model.labels, free, strict=True):
        power = tail_index(series, _OUTER_SHARE)
        if power < _NO_VARIANCE and ensemble.unguarded(name).reliable:
            yield (
                f"the tail of {name} falls only as the power {power:.1f}, and its far end is "
                "missed; declare its bounds, or sample a function of it with lighter tails"
            )
    if outcomes[TIMED_OUT] > resolution * outcomes.sum() / 2:
        yield (
            f"{outcomes[TIMED_OUT]:,} evaluations timed out, and were taken as impossible; raise "
            'timeout, or declare them so with rejects = ["TimeoutError"]'
        )
