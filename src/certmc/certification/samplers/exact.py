"""The exact route: enumerate a step, confirm the enumeration, and judge its matrix."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from certmc.certification import exact_level, markov
from certmc.certification.certificate import Check, Finding, finding, judge
from certmc.certification.samplers import limit, memory, replays, tree
from certmc.certification.samplers.player import Path, Player, Step
from certmc.certification.samplers.result import SamplerCertificate
from certmc.certification.samplers.run import Halt, probability
from certmc.certification.samplers.states import STATISTICAL, Space, fresh, number_of
from certmc.errors import InputError

_ROUNDING = 2.0**-51  # of a chance that the step has computed
_COARSE, _MOST_ROUNDING = 1e-10, 0.1
_LIMIT_TOLERANCE = 1e-10
_GAP_STATES = 1024  # past them, the eigenvalues would take longer than all else


def _step_check(checks: str, likely_cause: str) -> Check:
    return Check(
        stage="invariance", threshold=0, checks=checks, likely_cause=likely_cause, mandatory=True
    )


CHECKS = {
    "randomness": _step_check(
        "sources of randomness other than rng", "a hidden source. Draw everything from rng"
    ),
    "memory": _step_check(
        "that the step depends on its state and its draws alone",
        "adaptation, a cache or a counter. Freeze it, or make it part of the state",
    ),
    "support": _step_check(
        "paths that end in no listed state",
        "a move across a boundary, a list of states that lacks some, or no new state returned",
    ),
    "stationarity": exact_level.CHECKS["stationarity"].replace(checks="|(pi K)_j / pi_j - 1|"),
    "detailed_balance": exact_level.CHECKS["detailed_balance"].replace(
        checks="relative |pi_i K_ij - pi_j K_ji|"
    ),
    "coverage": exact_level.CHECKS["coverage"].replace(
        checks="communicating classes",
        likely_cause="the moves conserve something, or a sweep in fixed order accepts every tie",
    ),
    "aperiodicity": exact_level.CHECKS["aperiodicity"].replace(
        likely_cause="every move is accepted. Let the step sometimes stay where it is"
    ),
}


class _Enumerated(NamedTuple):
    rows: list[tree.Row]
    matrix: np.ndarray
    rounding: np.ndarray  # how far each entry could be moved by the step's own rounding
    inferences: list[str]  # each makes the result less than a proof


def certify(
    step: Step,
    space: Space,
    checks: Mapping[str, Check],
    observables: Mapping[str, Callable[[Any], float]],
    max_paths: int,
) -> SamplerCertificate:
    values = {"log_weight": space.log_weights} | {
        name: np.array([number_of(function, each, name) for each in space.states])
        for name, function in observables.items()
    }
    if wrong := [name for name, each in values.items() if not np.isfinite(each).all()]:
        raise InputError(f"the observable {wrong[0]} is not finite in every state")
    first, halted = memory.Snapshot(step), None
    try:
        found = _enumerated(step, space, max_paths)
    except Halt as halt:
        halted = halt
    halted = _hidden(first) or halted
    if halted is None:
        return _judged(space, found, checks, values)
    if halted.trouble == "too large":
        raise InputError(f"cannot enumerate the step: {halted}. {STATISTICAL}")
    return _halted(halted, checks, [each.name for each in first.changed().values()])


def _hidden(since: memory.Snapshot) -> Halt | None:
    sources = " and ".join(since.hidden_sources())
    return Halt("randomness", f"the step draws from {sources}") if sources else None


def _enumerated(step: Step, space: Space, budget: int) -> _Enumerated:
    player = Player(step, space, _works_in_place(step, space), eager=False)
    try:
        return _confirmed(player, budget)
    except replays.UnfaithfulError:
        reason = None
    except Halt as halt:
        if halt.trouble != "joined":
            raise
        reason = str(halt)
    try:  # with plain floats throughout
        return _confirmed(Player(step, space, player.in_place, eager=True), budget)
    except Halt as halt:
        if reason and halt.trouble in ("unenumerable", "too large"):
            raise Halt("unenumerable", reason) from None
        raise


def _works_in_place(step: Step, space: Space) -> bool:
    """Whether it never returns anything. One that only forgets to, in some branch, is at fault."""
    rng = np.random.default_rng(0)
    try:
        rows = rng.integers(len(space), size=32)
        return all(step(fresh(space.states[row]), rng) is None for row in rows)
    except Exception:
        return False  # the enumeration meets the same error, and reports it


def _confirmed(player: Player, budget: int) -> _Enumerated:
    with memory.without_entropy() as watched, player.generator.sealed():
        try:
            rows = tree.rows(player, budget)
        except tree.StrayError as stray:
            raise _stray(player, stray.row, stray.path) from None
        except Halt:
            with watched():  # a new generator in each call would explain it
                replays.a_few(player)
            raise
        settled = memory.Snapshot(player.step)  # what is filled once, as a table is, is no memory
        with watched():
            replays.every_path(player, rows)
        replays.as_a_chain(player, rows)
    matrix, rounding = _matrices(rows)
    replays.with_numpy(player, matrix)
    if hidden := _hidden(settled):  # a generator that the first call made
        raise hidden
    unwatched: list[str] = []
    if settled.changed():
        with memory.spying(player, settled) as (plant, unwatched):
            replays.every_path(player, rows, plant)
    return _Enumerated(rows, matrix, rounding, [*_inferences(rows, unwatched)])


def _stray(player: Player, row: int, path: Path) -> BaseException:
    again = replays.with_floats(player, fresh(player.space.states[row]), path, lambda: 0.5)
    if again is None or not isinstance(again.outcome, str):
        return player.forgetful(row) if player.eager else replays.UnfaithfulError()
    known = not any(fork.cell for fork in path.forks)
    chance = f", on a path of probability {probability(path.forks):.3g}," * known or ","
    return Halt("support", f"from {player.space.show(row)}{chance} the step {again.outcome}")


def _inferences(rows: list[tree.Row], unwatched: list[str]) -> Iterator[str]:
    if any(fork.cell for row in rows for path in row.paths for fork in path.forks):
        yield (
            "a uniform became a plain float, as in math.log(u), so its branches were found by "
            "bisection (np.log keeps it exact)"
        )
    if any(row.inferred for row in rows):
        yield "the later rounds of a rejection loop were seen to repeat its first, and were summed"
    if unwatched:
        yield f"the step changes `{unwatched[0]}`, though no replay depended on that"


def _matrices(rows: list[tree.Row]) -> tuple[np.ndarray, np.ndarray]:
    matrix, rounding = np.zeros((2, len(rows), len(rows)))
    for number, row in enumerate(rows):
        terms: dict[int, list[float]] = {}
        for path, weight in zip(row.paths, row.weights, strict=True):
            terms.setdefault(int(path.outcome), []).append(weight)
            rounding[number, int(path.outcome)] += weight * _rounding(path)
        matrix[number, list(terms)] = [math.fsum(each) for each in terms.values()]
    return matrix, rounding


def _rounding(path: Path) -> float:
    """The relative error in a path's probability that a right step in doubles could have.

    A small chance that came of a subtraction from 1 has lost most of its digits.
    """

    def error(chance: float) -> float:
        return _ROUNDING * (1 if (chance * 2**53).is_integer() else chance) * (0 < chance < 1)

    total = sum((error(low) + error(high)) / (high - low) for low, high in replays.intervals(path))
    total += sum(error(fork.chance) / fork.chance for fork in path.forks if fork.drawn)
    return min(total, _MOST_ROUNDING)


def _halted(halt: Halt, checks: Mapping[str, Check], changed: list[str]) -> SamplerCertificate:
    reason, findings = str(halt), []
    if halt.trouble == "unenumerable":
        why = f"the step cannot be enumerated: {reason}. Test it with mc.certify(step, draw=...)"
    else:
        if halt.trouble == "memory" and changed and "`" not in reason:
            reason += f"; it changes {', '.join(f'`{each}`' for each in changed[:3])}"
        why = f"{halt.trouble} failed first"
        findings.append(finding(halt.trouble, 1, "the listed states", reason))
    gates = judge({name: each.replace(if_unused=why) for name, each in checks.items()}, findings)
    return SamplerCertificate(claim="nothing enumerated", gates=gates, method="none")


def _judged(
    space: Space, found: _Enumerated, checks: Mapping[str, Check], values: dict[str, np.ndarray]
) -> SamplerCertificate:
    matrix, name = found.matrix, f"{len(space):,} states"
    converged = limit.limit_of(matrix, space.law)
    invariance, allowed = _invariance(space, found, converged, name)
    findings = [finding(gate, 0, name, "") for gate in ("randomness", "memory", "support")]
    findings += [*invariance, *exact_level.coverage(matrix, space.show, name)]
    asked = [each for each in findings if checks[each.gate].mandatory]
    paths = sum(len(row.paths) for row in found.rows)
    unexplored = max(row.unexplored + row.inferred for row in found.rows)
    claim = f"exact on {name}, over {paths:,} paths"
    inferences = found.inferences + ["its chances round coarsely"] * (allowed > _COARSE)
    if inferences:
        claim = f"numerical, not proved, on {name}: {'; '.join(inferences)}"
    if unexplored:
        claim += f"; a probability of at most {unexplored:.2g} a step lies on paths not run"
    if allowed:
        claim += f"; to within {allowed:.1g}, the rounding of the step's own chances and weights"
    if not checks["coverage"].mandatory:
        claim += "; invariance alone"
    law = np.zeros(len(space.listed))
    law[space.places] = converged.law
    certificate = SamplerCertificate(
        claim=claim,
        gates=judge(checks, asked),
        method="numerical" if inferences else "exact",
        paths=paths,
        unexplored=unexplored,
        stationary_law=tuple(law.tolist()),
        biases=limit.biases(space, converged.law, values),
    )
    if certificate.passed:
        gap = markov.spectral_gap(matrix) if len(space) <= _GAP_STATES else None
        return certificate.replace(spectral_gap=gap)
    notes = [f"This result is {claim}."] * bool(inferences)
    if "fail" in (certificate.gates[gate].status for gate in ("stationarity", "coverage")):
        notes += limit.described(space, converged, values)
        if converged.start is None and abs(converged.law - space.law).sum() < 1e-13:
            notes.append(
                "Only very rare states are wrong. If a chance rounds to 1, its other outcome "
                "never comes: certify at a higher temperature, or draw the rarer outcome."
            )
    return certificate.replace(notes=notes)


def _invariance(
    space: Space, found: _Enumerated, converged: limit.Limit, name: str
) -> tuple[list[Finding], float]:
    """The findings, and how much rounding had to be allowed for."""
    law, matrix, tolerance = space.law, found.matrix, exact_level.TOLERANCE
    flows, of_weights = law[:, None] * matrix, 4 * _ROUNDING * abs(space.log_weights).max()
    residuals = markov.stationarity_residuals(matrix, law)
    allowance = np.where(residuals > tolerance, law @ found.rounding / law + of_weights, 0)
    errors = np.maximum(residuals - allowance, 0)
    errors += law @ [row.unexplored for row in found.rows] / law
    state = int(errors.argmax())
    change = f"changes the probability of {space.show(state)} by {residuals[state]:.3g} of itself"
    of_entries = np.divide(found.rounding, matrix, where=matrix > 0, out=np.zeros_like(matrix))
    if errors[state] <= tolerance and converged.law.all():
        # Across a bottleneck, a wrong flow is too small to show in one step, yet it sets the limit.
        gaps = abs(converged.law / law - 1)
        if gaps.max() > _LIMIT_TOLERANCE + 2 * of_entries.max(axis=1).sum() + of_weights:
            errors, state = gaps, int(gaps.argmax())
            change = f"slowly moves P({space.show(state)}) by {gaps[state]:.3g} of itself"
    other = int(abs(flows[:, state] - flows[state]).argmax())
    witness = f"the step {change}; {_pair(space, flows, other, state)}"
    imbalances = markov.balance_residuals(matrix, law)
    imbalances -= (imbalances > tolerance) * (of_entries + of_entries.T + of_weights)
    pair = divmod(int(imbalances.argmax()), len(law))
    findings = [
        finding("stationarity", errors[state], name, witness),
        finding("detailed_balance", max(imbalances.max(), 0), name, _pair(space, flows, *pair)),
    ]
    return findings, float(allowance.max())


def _pair(space: Space, flows: np.ndarray, first: int, second: int) -> str:
    there, back = flows[first, second], flows[second, first]
    digits = int(np.clip(3 - np.log10(abs(there - back) / (max(there, back) or 1) + 1e-16), 4, 16))
    return (
        f"the flow from {space.show(first)} to {space.show(second)} is {there:.{digits}g}, "
        f"and back is {back:.{digits}g}"
    )
