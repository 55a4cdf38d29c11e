"""A model's observables at temperatures that were not sampled."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certmc.analysis.estimates import Estimate
from certmc.analysis.resampling import rowwise, standard_error
from certmc.analysis.reweighting import MultiHistogram, Run, overlapping
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.points import grouped
from certmc.ensemble.readings import (
    ENERGY,
    Blocking,
    beta_of,
    blockings,
    distinct_replicas,
    doubt,
    ingredients,
    is_reweightable,
    memory,
    physics,
)
from certmc.errors import InputError
from certmc.models.base import Target

_log = logging.getLogger("certmc")


def run_of(replica: Ensemble, name: str, blocking: Blocking) -> Run:
    model = replica.model
    return Run(
        beta_of(model) or 0.0,
        replica.history(ENERGY).ravel() * model.site_count,
        {part: replica.history(part).ravel() for part in ingredients(model.observables, name)},
        memory(replica, [name]),
        blocking.weights(),
    )


def resampled(histogram: MultiHistogram, model: Target, name: str, betas: np.ndarray) -> np.ndarray:
    """An observable, with a column for each beta."""
    means = histogram.means(betas)
    if name in means:
        return means[name]
    columns = []
    for column, beta in enumerate(betas):
        observables = model.variant(temperature=None, beta=float(beta)).observables
        parts = (means[part][:, column] for part in ingredients(observables, name))
        columns.append(rowwise(observables.of_means[name], parts))
    return np.transpose(columns)


def reweight(
    source: Ensemble | Iterable[Ensemble],
    name: str,
    *,
    temperature: ArrayLike | None = None,
    beta: ArrayLike | None = None,
) -> Any:
    """An observable's `Estimate` at another temperature, or a list of them at several.

    Parameters
    ----------
    source
        An ensemble, a list of them or a campaign: one model, at any temperatures. Those whose own
        estimate is unreliable are left out, with a warning.

    Raises
    ------
    InputError
        If the draws do not cover the energies that matter at that temperature.
    """
    betas = _betas(temperature, beta)
    replicas = _trusted(_replicas(source), name)
    pairs = zip(replicas, blockings(replicas, [name]), strict=True)
    runs = [run_of(replica, name, blocking) for replica, blocking in pairs]
    histograms = [MultiHistogram(group) for group in overlapping(runs)]
    found = []
    for target in betas.ravel():
        histogram = next((each for each in histograms if each.supports(target)), None)
        if histogram is None:
            raise _out_of_range(target, histograms, temperature is not None)
        values = resampled(histogram, replicas[0].model, name, np.array([target]))[:, 0]
        estimate = Estimate(float(values[0]), float(standard_error(values)))
        undefined = None if estimate.error > 0 else "it is constant or not finite there"
        reason = histogram.fault or undefined
        found.append(estimate.distrusted(reason) if reason else estimate)
    return found if betas.ndim else found[0]


def _betas(temperature: ArrayLike | None, beta: ArrayLike | None) -> np.ndarray:
    if (temperature is None) == (beta is None):
        raise InputError("give exactly one of temperature and beta")
    try:
        given = np.asarray(beta if temperature is None else temperature, float)
    except (TypeError, ValueError):
        given = np.array(math.nan)
    with np.errstate(divide="ignore"):
        betas = given if temperature is None else 1 / given
    if not (np.isfinite(betas) & (betas >= 0)).all():
        raise InputError("a temperature or beta must be a positive number, or a list of them")
    return np.asarray(betas)


def _replicas(source: Ensemble | Iterable[Ensemble]) -> list[Ensemble]:
    ensembles = list(source) if isinstance(source, Iterable) else [source]
    if not ensembles or not all(isinstance(each, Ensemble) for each in ensembles):
        raise InputError("reweighting takes an ensemble, a list of ensembles or a campaign")
    replicas = distinct_replicas(ensembles)
    if beta_of(replicas[0].model) is None:
        raise InputError("this model has no temperature, so it cannot be reweighted")
    if not is_reweightable(replicas[0].model):
        raise InputError(
            "this model's weight holds a free energy, which changes with the temperature, so it "
            "cannot be reweighted. Scan the temperature"
        )
    first, *others = grouped(replicas, lambda each: physics(each.model))
    if others:
        raise InputError(
            f"the ensembles differ in more than temperature ({first[0].model.describe()}, and "
            f"{others[0][0].model.describe()}). Pick one model, as campaign.select(shape=[16, 16])"
        )
    return replicas


def _trusted(replicas: Sequence[Ensemble], name: str) -> list[Ensemble]:
    doubts = [doubt(each, name) or doubt(each, ENERGY) for each in replicas]
    if all(doubts):
        raise InputError(f"no ensemble is reliable enough to reweight. {doubts[0]}")
    for replica, reason in zip(replicas, doubts, strict=True):
        if reason:
            _log.warning(f"Left out of the reweighting: {replica.model.describe()}. {reason}")
    return [replica for replica, reason in zip(replicas, doubts, strict=True) if not reason]


def _out_of_range(beta: float, histograms: list[MultiHistogram], inverted: bool) -> InputError:
    def shown(betas: ArrayLike) -> str:
        with np.errstate(divide="ignore"):
            values = np.float_power(np.atleast_1d(betas), -1 if inverted else 1)
        return " to ".join(f"{each:.5g}" for each in sorted(values))

    ranges = ", ".join(shown(each.grid()[[0, -1]]) for each in histograms)
    return InputError(
        f"the draws do not reach {'temperature' if inverted else 'beta'} {shown(beta)}; they "
        f"cover {ranges}. Sample closer to it"
    )
