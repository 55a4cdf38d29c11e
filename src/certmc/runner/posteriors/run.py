"""A run of a posterior: the driver's own, with a budget, a journal and workers."""

import contextlib
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from certmc.certification.certificate import Certificate
from certmc.compute import blas
from certmc.compute.cache import source_digest
from certmc.digests import json_digest
from certmc.ensemble.ensemble import load
from certmc.ensemble.store import Store
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import Kernel
from certmc.kernels.posteriors.survey import Survey
from certmc.kernels.slmc import SLMC
from certmc.models.base import Start
from certmc.models.posteriors.evaluator import Evaluator
from certmc.models.posteriors.journal import JOURNAL, Journal
from certmc.models.posteriors.limits import RESERVED
from certmc.models.posteriors.posterior import LOG_DENSITY, Posterior
from certmc.models.posteriors.state import OUTCOMES
from certmc.models.posteriors.workers import Workers
from certmc.rng.keys import Purpose, derive_key
from certmc.runner.chains import Chains
from certmc.runner.defaults import default_kernels, default_settings
from certmc.runner.driver import Run, running, seed_for
from certmc.runner.identity import request_of
from certmc.runner.job import Execution, Job, Settings
from certmc.runner.plan import Plan
from certmc.runner.posteriors.imports import imported_rows
from certmc.runner.posteriors.warmup import PosteriorWarmup, most_evaluations
from certmc.runner.warmup import Warmup
from certmc.runner.watch import Watch

_log = logging.getLogger("certmc")
_USUAL_BUDGET, _SMALLEST_BUDGET = 10_000, 50
_REPEATABLE, _IMPORTABLE = 1e-9, 0.05


@default_kernels.register
def _kernels(model: Posterior) -> list[Kernel]:
    return [SLMC(surrogate="emulator" if model.forward and not model.cheap else None)]


@default_settings.register
def _settings(model: Posterior, settings: Settings) -> Settings:
    """A budget stands in for `draws`, as all but every draw takes an evaluation."""
    if "draws" in settings.model_fields_set and not settings.max_evaluations:
        return settings
    budget = settings.max_evaluations or _USUAL_BUDGET
    smallest = max(_SMALLEST_BUDGET + len(model.starts), 8 * settings.chains * settings.thin)
    if budget < smallest:
        raise InputError(f"max_evaluations must be at least {smallest:,} for this run")
    draws = settings.draws if "draws" in settings.model_fields_set else budget // settings.chains
    return settings.replace(max_evaluations=budget, draws=draws)


@running.register(Posterior)
@contextlib.contextmanager
def _running(
    model: Posterior, job: Job, store: Store, execution: Execution, watch: Watch
) -> Iterator[Run]:
    settings, journal = job.settings, store.path and Journal(store.path / JOURNAL)
    earlier = journal.header if journal else None
    seed = int(earlier["seed"]) if earlier and settings.seed is None else seed_for(job, store)
    budget = settings.max_evaluations or max(4 * _SMALLEST_BUDGET, settings.chains * settings.draws)
    imports = None
    if settings.evaluations is not None and not store.segments:
        imports = imported_rows(model, settings.evaluations, job.directory)
    header = {
        "format": "certmc evaluations",
        "seed": str(seed),
        "budget": budget,
        "request": json_digest(request_of(job, seed)),
        "imports": None if imports is None else hashlib.sha256(imports.tobytes()).hexdigest(),
        "code": source_digest(),
    }
    if earlier and not store.segments:
        _check_journal(earlier, header, store)
        budget = earlier["budget"]
    if (execution.workers or 0) > settings.chains:
        _log.info(f"After warm-up, only {settings.chains} workers are busy: one for each chain.")
    with contextlib.ExitStack() as stack:
        import scipy.linalg  # noqa: F401 - it brings a BLAS of its own, which learning uses

        stack.enter_context(blas.one_thread())
        workers = None
        if execution.workers or execution.timeout:
            workers = Workers(model.likelihoods, execution.workers or 1, execution.timeout)
            stack.enter_context(workers)
        if journal:
            outputs = model.observables.auxiliary
            stack.enter_context(journal.writing(header, [*model.labels, LOG_DENSITY, *outputs]))
        evaluator = Evaluator(model.likelihoods, model.limits, journal or None, workers)
        evaluator.spent, evaluator.before_each = RESERVED, watch.check
        # A thread only waits for a worker. A user's function is never called from two at once.
        threads = execution.workers or 1
        yield PosteriorRun(job, seed, threads, watch, model, evaluator, budget, imports, [])


def _check_journal(earlier: dict[str, Any], header: dict[str, Any], store: Store) -> None:
    remedy = f'Choose another folder; evaluations = "{store.path}" imports these into the new run'
    others = {"request": "model, kernel or setting", "imports": "import", "code": "certmc"}
    for key, what in others.items():
        if earlier[key] != header[key]:
            raise InputError(f"{store.path} holds evaluations made with another {what}. {remedy}")
    if header["budget"] < earlier["budget"]:
        raise InputError(
            f"{store.path} holds a warm-up for max_evaluations = {earlier['budget']:,}, which a "
            f"smaller budget cannot finish. {remedy}"
        )


@dataclass(frozen=True)
class PosteriorRun(Run):
    model: Posterior
    evaluator: Evaluator
    budget: int  # by which warm-up is sized
    imports: np.ndarray | None
    checked: list[float]  # what each check of the function gave

    def chains(self, plan: Plan) -> Chains:
        return super().chains(replace(plan, target=self.model.served_by(self.evaluator)))

    def started(self, plan: Plan) -> tuple[Warmup, dict[str, Any] | None]:
        starts, record = self._starts()
        key = derive_key(self.seed, Purpose.START, 0, self.job.point)
        survey = Survey(self.model, self.evaluator, self.budget, key, starts)
        if self.imports is not None:
            best = self.imports[self.imports[:, self.model.dimension].argmax()]
            self._check(best, "the imported evaluations are of another function", _IMPORTABLE)
            survey.add(self.imports, False)
            digest = hashlib.sha256(self.imports.tobytes()).hexdigest()
            record = (record or {}) | {"evaluations": len(self.imports), "sha256": digest}

        def show() -> None:
            self.watch.check()
            self.watch.progress("Learning", self.evaluator.spent, None)

        self.evaluator.before_each = show
        chains = self.chains(plan)
        warmup = PosteriorWarmup(
            chains, self.job.settings, self.seed, self.watch, survey, self._check_repeatable
        )
        return warmup, record

    def found(self, store: Store, plan: Plan) -> tuple[Plan, Chains]:
        plan, chains = super().found(store, plan)
        self.evaluator.before_each = self.watch.check
        for each in chains.states:  # so that the counts are production's alone
            each.restore(each.save() | {"outcomes": np.zeros(len(OUTCOMES), np.int64)})
        return plan, chains

    def certified(self, plan: Plan) -> Certificate:
        return super().certified(plan).replace(true_evaluations=len(self.checked))

    def rehearsed(self, plan: Plan, learn: bool = False) -> Certificate:
        """Learning would spend the user's evaluations, and the gates do not need it."""
        self._starts()
        return super().rehearsed(plan, learn).replace(true_evaluations=len(self.checked) + 1)

    def check_function(self, store: Store) -> None:
        row = store.read(len(store.segments) - 1, "restart.")["state.row"][0]
        self._check(row, f"it has changed since {store.path} was sampled. Choose another folder")

    def wanted(self, store: Store, plan: Plan, done: int, totals: np.ndarray) -> int:
        """The run ends at the first draw after which the budget might not cover another."""
        settings = self.job.settings
        if not settings.max_evaluations:
            return settings.draws
        spent = store.founding["warmup"]["true_evaluations"]
        left = settings.max_evaluations - spent - int(totals[..., counts.TRUE_EVALUATIONS].sum())
        return min(settings.draws, done + max(left, 0) // most_evaluations(plan.reported, settings))

    def _starts(self) -> tuple[np.ndarray, dict[str, Any] | None]:
        model, start, record = self.model, self.job.settings.start, None
        points: Any = model.starts
        if isinstance(start, tuple):
            points = [start]
        elif start not in get_args(Start):
            source = load(Path(self.job.directory, start))
            points = source.last_configurations()[: len(model.starts)]
            record = {"identity": source.identity, "draws": source.draws}
        rows = np.empty((len(points), self.evaluator.width))
        for row, point in zip(rows, points, strict=True):
            row[: model.dimension] = model.values_of(point)
            if outcome := self.evaluator.fill(row):
                raise InputError(
                    f"the log density is not finite ({OUTCOMES[outcome].replace('_', ' ')}) at the "
                    f"start, {model.likelihoods[0].place(np.array(point))}. Start where it is"
                )
        self._check_repeatable(rows[0])
        return rows, record

    def _check_repeatable(self, row: np.ndarray) -> None:
        self._check(
            row,
            "it is noisy, or has changed. The acceptance test is exact only for a function that "
            "repeats itself, so fix any random numbers in it",
        )

    def _check(self, row: np.ndarray, meaning: str, tolerance: float = _REPEATABLE) -> None:
        size = self.model.dimension
        before, parameters = row[size + 1], row[size + 2 : 2 * size + 2].copy()
        self.checked.append(now := self.evaluator.afresh(parameters).log_density)
        if not abs(now - before) <= tolerance + 1e-13 * abs(before):
            raise InputError(
                f"your function gives {now:.12g} where it gave {before:.12g}, at "
                f"{self.model.likelihoods[0].place(parameters)}: {meaning}"
            )
