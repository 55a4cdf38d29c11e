"""Averages over disorder samples, with errors from their scatter."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from certmc.analysis.estimates import Estimate
from certmc.analysis.resampling import jackknife
from certmc.ensemble.points import SAMPLE_KEYS, Values, grouped, without
from certmc.ensemble.readings import Reading, ingredients, is_ratio
from certmc.ensemble.store import Record

FEWEST_SAMPLES = 8


def is_disordered(values: Values) -> bool:
    return any(key in values for key in SAMPLE_KEYS)


def by_sample(readings: Sequence[Reading]) -> list[list[Reading]]:
    """The readings that differ only in their disorder."""
    return grouped(readings, lambda each: without(each.values, SAMPLE_KEYS))


def terms(samples: Sequence[Reading], name: str) -> tuple[Callable[..., float], list[np.ndarray]]:
    """A function, and the values in each sample whose averages it takes.

    A ratio is one of averaged moments. All else, such as a specific heat, is a property of one
    sample, which is then averaged.
    """
    observables = samples[0].model.observables
    whole = name in observables.of_means and is_ratio(name)
    parts = ingredients(observables, name) if whole else [name]
    columns = [np.array([each.means[part] for each in samples]) for part in parts]
    return observables.of_means[name] if whole else float, columns


def unreliable_samples(samples: Sequence[Reading], name: str) -> int:
    return sum(name in each.doubts for each in samples)


def average_doubt(samples: Sequence[Reading], name: str) -> str | None:
    count, unreliable = len(samples), unreliable_samples(samples, name)
    if count < FEWEST_SAMPLES:
        return f"only {count} disorder samples; scan at least {FEWEST_SAMPLES}"
    # No sample is left out, since the slow ones are not typical. This many, each off by the
    # samples' scatter, would move the average by half its error.
    if unreliable > math.sqrt(count) / 2:
        return f"{unreliable} of {count} disorder samples are unreliable; take more draws"
    return None


def average(samples: Sequence[Reading], name: str) -> Estimate:
    found = Estimate(*jackknife(*terms(samples, name)))
    if reason := average_doubt(samples, name):
        return found.distrusted(reason)
    if not (math.isfinite(found.mean) and found.error > 0):
        return found.distrusted("it is not finite, or is the same in every sample")
    return found


def average_rows(readings: Sequence[Reading]) -> list[Record]:
    rows = []
    for samples in by_sample([each for each in readings if is_disordered(each.values)]):
        for name in samples[0].estimates:
            found = average(samples, name).record()
            rows.append(
                without(samples[0].values, SAMPLE_KEYS)
                | {"observable": name, "mean": found["mean"], "error": found["error"]}
                | {"samples": len(samples), "unreliable_samples": unreliable_samples(samples, name)}
                | {"reliable": found["reliable"], "reason": found.get("reason")}
            )
    return rows
