"""The gates for continuous states, from many independent exact starts on a small system.

A family of models supplies the starts and a battery of statistics. Nothing here knows what the
values mean.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from certmc.certification import betting, exact_level
from certmc.certification.betting import Evidence
from certmc.certification.certificate import Check, Finding, finding
from certmc.compute.intrinsics import copy_bytes, offset, pointer_at
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.compute.team import Team
from certmc.kernels.base import Builder, Chain
from certmc.kernels.compose import repeated
from certmc.kernels.schedule import Schedule
from certmc.models.base import State, Target
from certmc.rng.ledger import Ledger
from certmc.rng.stream import stream

# Statistics by name, for each row of values. They are to be at most of order 1.
Battery: TypeAlias = Callable[[np.ndarray], Mapping[str, np.ndarray]]

_APPLICATIONS = 3  # of a kernel to each start; an error in its law needs a few to show
_PILOT = 256  # starts that only set each statistic's scale
_SPAN = 5.0  # standard deviations; values beyond are clipped
_ROUNDING = 1e-12
_P_VALUE = "as -log10 of a bound on the p-value, corrected for all tests"

CHECKS = {
    "addresses": exact_level.CHECKS["addresses"].replace(if_unused="no kernel ran"),
    "stationarity": Check(
        stage="invariance",
        threshold=betting.THRESHOLD,
        checks=f"that no statistic drifts from exact starts, by any kernel or the pass, {_P_VALUE}",
        likely_cause=exact_level.CHECKS["stationarity"].likely_cause,
        mandatory=True,
    ),
    "closed_form": Check(
        stage="invariance",
        threshold=betting.THRESHOLD,
        checks=f"each kernel's result against a mean that is known exactly, {_P_VALUE}",
        likely_cause="the kernel samples at another temperature, or with a biased proposal",
        if_unused="this model has no term with a known mean",
    ),
    "coverage": Check(
        stage="coverage",
        threshold=0,
        checks="statistics that vary under the target, and that no pass ever changed",
        likely_cause="no move refreshes them. Add a metropolis or heat_bath kernel",
        mandatory=True,
    ),
}


class _Replicas(NamedTuple):
    move: Routine
    adopt: Routine
    expose: Routine
    values: Pointer
    size: int  # of one state, in bytes


@routine
def _apply_to_rows(data: _Replicas, address: int, count: int) -> float:
    row = pointer_at(address, np.uint8)
    for _ in range(count):
        copy_bytes(data.values, row, data.size)
        call(data.adopt)
        call(data.move)
        call(data.expose)
        copy_bytes(row, data.values, data.size)
        row = offset(row, data.size)
    return 0.0


def applied(state: State, move: Routine, starts: np.ndarray) -> np.ndarray:
    """Where a move that is bound to `state` takes each row of values."""
    rows = np.array(starts, state.values.dtype, order="C")
    data = _Replicas(move, state.adopt, state.expose, state.values, state.values.nbytes)
    _apply_to_rows.bind(data)(rows.ctypes.data, len(rows))
    state.raise_faults()
    return rows


def mapping(system: Target, builder: Builder, key: int) -> Callable[[np.ndarray], np.ndarray]:
    """A move as a function of rows of values. Each row takes fresh draws."""
    team = Team.of(1)
    chain = Chain(system.new_state(team), stream(key), team)
    move = builder(chain)
    return lambda starts: applied(chain.state, move.routine, starts)


def outcomes(
    system: Target, schedule: Schedule, starts: np.ndarray, key: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Where each kernel takes the starts, and last where the whole pass does."""
    schedule = briefly(schedule.shrunk(system), 1)
    for kernel in schedule.kernels:
        once = kernel.builder(system)
        move = mapping(system, lambda chain: repeated(once(chain), _APPLICATIONS), key)  # noqa: B023
        yield kernel.label(), move(starts)
    if len(schedule.kernels) > 1:
        build = schedule.builder(system)
        yield "the whole pass", mapping(system, lambda chain: build(chain).move, key)(starts)


def briefly(schedule: Schedule, repeats: int) -> Schedule:
    kernels = (each.replace(repeat=min(each.repeat, repeats)) for each in schedule.kernels)
    return replace(schedule, kernels=tuple(kernels))


def examine(
    system: Target,
    name: str,
    schedule: Schedule,
    starts: np.ndarray,
    battery: Battery,
    key: int,
    excess: Callable[[np.ndarray], np.ndarray] | None = None,
) -> tuple[list[Evidence], Finding]:
    """Paired tests of invariance, and the finding on coverage.

    If a start is exact and the kernel invariant, any bounded function has the same mean before and
    after, however slowly the kernel mixes. `excess` is as for `against_mean`.
    """
    statistics = battery(starts)
    names = [each for each, values in statistics.items() if np.ptp(values) > _ROUNDING]
    pilot, before = np.hsplit(np.array([statistics[each] for each in names]), [_PILOT])
    centres, spreads = pilot.mean(axis=1, keepdims=True), pilot.std(axis=1, keepdims=True)

    def bounded(table: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip((table - centres) / (_SPAN * spreads + _ROUNDING), -0.5, 0.5))

    evidence, first, moved = [], bounded(before), np.zeros(len(names), bool)
    for label, ends in outcomes(system, schedule, starts[_PILOT:], key):
        statistics = battery(ends)
        after = np.array([statistics[each] for each in names])
        moved |= (np.abs(after - before) > _ROUNDING).any(axis=1)
        changes = bounded(after) - first
        wealths = betting.log_wealths(changes)
        worst = int(wealths.argmax())
        drift = _SPAN * changes[worst].mean()
        witness = f"{label} shifts {names[worst]} by {drift:+.2g} standard deviations"
        evidence.append(Evidence("stationarity", wealths[worst], len(names), name, witness))
        if excess:
            evidence.append(mean_evidence("closed_form", excess(ends), name, label))
    stuck = [each for each, changed in zip(names, moved, strict=True) if not changed]
    witness = f"{stuck[:1] and stuck[0]} never changed, from any of {len(before.T):,} starts"
    return evidence, finding("coverage", len(stuck), name, witness)


def against_mean(
    system: Target,
    name: str,
    schedule: Schedule,
    starts: np.ndarray,
    excess: Callable[[np.ndarray], np.ndarray],
    key: int,
) -> Iterator[Evidence]:
    """`excess` is a statistic less its exact mean, and lies in [-1, 1]."""
    for label, ends in outcomes(system, schedule, starts, key):
        yield mean_evidence("closed_form", excess(ends), name, label)


def mean_evidence(gate: str, values: np.ndarray, name: str, label: str) -> Evidence:
    """Against a mean of zero, for independent values in [-1, 1]."""
    errors = values.mean() / (values.std() / np.sqrt(len(values)) or 1.0)
    witness = f"{label} misses the exact mean by {errors:+.3g} standard errors"
    return Evidence(gate, betting.log_wealths(values[None])[0], 1, name, witness)


def addresses(system: Target, name: str, schedule: Schedule, passes: int, key: int) -> Finding:
    """Run a few passes on a source that records every draw."""
    ledger, team = Ledger(key), Team.of(1)
    chain = Chain(system.new_state(team), ledger.source, team)
    chain.state.assign(system.start("hot", 0, key + 1))
    repeated(briefly(schedule, 2).builder(system)(chain).move, passes).routine()
    reused, unclaimed = ledger.reused(), ledger.unclaimed()
    witness = f"of {len(ledger):,} draws, {reused:,} were reused and {unclaimed:,} unclaimed"
    return finding("addresses", reused + unclaimed, name, witness)
