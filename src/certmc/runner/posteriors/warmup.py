"""Warm-up that is paid for in evaluations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from certmc.errors import InputError
from certmc.kernels.posteriors.base import PosteriorKernel
from certmc.kernels.posteriors.survey import Survey
from certmc.kernels.schedule import Schedule
from certmc.runner.chains import Chains
from certmc.runner.job import Settings
from certmc.runner.warmup import Warmup
from certmc.runner.watch import Watch

_SETTLING_DRAWS, _SETTLING_SHARE, _UNPLACED_SHARE = 10, 0.01, 0.2


def most_evaluations(schedule: Any, settings: Settings) -> int:
    """That one draw of every chain can take."""
    kernels = [each for each in schedule.kernels if isinstance(each, PosteriorKernel)]
    costs = [each.repeat * each.most_evaluations for each in kernels]
    each_pass = max(costs) * len(costs) if schedule.order == "random" else sum(costs)
    return settings.chains * settings.thin * each_pass


def stand(chains: Chains, rows: np.ndarray) -> None:
    """Put the chains on points that are already evaluated."""
    for number, state in enumerate(chains.states):
        state.restore(state.save() | {"row": rows[number % len(rows)]})


class PosteriorWarmup(Warmup):
    def __init__(
        self,
        chains: Chains,
        settings: Settings,
        seed: int,
        watch: Watch,
        survey: Survey,
        check: Callable[[np.ndarray], None],
    ) -> None:
        self._check = check
        super().__init__(chains, settings, seed, watch)
        self.survey, self.chain_count, self._scattered = survey, len(self._bound), False
        stand(chains, survey.starts)

    def scatter(self) -> None:
        if not self._scattered:
            stand(self.chains, self.survey.typical_rows(len(self.chains.states)))
        self._scattered = True

    def freeze(self, schedule: Schedule) -> tuple[Schedule, list[dict[str, Any]]]:
        frozen = super().freeze(schedule)
        self._check(self.chains.states[0].save()["row"])  # as noise may vanish at a start such as 0
        return frozen

    def equilibrate(self, schedule: Any) -> dict[str, Any]:
        """Chains that learned are near equilibrium already, so this is short."""
        assert isinstance(schedule, Schedule)
        survey, draws = self.survey, self._settings.warmup
        cost = most_evaluations(schedule, self._settings)
        if draws is None:
            placed = self._scattered and self.chain_count == len(self.chains.states)
            draws = int(survey.budget * (_SETTLING_SHARE if placed else _UNPLACED_SHARE)) // cost
            draws = min(draws, survey.left(0.7) // cost, _SETTLING_DRAWS if placed else draws)
        if (max(draws, 0) + 1) * cost > survey.left(1):
            raise InputError(
                f"a draw of every chain may take {cost:,} evaluations, and only {survey.left(1):,} "
                "are left. Raise max_evaluations, or lower warmup, chains or thin"
            )
        self._settings = self._settings.replace(warmup=max(draws, 0))
        return super().equilibrate(schedule) | {
            "true_evaluations": survey.evaluator.spent,
            "budget": survey.budget,
            "modes": len(survey.modes()) if self._scattered else None,
            "rejects": list(survey.model.rejects),
        }
