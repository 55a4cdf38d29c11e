"""Reasons to trust none of an ensemble's estimates.

A mode too slow to resolve biases everything, even a series that looks well mixed.
"""

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from certmc.analysis.estimates import estimate
from certmc.ensemble.summary import kernel_summaries
from certmc.kernels.exchange import swap_statistics

if TYPE_CHECKING:
    from certmc.ensemble.ensemble import Ensemble

_FEWEST_ROUND_TRIPS = 2  # for each chain
_POOR_ACCEPTANCE, _FEWEST_WITH_REJECTIONS = 0.2, 2000
_FEWEST_TUNNELLINGS = 20
_NEARLY_ONE = 0.7


def frozen_topology(ensemble: "Ensemble") -> Iterator[str]:
    """A chain that keeps to one sector misses the others in every observable."""
    for name, share in ensemble.model.observables.charges.items():
        changes = sum(map(_tunnellings, ensemble.history(name)))
        if changes >= _FEWEST_TUNNELLINGS:
            continue
        frozen = f"topology is frozen: {name} changed {changes} times"
        if share is None:
            yield f"{frozen}; take more draws or a larger thin, unless other sectors are truly rare"
        elif share * ensemble.chains * ensemble.draws / 10 >= _FEWEST_TUNNELLINGS:
            yield f"{frozen}; add a winding kernel, as the default schedule does"


def _tunnellings(charge: np.ndarray) -> int:
    """Up to the fewest that suffice. A charge that is only roughly whole must move by most of 1."""
    for count in range(_FEWEST_TUNNELLINGS):
        far = np.abs(charge - charge[:1]) > _NEARLY_ONE
        if not far.any():
            return count
        charge = charge[far.argmax() :]
    return _FEWEST_TUNNELLINGS


def failed_branches(ensemble: "Ensemble") -> Iterator[str]:
    """Whatever each kernel makes of its own counts."""
    totals = ensemble.restart()["counts"].sum(axis=0)
    for kernel, row in zip(ensemble.schedule.kernels, totals, strict=False):
        yield from kernel.doubts(row)


@functools.singledispatch
def model_doubts(model: object, ensemble: "Ensemble") -> Iterator[str]:
    """A family of models may register reasons of its own."""
    return iter(())


def own_doubts(ensemble: "Ensemble") -> Iterator[str]:
    yield from model_doubts(ensemble.model, ensemble)
    warmup, guides = ensemble.store.founding["warmup"], ensemble.model.observables.guides
    if ensemble.model.flavours:
        yield from failed_branches(ensemble)
    if warmup["settled"] is False and ensemble.draws <= warmup["draws"]:
        # A run no longer than the warm-up that failed can only seem settled by luck.
        yield (
            f"the chains had not settled in {warmup['draws']:,} draws of warm-up; "
            "take more draws than that"
        )
    for name in guides:
        guide = ensemble.unguarded(name)
        if guide.unmixed:
            yield f"{name} is not resolved: {guide.reason}"
        # A phase that holds a chain for L draws, yet was not seen in T, may weigh about L / T.
        gap, lifetime = warmup["metastable"].get(ensemble.stored_name(name), (0.0, 0))
        if gap * lifetime > guide.error * ensemble.chains * ensemble.draws:
            yield (
                f"warm-up found a second phase that lasts some {lifetime:,} draws; "
                "add a cluster move, or temper in a parameter that tips their balance"
            )
    yield from _poor_surrogate(ensemble)
    first = ensemble.unguarded(guides[0]) if guides else None
    if first and ensemble.chains == 1 and math.isnan(first.tau_int) and first.mean:
        yield f"{guides[0]} is frozen, and one chain cannot show that it is not stuck; use more"


def _poor_surrogate(ensemble: "Ensemble") -> Iterator[str]:
    """What a surrogate underweights is seldom reached and long held, so a short run looks calm."""
    if not ensemble.model.opaque:
        return
    shares = [each.get("effective_acceptance") for each in kernel_summaries(ensemble)]
    guides = map(ensemble.unguarded, ensemble.model.observables.guides)
    times = [each.tau_int for each in guides if math.isfinite(each.tau_int)]
    few = ensemble.chains * ensemble.draws < 2 * max(times, default=0.0) * _FEWEST_WITH_REJECTIONS
    if few and all(each is not None and each < _POOR_ACCEPTANCE for each in shares):
        yield (
            "the true weight rejects most of what the surrogate proposes, and there are under "
            f"{_FEWEST_WITH_REJECTIONS:,} independent samples; let the run learn the surrogate and "
            "its steps, add a metropolis kernel, or take more draws"
        )


def ladder_doubts(ensemble: "Ensemble") -> Iterator[str]:
    """Swaps among stuck replicas make every rung look fast. These signs they cannot hide."""
    replicas = ensemble.replicas()
    if len(replicas) == 1:
        return
    trips = swap_statistics(ensemble.restart()["state.swaps"])["round_trips"]
    if trips < _FEWEST_ROUND_TRIPS * ensemble.chains:
        yield f"replicas made only {trips} round trips; add replicas, or take more draws"
    for name in ensemble.model.observables.guides:
        whole = estimate(sum((each.history(name) for each in replicas), np.zeros(1)))
        if whole.unmixed:
            yield f"{name}, summed over the ladder, is not resolved: {whole.reason}"
