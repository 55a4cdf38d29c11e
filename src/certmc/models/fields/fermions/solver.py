"""Conjugate gradients for (Q^2 + shift) x = b, for several shifts at once (Jegerlehner, 1996).

Every solve starts from zero, so its result depends on the links and on b alone. The recursive
residual only says when to look: a solve has converged when its true residual has.
"""

import math
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, offset, pointer_at
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.models.fields.fermions.dirac import Dirac, Operator, apply, assign, combine
from certmc.models.fields.fermions.stencils import ADD, ADVANCE, MIX

COUNTS = "solves", "solver_iterations", "matrix_applications", "solver_failures"
SOLVES, ITERATIONS, APPLICATIONS, FAILURES = range(len(COUNTS))
MOST_ITERATIONS = 10_000  # by default
_RESTARTS = 3
_ROUNDING = 4e-15  # times |x|, the residual of the double that is nearest to a solution


class Solver(NamedTuple):
    operator: Operator
    most_iterations: int
    counts: Pointer
    solutions: Pointer
    directions: Pointer
    room: Pointer  # the residual, Q p and Q^2 p
    ratios: Pointer  # by shift: its residual over the first one's, and the last change in that
    lanczos: Pointer  # by iteration of the latest solve: the diagonal, and the square beside it
    latest: Pointer  # that solve's iterations, before any restart

    @classmethod
    def of(cls, dirac: Dirac, shifts: int, most_iterations: int, counts: np.ndarray) -> "Solver":
        vectors = map(dirac.vectors, (shifts, shifts, 3))
        numbers = (aligned_zeros(2 * each, float) for each in (shifts, most_iterations))
        latest = aligned_zeros(1, np.int64)
        return cls(dirac.operator, most_iterations, counts, *vectors, *numbers, latest)  # type: ignore[call-arg]


class System(NamedTuple):
    solver: Solver
    shifts: Pointer  # ascending
    size: int  # their number
    tolerance: float  # of the residual's length, relative to that of b


@portable
def _iterate(system: System, first: int, end: int, goal: float, budget: int, noted: bool) -> int:
    """Add to some solutions what cancels the residual that is in `room`. Returns the iterations."""
    solver, operator, length = system.solver, system.solver.operator, system.solver.operator.length
    residual, once, twice = (
        solver.room,
        offset(solver.room, length),
        offset(solver.room, 2 * length),
    )
    leading, least, ratios = (
        offset(solver.directions, first * length),
        system.shifts[first],
        solver.ratios,
    )
    square = 0.0
    for shift in range(first, end):
        square = assign(operator, offset(solver.directions, shift * length), 1.0, residual)
        ratios[2 * shift] = ratios[2 * shift + 1] = 1.0
    direction_square, alpha, beta, done = square, 1.0, 0.0, 0
    while square > goal and done < budget:
        curvature = apply(operator, once, leading) + least * direction_square
        apply(operator, twice, once)
        memory, beside, alpha = beta / alpha, beta / (alpha * alpha), square / curvature
        if noted:
            solver.lanczos[2 * done] = 1.0 / alpha + memory - least
            solver.lanczos[2 * done + 1] = beside
        shifted = leading if least else twice  # which spares reading it
        before = square
        square = combine(operator, ADD, residual, -alpha, twice, -alpha * least, shifted)
        beta, done = square / before, done + 1
        for shift in range(end - 1, first - 1, -1):
            lag = system.shifts[shift] - least + memory * (1.0 - ratios[2 * shift + 1])
            change = ratios[2 * shift + 1] = 1.0 / (1.0 + alpha * lag)
            ratio = ratios[2 * shift] = ratios[2 * shift] * change
            x, p = (
                offset(solver.solutions, shift * length),
                offset(solver.directions, shift * length),
            )
            addresses = address_of(x), address_of(p), address_of(residual)
            numbers = alpha * change, ratio, beta * change * change
            direction_square = call(operator.combine, ADVANCE, *addresses, *numbers)
            if shift == end - 1 and ratio * ratio * square <= goal:
                end -= 1
    solver.counts[ITERATIONS] += done
    solver.counts[APPLICATIONS] += 2 * done
    return done


@routine
def refine(system: System, address: int) -> float:
    """Improve the solutions until their true residuals are small enough.

    Returns the largest of those, relative to b, or NaN if that cannot be reached.
    """
    solver, operator, length = system.solver, system.solver.operator, system.solver.operator.length
    source, residual = pointer_at(address, np.float64), solver.room
    once, twice = offset(residual, length), offset(residual, 2 * length)
    size, largest = math.sqrt(assign(operator, residual, 1.0, source)), 0.0
    spare = solver.most_iterations - solver.latest[0]
    for shift in range(system.size):
        x = offset(solver.solutions, shift * length)
        for restart in range(_RESTARTS + 1):
            floor = _ROUNDING * math.sqrt(assign(operator, twice, 1.0, x))
            apply(operator, once, x)
            apply(operator, twice, once)
            solver.counts[APPLICATIONS] += 2
            combine(operator, MIX, residual, 1.0, source, -system.shifts[shift], x)
            missed = math.sqrt(combine(operator, ADD, residual, -1.0, twice, 0.0, twice))
            allowed = max(system.tolerance * size, floor)
            if missed <= allowed < np.inf:
                break
            if restart == _RESTARTS or not (spare and missed < np.inf):
                solver.counts[FAILURES] += 1
                return np.nan
            spare -= _iterate(system, shift, shift + 1, 0.25 * allowed * allowed, spare, False)
        largest = max(largest, missed / size if size else 0.0)
    return largest


@routine
def iterate(system: System, address: int) -> float:
    """Solve from zero, for the b at this address, until the recursive residuals are small."""
    solver, operator, source = (
        system.solver,
        system.solver.operator,
        pointer_at(address, np.float64),
    )
    for shift in range(system.size):
        assign(operator, offset(solver.solutions, shift * operator.length), 0.0, source)
    goal = system.tolerance * system.tolerance * assign(operator, solver.room, 1.0, source)
    solver.latest[0] = _iterate(system, 0, system.size, goal, solver.most_iterations, True)
    solver.counts[SOLVES] += 1
    return 0.0


class _Solve(NamedTuple):
    iterate: Routine
    refine: Routine


@routine
def _solve(data: _Solve, address: int) -> float:
    call(data.iterate, address)
    residual: float = call(data.refine, address)
    return residual


def solve(system: System) -> Routine:
    """A routine of the address of b, which returns what `refine` does."""
    return _solve.bind(_Solve(iterate.bind(system), refine.bind(system)))


@portable
def ritz_value(solver: Solver, highest: bool) -> float:
    """The least or the greatest eigenvalue of Q^2 that the latest solve met, by Sturm's count.

    The true one lies beyond it, but then by too little to matter to that solve's b.
    """
    low, high, size = 1e-18, 1e4, solver.latest[0]
    for _ in range(32):
        middle, pivot, lower = math.sqrt(low * high), 1.0, 0
        for index in range(size):
            pivot = solver.lanczos[2 * index] - middle - solver.lanczos[2 * index + 1] / pivot
            lower += pivot < 0.0
        low, high = (low, middle) if lower >= (size if highest else 1) else (middle, high)
    return low if highest else high
