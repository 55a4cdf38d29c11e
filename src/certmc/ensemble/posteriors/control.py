"""Posterior means, with the surrogate as a control variate.

A shadow chain samples the surrogate with the very random numbers that the true chain took, so the
two mostly stand on the same point. Its own mean is found from many more draws, which are cheap.
Both are exact for the surrogate, so a poor one adds no bias.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from certmc.analysis.estimates import Estimate, estimate
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.posteriors.summary import draws_of
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.posteriors.base import STREAM_POSITION, SurrogateKernel
from certmc.kernels.posteriors.proposals import path
from certmc.models.callables import one_number
from certmc.models.posteriors.posterior import Posterior
from certmc.rng.draws import POSITION
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.stream import stream

_BLOCK, _UNSEEN = 40, 40.0  # autocorrelation times; and variances of one draw
_SETTLING, _QUICK_STEPS, _MOST_RATIO = 200, 6, 1000


def controlled_means(
    ensemble: Ensemble,
    functions: Mapping[str, Callable[[np.ndarray], float]] | None = None,
    ratio: int = 20,
) -> dict[str, Estimate]:
    """The mean of each parameter, or else of each function of them, for no further evaluation.

    The surrogate is sampled for `ratio` times as many draws as the ensemble holds.
    """
    model = getattr(ensemble, "model", None)
    kernel, *others = ensemble.schedule.kernels if isinstance(model, Posterior) else [None]
    if others or not (isinstance(kernel, SurrogateKernel) and kernel.tuned.surrogate):
        raise InputError(
            "a control variate needs a posterior that was sampled by one kernel with a surrogate. "
            "Use ensemble.estimate"
        )
    if not (isinstance(ratio, int) and 1 <= ratio <= _MOST_RATIO and ensemble.draws):
        raise InputError(
            f"ratio is a whole number from 1 to {_MOST_RATIO}, and it needs some draws"
        )
    assert isinstance(model, Posterior)
    true = draws_of(model, ensemble)
    shadows, free = zip(
        *(_shadow(ensemble, kernel, chain, ratio) for chain in range(ensemble.chains)), strict=True
    )
    points = true, model.configuration(np.array(shadows)), model.configuration(np.array(free))
    if functions is None:
        return {
            name: _controlled(ensemble, *(each[..., axis] for each in points))
            for axis, name in enumerate(model.labels)
        }
    return {
        name: _controlled(ensemble, *(_values(function, name, each) for each in points))
        for name, function in functions.items()
    }


def _values(function: Callable[[np.ndarray], float], name: str, points: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # the surrogate strays where the function may overflow
        return np.array([[one_number(function(each), name) for each in chain] for chain in points])


def _shadow(
    ensemble: Ensemble, kernel: SurrogateKernel, chain: int, ratio: int
) -> tuple[np.ndarray, np.ndarray]:
    """A chain on the surrogate that shares the true one's draws, and a longer one that does not."""
    keys = [
        derive_key(ensemble.seed, purpose, chain, ensemble.request["point"])
        for purpose in (Purpose.PRODUCTION, Purpose.CONTROL)
    ]
    learned, count = kernel.tuned, ratio * ensemble.draws
    quick = (
        replace(learned, steps=min(learned.steps, _QUICK_STEPS))
        if kernel.kind == "slmc"
        else learned
    )
    move = kernel.replace(learned=quick).on_surrogate(stream(keys[1]), counts.new())
    free = path(move, ensemble.restart()["state.values"][chain], count + 2 * _SETTLING)
    source, point = stream(keys[0]), free[_SETTLING].copy()
    move, shadow = kernel.on_surrogate(source, counts.new()), np.empty((ensemble.draws, len(point)))
    for draw, position in enumerate(ensemble.history(STREAM_POSITION)[chain]):
        source.cursor[POSITION] = position
        move(point.ctypes.data)
        shadow[draw] = point
    return shadow, free[-count:]


def _controlled(
    ensemble: Ensemble, true: np.ndarray, shadow: np.ndarray, free: np.ndarray
) -> Estimate:
    plain = ensemble.guarded(estimate(true))
    # Any function will do as a control, and under the surrogate's heavy tails it must be bounded.
    shadow, free = (
        np.nan_to_num(each, nan=plain.mean).clip(true.min(), true.max()) for each in (shadow, free)
    )
    known = estimate(free) if plain.reliable else plain
    if not known.reliable:
        return plain
    slope = float(np.mean((true - true.mean()) * (shadow - shadow.mean())) / shadow.var())
    rest = estimate(difference := true - slope * shadow)
    spread = rest.error
    if not rest.reliable:
        # The chains parted too seldom to judge, so allow for twice as much, and for more unseen.
        deviations, width = difference - rest.mean, math.ceil(_BLOCK * max(plain.tau_int, 0.5))
        blocks = np.add.reduceat(deviations, np.arange(0, true.shape[1], width), axis=1)
        spread = math.sqrt(2 * (blocks**2).sum() + _UNSEEN * true.var()) / true.size
    error = math.hypot(spread, slope * known.error)
    if not error < plain.error:
        return plain
    ess = plain.ess * (plain.error / error) ** 2
    return replace(plain, mean=rest.mean + slope * known.mean, error=error, ess=ess, series=None)
