"""The statistical route: short chains from exact starts, until a drift shows or none can hide.

If the step is invariant, every state of such a chain has the target's law, however slowly it mixes.
So a statistic's mean along the chain, less its value at the start or at fresh draws, has mean zero.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from certmc.certification import betting, statistical_level
from certmc.certification.certificate import Check, finding, judge
from certmc.certification.samplers import memory
from certmc.certification.samplers.battery import Battery, Reader
from certmc.certification.samplers.player import Step
from certmc.certification.samplers.result import SamplerCertificate
from certmc.certification.samplers.states import fresh, show
from certmc.errors import InputError

Draw = Callable[[np.random.Generator], Any]

_PILOT, _PILOT_STEPS, _PILOT_VALUES = 2_000, 300, 1 << 23
_CALLS, _FEWEST_STEPS, _MOST_STEPS = 8_000_000, 4_000, 600_000
_FEWEST_CHAINS, _LONGEST_CHAIN, _RELAXATIONS = 2_000, 128, 5
_BATCH_VALUES = 1 << 21
_POWER = 2.3  # standard errors to spare, so that a bias of the resolution shows 99 times in 100
_BLIND = 3.0  # standard deviations

CHECKS = {
    "stationarity": statistical_level.CHECKS["stationarity"].replace(
        checks="that no statistic drifts, as -log10 of a bound on the corrected p-value"
    ),
    "coverage": statistical_level.CHECKS["coverage"].replace(
        checks="statistics that vary under the target, and that no step ever changed",
        likely_cause="the moves conserve it, or cannot cross between modes",
    ),
}


def advanced(step: Step, state: Any, rng: np.random.Generator) -> Any:
    result = step(state, rng)
    return state if result is None else result


def affordable_steps(step: Step, state: Any, size: int, rng: np.random.Generator) -> int:
    """Some ten seconds' worth at most, from counted calls, so that no clock decides a result."""
    events: list[str] = []
    state = advanced(step, fresh(state), rng)  # the first call may import or compile
    with memory.profiled(lambda frame, event, called: events.append(event)):
        for _ in range(8):
            state = advanced(step, state, rng)
    return int(np.clip(_CALLS / (len(events) / 16 + size / 8), _FEWEST_STEPS, _MOST_STEPS))


def certify(
    step: Step,
    draw: Draw,
    source: str,
    checks: Mapping[str, Check],
    functions: Mapping[str, Callable[[Any], float]],
    rng: np.random.Generator,
    resolution: float,
    max_steps: int | None,
) -> SamplerCertificate:
    examples = [fresh(draw(rng)) for _ in range(64)]
    reader = Reader(examples, functions)
    count = int(np.clip(_PILOT_VALUES // reader.size, _PILOT_STEPS, _PILOT))
    pilot = reader.table([reader(draw(rng)) for _ in range(count)])
    if not np.isfinite(pilot).all():
        raise InputError("a draw, or a function of one, is not finite. Draw within the support")
    if not np.ptp(pilot, axis=0).any():
        raise InputError(f"draw gave {show(examples[0])} each time. Take its randomness from rng")
    snapshot = memory.Snapshot(step)
    budget = max_steps or affordable_steps(step, examples[0], reader.size, rng)
    chains = _Chains(step, draw, reader, Battery(reader, pilot), rng)
    length = chains.suitable_length(max(1, min(_LONGEST_CHAIN, budget // _FEWEST_CHAINS)))
    names, threshold = chains.battery.names, checks["stationarity"].threshold
    needed = math.sqrt(2 * betting.log_wealth_at(threshold, 2 * len(names))) + _POWER
    most = max(1, _BATCH_VALUES // (len(names) + reader.size) // length)
    while True:
        left = budget // length - chains.count
        chains.extend(max(1, min(most, left, max(200, chains.count // 8))), length)
        (drift,) = betting.findings([chains.evidence(source)])
        resolutions = needed * chains.errors()
        resolved = resolutions.max(initial=0) <= resolution and chains.count >= _FEWEST_CHAINS
        if drift.value > threshold or resolved or chains.count >= budget // length:
            break

    steps, stuck = chains.count * length, [names[each] for each in chains.stuck()]
    witness = f"{stuck[:1] and stuck[0]} never changed, in {steps:,} steps"
    findings = [drift, finding("coverage", len(stuck), source, witness)]
    reached = float(resolutions.max()) if len(resolutions) else None
    if drift.value <= threshold and not stuck and np.median(resolutions) > _BLIND:
        why = (
            f"the step moves too little for {steps:,} steps to show even a gross bias. "
            "Raise max_steps, or certify it with larger moves"
        )
        findings = []
        checks = {name: each.replace(if_unused=why) for name, each in checks.items()}
    sources = snapshot.hidden_sources()
    return SamplerCertificate(
        claim=f"no drift in {len(names)} statistics, over {steps:,} steps from {chains.count:,} "
        f"{source} (a statistical test: false alarms below {10**-threshold:.2g}"
        + (
            f", and a bias under about {reached:.2g} standard deviations can pass)"
            if reached
            else ")"
        ),
        gates=judge(checks, [each for each in findings if checks[each.gate].mandatory]),
        method="statistical",
        notes=tuple(f"The step draws from {each}, so no seed fixes this." for each in sources),
        steps=steps,
        p_value=10**-drift.value,
        resolution=reached,
    )


class _Chains:
    def __init__(
        self, step: Step, draw: Draw, reader: Reader, battery: Battery, rng: np.random.Generator
    ) -> None:
        self._step, self._draw, self._reader, self.battery, self._rng = (
            step,
            draw,
            reader,
            battery,
            rng,
        )
        size = len(battery.names)
        self.count, self._account = 0, betting.Account(2 * size)
        self._moved, self._broken = np.zeros(size, bool), False
        # Sums over chains: of the start, its square, the chain's mean, their product, the square of
        # what is bet on.
        self._sums = np.zeros((5, size))
        self._drifts = np.zeros(2 * size)

    def _run(self, count: int, length: int) -> np.ndarray:
        """Each statistic, by chain and then by step."""
        step, read, rng, rows = self._step, self._reader, self._rng, []
        for _ in range(count):
            state = fresh(self._draw(rng)) if length else self._draw(rng)
            rows.append(read(state))
            for _ in range(length):
                if (result := step(state, rng)) is not None:
                    state = result
                rows.append(read(state))
        table = read.table(rows)
        self._broken |= not np.isfinite(table).all()
        return self.battery(np.nan_to_num(table).clip(-1e100, 1e100)).reshape(-1, count, length + 1)

    def suitable_length(self, longest: int) -> int:
        """A few relaxation times, as judged from the size of one step."""
        values = self._run(_PILOT_STEPS, 1)[self.battery.bulk]
        jumps = (np.diff(values) ** 2).mean(axis=(1, 2)) / (2 * values.var(axis=(1, 2)) + 1e-12)
        rate = np.quantile(jumps, 0.25) if len(jumps) else 1.0
        return int(np.clip(math.ceil(_RELAXATIONS / (rate + 1e-9)), 1, longest))

    def extend(self, count: int, length: int) -> None:
        values, companions = self._run(count, length), max(1, length // 3)
        starts, means = values[..., 0], values[..., 1:].mean(axis=2)
        others = self._run(count * companions, 0).reshape(-1, count, companions).mean(axis=2)
        # The start is the better baseline for as long as the chain remembers it. The share comes
        # from earlier chains only, which keeps the level exact.
        share = self._memory()[:, None] if self.count else 1.0
        bets = means - share * starts - (1 - share) * others
        both = np.concatenate([bets, values[..., 1] - starts])
        self._account.stake(both)
        self._drifts += both.sum(axis=1)
        self._sums += np.sum([starts, starts**2, means, starts * means, bets**2], axis=2)
        self._moved |= (np.ptp(values, axis=2) > 1e-9).any(axis=1)
        self.count += count

    def _variances(self) -> np.ndarray:
        start, square = self._sums[:2] / self.count
        return np.asarray(np.maximum(square - start**2, 1e-12))

    def _memory(self) -> np.ndarray:
        start, _, mean, product, _ = self._sums / self.count
        return np.asarray(((product - start * mean) / self._variances()).clip(0, 1))

    def errors(self) -> np.ndarray:
        """Of the bias in each statistic of the bulk that moves, in its standard deviations."""
        noise = np.sqrt(self._sums[4] / self._variances()) / self.count
        errors = noise / np.maximum(1 - self._memory(), 1e-9)
        return np.asarray(errors[self.battery.bulk & self._moved])

    def stuck(self) -> list[int]:
        return np.flatnonzero(self.battery.bulk & ~self._moved).tolist()

    def evidence(self, source: str) -> betting.Evidence:
        wealths, names = self._account.log_wealths, self.battery.names
        worst = int(wealths.argmax())
        drift, variance = self._drifts[worst] / self.count, self._variances()[worst % len(names)]
        witness = f"the step shifts {names[worst % len(names)]} by " + (
            f"{drift / math.sqrt(variance):+.2g} standard deviations"
            if variance > 1e-12
            else f"more than the target allows, in {drift:.1%} of states"
        )
        if self._broken:
            witness = "the step gave a state that is not finite, or that has no weight"
        wealth = math.inf if self._broken else wealths[worst]
        return betting.Evidence("stationarity", wealth, len(wealths), source, witness)
