"""Warm-up: kernels learn and freeze, then the chains equilibrate. Its draws are discarded.

Every decision rests on counted work and on the samples, so the seed fixes the outcome.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from certmc.analysis.estimates import estimate
from certmc.compute.routine import Routine
from certmc.kernels import counts
from certmc.kernels.base import Builder, Chain, Trial
from certmc.kernels.compose import counters, in_order
from certmc.kernels.exchange import LadderSchedule
from certmc.kernels.schedule import Schedule
from certmc.models.base import Start, State, Target
from certmc.models.opaque import USER_WORK
from certmc.rng.keys import Purpose
from certmc.runner.chains import Chains
from certmc.runner.job import Settings
from certmc.runner.watch import Watch

# What one kernel may spend on learning, over all chains.
_LEARNING_SAMPLES, _OPAQUE_SAMPLES, _LEARNING_WORK = 12_000, 2_000, 3e10
_FEWEST_DRAWS, _LEARNING_CHAINS = 4, 8
# Equilibration doubles its length until the chains agree, or it has spent this on each chain.
_FIRST_ROUND, _MOST_DRAWS, _MOST_WORK = 16, 1 << 17, 4e10
_SHORTEST_JUDGED = 64
_APART = 5.0  # standard deviations of single draws


class Warmup:
    """The pilot that kernels learn with."""

    def __init__(self, chains: Chains, settings: Settings, seed: int, watch: Watch) -> None:
        self.model, self.chains, self._settings, self._watch = (
            chains.model,
            chains,
            settings,
            watch,
        )
        self._every = chains.streams(seed, Purpose.WARMUP)
        self._bound = self._every[:_LEARNING_CHAINS]
        self._stage, self._done = "Learning", 0
        self._total: int | None = None
        self.evaluations, self._seed = 0, seed
        # An evaluation dearer than a user's function buys no fewer samples than that would.
        self._dearness = max(1.0, self.model.evaluation_work / USER_WORK)
        self.allowance = 1.0  # below 1 where several warm-ups share the work

    def share(self, fraction: float, work: float, fewest: int = 0) -> int:
        samples = _OPAQUE_SAMPLES if self.model.opaque else _LEARNING_SAMPLES
        allowance = min(samples, _LEARNING_WORK * self._dearness / max(work, 1.0)) / len(
            self._bound
        )
        if self._settings.warmup is not None:
            allowance = min(allowance, self._settings.warmup)
        return max(
            _FEWEST_DRAWS,
            -(-fewest // len(self._bound)),
            int(fraction * allowance * self.allowance),
        )

    def trial(
        self,
        builders: Sequence[Builder],
        draws: int,
        probe: Callable[[Chain], list[Routine]] = lambda _chain: [],
        thin: int = 1,
        keep: bool = True,
    ) -> Trial:
        moves = [in_order([build(chain) for build in builders]) for chain in self._bound]
        steps, extras = [move.routine for move in moves], list(map(probe, self._bound))
        series = [np.empty((len(moves), 0, len(self.model.observables.measured) + len(extras[0])))]
        for chunk in self.chains.advance(self._bound, steps, range(draws), thin, extras=extras):
            series += [chunk.series] * keep
            self._done += chunk.series.shape[1]
            self._watch.progress(self._stage, self._done, self._total)
            self._watch.check()
        totals = np.sum([each for move in moves for each in counters(move)], axis=0)
        self.evaluations += int(totals[counts.TRUE_EVALUATIONS])
        return Trial(
            np.concatenate(series, axis=1), totals[counts.WORK] / max(1, draws * len(moves))
        )

    def relax(self, builder: Builder, draws: int) -> None:
        if self._settings.start in get_args(Start) and self._settings.warmup != 0:
            learners, self._bound = self._bound, self._every
            self.trial([builder], draws, keep=False)
            self._bound = learners

    def moved_to(self, model: Target, label: str, states: Sequence[State]) -> "Warmup":
        """This warm-up, going on from these states under a similar model, with new streams."""
        moved = Warmup(self.chains.like(model, label), self._settings, self._seed, self._watch)
        for old, new in zip(states, moved.chains.states, strict=True):
            new.restore(old.save())
        moved._done, moved.evaluations = self._done, self.evaluations
        return moved

    def freeze(self, schedule: Schedule) -> tuple[Schedule, list[dict[str, Any]]]:
        learned = [kernel.learn(self) for kernel in schedule.kernels]
        frozen = replace(schedule, kernels=tuple(kernel for kernel, _ in learned))
        return frozen, [findings for _, findings in learned]

    def equilibrate(self, schedule: Schedule | LadderSchedule) -> dict[str, Any]:
        """Run the frozen schedule, and return the account of the whole warm-up."""
        learning, asked, thin = self._done, self._settings.warmup, self._settings.thin
        self._stage, self._done, self._total = "Warming up", 0, asked
        build, self._bound = schedule.builder(self.model), self._every
        builders = [lambda chain: build(chain).move]
        settled, passed = None, 0
        metastable: dict[str, list[float]] = {}
        if asked is not None:
            self.trial(builders, asked, thin=thin, keep=False)
        while asked is None:
            series, work = self.trial(builders, max(self._done, _FIRST_ROUND), thin=thin)
            passed = passed + 1 if self._settled(series) else 0
            settled = passed > 0
            metastable |= self._apart(series)
            if (
                passed >= self.model.settling_rounds
                or self._done >= _MOST_DRAWS
                or 2 * self._done * work > _MOST_WORK * self._dearness
            ):
                break
        return {
            "learning_draws": learning,
            "draws": self._done,
            "settled": settled,
            "metastable": metastable,
            "true_evaluations": self.evaluations,
        }

    def _guides(self, series: np.ndarray) -> dict[str, np.ndarray]:
        observables = self.model.observables
        return {
            name: observables.series(name, observables.split(series)) for name in observables.guides
        }

    def _settled(self, series: np.ndarray) -> bool:
        guides = self._guides(series).values()
        long_enough = series.shape[1] >= _SHORTEST_JUDGED
        return long_enough and not any(estimate(each).unmixed for each in guides)

    def _apart(self, series: np.ndarray) -> dict[str, list[float]]:
        """The guides in which the two ordered starts are still in different phases, with the gap.

        A random start may be slow for no such reason, as it has domains to lose.
        """
        if self._settings.start != "separated" or len(series) < 2 or self._done < _SHORTEST_JUDGED:
            return {}
        pairs = {name: each[:2] for name, each in self._guides(series).items()}
        gaps = {name: float(np.ptp(np.median(each, axis=1))) for name, each in pairs.items()}
        apart = (
            name for name in gaps if gaps[name] > _APART * pairs[name].std(axis=1).max() + 1e-12
        )
        return {name: [gaps[name], self._done] for name in apart}
