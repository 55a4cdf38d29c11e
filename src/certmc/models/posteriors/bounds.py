"""Bounded parameters, as functions of the free coordinates in which chains move."""

from collections.abc import Sequence

import numpy as np


class Bounds:
    """A logarithm for one bound, and a logit for two. Points lie along the last axis."""

    def __init__(self, pairs: Sequence[tuple[float | None, float | None]]) -> None:
        self.lower = np.array([-np.inf if low is None else low for low, _ in pairs])
        self.upper = np.array([np.inf if high is None else high for _, high in pairs])
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        self._single, self._double = np.flatnonzero(below ^ above), np.flatnonzero(below & above)
        self._edges = np.where(below, self.lower, self.upper)[self._single]
        self._signs = np.where(below, 1.0, -1.0)[self._single]
        self._ends = self.lower[self._double], self.upper[self._double]

    def hold(self, parameters: np.ndarray) -> bool:
        """Whether they lie strictly within. NaN does not."""
        return bool(((self.lower < parameters) & (parameters < self.upper)).all())

    def parameters(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The parameters, and the logarithm of the Jacobian."""
        parameters = np.array(free)
        log_jacobian: np.ndarray | float = 0.0
        if len(self._single):
            logarithms = np.minimum(free[..., self._single], 710.0)
            with np.errstate(over="ignore"):
                parameters[..., self._single] = self._edges + self._signs * np.exp(logarithms)
            log_jacobian = logarithms.sum(axis=-1)
        if len(self._double):
            (low, high), logits = self._ends, free[..., self._double]
            tail = np.exp(-np.abs(logits))
            gap = (high - low) * tail / (1 + tail)  # to the nearer bound, which keeps its digits
            parameters[..., self._double] = np.where(logits < 0, low + gap, high - gap)
            slopes = np.log(high - low) - np.abs(logits) - 2 * np.log1p(tail)
            log_jacobian = log_jacobian + slopes.sum(axis=-1)
        return parameters, log_jacobian

    def free(self, parameters: np.ndarray) -> np.ndarray:
        free, (low, high) = np.array(parameters, float), self._ends
        free[..., self._single] = np.log(self._signs * (free[..., self._single] - self._edges))
        between = free[..., self._double]
        free[..., self._double] = np.log(between - low) - np.log(high - between)
        return free
