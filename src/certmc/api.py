"""The calls that start a run, and those that open what it wrote."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from certmc.certification.certificate import Certificate
from certmc.ensemble import comparison, exporting
from certmc.ensemble.campaign import Campaign
from certmc.ensemble.campaign_folder import is_campaign
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.ensemble import load as load_ensemble
from certmc.errors import InputError
from certmc.kernels.base import Kernel
from certmc.kernels.schedule import Schedule
from certmc.models.base import Target
from certmc.report.terminal import watching
from certmc.runner.campaigns import ScanCertificate, certify_scan, execute_scan
from certmc.runner.driver import certify_job, execute
from certmc.runner.job import Execution, Job, Settings
from certmc.runner.runfile import read
from certmc.runner.scan import Scan
from certmc.runner.watch import Watch

Kernels = Kernel | Sequence[Kernel] | Schedule | None
RunFile = str | Path | Mapping[str, Any]
Draws = Ensemble | Campaign | str | Path


def sample(
    model: Target, kernel: Kernels = None, *, out: str | Path | None = None, **options: Any
) -> Ensemble:
    """Warm up, freeze, certify and sample.

    Parameters
    ----------
    kernel
        A kernel, or a list to apply in turn. By default, a good ergodic schedule for the model.
    out
        The ensemble's folder. The same call resumes it, and a larger `draws` extends it. Without
        one, the ensemble stays in memory.
    **options
        The keys of a run file's `[run]` table (`seed`, `chains`, `warmup`, `draws`, `thin`,
        `save_every`, `start`, `schedule`), `tempering` as a dictionary of that table's keys,
        and `threads`, `time_limit` and `checkpoint_every`. A posterior also takes
        `max_evaluations`, `evaluations`, `workers` and `timeout`.

    Raises
    ------
    CertificateError
        If a gate fails. Nothing is sampled then.
    """
    return _execute(*_split(model, kernel, options), out)


def run(
    source: RunFile, out: str | Path | None = None, threads: int = 1, **options: Any
) -> Ensemble | Campaign:
    """Carry out a run file, or a dictionary of its tables. With `[scan]`, that is a campaign.

    The options are `time_limit` and `checkpoint_every`, in seconds; and for a posterior,
    `workers` and `timeout`.
    """
    job, execution = read(source), Execution(threads=threads, **options)
    if isinstance(job, Job):
        return _execute(job, execution, out)
    with watching() as progress:
        return execute_scan(job, None if out is None else Path(out), execution, progress)


def load(path: str | Path) -> Ensemble | Campaign:
    """Open a stored ensemble or campaign, even one that is still being written."""
    return Campaign.load(Path(path)) if is_campaign(Path(path)) else load_ensemble(path)


def compare(
    first: Draws, second: Draws, false_alarm: float = comparison.FALSE_ALARM
) -> comparison.Comparison:
    """Whether two ensembles of one target agree on energy, symmetry, tails and sectors.

    Either may be a folder. Campaigns and ladders are compared wherever their targets coincide.
    """
    return comparison.compare(_ensembles(first), _ensembles(second), false_alarm)


def export(
    source: Ensemble | str | Path,
    format: str,
    to: str | Path,
    draws: slice | str | None = None,
    *,
    precision: int | str = 64,
    overwrite: bool = False,
) -> list[Path]:
    """Write an ensemble in another program's format, and return the files.

    Parameters
    ----------
    format
        `"nersc"` or `"ildg"`: one file for each stored configuration, in the folder `to`.
    draws
        A slice of each chain's history, such as `slice(100, 200)` or `"100:200"`.
    """
    opened = load(source) if isinstance(source, str | Path) else source
    if not isinstance(opened, Ensemble):
        raise InputError(
            f"export takes one ensemble, not {opened!r:.60}. For a campaign, name the folder of "
            "one of its points"
        )
    return exporting.export(opened, format, Path(to), draws, precision, overwrite)


def certify(
    subject: Target | RunFile | Callable[..., Any], kernel: Kernels = None, **options: Any
) -> Certificate | ScanCertificate:
    """The certificate alone: for a model and its kernels, a run file, or your own sampler.

    A sampler is a function `step(state, rng)`. Say what it should sample in one of four ways:

    - `states=` and `log_weight=`, to enumerate it exactly;
    - `draw=`, where `draw(rng)` samples the target exactly, to test it statistically;
    - `log_weight=` and `bounds=`, for the same test in up to three dimensions;
    - `reference=` and `starts=`, to compare it with another sampler.
    """
    if callable(subject) and not isinstance(subject, Target | type):
        from certmc.certification.samplers.routes import certify_step

        if kernel is not None:
            raise InputError("name what follows a step, as in certify(step, states=..., ...)")
        return certify_step(subject, options)
    if isinstance(subject, str | Path | Mapping) and kernel is None:
        job, execution = read(subject), Execution(**options)
    else:
        job, execution = _split(subject, kernel, {"seed": 0} | options)
    with watching() as progress:
        if isinstance(job, Scan):
            return certify_scan(job, execution, progress)
        return certify_job(job, execution, progress)


def assert_certified(subject: Any, *, proved: bool = False, **options: Any) -> Certificate:
    """For tests: `certify`, and raise AssertionError unless it passes, with `proved` by proof."""
    __tracebackhide__ = True  # so that pytest shows the caller's line
    certificate = certify(subject, **options)
    if not isinstance(certificate, Certificate):
        raise InputError("a scan has many certificates. Assert mc.certify(...).passed instead")
    if not certificate.passed:
        raise AssertionError(f"{certificate.problems[0]}\n\n{certificate.table()}")
    if proved and not getattr(certificate, "proved", False):
        raise AssertionError(f"a proof was asked for, but the claim is: {certificate.claim}")
    return certificate


def _ensembles(source: Draws) -> list[Ensemble]:
    opened = load(source) if isinstance(source, str | Path) else source
    if not isinstance(opened, Ensemble | Campaign):
        raise InputError(f"expected an ensemble, a campaign or a folder, not {source!r:.60}")
    return list(opened) if isinstance(opened, Campaign) else [opened]


def _split(model: Any, kernel: Kernels, options: dict[str, Any]) -> tuple[Job, Execution]:
    how = {key: options.pop(key) for key in Execution.model_fields if key in options}
    schedule = None if kernel is None else Schedule.of(kernel)
    tempering = options.pop("tempering", None)
    if not isinstance(tempering, Mapping | None):
        raise InputError('tempering is a dictionary, such as {"range": [0.9, 1.8], "replicas": 16}')
    return Job(model, schedule, Settings(**options), tempering=tempering), Execution(**how)


def _execute(job: Job, execution: Execution, out: str | Path | None) -> Ensemble:
    with watching() as progress:
        return execute(
            job,
            None if out is None else Path(out),
            execution,
            Watch(progress, execution.time_limit),
        )
