"""Where chains begin."""

import hashlib
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from certmc.digests import file_digest
from certmc.ensemble.ensemble import load
from certmc.ensemble.gauge_files.reading import read_gauge
from certmc.errors import InputError
from certmc.models.base import Start, Target
from certmc.models.fields.gauge import Gauge
from certmc.models.ladder import Ladder
from certmc.rng.keys import Purpose, derive_key
from certmc.runner import sectors
from certmc.runner.chains import Chains
from certmc.runner.job import Job

_FILE_DIGEST = "file_sha256"


def place(chains: Chains, job: Job, seed: int) -> dict[str, Any] | None:
    """Give each chain its first state. Returns the record of a start from stored states."""
    target, start = job.model, job.settings.start
    model = target.rungs[0] if isinstance(target, Ladder) else target
    composition = sectors.composition_of(job.schedule, model)
    if start not in get_args(Start):
        record = _place_given(chains, job, model)
        if composition:
            for state in chains.states:
                sectors.require_within(composition, model, state.read()[: model.site_count])
        return record
    how, replicas = cast(Start, start), target.site_count // model.site_count
    for number, state in enumerate(chains.states):
        key = derive_key(seed, Purpose.START, number, job.point)
        if composition:
            state.assign(sectors.start_within(composition, model, replicas, how, number, key))
        else:
            state.assign(target.start(how, number, key))
    return None


def _place_given(chains: Chains, job: Job, model: Target) -> dict[str, Any] | None:
    """Every replica of a chain takes the one configuration, which is of `model`."""
    start = job.settings.start
    if isinstance(start, tuple):
        for state in chains.states:
            state.assign(job.model.values_of(start))
        return None
    path = Path(job.directory, start)
    if isinstance(model, Gauge) and path.is_file():
        return _place_gauge_file(chains, job, model, path)
    if not path.is_dir():
        paths = ", a gauge file" * isinstance(model, Gauge) + " or an ensemble's folder"
        raise InputError(f"start must be separated, hot, cold{paths}, not {start!r}")
    source = load(path)
    configurations, digest = source.last_configurations(), hashlib.sha256()
    if configurations.shape[1:] != np.shape(model.configuration(model.start("cold", 0, 0))):
        raise InputError(f"start: {path} has another lattice ({source.model.describe()})")
    for number, state in enumerate(chains.states):
        state.assign(job.model.values_of(configurations[number % source.chains]))
        digest.update(state.read().data)
    return {"identity": source.identity, "draws": source.draws, "states_sha256": digest.hexdigest()}


def _place_gauge_file(chains: Chains, job: Job, model: Gauge, path: Path) -> dict[str, Any]:
    source = read_gauge(path, model.lattice.shape, model.group)
    record = {"format": source.format, "checksum": source.checksum, _FILE_DIGEST: file_digest(path)}
    values = job.model.values_of(source.links)
    for state in chains.states:
        state.assign(values)
    return record


def start_has_changed(job: Job, warm_start: dict[str, Any] | None) -> bool:
    """Whether the file that a run started from is now another. One that is gone is not needed."""
    if not (warm_start and _FILE_DIGEST in warm_start):
        return False
    path = Path(job.directory, str(job.settings.start))
    return path.exists() and (not path.is_file() or file_digest(path) != warm_start[_FILE_DIGEST])
