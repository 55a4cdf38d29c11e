"""Active learning: sample the surrogate, evaluate where it is least sure, and fit it again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from certmc.kernels.posteriors.approximation import (
    CANDIDATES,
    CEILINGS,
    FLATTENINGS,
    FLOOR,
    MOST_FOLLOWINGS,
    SAMPLES,
    Approximation,
)
from certmc.kernels.posteriors.cheap import CheapModels
from certmc.kernels.posteriors.densities import (
    heights_of,
    surrogate_density,
)
from certmc.kernels.posteriors.subchains import usual_stride
from certmc.kernels.posteriors.survey import Survey
from certmc.surrogates.posteriors import training
from certmc.surrogates.posteriors.frozen import Learned, Level, Regression
from certmc.surrogates.posteriors.gaussian_process import GaussianProcess
from certmc.surrogates.posteriors.network import network
from certmc.surrogates.posteriors.squares import MOST_SQUARED, squares

MOST_REGRESSED = 48  # dimensions
_SHARE, _MOST_ROUNDS, _GROWTH, _MOST_POINTS = 0.42, 20, 0.35, 1300
_NEGLIGIBLE_NEGLECT = 1e-3
_SURPRISE = 1.0  # nats by which a point near the top was higher than expected
_FREE_ROUNDS = 5
_SMALL_ROUND = 0.025  # of the budget; so small a round is always worth a second look


def acceptance_from(errors: np.ndarray) -> float:
    """Of independent proposals, from (true - surrogate) log density at draws of the surrogate."""
    if not np.isfinite(errors).any():
        return 0.0
    weights, count = np.sort(np.exp(errors - errors.max())), len(errors)
    return float(2 * weights @ np.arange(count)[::-1] / max(count - 1, 1) / weights.sum())


class Exploration(Approximation):
    """A Gaussian process guides the rounds, whatever kind of surrogate is frozen after them."""

    def __init__(self, survey: Survey, kind: str) -> None:
        super().__init__(survey)
        self._kind, self._cheap = kind, CheapModels(survey)
        self.acceptance = 0.0  # that the true test is expected to have
        self.acceptances = [0.0]  # of the surrogate, and of each cheap model above it
        self._process: GaussianProcess | None = None
        self._rivals: list[Regression] = []  # the process, and the sum of squares
        self._misses = np.zeros(2)  # of each, on points not yet fitted
        self._proven = 0.0, self.surrogate, self.frame  # the best on points that it had not seen

    def run(self) -> Learned:
        survey, size = self._survey, self._size
        fitted = calm = 0
        if size <= MOST_REGRESSED and (survey.explored or not survey.own.all()):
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
            sure = calm > (count < _SMALL_ROUND * survey.budget)
            if sure and (1 - efficiency) * survey.left(1) / 5 < count * efficiency:
                break
        for _ in range(MOST_FOLLOWINGS):  # each takes the mixture further along any ridge
            if self._process and self.neglect > _NEGLIGIBLE_NEGLECT:
                self.follow(self._process)
        self._confirm()
        survey.explored = True
        levels = self._levels()
        self.acceptance = self.acceptances[1 + levels[-1].index if levels else 0]
        if self._kind == "network" and self._process:
            self.adopt(network(self._process.table, survey.rng))
        loss = 1 - self.acceptances[0]
        if self.surrogate.regression:  # errors grow with depth, so it is safer a little too wide
            widening = np.clip(loss / 2 - 0.02, 0, 0.07)
            self.adopt(self.surrogate.regression.flattened(1 - widening))
        floor = max(self.surrogate.floor, min(loss / 6, 0.2))
        self.surrogate = replace(self.surrogate, floor=floor)
        walk_chance = float(np.clip((1 - self.acceptance) / 4, 0.01, 1))
        return Learned(
            self.frame,
            usual_stride(size),
            walk_chance,
            self.surrogate,
            self.steps(),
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

    def _round(self, count: int, evaluate: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Plain draws test the surrogate, and chosen ones teach it. Returns whether it erred."""
        surrogate, density = self.surrogate, surrogate_density(self.surrogate)
        plain = max(count // 4, min(12, count // 2)) if self._process else count
        points = self.draws(plain + CANDIDATES * bool(self._process), surrogate)
        if self._process:
            guides = self._rivals or [self._process.regression()]
            wide = [
                self.flattened(SAMPLES // 2 // len(guides), points, each.flattened(power))
                for each in guides
                for power in FLATTENINGS
            ]
            pool = np.unique(np.vstack([points[plain:], *wide]), axis=0)
            # Hopefully: a ridge may go on where the process has only ceased to know of it.
            doubts = self._process.doubts(pool)
            hopes = np.max([self.both(each, pool)[0] for each in guides], axis=0) - surrogate.level
            hopes += np.minimum(2 * doubts, CEILINGS[1])
            weights = np.exp(np.minimum(hopes - np.median(heights_of(density, points)), 0) / 3)
            scores = weights * np.log1p(doubts**2) / self._survey.rng.exponential(size=len(pool))
            best = np.argsort(-scores)[: CANDIDATES + count]
            chosen = best[self._process.least_known(pool[best], weights[best], count - plain)]
            points = np.vstack([points[:plain], pool[chosen]])
        expected = heights_of(density, points) + surrogate.level
        found = evaluate(points)
        guesses = [expected]
        for level in range(len(self._cheap.corrections)):
            guesses.append(
                np.logaddexp(self._cheap.corrected(level, points), expected + np.log(FLOOR))
            )
        self.acceptances = [acceptance_from((found - each)[:plain]) for each in guesses]
        depths = (self._survey.heights.max() - found) / training.bulk_depth(self._size)
        matters = depths < 1.2
        if self._rivals and matters.any():
            misses = found[matters] - [self.both(each, points[matters])[0] for each in self._rivals]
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
        survey, frame = self._survey, self.fitting_frame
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
            earlier = self._process.tuning if self._process else None
            self._process = GaussianProcess(table, earlier, survey.rng)
            return self._process.regression()

        def censored(fit: Callable[[training.Table], Regression]) -> Regression:
            """A deep point would only distort the fit, unless the fit takes it for a high one."""
            depth, regression = training.bulk_depth(self._size), fit(table)
            below = np.isfinite(survey.heights) & (
                survey.heights < table.top - training.DEEPEST * depth
            )
            deep = survey.rows[below]
            wrong = deep[self.both(regression, deep[:, : self._size])[0] > table.top - 2 * depth]
            if not len(wrong) or self._kind == "emulator":
                return regression
            both = np.vstack([rows, wrong[-CANDIDATES:]])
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
        self.adopt(regression)
        self.follow(self._process)
        if survey.own[-1] or not self._cheap.corrections:  # never to its own guesses
            self._cheap.fit(self.fitting_frame, points, heights)
        return len(points)

    def _levels(self) -> tuple[Level, ...]:
        """The cheap models to keep. The best of them then teaches the surrogate, for free."""
        survey, measured = self._survey, self.acceptances
        kept = self._cheap.useful(measured)

        def guess(points: np.ndarray) -> np.ndarray:
            rows = np.full((len(points), survey.evaluator.width), np.nan)
            rows[:, : self._size] = points
            rows[:, self._size] = self._cheap.corrected(kept[-1].index, points)
            survey.add(rows, False)
            return rows[:, self._size]

        for _ in range(_FREE_ROUNDS * (bool(kept) and self._kind != "emulator")):
            surprised = self._round(40 * self._size, guess)
            if self._fit() > _MOST_POINTS or not surprised:
                break
        self.acceptances = measured
        return kept
