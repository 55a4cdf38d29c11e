"""Means with errors that respect autocorrelation, or the reason why none can be given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certmc.analysis.convergence import drifts, r_hat_limit, rank_r_hats
from certmc.analysis.gamma import spread
from certmc.errors import InputError

_FEWEST_DRAWS = 10
_FEWEST_SAMPLES = 50  # independent ones, over all chains
_FEWEST_PER_CHAIN = 5
_FEWEST_EVENTS = 8
_FEWEST_DERIVED_EVENTS = 30  # a variance lives in the tails, and a run that missed them looks calm
_SPREAD_R_HAT = 1.1
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Estimate:
    """A mean. Unless it is `reliable`, its error is NaN and `reason` says why.

    `tau_int` is 1/2 plus the sum of the autocorrelations, in draws. As an array, an estimate is the
    (chain, draw) series that it came from.
    """

    mean: float
    error: float = math.nan
    tau_int: float = math.nan
    ess: float = math.nan
    r_hat: float = math.nan
    reason: str | None = None
    unmixed: bool = field(default=False, repr=False)  # the fault is the chains', not the quantity's
    series: np.ndarray | None = field(default=None, repr=False, compare=False)

    @property
    def reliable(self) -> bool:
        return self.reason is None

    def distrusted(self, reason: str, unmixed: bool = False) -> "Estimate":
        return replace(self, error=math.nan, ess=math.nan, reason=reason, unmixed=unmixed)

    def record(self) -> dict[str, Any]:
        numbers = {
            name: getattr(self, name) for name in ("mean", "error", "tau_int", "ess", "r_hat")
        }
        finite = {name: value if math.isfinite(value) else None for name, value in numbers.items()}
        return (
            finite | {"reliable": self.reliable} | ({"reason": self.reason} if self.reason else {})
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.mean if self.series is None else self.series, dtype, copy=copy)

    def __float__(self) -> float:
        return self.mean

    def __format__(self, style: str) -> str:
        return format(self.mean, style) if style else repr(self)

    def __repr__(self) -> str:
        if self.reason:
            return f"{self.mean:.6g} (unreliable: {self.reason})"
        return with_error(self.mean, self.error)


def with_error(mean: float, error: float) -> str:
    """Like 0.6103(21): two digits of the error, in the mean's last two places."""
    place = int(f"{error:.1e}".split("e")[1]) - 1
    if not -10 <= place <= 0:
        power = max(int(f"{mean:e}".split("e")[1]) if mean else place, place + 1)
        return f"{mean / 10.0**power:.{power - place}f}({error / 10.0**place:.0f})e{power:+d}"
    digits = f"{error:.1f}" if place == -1 else f"{error / 10.0**place:.0f}"
    return f"{mean:.{-place}f}({digits})"


def estimate(series: ArrayLike) -> Estimate:
    """The mean of a (draw,) or (chain, draw) series."""
    return _estimate(_as_chains(series), _FEWEST_EVENTS)


def _estimate(values: np.ndarray, fewest_events: int) -> Estimate:
    with np.errstate(invalid="ignore", over="ignore"):
        bare = Estimate(float(values.mean()) if values.size else math.nan, series=values)
    if values.shape[1] < _FEWEST_DRAWS:
        return bare.distrusted(f"a chain has only {values.shape[1]} draws; take more")
    if not math.isfinite(bare.mean):
        return bare.distrusted("some values are not finite")
    scale = float(np.abs(values).max()) or 1.0
    scaled = values / scale
    late = scaled[:, -(values.shape[1] // 2) :]
    if np.ptp(scaled) <= _ROUNDING:
        return bare.distrusted("it never changed: it is constant, or the chains are stuck")
    if np.ptp(late) <= _ROUNDING:
        return bare.distrusted("it stopped changing: the chains are stuck, or changes are too rare")
    whole, (r_hat, spread_r_hat) = spread(scaled), rank_r_hats(scaled)
    if whole.long_run <= 0:
        return bare.distrusted("it is periodic, or too short to show its autocorrelation")
    found = replace(
        bare,
        error=scale * math.sqrt(whole.long_run / values.size),
        tau_int=whole.tau_int,
        ess=values.size / (2 * whole.tau_int),
        r_hat=max(r_hat, spread_r_hat),
    )
    chains, samples = len(values), values.size / (2 * whole.memory)
    if drifts(scaled, spread(late)):
        return found.distrusted("the early draws are not in equilibrium; lengthen warmup", True)
    # Judged within chains, so that their disagreement cannot excuse itself.
    within = spread(scaled - scaled.mean(axis=1, keepdims=True)).memory
    if r_hat > r_hat_limit(chains, values.size / (2 * within)) or spread_r_hat > _SPREAD_R_HAT:
        parties = "the chains" if chains > 1 else "the chain's two halves"
        reason = f"{parties} disagree (R-hat {found.r_hat:.3g}); take more draws, or add a kernel"
        return found.distrusted(reason, True)
    if samples < max(_FEWEST_SAMPLES, _FEWEST_PER_CHAIN * chains):
        return found.distrusted(
            f"only about {samples:.0f} independent samples; take more draws", True
        )
    # One long-lived excitation is one event, however many draws it lasts.
    width = math.ceil(2 * whole.memory)
    bins = np.add.reduceat(scaled - scaled.mean(), np.arange(0, values.shape[1], width), axis=1)
    if _events(scaled - scaled.mean()) < fewest_events or _events(bins) < _FEWEST_EVENTS:
        return found.distrusted("a few rare draws make up its variance; take more draws")
    return found


def _events(deviations: np.ndarray) -> float:
    """How many terms effectively make up the sum of squares."""
    squares = deviations**2
    return float(squares.sum() ** 2 / (squares**2).sum()) if squares.any() else math.inf


def derive(function: Callable[..., float], parts: Sequence[Estimate]) -> Estimate:
    """A function of means. Its error is that of the series' projection on its gradient."""
    means = np.array([part.mean for part in parts])
    with np.errstate(all="ignore"):
        value = float(function(*means))
        for part in parts:
            if part.reason:
                return Estimate(value).distrusted(part.reason, part.unmixed)
        projected, rounding = np.zeros_like(np.asarray(parts[0])), 0.0
        for index, part in enumerate(parts):
            step = np.eye(len(parts))[index] * part.error
            slope = (function(*(means + step)) - function(*(means - step))) / (2 * part.error)
            rounding += abs(slope * part.mean) * np.finfo(float).eps
            projected += slope * (np.asarray(part.series) - part.mean)
    if not math.isfinite(value):
        return Estimate(value).distrusted("the function is not finite at the means")
    found = replace(_estimate(projected, _FEWEST_DERIVED_EVENTS), mean=value, series=None)
    if 10 * rounding > found.error:
        return found.distrusted("rounding swamps it; subtract any large constant from the energy")
    return found


def _as_chains(series: ArrayLike) -> np.ndarray:
    try:
        values = np.asarray(series).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError("a series must be real numbers, with chains of equal length") from None
    if values.ndim not in (1, 2):
        raise InputError(f"a series has shape (draw,) or (chain, draw), not {values.shape}")
    return np.atleast_2d(values)
