"""The calls that start a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from certmc.certification.certificate import Certificate
from certmc.ensemble.ensemble import Ensemble
from certmc.kernels.base import Kernel
from certmc.kernels.schedule import Schedule
from certmc.models.base import Target
from certmc.report.terminal import watching
from certmc.runner.driver import certify_job, execute
from certmc.runner.job import Execution, Job, Settings
from certmc.runner.runfile import read_job

Kernels = Kernel | Sequence[Kernel] | Schedule | None
RunFile = str | Path | Mapping[str, Any]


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
        `save_every`, `start`, `schedule`), and `threads`, `time_limit` and `checkpoint_every`.

    Raises
    ------
    CertificateError
        If a gate fails. Nothing is sampled then.
    """
    return _execute(*_split(model, kernel, options), out)


def run(
    source: RunFile, out: str | Path | None = None, threads: int = 1, **options: Any
) -> Ensemble:
    """Carry out a run file, or a dictionary of its tables.

    The options are `time_limit` and `checkpoint_every`, in seconds.
    """
    return _execute(read_job(source), Execution(threads=threads, **options), out)


def certify(subject: Target | RunFile, kernel: Kernels = None, **options: Any) -> Certificate:
    """The certificate alone, for a model and its kernels, or for a run file."""
    if isinstance(subject, str | Path | Mapping) and kernel is None:
        job, execution = read_job(subject), Execution(**options)
    else:
        job, execution = _split(subject, kernel, {"seed": 0} | options)
    with watching() as progress:
        return certify_job(job, execution, progress)


def _split(model: Any, kernel: Kernels, options: dict[str, Any]) -> tuple[Job, Execution]:
    how = {key: options.pop(key) for key in Execution.model_fields if key in options}
    schedule = None if kernel is None else Schedule.of(kernel)
    return Job(model, schedule, Settings(**options)), Execution(**how)


def _execute(job: Job, execution: Execution, out: str | Path | None) -> Ensemble:
    with watching() as progress:
        return execute(job, None if out is None else Path(out), execution, progress)
