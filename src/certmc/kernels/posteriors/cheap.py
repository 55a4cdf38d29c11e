"""A user's cheap models, each with a regression of what it misses."""

from dataclasses import replace

import numpy as np

from certmc.kernels.posteriors.densities import (
    heights_of,
)
from certmc.kernels.posteriors.regression import regression_density
from certmc.kernels.posteriors.survey import Survey
from certmc.surrogates.posteriors import training
from certmc.surrogates.posteriors.frozen import Frame, Level, Regression
from certmc.surrogates.posteriors.gaussian_process import GaussianProcess, Tuning


class CheapModels:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.corrections: list[Regression] = []
        self._tunings: dict[int, Tuning] = {}
        self._cheap: dict[bytes, list[float]] = {}

    def fit(self, frame: Frame, points: np.ndarray, heights: np.ndarray) -> None:
        levels = range(len(self._survey.model.cheap))
        self.corrections = [self._correction(level, frame, points, heights) for level in levels]

    def useful(self, acceptances: list[float]) -> tuple[Level, ...]:
        """Those that each improve on the level below. The surrogate's own acceptance is first."""
        kept, below = [], acceptances[0]
        for index, acceptance in enumerate(acceptances[1:]):
            if 1 - acceptance < 0.8 * (1 - below) - 0.01:
                steps = int(np.clip(3 / max(below, 0.01), 3, 12))
                kept.append(Level(index, self.corrections[index], steps))
                below = acceptance
        return tuple(kept)

    def _cheap_heights(self, level: int, points: np.ndarray) -> np.ndarray:
        evaluator, count = self._survey.evaluator, len(self._survey.model.cheap)
        for point in points:
            if point.tobytes() not in self._cheap:
                self._cheap[point.tobytes()] = [
                    evaluator.cheap(1 + at, point) for at in range(count)
                ]
        return np.array([self._cheap[point.tobytes()][level] for point in points])

    def corrected(self, level: int, points: np.ndarray) -> np.ndarray:
        correction = heights_of(regression_density(self.corrections[level]), points)
        return np.asarray(self._cheap_heights(level, points) + correction)

    def _correction(
        self, level: int, frame: Frame, points: np.ndarray, heights: np.ndarray
    ) -> Regression:
        missed = heights - self._cheap_heights(level, points)
        known = np.isfinite(missed)
        if known.sum() < 2:  # then the level is of no use, and will be dropped
            known, missed = np.isfinite(heights), 0 * heights
        table = training.values_table(frame, points[known], heights[known], missed[known, None])
        process = GaussianProcess(table, self._tunings.get(level), self._survey.rng)
        self._tunings[level] = process.tuning
        return replace(process.regression(), reach=100 * table.reach)
