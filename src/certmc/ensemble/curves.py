"""A dimensionless ratio against the scanned parameter, for one size of lattice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from certmc.analysis.crossings import Curve
from certmc.analysis.resampling import REPLICATES, bootstrap_weights, rowwise
from certmc.analysis.reweighting import MultiHistogram, overlapping
from certmc.ensemble.averages import average_doubt, by_sample, terms, unreliable_samples
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.points import SAMPLE_KEYS, label, without
from certmc.ensemble.readings import ENERGY, LENGTH, Reading, beta_of, ingredients, is_reweightable
from certmc.ensemble.reweighted import resampled, run_of
from certmc.models.ladder import THERMAL

THERMAL_KEYS = tuple(f"model.{field}" for field in THERMAL)
Opener = Callable[[int], Ensemble]  # from a point's number


class Curves(NamedTuple):
    direct: Curve  # at the sampled values
    reweighted: list[Curve]  # one for each stretch of temperatures whose energies overlap
    notes: list[str]


def thermal_curves(
    readings: Sequence[Reading], name: str, parameter: str, size: float, opener: Opener
) -> Curves:
    doubts = [(each, each.doubts.get(name) or each.doubts.get(ENERGY)) for each in readings]
    trusted = [each for each, reason in doubts if not reason]
    notes = [f"Left out {label(each.values)}: {reason}" for each, reason in doubts if reason]
    columns = []
    for each in trusted:
        observables, weights = each.model.observables, each.blocking.weights()
        parts = [
            weights @ each.blocks[part] / each.blocking.blocks
            for part in ingredients(observables, name)
        ]
        columns.append(rowwise(observables.of_means.get(name, float), parts))
    direct = _curve([_position(each, parameter) for each in trusted], columns, name, size)
    if parameter not in THERMAL_KEYS or not is_reweightable(readings[0].model):
        return Curves(direct, [], notes)
    replicas = {point: opener(point).replicas() for point in {each.point for each in trusted}}
    runs = [run_of(replicas[each.point][each.rung], name, each.blocking) for each in trusted]
    reweighted = []
    for histogram in map(MultiHistogram, overlapping(runs)):
        if histogram.fault:
            # The runs contradict each other, so interpolating between them would be no better.
            notes.append(f"Left out L={size:g}: {histogram.fault}")
            return Curves(_curve([], [], name, size), [], notes)
        betas = histogram.grid()
        values = resampled(histogram, trusted[0].model, name, betas)
        with np.errstate(divide="ignore"):
            x = betas if parameter == "model.beta" else 1 / betas
        reweighted.append(_curve(x, values.T, name, size))
    return Curves(direct, reweighted, notes)


def sample_of(reading: Reading) -> tuple[int, ...]:
    return tuple(reading.values[key] for key in SAMPLE_KEYS if key in reading.values)


def disorder_curves(
    readings: Sequence[Reading],
    name: str,
    parameter: str,
    size: float,
    samples: set[tuple[int, ...]],
) -> Curves:
    """Every curve resamples the same `samples` alike, since a sample's values are correlated.

    There is no reweighting: its bias in each sample would not shrink with their number.
    """
    if not samples:
        return Curves(_curve([], [], name, size), [], ["No sample is finished at every point"])
    x, columns, notes = [], [], []
    weights = bootstrap_weights(len(samples), seed=0) / len(samples)
    for group in by_sample([each for each in readings if sample_of(each) in samples]):
        group.sort(key=sample_of)
        place = label(without(group[0].values, SAMPLE_KEYS))
        if reason := average_doubt(group, name):
            notes.append(f"Left out {place}: {reason}")
            continue
        if unreliable := unreliable_samples(group, name):
            notes.append(f"Kept {unreliable} unreliable of {len(group)} samples at {place}")
        function, parts = terms(group, name)
        x.append(_position(group[0], parameter))
        columns.append(rowwise(function, (weights @ part for part in parts)))
    return Curves(_curve(x, columns, name, size), [], notes)


def _position(reading: Reading, parameter: str) -> float:
    if parameter in reading.values:
        return float(reading.values[parameter])
    beta = beta_of(reading.model) or 0.0
    return beta if parameter == "model.beta" else 1 / beta


def _curve(
    x: Sequence[float] | np.ndarray, rows: Sequence[np.ndarray] | np.ndarray, name: str, size: float
) -> Curve:
    values = np.reshape(rows, (len(x), REPLICATES + 1)).T
    return Curve.of(np.array(x, float), values / size if name.endswith(LENGTH) else values)
