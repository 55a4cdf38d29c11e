"""Quantiles with their errors, and how well a chain has sampled its tails."""

from dataclasses import replace

import numpy as np

from certmc.analysis.estimates import Estimate, estimate
from certmc.errors import InputError

_FEWEST_IN_TAIL = 30
_REACH = 2.0  # standard errors, over which the quantile's slope is taken


def quantile(series: np.ndarray, probability: float) -> Estimate:
    """Of a (chain, draw) series. Its error and ESS are those of the share of draws below it."""
    if not (isinstance(probability, float) and 0 < probability < 1):
        raise InputError(f"a quantile's probability lies between 0 and 1, not {probability!r}")
    if not (series.size and np.isfinite(series).all()):
        return Estimate(np.nan).distrusted("there are no draws, or some are not finite")
    value = float(np.quantile(series, probability))
    share = estimate((series <= value).astype(float))
    found = replace(share, mean=value, series=None)
    if not share.reliable:
        return found
    ends = np.clip(probability + _REACH * share.error * np.array([-1, 1]), 0, 1)
    error = float(np.ptp(np.quantile(series, ends)) / np.ptp(ends) * share.error)
    return replace(found, error=error) if error else found.distrusted("many draws have this value")


def tail_index(series: np.ndarray, share: float = 0.02) -> float:
    """Hill's estimate of the power with which the tail falls; infinite if too few draws tell.

    It comes from this outer share of the draws, and so shows a tail whose far end was missed.
    """
    gaps = np.sort(np.abs(series - np.median(series)), axis=None) if series.size else series.ravel()
    tail = gaps[len(gaps) - int(share * len(gaps)) :]
    if len(np.unique(tail)) < _FEWEST_IN_TAIL or not tail[0] > 0:
        return np.inf
    return float(1 / np.log(tail[1:] / tail[0]).mean())


def stays(points: np.ndarray) -> np.ndarray:
    """How many draws in a row each state of a (chain, draw, dimension) array was held."""
    moved = np.ones(points.shape[:2], bool)
    moved[:, 1:] = np.diff(points, axis=1).any(axis=2)
    return np.diff(np.append(np.flatnonzero(moved), moved.size))
