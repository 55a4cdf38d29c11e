"""The way through a run: warm up, freeze, certify, sample. Data moves forwards only."""

import contextlib
import functools
import logging
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from certmc.certification import ladders  # noqa: F401 - registers its gates
from certmc.certification.certificate import Certificate, CertificateError
from certmc.certification.certifier import certify_schedule
from certmc.compute import blas
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.folder import Folder
from certmc.ensemble.store import Memory, Store
from certmc.errors import InputError
from certmc.models.base import Target
from certmc.runner import starts, tempering
from certmc.runner.chains import Chains
from certmc.runner.identity import check_same, check_same_code, identity_of
from certmc.runner.job import Execution, Job
from certmc.runner.plan import Plan, first_plan, prepared
from certmc.runner.production import Production
from certmc.runner.warmup import Warmup
from certmc.runner.watch import Progress, Watch

_log = logging.getLogger("certmc")


def execute(job: Job, out: Path | None, execution: Execution, watch: Watch) -> Ensemble:
    """Make the ensemble that `job` asks for, or as much of it as `out` does not yet hold."""
    job = prepared(job)
    plan = first_plan(job, in_memory=out is None)
    opened = contextlib.nullcontext(Memory()) if out is None else Folder.writing(out)
    with (
        opened as store,
        watch.deferring_signals(),
        blas.one_thread(),
        running(job.model, job, store, execution, watch) as run,
    ):
        if store.segments:
            check_same(store, job, run.seed)
            run.check_function(store)
            plan = plan.as_stored(job, store.founding["identity"])
            totals = store.read(len(store.segments) - 1, "restart.counts")[""]
            wanted = run.wanted(store, plan, store.draws, totals)
            _log.info(f"{out} holds {store.draws:,} draws a chain, of {wanted:,} asked for.")
            if store.draws >= wanted:
                return Ensemble(store, job.model, plan.schedules)
            check_same_code(store)
            run.certified(plan)
            chains = run.chains(plan)
        else:
            plan, chains = run.found(store, plan)
        goal = functools.partial(run.wanted, store, plan)
        Production(job, plan.schedule, run.seed, chains, store, goal).run(execution, watch)
    return Ensemble(store, job.model, plan.schedules)


def certify_job(job: Job, execution: Execution, progress: Progress | None) -> Certificate:
    """The certificate that a run of `job` would get. Kernels learn first, if they need to."""
    job = prepared(replace(job, settings=job.settings.replace(draws=1)))
    plan, watch = first_plan(job), Watch(progress, execution.time_limit)
    with blas.one_thread(), running(job.model, job, Memory(), execution, watch) as run:
        return run.rehearsed(plan)


@functools.singledispatch
def running(
    model: Target, job: Job, store: Store, execution: Execution, watch: Watch
) -> contextlib.AbstractContextManager["Run"]:
    """A family of models whose runs need more may register a subclass of `Run`."""
    if execution.workers or execution.timeout:
        raise InputError("workers and timeout are for posteriors. Use threads, or time_limit")
    return contextlib.nullcontext(Run(job, seed_for(job, store), execution.threads, watch))


@dataclass(frozen=True)
class Run:
    job: Job
    seed: int
    threads: int
    watch: Watch

    def chains(self, plan: Plan) -> Chains:
        return Chains(plan.target, self.job.settings.chains, self.threads, self.job.point)

    def started(self, plan: Plan) -> tuple[Warmup, dict[str, Any] | None]:
        """New chains at their first states, and the record of a warm start."""
        chains = self.chains(plan)
        warm_start = starts.place(chains, replace(self.job, model=plan.target), self.seed)
        return Warmup(chains, self.job.settings, self.seed, self.watch), warm_start

    def found(self, store: Store, plan: Plan) -> tuple[Plan, Chains]:
        """Take new chains up to their first draw, and record what they will sample with."""
        warmup, warm_start = self.started(plan)
        plan, warmup, findings = plan.freeze(self.job, warmup)
        self.announce(plan)
        certificate = self.certified(plan).record()
        account = warmup.equilibrate(plan.schedule) | {"findings": findings}
        tempering.forget_swaps(warmup)
        if account["settled"] is False:
            _log.info(f"The chains had not settled after {account['draws']:,} draws of warm-up.")
        identity = identity_of(self.job, self.seed, warm_start) | plan.record()
        store.found({"identity": identity, "certificate": certificate, "warmup": account})
        return plan, warmup.chains

    def certified(self, plan: Plan) -> Certificate:
        self.watch.progress("Certifying", 0, None)
        certificate = certify_schedule(plan.target, plan.schedule, self.seed, self.threads)
        if not certificate.passed:
            raise CertificateError(certificate)
        return certificate

    def rehearsed(self, plan: Plan, learn: bool = True) -> Certificate:
        """The certificate, with no run to follow."""
        if learn and (self.job.tempering or not all(each.frozen for each in plan.schedules)):
            plan = plan.freeze(self.job, self.started(plan)[0])[0]
        self.announce(plan)
        return certify_schedule(plan.target, plan.schedule, self.seed, self.threads)

    def check_function(self, store: Store) -> None:
        """Refuse to resume if a user's function has changed in a way that no record shows."""

    def wanted(self, store: Store, plan: Plan, done: int, totals: np.ndarray) -> int:
        """How many draws are sure to be taken, after `done` that counted `totals`."""
        return self.job.settings.draws

    def announce(self, plan: Plan) -> None:
        _log.info(
            f"{'Schedule' if self.job.schedule else 'Default schedule'}: {plan.reported.label()}"
        )


def seed_for(job: Job, store: Store) -> int:
    """The seed that was given, or else the one that is stored, or else a new one."""
    if job.settings.seed is not None:
        return job.settings.seed
    if store.segments:
        return int(store.founding["identity"]["request"]["seed"])
    seed = secrets.randbits(48)
    _log.info(f"Drew the seed {seed}.")
    return seed
