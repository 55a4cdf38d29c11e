"""Finite-size scaling of a campaign: crossings, the critical point and a data collapse."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from certmc.analysis.collapse import ACCEPTABLE, collapse
from certmc.analysis.crossings import SEPARATION, Crossing, crossings, remaining_drift, size_pairs
from certmc.analysis.estimates import Estimate
from certmc.analysis.resampling import standard_error
from certmc.ensemble.averages import by_sample, is_disordered
from certmc.ensemble.curves import (
    THERMAL_KEYS,
    Curves,
    Opener,
    disorder_curves,
    sample_of,
    thermal_curves,
)
from certmc.ensemble.points import SAMPLE_KEYS, flatten, grouped, without
from certmc.ensemble.readings import LENGTH, Reading, finite, is_ratio
from certmc.ensemble.store import Record
from certmc.models.base import Target
from certmc.models.thermal import LatticeModel

_SHAPE = "lattice.shape"


def scaling(readings: Sequence[Reading], opener: Opener) -> list[Record]:
    """One analysis for each ratio, and for each value of the other scanned keys."""
    shape_keys = [key for each in readings[:1] for key in each.values if key.startswith(_SHAPE)]
    parameter = _parameter(readings) if shape_keys else None
    if parameter is None:
        return []
    found, varied = [], (*shape_keys, parameter, *SAMPLE_KEYS)
    for family in grouped(readings, lambda each: without(each.values, varied)):
        by_shape = grouped(family, _shape)
        for name in _ratios(family[0]) if len(by_shape) > 1 else []:
            head = {"where": without(family[0].values, varied), "parameter": parameter}
            found.append(head | {"observable": name} | _analyse(by_shape, name, parameter, opener))
    return found


def _parameter(readings: Sequence[Reading]) -> str | None:
    """What the curves run along: the temperature if it can, or else a real-valued coupling."""
    fields = dict(flatten(readings[0].model.record(), "model."))
    counts = {
        key: len({each.values.get(key) for each in readings})
        for key in readings[0].values
        if isinstance(fields.get(key), float)
    }
    thermal = next((key for key in THERMAL_KEYS if key in fields), None)
    if thermal and (counts.get(thermal, 0) >= 3 or max(counts.values(), default=0) < 2):
        return thermal
    return max(counts, key=lambda key: (counts[key], key == thermal), default=None)


def _ratios(reading: Reading) -> list[str]:
    """A model that measures another order parameter does not order uniformly."""
    names = sorted(filter(is_ratio, reading.estimates), key=lambda name: name.endswith(LENGTH))
    specific = any(name.endswith("_binder") for name in names)
    return [name for name in names if not (specific and name == "binder")]


def _shape(reading: Reading) -> list[int]:
    return list(reading.model.record()["lattice"]["shape"])


def _sizes(shapes: list[list[int]]) -> list[int] | None:
    """Each lattice's L, if they all have one form. A slab may keep its thickness."""
    if len({len(shape) for shape in shapes}) > 1:
        return None
    sides = np.array(shapes)
    varies = np.ptp(sides, axis=0) > 0
    growing = sides[:, varies]
    similar = (growing * growing[0, 0] == growing[:, :1] * growing[0]).all()
    thin = varies.all() or (varies.sum() > 1 and sides[0, ~varies].max() <= growing.min())
    return growing[:, 0].tolist() if similar and thin else None


def _analyse(by_shape: list[list[Reading]], name: str, parameter: str, opener: Opener) -> Record:
    sizes = _sizes([_shape(each[0]) for each in by_shape])
    if sizes is None:
        unknown = _unknown("the lattices differ in form; scan shapes of one aspect ratio")
        return {"critical": unknown, "crossings": [], "collapse": None, "notes": []}
    curves = dict(_curves(dict(zip(sizes, by_shape, strict=True)), name, parameter, opener))
    notes = [note for each in curves.values() for note in each.notes]
    curves = {size: each for size, each in curves.items() if len(each.direct.x)}
    found, rows, pairs = {}, [], size_pairs(list(curves))
    for small, large in pairs:
        method, candidates = _crossings(curves[small], curves[large])
        if not candidates:
            continue
        found[small, large] = crossing = max(candidates, key=lambda each: each.strength)
        if len(candidates) > 1:
            places = ", ".join(f"{each.position[0]:.5g}" for each in candidates)
            notes.append(f"L={small} and L={large} cross at {places}; the clearest is taken")
        rows.append(
            {
                "sizes": [small, large],
                "position": _record(float(crossing.position[0]), crossing.error),
                "height": _resampled(crossing.height),
                "method": method,
            }
        )
    critical, model = _critical(pairs, found), by_shape[0][0].model
    mean = critical["mean"]
    dimension = np.count_nonzero(np.ptp([_shape(each[0]) for each in by_shape], axis=0))
    objection = (
        model.objection_to_crossings(int(dimension)) if isinstance(model, LatticeModel) else None
    )
    if objection:
        critical = _unknown(objection) if mean is None else _unknown(objection, mean)
    elif mean is None and name == "binder" and _may_order_otherwise(model):
        notes.append(
            "some couplings are negative, and binder sees only uniform order; try measure = "
            '["staggered"], ["stripe"] or ["overlap"] under [model]'
        )
    fit = None if mean is None or objection else _collapse(curves, mean)
    return {"critical": critical, "crossings": rows, "collapse": fit, "notes": notes}


def _may_order_otherwise(model: Target) -> bool:
    return isinstance(model, LatticeModel) and any(
        (each.couplings < 0).any() for each in model.interactions
    )


def _curves(
    by_size: Mapping[int, list[Reading]], name: str, parameter: str, opener: Opener
) -> Iterator[tuple[float, Curves]]:
    every = [each for readings in by_size.values() for each in readings]
    # An unfinished scan lacks some samples at some points.
    complete = set.intersection(*(set(map(sample_of, group)) for group in by_sample(every)))
    for size, readings in sorted(by_size.items()):
        if is_disordered(every[0].values):
            yield size, disorder_curves(readings, name, parameter, size, complete)
        else:
            yield size, thermal_curves(readings, name, parameter, size, opener)


def _crossings(small: Curves, large: Curves) -> tuple[str, list[Crossing]]:
    pairs = itertools.product(small.reweighted, large.reweighted)
    if found := [each for pair in pairs for each in crossings(*pair)]:
        return "reweighting", found
    return "interpolation", crossings(small.direct, large.direct)


def _critical(
    pairs: list[tuple[float, float]], found: Mapping[tuple[float, float], Crossing]
) -> Record:
    """The crossing of the largest lattices, with the drift that may remain counted as error."""
    if not pairs:
        return _unknown("fewer than two sizes have reliable points; take more draws")
    middle, large = pairs[-1]
    if pairs[-1] not in found:
        return _unknown(
            f"the curves of L={middle} and L={large} do not cross, by {SEPARATION:g} errors on "
            "each side; scan across the transition, with more points or draws"
        )
    last = found[pairs[-1]]
    mean = float(last.position[0])
    small = next((first for first, second in found if second == middle), None)
    if small is None:
        cause = "no smaller size crosses" if len(pairs) > 1 else "there are only two sizes"
        return _unknown(f"{cause}, so the finite-size drift is unknown; add a size", mean)
    drift = remaining_drift((small, middle, large), found[small, middle].position[0], mean)
    return _record(mean, math.hypot(last.error, drift)) | {
        "statistical": float(standard_error(last.position)),
        "interpolation": last.interpolation,
        "drift": drift,
        "sizes": [small, middle, large],
    }


def _collapse(curves: Mapping[float, Curves], guess: float) -> Record | None:
    fit = collapse({size: each.direct for size, each in curves.items()}, guess)
    if fit is None:
        return None
    poor = "the curves do not collapse; use larger sizes, or scan closer to the transition"
    reason = poor if fit.p_value < ACCEPTABLE else None
    return fit._asdict() | {
        "critical": _resampled(fit.critical, reason),
        "nu": _resampled(fit.nu, reason),
    }


def _resampled(values: np.ndarray, reason: str | None = None) -> Record:
    if reason:
        return _unknown(reason, values[0])
    return _record(float(values[0]), float(standard_error(values)))


def _record(mean: float, error: float) -> Record:
    return {"mean": mean, "error": error, "reliable": True}


def _unknown(reason: str, mean: float = math.nan) -> Record:
    return {"mean": finite(mean), "error": None, "reliable": False, "reason": reason}


def estimate_of(record: Record) -> Estimate:
    mean, error = (math.nan if record[key] is None else record[key] for key in ("mean", "error"))
    return Estimate(mean, error, reason=record.get("reason"))
