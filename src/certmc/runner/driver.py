"""The way through a run: warm up, freeze, certify, sample. Data moves forwards only."""

import contextlib
import logging
import secrets
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from certmc.certification.certificate import Certificate, CertificateError
from certmc.certification.certifier import certify_schedule
from certmc.compute.memory import require_memory
from certmc.ensemble.ensemble import Ensemble, load
from certmc.ensemble.folder import Folder
from certmc.ensemble.store import Memory, Record, Store
from certmc.errors import InputError
from certmc.kernels.schedule import Schedule
from certmc.runner import starts
from certmc.runner.chains import Chains
from certmc.runner.defaults import default_kernels
from certmc.runner.identity import check_same, identity_of
from certmc.runner.job import Execution, Job
from certmc.runner.production import Production
from certmc.runner.warmup import Warmup
from certmc.runner.watch import Progress, Watch

_log = logging.getLogger("certmc")
_ANALYSIS_COPIES = 8  # of each measured series, counting the observables made from it


def execute(
    job: Job, out: Path | None, execution: Execution, progress: Progress | None
) -> Ensemble:
    """Make the ensemble that `job` asks for, or as much of it as `out` does not yet hold."""
    job, watch = _prepared(job), Watch(progress, execution.time_limit)
    _check_memory(job, in_memory=out is None)
    schedule = _resolved(job)
    opened = contextlib.nullcontext(Memory()) if out is None else Folder.writing(out)
    with opened as store, watch.deferring_signals(), threadpool_limits(1):
        if store.segments:
            stored = store.founding["identity"]
            seed = (
                int(stored["request"]["seed"]) if job.settings.seed is None else job.settings.seed
            )
            check_same(store, job, seed)
            frozen = _refrozen(schedule, stored["schedule"]["kernels"])
            _log.info(
                f"{out} holds {store.draws:,} draws a chain, of {job.settings.draws:,} asked for."
            )
            if store.draws >= job.settings.draws:
                return Ensemble(store, job.model, frozen)
            _certified(job, frozen, seed, execution, watch)
            chains = Chains(job.model, job.settings.chains, execution.threads, job.point)
        else:
            seed, chains = (
                _seed(job),
                Chains(job.model, job.settings.chains, execution.threads, job.point),
            )
            frozen = _found(store, job, schedule, seed, chains, execution, watch)
        Production(job, frozen, seed, chains, store).run(execution, watch)
    return Ensemble(store, job.model, frozen)


def certify_job(job: Job, execution: Execution, progress: Progress | None) -> Certificate:
    """The certificate that a run of `job` would get. Kernels learn first, if they need to."""
    job, watch = _prepared(job), Watch(progress, execution.time_limit)
    _check_memory(replace(job, settings=job.settings.replace(draws=1)), in_memory=False)
    schedule, seed = _resolved(job), _seed(job)
    with threadpool_limits(1):
        if not schedule.frozen:
            chains = Chains(job.model, job.settings.chains, execution.threads, job.point)
            starts.place(chains, job, seed)
            schedule, _ = Warmup(chains, job.settings, seed, watch).freeze(schedule)
        _announce(job, schedule)
        return certify_schedule(job.model, schedule, seed, execution.threads)


def _found(
    store: Store,
    job: Job,
    schedule: Schedule,
    seed: int,
    chains: Chains,
    execution: Execution,
    watch: Watch,
) -> Schedule:
    """Take new chains up to their first draw, and record what they will sample with."""
    warm_start = starts.place(chains, job, seed)
    warmup = Warmup(chains, job.settings, seed, watch)
    frozen, findings = warmup.freeze(schedule)
    _announce(job, frozen)
    certificate = _certified(job, frozen, seed, execution, watch)
    account = warmup.equilibrate(frozen) | {"findings": findings}
    if account["settled"] is False:
        _log.info(f"The chains had not settled after {account['draws']:,} draws of warm-up.")
    identity = identity_of(job, seed, frozen, warm_start)
    store.found({"identity": identity, "certificate": certificate.record(), "warmup": account})
    return frozen


def _certified(
    job: Job, frozen: Schedule, seed: int, execution: Execution, watch: Watch
) -> Certificate:
    watch.progress("Certifying", 0, None)
    certificate = certify_schedule(job.model, frozen, seed, execution.threads)
    if not certificate.passed:
        raise CertificateError(certificate)
    return certificate


def _prepared(job: Job) -> Job:
    """The job with its schedule's order settled, and what it borrows from other ensembles read."""

    def stored_surrogate(path: Path) -> dict[str, float]:
        surrogate = load(Path(job.directory, path)).surrogate
        if surrogate is None:
            raise InputError(
                f"surrogate: {path} was sampled without one. Name a run that used slmc"
            )
        return surrogate

    if job.schedule is None:
        return job
    kernels = tuple(kernel.borrow(stored_surrogate) for kernel in job.schedule.kernels)
    order = "random" if "random" in (job.schedule.order, job.settings.schedule) else "ordered"
    return replace(job, schedule=Schedule(kernels), settings=job.settings.replace(schedule=order))


def _resolved(job: Job) -> Schedule:
    kernels = job.schedule.kernels if job.schedule else tuple(default_kernels(job.model))
    return Schedule(kernels, job.settings.schedule).resolve(job.model)


def _refrozen(schedule: Schedule, records: list[Record]) -> Schedule:
    """The kernels as they were frozen. Their classes are the caller's, registered or not."""
    pairs = zip(schedule.kernels, records, strict=True)
    return replace(schedule, kernels=tuple(type(kernel)(**record) for kernel, record in pairs))


def _seed(job: Job) -> int:
    if job.settings.seed is not None:
        return job.settings.seed
    seed = secrets.randbits(48)
    _log.info(f"Drew the seed {seed}.")
    return seed


def _announce(job: Job, schedule: Schedule) -> None:
    _log.info(f"{'Schedule' if job.schedule else 'Default schedule'}: {schedule.label()}")


def _check_memory(job: Job, in_memory: bool) -> None:
    model, settings = job.model, job.settings
    kernels = job.schedule.kernels if job.schedule else default_kernels(model)
    states = settings.chains * model.site_count * (3 + sum(each.bytes_per_site for each in kernels))
    require_memory(states, "the chains", "Use fewer chains, or a smaller lattice")
    draws = settings.chains * settings.draws
    series = draws * len(model.observables.measured) * 8 * _ANALYSIS_COPIES
    require_memory(states + series, "analysing the draws", "Use fewer draws, and a larger thin")
    if in_memory and settings.save_every:
        saved = draws // settings.save_every * model.site_count / 8
        require_memory(states + saved, "the configurations", "Give `out`, or a larger save_every")
