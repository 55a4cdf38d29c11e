"""An ensemble's summary, and the analysis record that holds one."""

import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from certmc.analysis.diagnosis import diagnose
from certmc.ensemble.folder import Folder
from certmc.ensemble.matrix import matrix_of
from certmc.ensemble.provenance import environment
from certmc.kernels import counts
from certmc.kernels.exchange import swap_statistics

if TYPE_CHECKING:
    from certmc.ensemble.ensemble import Ensemble


@functools.singledispatch
def model_summary(model: object, ensemble: "Ensemble") -> dict[str, Any]:
    """A family of models may register entries of its own."""
    return {}


def summarise(ensemble: "Ensemble") -> dict[str, Any]:
    store, model = ensemble.store, ensemble.model
    estimates = {name: ensemble.estimate(name) for name in ensemble.observables.names}
    times = {name: each.tau_int for name, each in estimates.items() if math.isfinite(each.tau_int)}
    # A series that barely changed has an autocorrelation time that means nothing.
    telling = [
        name
        for name in model.observables.guides
        if name in times and (estimates[name].reliable or estimates[name].unmixed)
    ]
    guide_time = max((times[name] for name in telling), default=None)
    restart = ensemble.restart()
    every_total = restart["counts"].sum(axis=0)  # a row for each kernel of each rung
    kernels = kernel_summaries(ensemble)
    for kernel in kernels:
        if "effective_acceptance" in kernel:
            verdict = diagnose(kernel["effective_acceptance"], guide_time, kernel["move_fraction"])
            kernel["diagnosis"] = verdict._asdict()
    seconds = sum(each["cpu_seconds"] for each in store.segments)
    slowest = None
    if times:
        name = max(times, key=times.__getitem__)
        ess = estimates[name].record()["ess"]
        slowest = {
            "name": name,
            "tau_int": times[name],
            "cpu_seconds_per_independent_sample": ess and seconds / ess,
            "work_per_independent_sample": ess and int(every_total[:, counts.WORK].sum()) / ess,
        }
    warmup = store.founding["warmup"]
    fits = [
        each["surrogate_least_squares"]
        for each in warmup["findings"]
        if "surrogate_least_squares" in each
    ]
    reported = not ensemble.ladder or ensemble.rung == ensemble.ladder.reported
    summary: dict[str, Any] = {
        "identity": ensemble.identity,
        "content": ensemble.content,
        "complete": ensemble.draws >= store.segments[-1]["requested_draws"],
        "path": ensemble.path and str(ensemble.path),
        "model": model.describe(),
        "schedule": ensemble.schedule.label(),
        "seed": ensemble.seed,
        "chains": ensemble.chains,
        "draws": ensemble.draws,
        "separated_starts": ensemble.request["start"] == "separated" and ensemble.chains > 1,
        "thin": ensemble.request["thin"],
        "save_every": ensemble.request["save_every"],
        "warmup": warmup["draws"],
        "seconds": sum(each["seconds"] for each in store.segments),
        "cpu_seconds": seconds,
        "certificate": ensemble.certificate.record(),
        "surrogate": ensemble.surrogate,
        "surrogate_least_squares": fits[0] if fits and reported else None,
        "kernels": kernels,
        "true_evaluations": _true_evaluations(ensemble, every_total),
        "observables": {name: each.record() for name, each in estimates.items()},
        "slowest": slowest,
        **model_summary(model, ensemble),
    } | (
        {"tempering": _tempering(ensemble, restart, seconds)} if len(ensemble.schedules) > 1 else {}
    )
    return summary | {"matrix": matrix_of(ensemble, summary, restart)}


def kernel_summaries(ensemble: "Ensemble") -> list[dict[str, Any]]:
    earlier = sum(len(each.kernels) for each in ensemble.schedules[: ensemble.rung])
    totals = ensemble.restart()["counts"].sum(axis=0)[earlier:]
    pairs = zip(ensemble.schedule.kernels, totals, strict=False)
    return [kernel.summary(row, ensemble.model) for kernel, row in pairs]


def _true_evaluations(ensemble: "Ensemble", totals: np.ndarray) -> dict[str, int]:
    """Every time that the run took the whole of a weight that a surrogate stands for."""
    founding, model = ensemble.store.founding, ensemble.model
    replicas = (ensemble.ladder or model).site_count // model.site_count
    parts = {
        "start": ensemble.chains * replicas * model.opaque + len(founding["identity"]["witnesses"]),
        "warmup": founding["warmup"]["true_evaluations"],
        "certificate": ensemble.certificate.true_evaluations,
        "production": int(totals[:, counts.TRUE_EVALUATIONS].sum()),
    }
    return {"total": sum(parts.values())} | parts


def _tempering(
    ensemble: "Ensemble", restart: dict[str, np.ndarray], seconds: float
) -> dict[str, Any]:
    assert ensemble.ladder
    swaps, replicas = swap_statistics(restart["state.swaps"]), ensemble.replicas()
    betas = [rung.inverse_temperature for rung in ensemble.ladder.rungs]
    cold = replicas[int(np.argmax(betas))] if np.ptp(betas) else ensemble
    return (
        ensemble.ladder.record()
        | swaps
        | {
            "cpu_seconds_per_round_trip": seconds / swaps["round_trips"]
            if swaps["round_trips"]
            else None,
            "work": int(restart["counts"][..., counts.WORK].sum()),
            "cold_sectors": _sectors(cold),
            "rungs": [
                {name: each.estimate(name).record() for name in each.model.observables.names}
                for each in replicas
            ],
        }
    )


def _sectors(ensemble: "Ensemble") -> dict[str, Any] | None:
    """The share of draws in each symmetry sector, and how often the sector changed."""
    observables = ensemble.model.observables
    if not (name := observables.sector) or not ensemble.draws:
        return None
    labelled, series = name in observables.auxiliary, ensemble.history(name)
    chains = [each if labelled else np.sign(each[each != 0]) for each in series]
    sectors, visits = np.unique(np.concatenate(chains), return_counts=True)
    names = [
        f"{name} = {each:g}" if labelled else f"{name} {'<>'[int(each > 0)]} 0" for each in sectors
    ]
    return {
        "visits": dict(zip(names, (visits / series.size).tolist(), strict=True)),
        "changes": sum(int(np.count_nonzero(np.diff(each))) for each in chains),
    }


def record_analysis(folder: Folder, summary: dict[str, Any]) -> Path:
    """Store the estimates with the checksums of what they were read from."""
    kept = "identity", "content", "draws", "observables", "matrix"
    return folder.add_analysis(
        {
            **{key: summary[key] for key in kept},
            "method": "Gamma method over all chains; rank R-hat; early against late draws",
            "checksums": folder.checksums(),
            "environment": environment(),
        }
    )
