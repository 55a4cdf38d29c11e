"""A Gaussian process about a quadratic less half a sum of squared quadratics.

That is the form of a Gaussian likelihood whose model bends a little, so it follows curved ridges
with far fewer evaluations than a process about a quadratic needs.
"""

import numpy as np

from certmc.surrogates.posteriors.frozen import Regression, quadratic_terms
from certmc.surrogates.posteriors.gaussian_process import nearness, radial
from certmc.surrogates.posteriors.training import Table

MOST_SQUARED = 12  # dimensions, as the coefficients grow with the cube
_STEPS, _TRIALS, _SETTLED = 12, 8, 0.01
# The coefficients' prior precisions, about those of a Gaussian; and the process's variances.
_LINEAR_PULL, _BENDING_PULL, _FREE_PULL = 30.0, 400.0, 1.0
_VARIANCE, _NOISE, _DEEP_NOISE, _LENGTH = 30.0, 0.003, 0.3, 2.6


def squares(table: Table) -> Regression:
    """Levenberg-Marquardt finds the coefficients, with the process integrated out."""
    from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

    (count, size), terms = table.whitened.shape, quadratic_terms(table.whitened)
    metric = np.eye(size) / (_LENGTH * np.sqrt(size))
    covariance = _VARIANCE * nearness(table.whitened @ metric, table.whitened @ metric) ** 2
    root = cholesky(covariance + np.diag(_NOISE + _DEEP_NOISE * table.depths**4), lower=True)
    bends = np.tril_indices(size + 1)[1] > 0
    first = np.vstack([0 * bends, np.eye(len(bends))[~bends][1:]])
    pulls = np.tile(np.where(bends, _BENDING_PULL, _LINEAR_PULL), (size + 1, 1))
    pulls[0] = _FREE_PULL

    def whitened(values: np.ndarray) -> np.ndarray:
        return np.asarray(solve_triangular(root, values, lower=True, check_finite=False))

    def assess(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        outputs = terms @ coefficients.T
        heights = outputs[:, 0] - (outputs[:, 1:] ** 2).sum(axis=1) / 2
        errors = whitened(heights - table.targets[:, 0])
        return errors @ errors + (pulls * (coefficients - first) ** 2).sum(), errors, outputs

    coefficients, damping = first, 100.0
    loss, errors, outputs = assess(first)
    for _ in range(_STEPS):
        slopes = np.column_stack([np.ones(count), -outputs[:, 1:]])
        jacobian = whitened((slopes[:, :, None] * terms[:, None]).reshape(count, -1))
        normal = jacobian.T @ jacobian
        gradient = jacobian.T @ errors + (pulls * (coefficients - first)).ravel()
        ridge = pulls.ravel() + 1e-12 * normal.max()
        for _ in range(_TRIALS):
            step = cho_solve(cho_factor(normal + np.diag(ridge + damping)), gradient)
            trial = coefficients - step.reshape(first.shape)
            if (found := assess(trial))[0] < loss:
                break
            damping *= 5
        else:
            break
        gain, coefficients, damping = 1 - found[0] / loss, trial, damping / 4
        loss, errors, outputs = found
        if gain < _SETTLED:
            break
    weights = -_VARIANCE * solve_triangular(root, errors, lower=True, trans="T")
    return radial(table, coefficients, metric, weights[None])
