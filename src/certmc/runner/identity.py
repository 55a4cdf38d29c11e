"""The request and the identity of a run, and whether a stored ensemble has them."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from certmc.compute.cache import source_digest
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.points import without
from certmc.ensemble.store import Record, Store
from certmc.errors import InputError
from certmc.exact.weights import energies
from certmc.models.base import Target
from certmc.models.on_lattice import OnLattice
from certmc.models.thermal import LatticeModel
from certmc.rng.keys import ALLOCATION, GENERATOR
from certmc.runner.job import Job
from certmc.runner.starts import start_has_changed

_ELSEWHERE = 'Choose another folder; with start = "{path}" the new run begins where this one ended'


def request_of(job: Job, seed: int) -> Record:
    """All that was asked for and that fixes the draws. Their number is no part of it."""
    settings = without(job.settings.record(), ("draws", "max_evaluations"))
    kernels = job.schedule and job.schedule.record()["kernels"]
    return settings | {
        "seed": str(seed),
        "point": job.point,
        "target": job.model.record(),
        "kernels": kernels,
        "tempering": job.tempering,
    }


def identity_of(job: Job, seed: int, warm_start: Record | None) -> Record:
    """All of the identity but the frozen plan."""
    return {
        "request": request_of(job, seed),
        "conventions": inspect.cleandoc(type(job.model).__doc__ or ""),
        "witnesses": job.model.witnesses(seed),
        "warm_start": warm_start,
        "code": source_digest(),
        "generator": {
            "name": GENERATOR,
            "allocation": ALLOCATION,
            "chains": "chain i takes the streams of number i",
            "restart": "from the stored state and stream position, bit for bit",
        },
    }


def check_same(store: Store, job: Job, seed: int) -> None:
    """Refuse to treat a stored ensemble as the answer to a different request."""
    stored, remedy = store.founding["identity"], _ELSEWHERE.format(path=store.path)
    for field, old, new in _differences(stored["request"], request_of(job, seed), ""):
        raise InputError(
            f"{store.path} holds a different run: its {field} is {_end(old)}, not {_end(new)}. "
            f"{remedy}"
        )
    if start_has_changed(job, stored["warm_start"]):
        raise InputError(
            f"{store.path} holds a different run: its start, {job.settings.start}, has changed "
            "since, as its checksum shows. Put the old file back, or choose another folder"
        )
    if stored["witnesses"] != job.model.witnesses(seed) or not _same_functions(store, job.model):
        raise InputError(
            f"your function no longer gives the values it gave for {store.path}. {remedy}"
        )


def check_same_code(store: Store) -> None:
    """Refuse to extend what other code began."""
    if store.founding["identity"]["code"] != source_digest():
        remedy = _ELSEWHERE.format(path=store.path)
        raise InputError(f"{store.path} was sampled by another version of certmc's code. {remedy}")


def _end(value: Any) -> str:
    """The last of a long value, as a function's parameters follow its source."""
    text = repr(value)
    return text if len(text) <= 80 else f"...{text[-77:]}"


def _same_functions(store: Store, model: Target) -> bool:
    """Whether a user's functions still give what they gave for the chains' last states."""
    if not (model.fallible and isinstance(model, OnLattice) and store.draws):
        return True
    ensemble = Ensemble(store, model)
    configurations = ensemble.last_configurations()
    now = {name: list(map(function, configurations)) for name, function in model.observe.items()}
    if model.opaque and isinstance(model, LatticeModel):
        states = np.array([model.values_of(each) for each in configurations])
        now[model.observables.measured[0]] = list(energies(model, states) / model.site_count)
    histories = {name: ensemble.history(name)[:, -1] for name in now}
    return all(
        np.allclose(now[name], then, rtol=1e-11, atol=1e-11 * abs(then).max(), equal_nan=True)
        for name, then in histories.items()
    )


def _differences(old: Any, new: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys(), key=lambda each: (each != "kind", each)):
            yield from _differences(old.get(key), new.get(key), f"{place}.{key}".lstrip("."))
    elif old != new:
        yield place, old, new
