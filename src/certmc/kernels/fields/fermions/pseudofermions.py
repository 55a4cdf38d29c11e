"""The determinant as Gaussian fields: their draw, their action and their force.

A solve that fails makes every action NaN until the next draw, so the move is rejected. The way back
passes through the same solves, which keeps that symmetric.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from certmc.compute.intrinsics import address_of, offset
from certmc.compute.memory import aligned
from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, portable, routine
from certmc.kernels import counts
from certmc.kernels.base import Chain
from certmc.kernels.fields import trajectory
from certmc.kernels.fields.fermions.settings import Solving
from certmc.kernels.fields.update import field_state
from certmc.models.fields.fermions import solver as solving
from certmc.models.fields.fermions.dirac import Dirac, application_work, apply, assign, combine
from certmc.models.fields.fermions.solver import APPLICATIONS, Solver, System, ritz_value
from certmc.models.fields.fermions.stencils import ADD, DOT, TURN
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.state import Tiled

OWN_COUNTS = (*trajectory.OWN_COUNTS, *solving.COUNTS, "interval_excursions")
_SOLVER = counts.OWN + len(trajectory.OWN_COUNTS)
FAILURES, EXCURSIONS = _SOLVER + solving.FAILURES, _SOLVER + len(solving.COUNTS)
RECORDS = "residual", "lowest_eigenvalue", "highest_eigenvalue"  # the last two, of an odd flavour

Role: TypeAlias = Literal["draw", "action", "force"]
Solves: TypeAlias = Callable[[System, Role], Routine]


class _Shared(NamedTuple):
    solver: Solver
    tally: Pointer
    work: int  # of one application
    records: Pointer
    status: Pointer  # 0, or NaN once a solve has failed
    room: Pointer  # two vectors


class _Term(NamedTuple):
    shared: _Shared
    field: Pointer
    solve: Routine
    size: int  # the shifts that it solves for
    numbers: Pointer  # as the role needs
    helper: Routine | None


@portable
def _solved(term: _Term, source: Pointer) -> float:
    shared = term.shared
    if shared.status[0] != 0.0:
        return np.nan
    before = shared.solver.counts[APPLICATIONS]
    residual: float = call(term.solve, address_of(source))
    shared.tally[counts.WORK] += (shared.solver.counts[APPLICATIONS] - before) * shared.work
    shared.status[0] = 0.0 * residual
    return residual


@portable
def _solution(term: _Term, shift: int) -> Pointer:
    return offset(term.shared.solver.solutions, shift * term.shared.solver.operator.length)


@routine
def _draw(term: _Term) -> float:
    """Returns the action that the field must have."""
    operator, noise, rows = term.shared.solver.operator, term.shared.room, term.numbers
    turned = offset(noise, operator.length)
    call(term.helper)
    action = assign(operator, noise, math.sqrt(0.5), noise)
    assign(operator, term.field, rows[0], noise)
    assign(operator, turned, rows[1], noise)
    if term.size and _solved(term, noise) >= 0.0:
        for shift in range(term.size):
            x = _solution(term, shift)
            combine(operator, ADD, term.field, rows[2 * shift + 2], x, 0.0, x)
            combine(operator, ADD, turned, rows[2 * shift + 3], x, 0.0, x)
    apply(operator, noise, turned)
    combine(operator, TURN, term.field, 1.0, noise, 0.0, noise)
    return action


@routine
def _action(term: _Term) -> float:
    """The numbers are an interval for the spectrum or zeros, a constant, and the residues."""
    shared, field, numbers = term.shared, term.field, term.numbers
    operator, records, residual = shared.solver.operator, shared.records, _solved(term, field)
    if not residual >= 0.0:
        return np.nan
    records[0] = records[0] if records[0] > residual else residual
    if numbers[1] and shared.solver.latest[0]:
        lowest, highest = ritz_value(shared.solver, False), ritz_value(shared.solver, True)
        shared.tally[EXCURSIONS] += (lowest < numbers[0]) | (highest > numbers[1])
        records[1] = records[1] if records[1] < lowest else lowest
        records[2] = records[2] if records[2] > highest else highest
    action = numbers[2] * combine(operator, DOT, field, 0.0, field, 0.0, field)
    for shift in range(term.size):
        overlap = combine(operator, DOT, field, 0.0, field, 0.0, _solution(term, shift))
        action += numbers[3 + shift] * overlap
    return float(action)


@routine
def _kick(term: _Term, step: float) -> float:
    if _solved(term, term.field) >= 0.0:
        for shift in range(term.size):
            call(term.helper, address_of(_solution(term, shift)), step * term.numbers[shift])
    return 0.0


class _Sum(NamedTuple):
    parts: Pointer
    size: int
    tally: Pointer
    evaluations: int  # of the true action, or of its force
    cleared: Pointer


@routine
def _sum(data: _Sum) -> float:
    data.cleared[0], result = 0.0, 0.0
    data.tally[counts.TRUE_EVALUATIONS] += data.evaluations
    for index in range(data.size):
        result += call(pick(data.parts, index))
    return result


@routine
def _kick_all(data: _Sum, step: float) -> float:
    data.tally[counts.TRUE_EVALUATIONS] += data.evaluations
    for index in range(data.size):
        call(pick(data.parts, index), step)
    return 0.0


def summed(
    parts: Sequence[Routine],
    tally: np.ndarray,
    true: bool = False,
    cleared: np.ndarray | None = None,
) -> Routine:
    place = np.zeros(1) if cleared is None else cleared
    return keeping(_sum.bind(_Sum(handles([*parts]), len(parts), tally, true, place)), parts)


def together(kicks: Sequence[Routine], tally: np.ndarray, true: bool = False) -> Routine:
    data = _Sum(handles([*kicks]), len(kicks), tally, true, np.zeros(1))
    return keeping(_kick_all.bind(data), kicks)


class _Load(NamedTuple):
    load: Routine


@routine
def _load_for_kick(data: _Load, _step: float) -> float:
    call(data.load)
    return 0.0


class Pseudofermions:
    """One chain's. `groups` numbers them, from the lightest to the heaviest."""

    def __init__(
        self, model: Gauge, chain: Chain, tally: np.ndarray, settings: Solving, solves: Solves
    ) -> None:
        assert model.fermions and settings.max_iterations
        self.dirac = dirac = Dirac(field_state(chain), model.group, model.fermions.kappa)
        self._settings, self._solves, self._tally = settings, solves, tally
        groups = settings.ratios(model)
        self.ratios = [each for group in groups for each in group]
        numbers = iter(range(len(self.ratios)))
        self.groups = [[next(numbers) for _ in group] for group in groups]
        self.fields = dirac.vectors(len(self.ratios))
        shifts = max(len(each.poles) for each in self.ratios)
        self.solver = Solver.of(dirac, shifts, settings.max_iterations, tally[_SOLVER:])
        self.records = aligned(np.full(len(RECORDS), np.nan))
        self.series = self.records[: None if settings.rational else 1]  # those that it fills
        work, status = application_work(model.lattice.shape, model.colours), aligned(np.zeros(1))
        self._shared = _Shared(self.solver, tally, work, self.records, status, dirac.vectors(2))
        masks = np.full(dirac.cosets.tiles, (1 << dirac.cosets.lanes) - 1, np.uint8)
        noise = trajectory.normals(chain, Tiled(self._shared.room[0], len(masks), masks))
        draws = [
            _draw.bind(self._term(number, "draw", each.zeros, each.root(), noise))
            for number, each in enumerate(self.ratios)
        ]
        self.draw = summed([dirac.load, *draws], tally, cleared=status)

    def _term(
        self,
        number: int,
        role: Role,
        shifts: Sequence[float] | np.ndarray,
        numbers: np.ndarray,
        helper: Routine | None = None,
    ) -> _Term:
        tolerance = self._settings.force_tolerance if role == "force" else self._settings.tolerance
        assert tolerance
        system = System(self.solver, np.array(shifts, float), len(shifts), float(tolerance))
        solve = self._solves(system, role)
        return _Term(self._shared, self.fields[number], solve, len(shifts), numbers, helper)

    def action(self, mass: float = 0.0) -> Routine:
        """With a mass, of the same fields with Q^2 + mass^2 in place of Q^2."""
        rational, parts = self._settings.rational, [self.dirac.load]
        for number, ratio in enumerate(self.ratios):
            interval = rational and ratio == rational.ratio and rational.interval
            numbers = np.hstack([interval or (0.0, 0.0), *ratio.fractions()])
            shifts = np.add(ratio.poles, mass**2)
            parts.append(_action.bind(self._term(number, "action", shifts, numbers)))
        return summed(parts, self._tally, true=not mass)

    def kick(self, numbers: Sequence[int], mass: float = 0.0) -> Routine:
        parts = [_load_for_kick.bind(_Load(self.dirac.load))]
        for number in numbers:
            ratio, force = self.ratios[number], self.dirac.force
            shifts, residues = np.add(ratio.poles, mass**2), ratio.fractions()[1]
            parts.append(_kick.bind(self._term(number, "force", shifts, residues, force)))
        return together(parts, self._tally, true=not mass and 0 in numbers)
