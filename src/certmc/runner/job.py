"""What a user asks for: a model, perhaps a schedule, and the settings of the run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import Field, field_validator

from certmc.errors import InputError
from certmc.kernels.schedule import Order, Schedule
from certmc.models.base import Start, Target
from certmc.spec import AnyCase, Integer, Spec

_COUNT_LIMIT = 2**48


class Settings(Spec):
    """The `[run]` table."""

    seed: Integer | None = Field(
        default=None, ge=0, lt=2**64, description="By default, drawn and printed."
    )
    chains: Integer = Field(default=4, ge=1, le=4096)
    warmup: Integer | None = Field(
        default=None,
        ge=0,
        le=_COUNT_LIMIT,
        description="Draws to discard. By default the run chooses.",
    )
    draws: Integer = Field(default=10_000, ge=1, le=_COUNT_LIMIT, description="For each chain.")
    thin: Integer = Field(default=1, ge=1, le=_COUNT_LIMIT, description="Passes between draws.")
    save_every: Integer = Field(
        default=100,
        ge=0,
        le=_COUNT_LIMIT,
        description="Draws between stored configurations; 0 for none.",
    )
    start: str | tuple[float, ...] = Field(
        default="separated",
        description="separated, hot, cold, an ensemble, a gauge file, or each site's value.",
    )
    schedule: Annotated[Order, AnyCase] = Field(
        default="ordered",
        description="Apply the kernels as listed, or choose among them at random.",
    )
    max_evaluations: Integer | None = Field(
        default=None,
        ge=1,
        le=_COUNT_LIMIT,
        description="Of a posterior, in all. By default 10,000, unless draws is given.",
    )
    evaluations: Any = Field(
        default=None,
        exclude=True,
        description="Earlier ones of a posterior, to learn from: a run's folder, or a table.",
    )

    @field_validator("start", mode="before")
    @classmethod
    def _plain_start(cls, start: Any) -> Any:
        if isinstance(start, os.PathLike):
            return os.path.join(".", start)  # noqa: PTH118 - so that it is never read as a name
        if isinstance(start, str):
            return start.lower() if start.lower() in get_args(Start) else start
        while (
            isinstance(start, list | tuple)
            and start
            and all(isinstance(row, list | tuple) for row in start)
        ):
            start = [value for row in start for value in row]
        if isinstance(start, list | tuple) and any(isinstance(each, complex) for each in start):
            return [part for each in start for part in (each.real, each.imag)]
        return start


@dataclass(frozen=True)
class Job:
    model: Target
    schedule: Schedule | None  # None asks for the default
    settings: Settings
    directory: str = "."  # against which its paths are read
    input_sha256: str | None = None  # of the run file
    tempering: Mapping[str, Any] | None = None  # the `[tempering]` table
    point: str = ""  # names a point of a scan, which has streams of its own

    def __post_init__(self) -> None:
        if not isinstance(self.model, Target):
            raise InputError(f"expected a model, such as mc.Ising(...), not {self.model!r:.60}")


class Execution(Spec):
    """How a job is carried out. None of this changes a draw, but for a timeout that is met."""

    threads: Integer = Field(default=1, ge=1, le=1024)
    time_limit: float | None = Field(
        default=None, gt=0, description="Seconds, after which to stop."
    )
    checkpoint_every: float = Field(default=60.0, ge=0, description="Seconds between commits.")
    workers: Integer | None = Field(
        default=None, ge=1, le=1024, description="Processes that evaluate a posterior."
    )
    timeout: float | None = Field(
        default=None, gt=0, le=1e6, description="Seconds, after which an evaluation is rejected."
    )
