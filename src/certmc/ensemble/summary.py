"""An ensemble's summary, and the analysis record that holds one."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from certmc.analysis.diagnosis import diagnose
from certmc.ensemble.folder import Folder
from certmc.ensemble.provenance import environment

if TYPE_CHECKING:
    from certmc.ensemble.ensemble import Ensemble


def summarise(ensemble: "Ensemble") -> dict[str, Any]:
    store, model = ensemble.store, ensemble.model
    estimates = {name: ensemble.estimate(name) for name in model.observables.names}
    times = {name: each.tau_int for name, each in estimates.items() if math.isfinite(each.tau_int)}
    # A series that barely changed has an autocorrelation time that means nothing.
    telling = [
        name
        for name in model.observables.guides
        if name in times and (estimates[name].reliable or estimates[name].unmixed)
    ]
    guide_time = max((times[name] for name in telling), default=None)
    totals = store.read(len(store.segments) - 1, "restart.")["counts"].sum(axis=0)
    kernels = [
        kernel.summary(row, model)
        for kernel, row in zip(ensemble.schedule.kernels, totals, strict=True)
    ]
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
            "work_per_independent_sample": ess and sum(each["work"] for each in kernels) / ess,
        }
    warmup = store.founding["warmup"]
    fits = [each["surrogate_least_squares"] for each in warmup["findings"] if each]
    return {
        "identity": ensemble.identity,
        "content": ensemble.content,
        "complete": ensemble.draws >= store.segments[-1]["requested_draws"],
        "path": ensemble.path and str(ensemble.path),
        "model": model.describe(),
        "schedule": ensemble.schedule.label(),
        "seed": ensemble.seed,
        "chains": ensemble.chains,
        "draws": ensemble.draws,
        "thin": ensemble.request["thin"],
        "save_every": ensemble.request["save_every"],
        "warmup": warmup["draws"],
        "seconds": sum(each["seconds"] for each in store.segments),
        "cpu_seconds": seconds,
        "certificate": ensemble.certificate.record(),
        "surrogate": ensemble.surrogate,
        "surrogate_least_squares": fits[0] if fits else None,
        "kernels": kernels,
        "observables": {name: each.record() for name, each in estimates.items()},
        "slowest": slowest,
    }


def record_analysis(folder: Folder, summary: dict[str, Any]) -> Path:
    """Store the estimates with the checksums of what they were read from."""
    return folder.add_analysis(
        {
            **{key: summary[key] for key in ("identity", "content", "draws", "observables")},
            "method": "Gamma method over all chains; rank R-hat; early against late draws",
            "checksums": folder.checksums(),
            "environment": environment(),
        }
    )
