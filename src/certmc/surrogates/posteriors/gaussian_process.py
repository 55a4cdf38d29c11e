"""A Gaussian process about a quadratic, with a metric that the marginal likelihood chooses.

Its kernel is the rational quadratic (1 + r**2)**-2, which needs no exponential. Several outputs
share one kernel, each at its own scale.
"""

from typing import NamedTuple

import numpy as np

from certmc.surrogates.posteriors.frozen import Regression, quadratic_terms
from certmc.surrogates.posteriors.training import Table

_TUNING_POINTS, _TUNING_STEPS, _FULL_METRIC_LIMIT = 420, 20, 16
_JITTER = 1e-11
# Logarithms of the variances: of the kernel, the quadratic, and the noise at the top and deep down.
_FIRST = np.log([30.0, 0.1, 1e-3, 1e-2])
_REVIVED = np.log([0.3, 1e-5, 1e-6, 1e-6])
_LIMITS = np.log([(1e-6, 1e8), (1e-6, 1e4), (1e-6, 30.0), (1e-6, 0.3)])


class Tuning(NamedTuple):
    variances: np.ndarray  # their logarithms
    metric: np.ndarray  # of unwhitened points, so that it outlives a frame


class GaussianProcess:
    def __init__(self, table: Table, earlier: Tuning | None, rng: np.random.Generator) -> None:
        from scipy.linalg import cho_solve, cholesky

        self.table, size = table, table.whitened.shape[1]
        self._terms = terms = quadratic_terms(table.whitened)
        self._trend = np.zeros((table.targets.shape[1], terms.shape[1]))
        self._trend[0] = table.trend
        weights = 1 / (table.gains**2 * (1 + table.depths**4))
        self._trend[:, 0] += weights @ (table.targets - terms @ self._trend.T) / weights.sum()
        rest = table.targets - terms @ self._trend.T
        self._scales = np.ones(rest.shape[1])
        if rest.shape[1] > 1:
            ridge = terms.T @ terms + 0.1 * np.eye(terms.shape[1])
            linear = np.linalg.solve(ridge, terms.T @ rest)
            self._trend += linear.T
            rest = rest - terms @ linear
            self._scales = rest.std(axis=0) + 1e-9
        self._rest = rest / self._scales
        self._variances, self._metric = _FIRST, np.eye(size) / np.sqrt(16 * size)
        if earlier:
            # A direction or a kernel that has been switched off has no slope to bring it back.
            _, lengths, turn = np.linalg.svd(earlier.metric @ table.frame.factor)
            lengths = np.maximum(lengths, max(0.2 * lengths[0], 0.02))
            self._metric = turn.T * lengths @ turn
            self._variances = np.maximum(earlier.variances, _REVIVED)
        self._tune(rng.permutation(len(terms))[:_TUNING_POINTS])
        self.tuning = Tuning(self._variances, self._metric @ table.frame.inverse())
        covariance = self._covariance(table.whitened, table.whitened)
        covariance[np.diag_indices(len(terms))] += _noises(table, self._variances).sum(axis=0)
        covariance[np.diag_indices(len(terms))] *= 1 + _JITTER
        self._root = cholesky(covariance, lower=True)
        self._solved = cho_solve((self._root, True), self._rest) * self._scales

    def regression(self) -> Regression:
        kernel, quadratic = np.exp(self._variances[:2])
        trend = self._trend + quadratic * self._solved.T @ self._terms
        return radial(self.table, trend, self._metric, kernel * self._solved.T)

    def doubts(self, points: np.ndarray) -> np.ndarray:
        """Roughly, the standard deviation of the log density."""
        (whitened, known), (kernel, quadratic) = (
            self._explained(points),
            np.exp(self._variances[:2]),
        )
        prior = kernel + quadratic * (quadratic_terms(whitened) ** 2).sum(axis=1)
        spreads = np.sqrt((prior - (known**2).sum(axis=0)).clip(0)) * np.linalg.norm(self._scales)
        return np.asarray(spreads / (1 + self.table.softness * (whitened**2).sum(axis=1)))

    def _explained(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy.linalg import solve_triangular

        whitened = self.table.frame.whiten(points)
        cross = self._covariance(whitened, self.table.whitened).T
        return whitened, solve_triangular(self._root, cross, lower=True, check_finite=False)

    def least_known(self, points: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
        """Choose points in turn, each the one of largest weighted variance given those before."""
        whitened, known = self._explained(points)
        covariance = self._covariance(whitened, whitened) - known.T @ known
        noise = np.exp(self._variances[2]) + 100 * _JITTER * np.exp(self._variances[0])
        variances, columns = np.diag(covariance).clip(0), np.zeros((count, len(points)))
        gains = 1 + self.table.softness * (whitened**2).sum(axis=1)
        chosen: list[int] = []
        for number in range(count):
            # Past a few nats, one point is as unknown as another.
            scores = weights * np.log1p(variances / gains**2)
            scores[chosen] = -1.0
            chosen.append(best := int(scores.argmax()))
            column = covariance[best] - columns[:number, best] @ columns[:number]
            most = np.sqrt(variances)  # which only rounding can exceed
            columns[number] = (column / np.sqrt(variances[best] + noise)).clip(-most, most)
            variances = (variances - columns[number] ** 2).clip(0)
        return chosen

    def _covariance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        kernel, quadratic = np.exp(self._variances[:2])
        near = nearness(first @ self._metric.T, second @ self._metric.T)
        return np.asarray(
            kernel * near**2 + quadratic * quadratic_terms(first) @ quadratic_terms(second).T
        )

    def _tune(self, chosen: np.ndarray) -> None:
        from scipy.linalg import lapack
        from scipy.optimize import minimize

        table, rest = self.table.some(chosen), self._rest[chosen]
        points, products = table.whitened, self._terms[chosen] @ self._terms[chosen].T
        (count, size), outputs = points.shape, rest.shape[1]
        free = np.eye(size) if size > _FULL_METRIC_LIMIT else np.ones((size, size))
        first, unit = self._metric * free, 0.3 / np.sqrt(16 * size)
        # A weak pull to the isotropic, as few points cannot pay for a whole matrix.
        pull = 0.2 + 5 * size / count

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            shape = first / unit + values[5:].reshape(size, size)
            metric, (kernel, quadratic) = unit * np.exp(values[4]) * shape, np.exp(values[:2])
            mapped, noises = points @ metric.T, _noises(table, values[:4])
            near = nearness(mapped, mapped)
            radial = kernel * near**2
            covariance = radial + quadratic * products
            covariance[np.diag_indices(count)] += noises.sum(axis=0)
            covariance[np.diag_indices(count)] *= 1 + _JITTER
            root, failed = lapack.dpotrf(covariance, lower=True)
            if failed:
                return 1e10, np.zeros_like(values)
            inverse = lapack.dpotri(root, lower=True)[0]
            inverse += np.tril(inverse, -1).T
            solved = inverse @ rest
            excess = (inverse - solved @ solved.T / outputs) / 2  # the slope in the covariance
            weighted = excess * radial
            links = -4 * weighted * near
            by_metric = 2 * mapped.T @ (links.sum(axis=1)[:, None] * points - links @ points)
            uneven = shape - np.trace(shape) / size * np.eye(size)
            slopes = [
                [weighted.sum(), quadratic * np.vdot(excess, products)],
                noises @ np.diag(excess),
                [np.vdot(by_metric, metric)],
                (free * (unit * np.exp(values[4]) * by_metric + pull * uneven)).ravel(),
            ]
            value = np.log(np.diag(root)).sum() + np.vdot(rest, solved) / (2 * outputs)
            return value + pull * np.vdot(uneven, uneven) / 2, np.concatenate(slopes)

        # Longer and larger is a valley, along which the optimiser only creeps.
        start, valley = np.append(self._variances, np.zeros(1 + size * size)), np.zeros(5 + size**2)
        valley[[0, 4]] = 6, -1
        along = [
            start + each * valley
            for each in (0, 0.5, 1, 1.5)
            if start[0] + 6 * each <= _LIMITS[0, 1] + 1e-9
        ]
        found = minimize(
            loss,
            min(along, key=lambda each: loss(each)[0]),
            jac=True,
            method="L-BFGS-B",
            bounds=[*_LIMITS, (-2, 2), *[(-20, 20)] * size**2],
            options={"maxfun": _TUNING_STEPS * min(4, _TUNING_POINTS // count)},
        ).x
        self._variances = found[:4]
        self._metric = np.exp(found[4]) * (first + unit * found[5:].reshape(size, size))


def radial(table: Table, trend: np.ndarray, metric: np.ndarray, weights: np.ndarray) -> Regression:
    """A regression with a feature at each of the table's points."""
    centres = table.whitened @ metric.T
    features = -2 * centres, 1 + (centres**2).sum(axis=1), weights
    return Regression(
        "radial", table.frame, trend, metric, *features, table.top, table.softness, table.reach
    )


def _noises(table: Table, variances: np.ndarray) -> np.ndarray:
    shapes = np.array([np.ones(len(table.depths)), table.depths**4]) * table.gains**2
    return np.asarray(np.exp(variances[2:4, None]) * shapes)


def nearness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = (1 + (first**2).sum(axis=1))[:, None] + (second**2).sum(axis=1)
    squares -= 2 * first @ second.T
    return np.asarray(np.reciprocal(squares, out=squares))
