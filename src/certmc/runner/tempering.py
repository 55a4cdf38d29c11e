"""The `[tempering]` table, and the warm-up that turns it into a frozen ladder."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.errors import InputError
from certmc.kernels.base import Builder
from certmc.kernels.exchange import LadderSchedule, swap_statistics
from certmc.kernels.schedule import Schedule
from certmc.models.base import Target
from certmc.models.ladder import THERMAL, Ladder, LadderState
from certmc.models.thermal import LatticeModel
from certmc.runner.warmup import Warmup
from certmc.spec import AnyCase, Integer, Real, Spec, unknown

_REPLICA_LIMIT = 512
_ROUNDS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4)  # shares of the allowance for tuning
_LEAST_REJECTION = 0.02  # keeps rungs apart where swaps never fail


class Tempering(Spec):
    """Replicas at several values of one parameter, which trade configurations."""

    parameter: Annotated[str, AnyCase] = Field(
        default="temperature", description="A key of the model."
    )
    range: tuple[Real, Real] | None = Field(
        default=None, description="The ladder's ends. The rest is tuned."
    )
    replicas: Integer | None = Field(
        default=None, ge=2, le=_REPLICA_LIMIT, description="16 by default."
    )
    values: tuple[Real, ...] | None = Field(
        default=None,
        min_length=2,
        max_length=_REPLICA_LIMIT,
        description="Or the whole ladder, never tuned.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.range is None) == (self.values is None) or (self.values and self.replicas):
            raise InputError("give either range (and replicas), or values")
        if len(set(self.given)) < len(self.given):
            raise InputError("the ladder's values must all differ")
        if self.values and self.given not in (list(self.values), list(self.values[::-1])):
            raise InputError("values must be in rising or in falling order")
        return self

    @property
    def given(self) -> list[float]:
        return sorted(self.values or self.range or ())

    @property
    def coldest(self) -> float:
        """The rung to report when the model names none."""
        return self.given[-1 if self.parameter == "beta" else 0]

    def first_ladder(self, model: Target) -> Ladder:
        """Evenly spaced; for a temperature, in the logarithm."""
        if not isinstance(model, LatticeModel):
            raise InputError(
                "tempering needs a model of spins or electrons. Remove it, or use [scan]"
            )
        fields = type(model).model_fields
        numeric = [
            name for name in fields if name in THERMAL or isinstance(getattr(model, name), float)
        ]
        if self.parameter not in numeric:
            raise unknown("tempering parameter", self.parameter, numeric)
        cleared = dict.fromkeys(THERMAL) if self.parameter in THERMAL else {}
        low, high = self.given[0], self.given[-1]
        for end in (low, high):
            try:
                model.replace(**cleared | {self.parameter: end})
            except InputError as error:
                raise InputError(
                    f"tempering reaches {self.parameter} = {end:g}, but {error}"
                ) from None
        spacing = np.geomspace if self.parameter in THERMAL and low > 0 else np.linspace
        values = self.given if self.values else spacing(low, high, self.replicas or 16)
        return self.ladder(model, np.array(values))

    def ladder(self, model: LatticeModel, values: np.ndarray) -> Ladder:
        """The ladder with these values, but for the one moved to where the model itself is."""
        low, high = self.given[0], self.given[-1]
        own, beta = getattr(model, self.parameter), model.inverse_temperature
        if own is None:
            own = beta if self.parameter == "beta" else 1 / beta if beta else np.inf
        elif self.parameter not in model.model_fields_set and not low <= own <= high:
            own = self.coldest
        rungs = list(self.values or (low, *(float(f"{each:.9g}") for each in values[1:-1]), high))
        nearest = int(np.abs(np.subtract(rungs, own)).argmin())
        if not np.isclose(rungs[nearest], own, rtol=1e-12, atol=0):
            if self.values or len(rungs) == 2 or not low < own < high:
                raise InputError(
                    f"the model's {self.parameter}, {own:g}, is the rung that is reported, "
                    f"and is not on the ladder from {rungs[0]:g} to {rungs[-1]:g}. "
                    f"Set it to {self.coldest:g}"
                )
            nearest = min(max(nearest, 1), len(rungs) - 2)
            rungs[nearest] = own
        return Ladder.of(model, self.parameter, rungs, nearest)


def learn_rungs(
    warmup: Warmup, schedules: Sequence[Schedule]
) -> tuple[LadderSchedule, list[dict[str, Any]]]:
    """Each rung's kernels learn on their own. Returns the reported rung's findings too."""
    ladder, frozen = warmup.model, list(schedules)
    findings: list[dict[str, Any]] = []
    assert isinstance(ladder, Ladder)
    for number, (rung, schedule) in enumerate(zip(ladder.rungs, schedules, strict=True)):
        if not schedule.frozen:
            states = [each.parts[number][0] for each in ladder_states(warmup)]
            alone = warmup.moved_to(rung.bare, f"rung {number}", states)
            alone.allowance = min(1.0, 2 / len(schedules))
            frozen[number], found = alone.freeze(schedule)
            warmup.evaluations = alone.evaluations
            findings = found if number == ladder.reported else findings
    return LadderSchedule(tuple(frozen)), findings


def tune(
    tempering: Tempering, model: LatticeModel, warmup: Warmup, schedule: LadderSchedule
) -> Warmup:
    """Respace the rungs, over rounds, until every pair rejects as often as every other."""
    if tempering.values or len(schedule.schedules) == 2:
        return warmup
    work = 1.0
    for number, share in enumerate((0.0, *_ROUNDS)):
        ladder, states = warmup.model, ladder_states(warmup)
        assert isinstance(ladder, Ladder)
        moves = [_whole_pass(schedule, ladder)]
        for _ in range(2):  # the first half lets the replicas settle on their new rungs
            forget_swaps(warmup)
            work = warmup.trial(moves, warmup.share(share, work), keep=False).work
        if share:
            accepted = swap_statistics(np.array([each.swaps for each in states]))["swap_acceptance"]
            barrier = np.append(0, np.maximum(1 - np.array(accepted), _LEAST_REJECTION).cumsum())
            values = np.interp(np.linspace(0, barrier[-1], len(barrier)), barrier, ladder.values)
            warmup = warmup.moved_to(tempering.ladder(model, values), f"ladder {number}", states)
    return warmup


def _whole_pass(schedule: LadderSchedule, ladder: Ladder) -> Builder:
    build = schedule.builder(ladder)
    return lambda chain: build(chain).move


def ladder_states(warmup: Warmup) -> list[LadderState]:
    return [each for each in warmup.chains.states if isinstance(each, LadderState)]


def forget_swaps(warmup: Warmup) -> None:
    for state in ladder_states(warmup):
        state.swaps[:], state.headings[:] = 0, 0
