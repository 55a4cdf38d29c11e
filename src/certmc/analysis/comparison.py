"""Whether two sets of correlated draws have one law, judged on a few telling means."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from certmc.analysis.gamma import spread

FEWEST_DRAWS = 10
_TAILS = (0.05, 0.01)
_DRAWS_PER_FREEDOM = 12  # in tau_int: the Gamma method sums over a window of about this width
_ROUNDING = 1e-11

Pair = tuple[np.ndarray, np.ndarray]  # one observable's (chain, draw) series in two ensembles


class Difference(NamedTuple):
    aspect: str
    statistic: str
    means: tuple[float, float]
    error: float  # of their difference
    p_value: float


def differences(name: str, pair: Pair, is_energy: bool, in_depth: bool) -> Iterator[Difference]:
    """Test an observable's mean and, `in_depth`, its variance, tails and sectors."""
    pooled = np.concatenate([each.ravel() for each in pair])
    # Two codes may round one level differently, so no threshold sits on a level.
    margin = _ROUNDING * float(abs(pooled).max())
    signed = not is_energy and pooled.min() < -margin < margin < pooled.max()
    aspect = "energy" if is_energy else "symmetry" if signed else "order"
    memories = [_memory(each, margin) for each in pair]
    yield _test(aspect, f"mean of {name}", pair, memories)
    if not in_depth:
        return
    lows, highs = (
        np.unique(np.quantile(pooled, shares, method="nearest"))
        for shares in (np.array(_TAILS), 1 - np.array(_TAILS))
    )
    if not signed and np.ptp(pooled) > margin:
        deviations = abs(pair[0] - pooled.mean()), abs(pair[1] - pooled.mean())
        yield _test(aspect, f"spread of {name}", deviations, memories)
    ranges = [("tails", f"<= {low:.4g}", -np.inf, low + margin) for low in lows]
    ranges += [("tails", f">= {high:.4g}", high - margin, np.inf) for high in highs]
    for kind, words, low, high in ranges + [("sectors", "> 0", margin, np.inf)] * bool(signed):
        first, second = (1.0 * ((each >= low) & (each <= high)) for each in pair)
        yield _test(kind, f"share with {name} {words}", (first, second), memories)


def sector_differences(name: str, pair: Pair) -> Iterator[Difference]:
    """Test the share of each sector, for a series that holds the sectors' labels."""
    memories = [_memory(each, 0.0) for each in pair]
    for sector in np.union1d(*pair):
        visits = 1.0 * (pair[0] == sector), 1.0 * (pair[1] == sector)
        yield _test("sectors", f"share with {name} = {sector:g}", visits, memories)


def _memory(series: np.ndarray, margin: float) -> float:
    return spread(series).memory if np.ptp(series) > margin else 0.5


def _test(aspect: str, statistic: str, pair: Pair, memories: list[float]) -> Difference:
    """Welch's test. `memories` are those of the observable that the statistic is a function of."""
    from scipy.special import stdtr

    means = float(pair[0].mean()), float(pair[1].mean())
    pooled = np.concatenate([each.ravel() for each in pair])
    margin = _ROUNDING * float(abs(pooled).max())
    if np.ptp(pooled) <= margin:
        return Difference(aspect, statistic, means, 0.0, 1.0)
    variances, freedoms = [], []
    for series, memory in zip(pair, memories, strict=True):
        own = spread(series) if np.ptp(series) > margin else None
        # A run that by chance saw little of a tail also underrates its own error. If the laws are
        # the same, so are the variances of one draw, and the pooled one is the safer.
        tau_int = own.tau_int if own else memory
        variances.append(2 * tau_int * max(pooled.var(), series.var()) / series.size)
        windows = series.size / (_DRAWS_PER_FREEDOM * max(memory, own.memory if own else 0))
        freedoms.append(max(windows, len(series) - 1, 1))
    total = max(sum(variances), margin**2)
    freedom = total**2 / sum(v**2 / f for v, f in zip(variances, freedoms, strict=True))
    p_value = 2 * stdtr(freedom, -abs(means[0] - means[1]) / math.sqrt(total))
    return Difference(aspect, statistic, means, math.sqrt(total), float(p_value))
