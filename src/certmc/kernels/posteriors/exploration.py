"""Active learning: sample the surrogate, evaluate where it is least sure, and fit it again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from certmc.kernels import counts
from certmc.kernels.posteriors.densities import (
    heights_of,
    mixture_density,
    regression_density,
    surrogate_density,
)
from certmc.kernels.posteriors.proposals import SURROGATE, Tally, path
from certmc.kernels.posteriors.subchains import crossing, usual_stride
from certmc.kernels.posteriors.survey import Survey
from certmc.surrogates.posteriors import training
from certmc.surrogates.posteriors.frozen import Frame, Learned, Level, Regression, Surrogate
from certmc.surrogates.posteriors.gaussian_process import GaussianProcess, Tuning
from certmc.surrogates.posteriors.mixtures import frame_of, mixture_of
from certmc.surrogates.posteriors.network import network
from certmc.surrogates.posteriors.squares import MOST_SQUARED, squares
from certmc.surrogates.posteriors.walls import walls_of

MOST_REGRESSED = 48  # dimensions
_SHARE, _MOST_ROUNDS, _GROWTH, _MOST_POINTS = 0.42, 20, 0.35, 1300
_SAMPLES, _CANDIDATES, _FLATTENINGS, _SAMPLING_STEPS = 2000, 400, (0.5, 0.3), 10
_FLOOR, _ANCHORED_FLOOR = 0.02, 0.15
_CEILINGS = 4.0, 7.0
_OPEN_CEILING = 8.0  # while exploring
_NEGLIGIBLE_NEGLECT = 1e-3
_SURPRISE = 1.0  # nats by which a point near the top was higher than expected
_CHEAP_ROUNDS, _MOST_FOLLOWINGS = 5, 3
_CHEAP_ROUND = 0.025  # of the budget; so small a round is always worth a second look


def acceptance_from(errors: np.ndarray) -> float:
    """Of independent proposals, from (true - surrogate) log density at draws of the surrogate."""
    if not np.isfinite(errors).any():
        return 0.0
    weights, count = np.sort(np.exp(errors - errors.max())), len(errors)
    return float(2 * weights @ np.arange(count)[::-1] / max(count - 1, 1) / weights.sum())


def _alike(old: Frame, new: Frame) -> bool:
    spreads = np.linalg.svd(old.inverse() @ new.factor, compute_uv=False)
    return bool(abs(np.log(spreads)).max() < 0.3 and np.linalg.norm(old.whiten(new.centre)) < 1.5)


class Exploration:
    """A Gaussian process guides the rounds, whatever kind of surrogate is frozen after them."""

    def __init__(self, survey: Survey, kind: str) -> None:
        self._survey, self._kind, self._size = survey, kind, survey.model.dimension
        self._anchors = survey.modes() if len(survey.modes()) > 1 else []
        self.frame = self._fitting_frame = survey.overall()
        self.surrogate = Surrogate(mixture_of(self.frame, None, self._anchors))
        self.acceptance = 0.0  # that the true test is expected to have
        self.acceptances = [0.0]  # of the surrogate, and of each cheap model above it
        self._process: GaussianProcess | None = None
        self._tunings: dict[int, Tuning] = {}
        self._corrections: list[Regression] = []
        self._rivals: list[Regression] = []  # the process, and the sum of squares
        self._misses = np.zeros(2)  # of each, on points not yet fitted
        self._proven = 0.0, self.surrogate, self.frame  # the best on points that it had not seen
        self._neglect = 0.0  # the share of wide draws at which the mixture is far too low
        self._cheap: dict[bytes, list[float]] = {}

    def run(self) -> Learned:
        survey, size = self._survey, self._size
        fitted = calm = 0
        if size <= MOST_REGRESSED and (~survey.own).any():
            fitted = self._fit()
        for _ in range(_MOST_ROUNDS if size <= MOST_REGRESSED else 0):
            paid = min(fitted, survey.evaluator.spent)  # imported points were free
            count = min(max(int(_GROWTH * paid), 4 * size + 16), survey.left(_SHARE))
            if count < 8 or (fitted > _MOST_POINTS and max(self.acceptances)):
                break
            calm = 0 if self._round(count, survey.evaluate) else calm + 1
            fitted = self._fit()
            # More points cut the loss by about a fifth, at the price of as many draws.
            efficiency = (best := max(self.acceptances)) / (2 - best)
            sure = calm > (count < _CHEAP_ROUND * survey.budget)
            if sure and (1 - efficiency) * survey.left(1) / 5 < count * efficiency:
                break
        for _ in range(_MOST_FOLLOWINGS):  # each takes the mixture further along any ridge
            if self._process and self._neglect > _NEGLIGIBLE_NEGLECT:
                self._follow(self._process)
        self._confirm()
        levels = self._levels() if self._corrections else ()
        self.acceptance = self.acceptances[1 + levels[-1].index if levels else 0]
        if self._kind == "network" and self._process:
            self._adopt(network(self._process.table, survey.rng))
        loss = 1 - self.acceptances[0]
        if self.surrogate.regression:  # errors grow with depth, so it is safer a little too wide
            self._adopt(self.surrogate.regression.flattened(1 - np.clip(loss / 2 - 0.02, 0, 0.07)))
        floor = max(self.surrogate.floor, min(loss / 6, 0.2))
        self.surrogate = replace(self.surrogate, floor=floor)
        walk_chance = float(np.clip((1 - self.acceptance) / 4, 0.01, 1))
        return Learned(
            self.frame,
            usual_stride(size),
            walk_chance,
            self.surrogate,
            self._steps(),
            levels=levels,
        )

    def _confirm(self) -> None:
        """The last fit is untested, and may have grown a false peak. Then an earlier one serves."""
        count = min(8 + self._survey.budget // 500, 24, self._survey.left(_SHARE + 0.03))
        if self._process and count >= 8:
            points = self.draws(count, self.surrogate)
            errors = self._survey.evaluate(points) - heights_of(
                surrogate_density(self.surrogate), points
            )
            if acceptance_from(errors) < 0.8 * self._proven[0] - 0.05:
                self.acceptances[0], self.surrogate, self.frame = self._proven

    def draws(self, count: int, surrogate: Surrogate) -> np.ndarray:
        survey, self._tally = self._survey, counts.new()
        tally = Tally(self._tally, SURROGATE)
        move = crossing(survey.source, surrogate, self.frame, _SAMPLING_STEPS, tally)
        points = path(move, survey.points[survey.heights.argmax()], count + 10)[10:]
        return survey.rng.permutation(points)

    def _steps(self) -> int:
        """So many that a subchain all but always forgets its start."""
        self.draws(200, self.surrogate)
        acceptance = self._tally[SURROGATE + 1] / self._tally[SURROGATE]
        return int(np.clip(10 / (acceptance - 0.12 if acceptance > 0.2 else 0.08) ** 1.5, 8, 80))

    def _flattened(self, count: int, near: np.ndarray, regression: Regression) -> np.ndarray:
        ratios = np.subtract(*self._both(regression, near))
        level = float(np.median(ratios[np.isfinite(ratios)]))
        flat = replace(self.surrogate, regression=regression, level=level, ceiling=_OPEN_CEILING)
        return self.draws(count, flat)

    def _both(self, regression: Regression, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        densities = regression_density(regression), mixture_density(self.surrogate.mixture)
        return heights_of(densities[0], points), heights_of(densities[1], points)

    def _round(self, count: int, evaluate: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Plain draws test the surrogate, and chosen ones teach it. Returns whether it erred."""
        surrogate, density = self.surrogate, surrogate_density(self.surrogate)
        plain = max(count // 4, min(12, count // 2)) if self._process else count
        points = self.draws(plain + _CANDIDATES * bool(self._process), surrogate)
        if self._process:
            guides = self._rivals or [self._process.regression()]
            wide = [
                self._flattened(_SAMPLES // 2 // len(guides), points, each.flattened(power))
                for each in guides
                for power in _FLATTENINGS
            ]
            pool = np.unique(np.vstack([points[plain:], *wide]), axis=0)
            # Hopefully: a ridge may go on where the process has only ceased to know of it.
            doubts = self._process.doubts(pool)
            hopes = np.max([self._both(each, pool)[0] for each in guides], axis=0) - surrogate.level
            hopes += np.minimum(2 * doubts, _CEILINGS[1])
            weights = np.exp(np.minimum(hopes - np.median(heights_of(density, points)), 0) / 3)
            scores = weights * np.log1p(doubts**2) / self._survey.rng.exponential(size=len(pool))
            best = np.argsort(-scores)[: _CANDIDATES + count]
            chosen = best[self._process.least_known(pool[best], weights[best], count - plain)]
            points = np.vstack([points[:plain], pool[chosen]])
        expected = heights_of(density, points) + surrogate.level
        found = evaluate(points)
        guesses = [expected]
        for level in range(len(self._corrections)):
            guesses.append(np.logaddexp(self._corrected(level, points), expected + np.log(_FLOOR)))
        self.acceptances = [acceptance_from((found - each)[:plain]) for each in guesses]
        depths = (self._survey.heights.max() - found) / training.bulk_depth(self._size)
        matters = depths < 1.2
        if self._rivals and matters.any():
            misses = found[matters] - [
                self._both(each, points[matters])[0] for each in self._rivals
            ]
            # To be too low is the worse fault, as chains stick there.
            costs = (
                np.log1p(misses.clip(-20, 20) ** 2)
                * (1 + (misses > 0))
                @ np.exp(-2 * depths[matters])
            )
            self._misses = self._misses / 3 + costs / count
        errors = found - guesses[int(np.argmax(self.acceptances))]
        if self._process and self.acceptances[0] >= self._proven[0] - 0.05:
            self._proven = self.acceptances[0], surrogate, self.frame
        return not self._process or bool((errors > _SURPRISE + 2 * depths)[depths < 1].any())

    def _fit(self) -> int:
        """Returns the number of points that were fitted."""
        survey, frame = self._survey, self._fitting_frame
        usable = np.isfinite(survey.rows).all(axis=1) | (self._kind != "emulator")
        heights = np.where(usable, survey.heights, -np.inf)
        rows = survey.rows[training.worth_fitting(frame, survey.points, heights)]
        points, heights = rows[:, : self._size], rows[:, self._size]
        if len(points) < self._size + 3:
            return 0
        if self._kind == "emulator":
            noise, stop = survey.model.likelihoods[0].noise, 2 * self._size + 2
            assert noise
            misfits = [noise.misfits(row[self._size + 2 : stop], row[stop:])[0] for row in rows]
            table = training.emulator_table(frame, points, heights, np.array(misfits))
        else:
            table = training.density_table(frame, points, heights)

        def process(table: training.Table) -> Regression:
            self._process = self._fitted(-1, table)
            return self._process.regression()

        def censored(fit: Callable[[training.Table], Regression]) -> Regression:
            """A deep point would only distort the fit, unless the fit takes it for a high one."""
            depth, regression = training.bulk_depth(self._size), fit(table)
            below = np.isfinite(survey.heights) & (
                survey.heights < table.top - training.DEEPEST * depth
            )
            deep = survey.rows[below]
            wrong = deep[self._both(regression, deep[:, : self._size])[0] > table.top - 2 * depth]
            if not len(wrong) or self._kind == "emulator":
                return regression
            both = np.vstack([rows, wrong[-_CANDIDATES:]])
            return fit(
                training.density_table(
                    frame, both[:, : self._size], both[:, self._size], table.softness
                )
            )

        regression, self._rivals = censored(process), []
        assert self._process
        if self._kind != "emulator" and self._size <= MOST_SQUARED and not table.softness:
            self._rivals = [regression, censored(squares)]
            regression = self._rivals[self._misses.argmin()]
        self._adopt(regression)
        self._follow(self._process)
        if len(self._corrections) < len(survey.model.cheap) or survey.own[-1]:
            self._corrections = [
                self._correction(level, points, heights) for level in range(len(survey.model.cheap))
            ]
        return len(points)

    def _fitted(self, level: int, table: training.Table) -> GaussianProcess:
        process = GaussianProcess(table, self._tunings.get(level), self._survey.rng)
        self._tunings[level] = process.tuning
        return process

    def _adopt(self, regression: Regression) -> None:
        """Hold a regression between multiples of the mixture, at a level set by known points."""
        survey, mixture = self._survey, self.surrogate.mixture
        fitted, base = self._both(regression, self.draws(_CANDIDATES, Surrogate(mixture)))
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
            float(np.clip(ratios.max() - level + 0.5, *_CEILINGS)),
            _ANCHORED_FLOOR if self._anchors else _FLOOR,
            walls_of(self.frame, points, survey.points[~finite]),
        )

    def _follow(self, process: GaussianProcess) -> None:
        """Move the mixture to the surrogate's mass, where the process is sure enough of it."""
        rng, regression = self._survey.rng, self.surrogate.regression
        assert regression

        def trusted(points: np.ndarray, patience: float) -> np.ndarray:
            doubts = process.doubts(points)
            borne = patience * (0.25 + rng.exponential(size=len(points)))
            return np.asarray(points[doubts - np.quantile(doubts, 0.2) < borne])

        for _ in range(_MOST_FOLLOWINGS):
            points = trusted(self.draws(max(_SAMPLES, 80 * self._size), self.surrogate), 2)
            count = int(_SAMPLES * min(1.3, 10 / self._size))
            wide = trusted(self._flattened(count, points, regression.flattened(_FLATTENINGS[0])), 6)
            before, self.frame = self.frame, frame_of(points, self.frame, 0.9)
            both = np.unique(np.vstack([points, wide]), axis=0)
            neglect = np.subtract(*self._both(regression.flattened(_FLATTENINGS[0]), both))
            both = both[np.argsort(-neglect - 2 * rng.random(len(both)))]
            ratios = np.subtract(*self._both(regression, wide)) - self.surrogate.level
            self._neglect = float(np.mean(ratios > 3))
            heavy = regression.softness > 1 / (self._size + 2)
            mixture = mixture_of(self.frame, both, self._anchors, heavy, self.surrogate.mixture)
            self.surrogate = replace(self.surrogate, mixture=mixture)
            self._adopt(regression)
            if _alike(before, self.frame):
                break
        # The frame of a mode holds its exact curvature, so it is kept while it fits.
        if not _alike(self._fitting_frame, self.frame):
            self._fitting_frame = self.frame

    def _cheap_heights(self, level: int, points: np.ndarray) -> np.ndarray:
        evaluator, count = self._survey.evaluator, len(self._survey.model.cheap)
        for point in points:
            if point.tobytes() not in self._cheap:
                self._cheap[point.tobytes()] = [
                    evaluator.cheap(1 + at, point) for at in range(count)
                ]
        return np.array([self._cheap[point.tobytes()][level] for point in points])

    def _corrected(self, level: int, points: np.ndarray) -> np.ndarray:
        correction = heights_of(regression_density(self._corrections[level]), points)
        return np.asarray(self._cheap_heights(level, points) + correction)

    def _correction(self, level: int, points: np.ndarray, heights: np.ndarray) -> Regression:
        missed = heights - self._cheap_heights(level, points)
        known = np.isfinite(missed)
        if known.sum() < 2:  # then the level is of no use, and will be dropped
            known, missed = np.isfinite(heights), 0 * heights
        table = training.values_table(
            self._fitting_frame, points[known], heights[known], missed[known, None]
        )
        return replace(self._fitted(level, table).regression(), reach=100 * table.reach)

    def _levels(self) -> tuple[Level, ...]:
        """The cheap models that each improve on the one below. The best then teaches for free."""
        kept, below = [], self.acceptances[0]
        for index, acceptance in enumerate(self.acceptances[1:]):
            if 1 - acceptance < 0.8 * (1 - below) - 0.01:
                steps = int(np.clip(3 / max(below, 0.01), 3, 12))
                kept.append(Level(index, self._corrections[index], steps))
                below = acceptance
        survey, measured = self._survey, self.acceptances

        def guess(points: np.ndarray) -> np.ndarray:
            rows = np.full((len(points), survey.evaluator.width), np.nan)
            rows[:, : self._size] = points
            rows[:, self._size] = self._corrected(kept[-1].index, points)
            survey.add(rows, False)
            return rows[:, self._size]

        for _ in range(_CHEAP_ROUNDS * (bool(kept) and self._kind != "emulator")):
            surprised = self._round(40 * self._size, guess)
            if self._fit() > _MOST_POINTS or not surprised:
                break
        self.acceptances = measured
        return tuple(kept)
