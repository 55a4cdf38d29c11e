"""A surrogate while it is being learned: its draws, and the mixture that follows its mass."""

from dataclasses import replace

import numpy as np

from certmc.kernels import counts
from certmc.kernels.posteriors.densities import (
    heights_of,
)
from certmc.kernels.posteriors.mixture import mixture_density
from certmc.kernels.posteriors.proposals import SURROGATE, Tally, path
from certmc.kernels.posteriors.regression import regression_density
from certmc.kernels.posteriors.subchains import crossing
from certmc.kernels.posteriors.survey import Survey
from certmc.surrogates.posteriors import training
from certmc.surrogates.posteriors.frozen import Frame, Regression, Surrogate
from certmc.surrogates.posteriors.gaussian_process import GaussianProcess
from certmc.surrogates.posteriors.mixtures import frame_of, mixture_of
from certmc.surrogates.posteriors.walls import walls_of

SAMPLES, CANDIDATES, FLATTENINGS, MOST_FOLLOWINGS = 2000, 400, (0.5, 0.3), 3
FLOOR, CEILINGS = 0.02, (4.0, 7.0)
_ANCHORED_FLOOR, _SAMPLING_STEPS = 0.15, 10
_OPEN_CEILING = 8.0  # while exploring


def _alike(old: Frame, new: Frame) -> bool:
    spreads = np.linalg.svd(old.inverse() @ new.factor, compute_uv=False)
    return bool(abs(np.log(spreads)).max() < 0.3 and np.linalg.norm(old.whiten(new.centre)) < 1.5)


class Approximation:
    """None of this costs an evaluation."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._size = survey, survey.model.dimension
        self._anchors = survey.modes() if len(survey.modes()) > 1 else []
        self.frame = self.fitting_frame = survey.overall()
        self.surrogate = Surrogate(mixture_of(self.frame, None, self._anchors))
        self.neglect = 0.0  # the share of wide draws at which the mixture is far too low

    def draws(self, count: int, surrogate: Surrogate) -> np.ndarray:
        survey, self._tally = self._survey, counts.new()
        tally = Tally(self._tally, SURROGATE)
        move = crossing(survey.source, surrogate, self.frame, _SAMPLING_STEPS, tally)
        points = path(move, survey.points[survey.heights.argmax()], count + 10)[10:]
        return survey.rng.permutation(points)

    def steps(self) -> int:
        """So many that a subchain all but always forgets its start."""
        self.draws(200, self.surrogate)
        acceptance = self._tally[SURROGATE + 1] / self._tally[SURROGATE]
        return int(np.clip(10 / (acceptance - 0.12 if acceptance > 0.2 else 0.08) ** 1.5, 8, 80))

    def flattened(self, count: int, near: np.ndarray, regression: Regression) -> np.ndarray:
        ratios = np.subtract(*self.both(regression, near))
        level = float(np.median(ratios[np.isfinite(ratios)]))
        flat = replace(self.surrogate, regression=regression, level=level, ceiling=_OPEN_CEILING)
        return self.draws(count, flat)

    def both(self, regression: Regression, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        densities = regression_density(regression), mixture_density(self.surrogate.mixture)
        return heights_of(densities[0], points), heights_of(densities[1], points)

    def adopt(self, regression: Regression) -> None:
        """Hold a regression between multiples of the mixture, at a level set by known points."""
        survey, mixture = self._survey, self.surrogate.mixture
        fitted, base = self.both(regression, self.draws(CANDIDATES, Surrogate(mixture)))
        finite = np.isfinite(survey.heights)
        points, heights = survey.points[finite], survey.heights[finite]
        ratios = heights - heights_of(mixture_density(mixture), points)
        highest = ratios[heights > heights.max() - training.bulk_depth(self._size)].max()
        highest = min(highest, np.sort(fitted - base)[-len(base) // 50])
        # The mixture's importance-sampled estimate of the mass, less any spurious peak.
        level = float(np.logaddexp.reduce(np.minimum(fitted - base, highest)) - np.log(len(base)))
        self.surrogate = Surrogate(
            mixture,
            regression,
            level,
            float(np.clip(ratios.max() - level + 0.5, *CEILINGS)),
            _ANCHORED_FLOOR if self._anchors else FLOOR,
            walls_of(self.frame, points, survey.points[~finite]),
        )

    def follow(self, process: GaussianProcess) -> None:
        """Move the mixture to the surrogate's mass, where the process is sure enough of it."""
        rng, regression = self._survey.rng, self.surrogate.regression
        assert regression

        def trusted(points: np.ndarray, patience: float) -> np.ndarray:
            doubts = process.doubts(points)
            borne = patience * (0.25 + rng.exponential(size=len(points)))
            return np.asarray(points[doubts - np.quantile(doubts, 0.2) < borne])

        for _ in range(MOST_FOLLOWINGS):
            points = trusted(self.draws(max(SAMPLES, 80 * self._size), self.surrogate), 2)
            count = int(SAMPLES * min(1.3, 10 / self._size))
            wide = trusted(self.flattened(count, points, regression.flattened(FLATTENINGS[0])), 6)
            before, self.frame = self.frame, frame_of(points, self.frame, 0.9)
            both = np.unique(np.vstack([points, wide]), axis=0)
            neglect = np.subtract(*self.both(regression.flattened(FLATTENINGS[0]), both))
            both = both[np.argsort(-neglect - 2 * rng.random(len(both)))]
            ratios = np.subtract(*self.both(regression, wide)) - self.surrogate.level
            self.neglect = float(np.mean(ratios > 3))
            heavy = regression.softness > 1 / (self._size + 2)
            mixture = mixture_of(self.frame, both, self._anchors, heavy, self.surrogate.mixture)
            self.surrogate = replace(self.surrogate, mixture=mixture)
            self.adopt(regression)
            if _alike(before, self.frame):
                break
        # The frame of a mode holds its exact curvature, so it is kept while it fits.
        if not _alike(self.fitting_frame, self.frame):
            self.fitting_frame = self.frame
