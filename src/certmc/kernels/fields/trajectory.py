"""One trajectory of hybrid Monte Carlo (Duane, Kennedy, Pendleton and Roweth, 1987).

Fresh momenta are an exact draw. The integrator, followed by a flip of the momenta, is an involution
that keeps the measure, so the Metropolis test on H makes the move reversible. After a rejection the
field is as it was, bit for bit.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import copy_bytes, rarely
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned
from certmc.compute.reals import read, where, write, zero_lanes
from certmc.compute.routine import Pointer, Routine, call, portable, present, routine
from certmc.compute.team import Team, launch
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS, decide
from certmc.kernels.base import Chain, Move
from certmc.kernels.fields.update import field_state
from certmc.lattices.tiling import EVERY_LANE
from certmc.models.fields.state import CHUNK, FieldState, Tiled
from certmc.rng.continuous import Addresses, normal_pair, uniform_pair
from certmc.rng.draws import Source, bernoulli, claim, next_address

RECORDS = "dH", "exp_minus_dH", "reversal"
OWN_COUNTS: tuple[str, ...] = (
    "force_evaluations",
    "action_evaluations",
    "reversal_checks",
    "reversal_outliers",
)
FORCES, ACTIONS, REVERSALS, OUTLIERS = range(counts.OWN, counts.OWN + len(OWN_COUNTS))
REVERSAL_TOLERANCE = 1e-8
REVERSAL_CHANCE = 1 / 64  # that an accepted trajectory is also run backwards
_DRAWN = 32  # pairs of normals at once


class _Normals(NamedTuple):
    source: Source
    field: Tiled
    size: int  # real numbers in a tile


@routine
def _draw_chunks(data: _Normals, first: int, end: int, base: int) -> float:
    reals, size, like = data.field.reals, data.size, zero_lanes(WIDTH)
    for place in range(first * CHUNK * size, end * CHUNK * size, 2 * _DRAWN):
        at = Addresses(data.source, base + place // 2, _DRAWN, zero_lanes(_DRAWN))
        left, right = normal_pair(at, 0)
        write(reals, place, left)
        write(reals, place + _DRAWN, right)
    for tile in range(first * CHUNK, min(end * CHUNK, data.field.tiles)):
        if data.field.masks[tile] != EVERY_LANE:
            for place in range(tile * size, (tile + 1) * size, WIDTH):
                write(reals, place, where(data.field.masks[tile], read(reals, place, like), 0.0))
    return 0.0


class _Draw(NamedTuple):
    source: Source
    team: Team
    work: Routine
    chunks: int
    grain: int
    span: int


@routine
def _draw(data: _Draw) -> float:
    launch(data.team, data.work, 0, data.chunks, data.grain, claim(data.source, data.span))
    return 0.0


def normals(chain: Chain, field: Tiled) -> Routine:
    """A routine that fills whole chunks of tiles with standard normals, and idle lanes with 0."""
    state, chunks = field_state(chain), -(-field.tiles // CHUNK)
    size = field.reals.size // (chunks * CHUNK)
    work = _draw_chunks.bind(_Normals(chain.source, field, size))
    span = field.reals.size // 2
    return _draw.bind(_Draw(chain.source, chain.team, work, chunks, state.grain, span))


class Undo(NamedTuple):
    field: Pointer
    copy: Pointer
    size: int  # in doubles

    @classmethod
    def of(cls, state: FieldState) -> "Undo":
        return cls(state.field.reals, state.spare.reals, state.field.reals.size)


@portable
def remember(undo: Undo) -> None:
    copy_bytes(undo.copy, undo.field, 8 * undo.size)


@portable
def settle(undo: Undo, source: Source, tally: Pointer, change: float) -> bool:
    """Keep the field, or put it back, by the test on the change in minus the log weight."""
    finite = abs(change) < np.inf
    accepted = decide(source, -change if finite else -np.inf, 0.0, METROPOLIS)
    if not accepted:
        copy_bytes(undo.field, undo.copy, 8 * undo.size)
    tally[counts.PROPOSALS] += 1
    tally[counts.ACCEPTED] += accepted
    tally[counts.NOT_FINITE] += not finite
    return accepted


class Parts(NamedTuple):
    """All that tells one kind of trajectory from another."""

    auxiliary: (
        Routine | None
    )  # draws any further fields that the action holds, such as pseudofermions
    action: Routine  # may return NaN, to have the trajectory rejected
    kinetic: Routine
    integrate: Routine  # (steps, their size)
    strictness: float  # multiplies dH in the test; 1, but for the first draws of warm-up
    records: np.ndarray  # further series, which the action leaves there


class Timing(NamedTuple):
    steps: int
    length: float
    jitter: float
    kicks: int  # for each step
    further_kicks: int
    kick_work: int


class _Trajectory(NamedTuple):
    parts: Parts
    timing: Timing
    momenta: Routine
    undo: Undo
    expose: Routine
    adopt: Routine
    source: Source
    counts: Pointer
    records: Pointer


@routine
def _trajectory(data: _Trajectory) -> float:
    parts, timing, source = data.parts, data.timing, data.source
    uniform = uniform_pair(Addresses(source, next_address(source), 1, 0.0), 0)[0]
    stretch = 1.0 + timing.jitter * (2.0 * uniform - 1.0)
    steps = max(1, int(timing.steps * stretch + 0.5))
    step = timing.length * stretch / steps
    remember(data.undo)
    call(data.momenta)
    if present(parts.auxiliary):
        call(parts.auxiliary)
    kinetic, action = call(parts.kinetic), call(parts.action)
    _follow(data, steps, step)
    change = (call(parts.kinetic) - kinetic) + (call(parts.action) - action)
    change = change if abs(change) < np.inf else np.inf
    data.records[0], data.records[1] = change, _exponential(-change)
    data.counts[ACTIONS] += 2
    accepted = settle(data.undo, source, data.counts, change * parts.strictness)
    if rarely(bernoulli(source, REVERSAL_CHANCE) & accepted):
        _check_reversal(data, steps, step)
    return 0.0


@portable
def _exponential(exponent: float) -> float:
    smaller = decay(-abs(exponent))
    return 1.0 / smaller if exponent > 0.0 else smaller


@portable
def _follow(data: _Trajectory, steps: int, step: float) -> None:
    call(data.parts.integrate, steps, step)
    kicks = steps * data.timing.kicks + data.timing.further_kicks
    data.counts[FORCES] += kicks
    data.counts[counts.WORK] += counts.CALL_WORK + (kicks + 4) * data.timing.kick_work


@portable
def _check_reversal(data: _Trajectory, steps: int, step: float) -> None:
    """Measure how far from the start the way back ends. Meanwhile, `values` keeps the end."""
    call(data.expose)
    _follow(data, steps, -step)
    undo, largest = data.undo, 0.0
    for index in range(undo.size):
        gap = abs(undo.field[index] - undo.copy[index]) / max(1.0, abs(undo.copy[index]))
        largest = max(largest, gap if gap < np.inf else np.inf)
    call(data.adopt)
    data.records[2] = largest
    data.counts[REVERSALS] += 1
    data.counts[OUTLIERS] += largest > REVERSAL_TOLERANCE


def trajectory(chain: Chain, parts: Parts, timing: Timing, tally: np.ndarray) -> Move:
    state, records = field_state(chain), aligned(np.full(len(RECORDS), np.nan))
    moving = normals(chain, state.momenta), Undo.of(state), state.expose, state.adopt
    bound = _trajectory.bind(_Trajectory(parts, timing, *moving, chain.source, tally, records))
    further = [Move(parts.action, records=parts.records)] * bool(parts.records.size)
    return Move(bound, tally, tuple(further), records=records)
