"""The exact gates: on small systems with the user's couplings, by enumerating the kernel."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from certmc.certification import markov
from certmc.certification.certificate import Check, Finding, finding
from certmc.certification.matrices import Matrices, TooManyPathsError, enumerate_schedule
from certmc.exact.enumeration import Enumeration
from certmc.kernels.kawasaki import COMPOSITION
from certmc.kernels.schedule import Schedule
from certmc.models.discrete import DiscreteModel
from certmc.rng.tape import Fault

TOLERANCE = 1e-12
_SITES = 6
_PATH_BUDGET = 2_000_000  # for each system
_LOG_WEIGHT_SPAN = 500.0  # the most that double precision can follow with room to spare
_TOO_LARGE = "no system small enough to enumerate holds a term"

CHECKS = {
    "addresses": Check(
        stage="invariance",
        threshold=0,
        checks="every uniform is claimed, and used at most once",
        likely_cause="a second pass that replays the first one's addresses",
        mandatory=True,
        if_unused=_TOO_LARGE,
    ),
    "row_sums": Check(
        stage="invariance",
        threshold=TOLERANCE,
        checks="each row sums to 1, and no entry is negative",
        likely_cause="a chance outside its range",
        mandatory=True,
        if_unused=_TOO_LARGE,
    ),
    "stationarity": Check(
        stage="invariance",
        threshold=TOLERANCE,
        checks="|(pi K)_j / pi_j - 1|, for each kernel and for the whole pass",
        likely_cause="a term, a sign or a proposal ratio is missing from the acceptance",
        mandatory=True,
        if_unused=_TOO_LARGE,
    ),
    "detailed_balance": Check(
        stage="invariance",
        threshold=TOLERANCE,
        checks="relative |pi_i K_ij - pi_j K_ji|, for kernels that claim it",
        likely_cause="updates in a fixed order, or a wrong acceptance",
        if_unused="no kernel claims to be reversible",
    ),
    "coverage": Check(
        stage="coverage",
        threshold=1,
        checks="communicating classes, within a conserved sector",
        likely_cause="some states cannot be reached. Add a metropolis or heat_bath kernel",
        mandatory=True,
    ),
    "aperiodicity": Check(
        stage="coverage",
        threshold=1,
        checks="the period",
        likely_cause="every move is accepted. Add a metropolis or heat_bath kernel",
        mandatory=True,
        if_unused="there is no single class to have a period",
    ),
}
_FAULTS = {
    Fault.NONE: "no fault",
    Fault.REUSED: "an address was used twice",
    Fault.UNCLAIMED: "an address was used without being claimed",
    Fault.MISMATCHED: "a draw's digits or threshold were not those of its address and chance",
    Fault.TOO_DEEP: "a path took more draws than the tape holds",
}


class ExactLevel(NamedTuple):
    findings: list[Finding]
    claim: str
    spectral_gap: float | None


def run(model: DiscreteModel, schedule: Schedule) -> ExactLevel:
    """Enumerate the largest systems that fit the path budget."""
    for size in range(_SITES, 0, -1):
        systems = model.small_systems(size)
        try:
            results = [_examine(each, schedule.shrunk(each)) for each in systems.models]
        except TooManyPathsError:
            continue
        omitted = f" (too large to enumerate: {', '.join(systems.omitted)})" * bool(systems.omitted)
        claim = f"exact on {'; '.join(each.claim for each in results)}{omitted}"
        gap = min(each.spectral_gap or 0.0 for each in results)
        return ExactLevel([found for each in results for found in each.findings], claim, gap)
    return ExactLevel([], "nothing enumerated", None)


def _examine(system: DiscreteModel, schedule: Schedule) -> ExactLevel:
    exact, caveat = Enumeration(system), ""
    span = max(float(np.ptp(exact.log_weights)), system.rounding_span)
    if span > _LOG_WEIGHT_SPAN:
        beta = system.inverse_temperature * _LOG_WEIGHT_SPAN / span
        system = system.variant(temperature=None, beta=beta)
        limit = "lose digits" if system.rounding_span else "underflow"
        exact, caveat = Enumeration(system), f", at beta={beta:.4g} since colder weights {limit}"
    matrices = enumerate_schedule(system, schedule, _PATH_BUDGET)
    name = f"{system.system_name}{caveat}"
    findings = [
        finding("addresses", matrices.fault != Fault.NONE, name, _FAULTS[matrices.fault]),
        *_invariance(exact, schedule, matrices, name),
        *_coverage(exact, schedule, matrices.whole, name),
    ]
    return ExactLevel(findings, name, markov.spectral_gap(matrices.whole))


def _invariance(
    exact: Enumeration, schedule: Schedule, matrices: Matrices, name: str
) -> Iterator[Finding]:
    law = exact.probabilities
    subjects = [
        (kernel.label(), matrix, kernel.contract(exact.model).reversible)
        for kernel, matrix in zip(schedule.kernels, matrices.components, strict=True)
    ]
    for label, matrix, reversible in [*subjects, ("the whole pass", matrices.whole, False)]:
        errors = np.maximum(np.abs(matrix.sum(axis=1) - 1), -matrix.min(axis=1))
        worst = int(errors.argmax())
        yield finding("row_sums", errors[worst], name, f"{label}, from {_show(exact, worst)}")
        errors = markov.stationarity_residuals(matrix, law)
        worst = int(errors.argmax())
        state = _show(exact, worst)
        witness = f"{label} changes the probability of {state} by {errors[worst]:.3g} of itself"
        yield finding("stationarity", errors[worst], name, witness)
        if reversible:
            errors = markov.balance_residuals(matrix, law)
            first, second = (_show(exact, each) for each in divmod(int(errors.argmax()), len(law)))
            yield finding("detailed_balance", errors.max(), name, f"{label}, {first} and {second}")


def _coverage(
    exact: Enumeration, schedule: Schedule, matrix: np.ndarray, name: str
) -> Iterator[Finding]:
    quantities = exact.measured | {COMPOSITION: np.sort(exact.states, axis=1)}
    conserved = [quantities[each].round(12) for each in sorted(schedule.conserves(exact.model))]
    labels = np.column_stack([np.zeros(len(matrix)), *conserved])
    sectors = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    for sector in range(sectors.max() + 1):
        states = np.flatnonzero(sectors == sector)
        within = matrix[np.ix_(states, states)]
        yield from coverage(within, lambda each: _show(exact, states[each]), name)  # noqa: B023


def coverage(matrix: np.ndarray, show: Callable[[int], str], name: str) -> Iterator[Finding]:
    classes = np.unique(markov.communicating_classes(matrix))
    first, last = show(classes[0]), show(classes[-1])
    witness = f"{len(classes)} classes; {first} and {last} do not communicate"
    yield finding("coverage", len(classes), name, witness)
    if len(classes) == 1:
        period = markov.period(matrix)
        yield finding("aperiodicity", period, name, f"the chain has period {period}")


def _show(exact: Enumeration, state: int) -> str:
    return f"({', '.join(f'{value:+g}' for value in exact.configurations[state].ravel())})"
