"""What local kernels have in common wherever values are continuous."""

import abc
from typing import Any, Self

from pydantic import Field

from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule
from certmc.kernels.base import Pilot
from certmc.kernels.local import LocalKernel, Metropolis
from certmc.kernels.tuning import counted
from certmc.models.base import Target
from certmc.spec import Real

_TARGET_ACCEPTANCE = 0.4
_TUNING_ROUNDS, _TUNING_PROPOSALS = 10, 2000


class ColourSweep(LocalKernel):
    def resolve(self, model: Target) -> Self:
        if self.order == "random":
            raise InputError(
                'continuous values are swept by colour. Use order = "fixed", or "palindromic" for '
                "a reversible sweep"
            )
        return self.replace(order=self.order or "fixed")


class TunedStep(Metropolis):
    """No continuous proposal is certain to be accepted, so none needs damping."""

    scale: Real | None = Field(default=None, gt=0, le=0.99)  # type: ignore[assignment]
    step: Real | None = Field(default=None, gt=0, le=1e100)

    @abc.abstractmethod
    def step_range(self, model: Any) -> tuple[float, float]:
        """A first guess, and the step at which proposals are all but uniform."""

    @abc.abstractmethod
    def sweep_work(self, model: Any) -> int: ...

    @property
    def rule(self) -> Rule:
        return Rule(False, self.scale or 1.0)

    @property
    def frozen(self) -> bool:
        return self.step is not None

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        """Scale the step towards an acceptance of 0.4."""
        if self.frozen:
            return self, {}
        step, largest = self.step_range(pilot.model)
        enough = max(pilot.share(0.0, 1.0), _TUNING_PROPOSALS // pilot.model.site_count)
        draws = min(enough, pilot.share(1 / _TUNING_ROUNDS, self.sweep_work(pilot.model)))
        for _ in range(_TUNING_ROUNDS):
            totals = counted(pilot, self.replace(step=step).builder(pilot.model), draws)[1]
            acceptance = float(totals[counts.ACCEPTED] / totals[counts.PROPOSALS] / self.rule.scale)
            step = min(step * max(acceptance / _TARGET_ACCEPTANCE, 0.25), largest)
        return self.replace(step=float(f"{step:.3g}")), {}
