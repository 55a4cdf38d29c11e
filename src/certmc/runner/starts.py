"""Where chains begin."""

import functools
import hashlib
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from certmc.ensemble.ensemble import load
from certmc.errors import InputError
from certmc.models.base import Start
from certmc.rng.keys import Purpose, derive_key
from certmc.runner import sectors
from certmc.runner.chains import Chains
from certmc.runner.job import Job
from certmc.runner.production import saved_state


def place(chains: Chains, job: Job, seed: int) -> dict[str, Any] | None:
    """Give each chain its first state. Returns the record of a start from another ensemble."""
    model, start = job.model, job.settings.start
    composition = sectors.composition_of(job.schedule, model)
    if start in get_args(Start):
        first = model.start
        if composition:
            first = functools.partial(sectors.start_within, composition, model)
        for number, state in enumerate(chains.states):
            key = derive_key(seed, Purpose.START, number, job.point)
            state.assign(first(cast(Start, start), number, key))
        return None
    record = _place_given(chains, job)
    if composition:
        for state in chains.states:
            sectors.require_within(composition, model, state.read())
    return record


def _place_given(chains: Chains, job: Job) -> dict[str, Any] | None:
    model, start = job.model, job.settings.start
    if isinstance(start, tuple):
        for state in chains.states:
            state.assign(model.values_of(start))
        return None
    path = Path(job.directory, start)
    if not path.is_dir():
        raise InputError(
            f"start must be separated, hot, cold or an ensemble's folder, not {start!r}"
        )
    source = load(path)
    snapshot = source.store.read(len(source.store.segments) - 1, "restart.")
    digest = hashlib.sha256()
    for number, state in enumerate(chains.states):
        values = source.model.expand(saved_state(snapshot, number % source.chains)["values"])
        configuration = source.model.configuration(values)
        if configuration.shape != np.shape(model.configuration(state.values)):
            raise InputError(f"start: {path} has another lattice ({source.model.describe()})")
        state.assign(model.values_of(configuration))
        digest.update(state.read().data)
    return {"identity": source.identity, "draws": source.draws, "states_sha256": digest.hexdigest()}
