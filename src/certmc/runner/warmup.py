"""Warm-up: kernels learn and freeze, then the chains equilibrate. Its draws are discarded.

Every decision rests on counted work and on the samples, so the seed fixes the outcome.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from certmc.analysis.estimates import estimate
from certmc.compute.routine import Routine
from certmc.kernels import counts
from certmc.kernels.base import Builder, Chain, Trial
from certmc.kernels.compose import counters, in_order
from certmc.kernels.schedule import Schedule
from certmc.rng.keys import Purpose
from certmc.runner.chains import Chains
from certmc.runner.job import Settings
from certmc.runner.watch import Watch

# What one kernel may spend on learning, over all chains.
_LEARNING_SAMPLES, _OPAQUE_SAMPLES, _LEARNING_WORK = 12_000, 2_000, 3e10
_FEWEST_DRAWS = 4
# Equilibration doubles its length until the chains agree, or it has spent this on each chain.
_FIRST_ROUND, _MOST_DRAWS, _MOST_WORK = 16, 1 << 17, 4e10
_SHORTEST_JUDGED = 64


class Warmup:
    """The pilot that kernels learn with."""

    def __init__(self, chains: Chains, settings: Settings, seed: int, watch: Watch) -> None:
        self.model, self._chains, self._settings, self._watch = (
            chains.model,
            chains,
            settings,
            watch,
        )
        self._bound = chains.streams(seed, Purpose.WARMUP)
        self._stage, self._done = "Learning", 0
        self._total: int | None = None
        self._evaluations = 0

    def share(self, fraction: float, work: float) -> int:
        samples = _OPAQUE_SAMPLES if self.model.opaque else _LEARNING_SAMPLES
        allowance = min(samples, _LEARNING_WORK / max(work, 1.0)) / len(self._bound)
        if self._settings.warmup is not None:
            allowance = min(allowance, self._settings.warmup)
        return max(_FEWEST_DRAWS, int(fraction * allowance))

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
        for chunk in self._chains.advance(self._bound, steps, range(draws), thin, extras=extras):
            series += [chunk.series] * keep
            self._done += chunk.series.shape[1]
            self._watch.progress(self._stage, self._done, self._total)
            self._watch.check()
        totals = np.sum([each for move in moves for each in counters(move)], axis=0)
        self._evaluations += int(totals[counts.TRUE_EVALUATIONS])
        return Trial(
            np.concatenate(series, axis=1), totals[counts.WORK] / max(1, draws * len(moves))
        )

    def freeze(self, schedule: Schedule) -> tuple[Schedule, list[dict[str, Any]]]:
        learned = [kernel.learn(self) for kernel in schedule.kernels]
        frozen = replace(schedule, kernels=tuple(kernel for kernel, _ in learned))
        return frozen, [findings for _, findings in learned]

    def equilibrate(self, schedule: Schedule) -> dict[str, Any]:
        """Run the frozen schedule, and return the account of the whole warm-up."""
        learning, asked, thin = self._done, self._settings.warmup, self._settings.thin
        self._stage, self._done, self._total = "Warming up", 0, asked
        build = schedule.builder(self.model)
        builders = [lambda chain: build(chain).move]
        settled = None
        if asked is not None:
            self.trial(builders, asked, thin=thin, keep=False)
        while asked is None:
            series, work = self.trial(builders, max(self._done, _FIRST_ROUND), thin=thin)
            settled = self._settled(series)
            if settled or self._done >= _MOST_DRAWS or 2 * self._done * work > _MOST_WORK:
                break
        return {
            "learning_draws": learning,
            "draws": self._done,
            "settled": settled,
            "true_evaluations": self._evaluations,
        }

    def _settled(self, series: np.ndarray) -> bool:
        observables = self.model.observables
        guides = (
            observables.series(name, observables.split(series)) for name in observables.guides
        )
        long_enough = series.shape[1] >= _SHORTEST_JUDGED
        return long_enough and not any(estimate(each).unmixed for each in guides)
