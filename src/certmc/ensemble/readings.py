"""What the analyses over many ensembles keep of each, so that few draws are in memory at once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from certmc.analysis.estimates import Estimate
from certmc.analysis.resampling import block_count, block_means, bootstrap_weights, jackknife
from certmc.digests import json_digest
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.points import Values, flatten, grouped, plain, without
from certmc.ensemble.store import Record
from certmc.models.base import Observables, Target, arguments
from certmc.models.ladder import THERMAL

ENERGY, LENGTH = "energy_per_site", "correlation_length"


class Blocking(NamedTuple):
    blocks: int
    seed: int

    def weights(self) -> np.ndarray:
        return bootstrap_weights(self.blocks, self.seed)


class Reading(NamedTuple):
    """Of one point of a scan, or of one rung of its ladder."""

    point: int
    rung: int
    values: Values  # the point's, and the rung's own parameter
    model: Target
    estimates: dict[str, Estimate]  # without their series
    blocking: Blocking
    blocks: dict[str, np.ndarray]  # the block means of the series that the ratios are made from
    means: dict[str, float]  # of every series; and functions of them, less their bias
    doubts: dict[str, str]  # why an observable cannot be built on


def is_ratio(name: str) -> bool:
    """Whether an observable's curves cross at a transition, once lengths are divided by L."""
    return name.endswith(("binder", LENGTH))


def ingredients(observables: Observables, name: str) -> list[str]:
    """The series whose means give an observable."""
    return arguments(observables.of_means[name]) if name in observables.of_means else [name]


def physics(model: Target) -> Record:
    """What fixes a model's distribution, other than its temperature."""
    measuring = "measure", "observe", *getattr(model, "measure_keys", ())
    return without(model.record(), (*THERMAL, *model.incidental, *measuring))


def beta_of(model: Target) -> float | None:
    beta: float | None = getattr(model, "inverse_temperature", None)
    return beta


def is_reweightable(model: Target) -> bool:
    return bool(getattr(model, "reweightable", beta_of(model) is not None))


def distinct_replicas(ensembles: Iterable[Ensemble]) -> list[Ensemble]:
    """Every rung of every ensemble, once each."""
    ladders = {each.identity: each for each in ensembles}
    return [replica for each in ladders.values() for replica in each.replicas()]


def memory(replica: Ensemble, names: Iterable[str]) -> float:
    """The longest resolved autocorrelation time of the guides and of what `names` are made from."""
    observables = replica.model.observables
    parts = {part for name in names for part in ingredients(observables, name)}
    found = map(replica.estimate, parts.union(observables.guides))
    return max((each.tau_int for each in found if each.reliable), default=0.5)


def blockings(replicas: Sequence[Ensemble], names: Sequence[str]) -> list[Blocking]:
    """Replicas that drew on one seed and point are correlated in time, so they share blocks."""
    found: dict[int, Blocking] = {}
    for related in grouped(replicas, _streams):
        count = min(block_count(each.chains * each.draws, memory(each, names)) for each in related)
        seed = int(json_digest(_streams(related[0])), 16)
        found |= {id(each): Blocking(count, seed) for each in related}
    return [found[id(each)] for each in replicas]


def doubt(replica: Ensemble, name: str) -> str | None:
    """Why the means that give `name` cannot be built on."""
    parts = {part: replica.estimate(part) for part in ingredients(replica.model.observables, name)}
    # A correlation length may be undefined for one run, though its parts are sound.
    if (own := replica.estimate(name)).unmixed:
        parts[name] = own
    return next((f"{part}: {each.reason}" for part, each in parts.items() if each.reason), None)


def read(point: int, values: Values, ensemble: Ensemble) -> list[Reading]:
    replicas = ensemble.replicas()
    shared = blockings(replicas, list(replicas[0].model.observables.of_means))
    return [
        _reading(point, rung, values | own, replica, blocking)
        for rung, (replica, own, blocking) in enumerate(
            zip(replicas, rung_values(replicas), shared, strict=True)
        )
    ]


def rung_values(replicas: Sequence[Ensemble]) -> list[Values]:
    """The parameters in which the rungs of a ladder differ."""
    records = [dict(flatten(each.model.record(), "model.")) for each in replicas]
    keys = [key for key in records[0] if any(each.get(key) != records[0][key] for each in records)]
    return [{key: plain(each.get(key, 0.0)) for key in keys} for each in records]


def _reading(
    point: int, rung: int, values: Values, replica: Ensemble, blocking: Blocking
) -> Reading:
    observables = replica.model.observables
    blocks = {
        name: block_means(replica.history(name), blocking.blocks)
        for name in (*observables.measured, *observables.per_draw)
    }
    means = {name: float(each.mean()) for name, each in blocks.items()}
    for name, function in observables.of_means.items():
        means[name] = jackknife(function, [blocks[each] for each in arguments(function)])[0]
    ratios = filter(is_ratio, observables.names)
    return Reading(
        point,
        rung,
        values,
        replica.model.variant(),  # without the tables that the model has cached
        {name: replace(replica.estimate(name), series=None) for name in replica.observables.names},
        blocking,
        {part: blocks[part] for name in ratios for part in ingredients(observables, name)},
        means,
        {name: reason for name in observables.names if (reason := doubt(replica, name))},
    )


def _streams(replica: Ensemble) -> list[Any]:
    return [replica.request["seed"], replica.request.get("point", "")]


def finite(value: float) -> float | None:
    """For JSON, which has no NaN."""
    return float(value) if math.isfinite(value) else None
