"""What a job samples, and with which kernels: as asked for, as frozen, or as stored."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from certmc.compute.memory import require_memory
from certmc.ensemble.ensemble import load
from certmc.ensemble.store import Record
from certmc.errors import InputError
from certmc.kernels.exchange import LadderSchedule
from certmc.kernels.schedule import Schedule
from certmc.models.base import Target
from certmc.models.ladder import THERMAL, Ladder, with_parameter
from certmc.models.thermal import LatticeModel
from certmc.runner import sectors, tempering
from certmc.runner.defaults import default_kernels, default_settings
from certmc.runner.job import Job
from certmc.runner.warmup import Warmup

_ANALYSIS_COPIES = 8  # of each measured series, counting the observables made from it


@dataclass(frozen=True)
class Plan:
    target: Target  # the job's model, or a ladder of its replicas
    schedules: tuple[Schedule, ...]  # one for each rung

    @property
    def schedule(self) -> Schedule | LadderSchedule:
        return LadderSchedule(self.schedules) if isinstance(self.target, Ladder) else self.reported

    @property
    def reported(self) -> Schedule:
        return self.schedules[self.target.reported if isinstance(self.target, Ladder) else 0]

    def record(self) -> Record:
        ladder = None
        if isinstance(self.target, Ladder):
            ladder = self.target.record() | {
                "schedules": [each.record() for each in self.schedules]
            }
        return {"schedule": self.reported.record(), "ladder": ladder}

    def as_stored(self, job: Job, identity: Record) -> "Plan":
        """The plan as it was frozen. Its kernels' classes are the caller's, registered or not."""
        target, records = self.target, [identity["schedule"]]
        if (ladder := identity["ladder"]) and isinstance(job.model, LatticeModel):
            target = Ladder.of(job.model, ladder["parameter"], ladder["values"], ladder["reported"])
            records = ladder["schedules"]
        schedules = []
        for asked, record in zip(self.schedules, records, strict=True):
            pairs = zip(asked.kernels, record["kernels"], strict=True)
            schedules.append(
                replace(
                    asked,
                    kernels=tuple(
                        each if each.frozen and each.record() == fields else type(each)(**fields)
                        for each, fields in pairs
                    ),
                )
            )
        return Plan(target, tuple(schedules))

    def freeze(self, job: Job, warmup: Warmup) -> tuple["Plan", Warmup, list[dict[str, Any]]]:
        """Learn and tune. Returns the warm-up to go on with, and the reported kernels' findings."""
        if not isinstance(self.target, Ladder):
            frozen, findings = warmup.freeze(self.reported)
            return Plan(self.target, (frozen,)), warmup, findings
        schedule, findings = tempering.learn_rungs(warmup, self.schedules)
        if job.tempering and isinstance(job.model, LatticeModel):
            warmup = tempering.tune(
                tempering.Tempering(**job.tempering), job.model, warmup, schedule
            )
        return Plan(warmup.model, schedule.schedules), warmup, findings


def prepared(job: Job) -> Job:
    """The job in its one spelling, and with what it borrows from other ensembles read."""

    def stored_surrogate(path: Path) -> dict[str, float]:
        surrogate = load(Path(job.directory, path)).surrogate
        if surrogate is None:
            raise InputError(
                f"surrogate: {path} was sampled without one. Name a run that used slmc"
            )
        return surrogate

    job = replace(job, settings=default_settings(job.model, job.settings))
    if job.tempering is not None:
        job = replace(job, tempering=tempering.Tempering(**job.tempering).record())
    if job.schedule is None:
        return job
    kernels = tuple(kernel.borrow(stored_surrogate) for kernel in job.schedule.kernels)
    order = "random" if "random" in (job.schedule.order, job.settings.schedule) else "ordered"
    return replace(job, schedule=Schedule(kernels), settings=job.settings.replace(schedule=order))


def first_plan(job: Job, in_memory: bool = False) -> Plan:
    """The plan for a prepared job, before any sampling. This refuses what cannot be served."""
    model = target = job.model
    if job.tempering:
        target = ladder = tempering.Tempering(**job.tempering).first_ladder(model)
        # One list of kernels serves every rung, so it must suit the one with the most terms.
        strongest = with_parameter(ladder.rungs[0], ladder.parameter, max(ladder.values, key=abs))
        model = ladder.rungs[ladder.reported] if ladder.parameter in THERMAL else strongest
    elif isinstance(model, LatticeModel) and model.copies > 1:
        target = Ladder.of(model, None, [0.0])
    _check_memory(job, target, 0, in_memory)  # before a default schedule builds any table
    asked = Schedule(
        job.schedule.kernels if job.schedule else tuple(default_kernels(model)),
        job.settings.schedule,
    )
    asked = sectors.with_sector(asked, job.model)
    schedules = tuple(map(asked.resolve, target.rungs if isinstance(target, Ladder) else [target]))
    working_bytes = sum(each.site_bytes(model) for each in schedules[0].kernels)
    _check_memory(job, target, working_bytes, in_memory)
    return Plan(target, schedules)


def _check_memory(job: Job, target: Target, working_bytes: int, in_memory: bool) -> None:
    settings = job.settings
    states = (
        settings.chains * target.site_count * (3 * target.site_bytes + working_bytes)
        + target.table_bytes
    )
    require_memory(states, "the chains", "Use fewer chains, or a smaller lattice")
    draws = settings.chains * settings.draws
    columns = len(target.observables.measured) + _ANALYSIS_COPIES * len(
        job.model.observables.measured
    )
    require_memory(
        states + 8 * draws * columns, "analysing the draws", "Use fewer draws, and a larger thin"
    )
    if in_memory and settings.save_every:
        saved = draws // settings.save_every * target.compress(target.start("cold", 0, 0)).nbytes
        require_memory(states + saved, "the configurations", "Give `out`, or a larger save_every")
