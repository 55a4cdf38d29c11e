"""A user's functions, put together as one call that a worker process can make."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certmc.errors import InputError, StoppedError
from certmc.models.callables import one_number
from certmc.models.posteriors.state import DECLARED, FINITE, IMPOSSIBLE, NAN


class EvaluationError(StoppedError):
    """The user's function failed. Every evaluation before it is kept."""


class Result(NamedTuple):
    log_density: float  # of the parameters; -inf for every kind of rejection
    outcome: int
    outputs: np.ndarray


@dataclass(frozen=True)
class Gaussian:
    """Noise about a forward model's outputs."""

    data: np.ndarray
    # Standard deviations, a function that gives them, or the inverse of a covariance's factor.
    noise: np.ndarray | Callable[[np.ndarray], Any]

    def misfits(self, parameters: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, float]:
        """Residuals of unit variance; and what the parameters change in the normalisation."""
        residuals = outputs - self.data
        if not callable(self.noise):
            return self.noise @ residuals if self.noise.ndim == 2 else residuals / self.noise, 0.0
        given = self.noise(parameters.copy())
        spreads = _numbers(
            np.full(len(outputs), given) if np.ndim(given) == 0 else given, len(outputs), "noise"
        )
        with np.errstate(all="ignore"):
            return residuals / spreads, -float(np.log(spreads).sum())


@dataclass(frozen=True)
class Likelihood:
    function: Callable[[np.ndarray], Any]  # a log density; or a forward model, if there is noise
    prior: Callable[[np.ndarray], Any] | None
    noise: Gaussian | None
    outputs: int
    rejects: tuple[str, ...]
    names: tuple[str, ...]

    def __call__(self, parameters: np.ndarray) -> Result:
        try:
            log_density, outputs = self._evaluate(parameters)
        except InputError:
            raise
        except Exception as error:
            if {each.__name__ for each in type(error).__mro__} & set(self.rejects):
                return self.rejection(DECLARED)
            name = type(error).__name__
            raise self.failure(
                parameters,
                f"raised {name}: {error}",
                f'If that means that the parameters are impossible, add rejects = ["{name}"]',
            ) from error
        if log_density == math.inf:
            raise InputError(
                f"the log density is +inf at {self.place(parameters)}, which is an infinite "
                "weight. Return -inf to forbid a point"
            )
        if not log_density > -math.inf:
            return self.rejection(NAN if math.isnan(log_density) else IMPOSSIBLE)
        return Result(log_density, FINITE, outputs)

    def rejection(self, outcome: int) -> Result:
        return Result(-math.inf, outcome, np.full(self.outputs, np.nan))

    def place(self, parameters: np.ndarray) -> str:
        pairs = zip(self.names, parameters.tolist(), strict=True)
        return ", ".join(f"{name} = {value!r}" for name, value in pairs)

    def failure(self, parameters: np.ndarray, what: str, remedy: str) -> EvaluationError:
        return EvaluationError(
            f"at {self.place(parameters)}, your function {what}. {remedy}. A run with a folder "
            "has kept every evaluation, and the same command resumes it"
        )

    def _evaluate(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        # Each function gets a copy, which it may keep or change.
        if self.noise:
            prior = one_number(self.prior(parameters.copy()), "prior") if self.prior else 0.0
            if not prior > -math.inf:
                return prior, np.empty(0)
            outputs = _numbers(self.function(parameters.copy()), self.outputs, "forward")
            with np.errstate(all="ignore"):
                misfits, normalisation = self.noise.misfits(parameters, outputs)
                return prior + normalisation - float(misfits @ misfits) / 2, outputs
        returned = self.function(parameters.copy())
        if self.outputs and isinstance(returned, tuple) and len(returned) == 2:
            outputs = _numbers(returned[1], self.outputs, "log_density, as its outputs,")
            return one_number(returned[0], "log_density"), outputs
        log_density = one_number(returned, "log_density")
        if self.outputs and math.isfinite(log_density):
            raise InputError("with outputs, log_density must return the pair (value, outputs)")
        return log_density, np.empty(0)


def _numbers(returned: Any, count: int, name: str) -> np.ndarray:
    try:
        return np.asarray(returned).astype(float, casting="same_kind").reshape(count)
    except (TypeError, ValueError):
        raise InputError(f"{name} must return {count} real numbers, not {returned!r:.60}") from None
