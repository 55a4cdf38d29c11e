"""A neural network with one hidden layer, beside a quadratic."""

import numpy as np

from certmc.surrogates.posteriors.frozen import Regression, quadratic_terms
from certmc.surrogates.posteriors.training import Table

_POINTS_A_WEIGHT, _FEWEST, _MOST, _STEPS = 1.5, 4, 128, 250
_DECAY, _RIDGE = 1e-2, 1e-4


def network(table: Table, rng: np.random.Generator) -> Regression:
    """The last layer is solved for exactly, and L-BFGS trains the first (variable projection)."""
    from scipy.optimize import minimize

    (count, size), terms = table.whitened.shape, quadratic_terms(table.whitened)
    width = int(np.clip((count - terms.shape[1]) / _POINTS_A_WEIGHT / (size + 2), _FEWEST, _MOST))
    inputs = np.column_stack([np.ones(count), table.whitened])
    weights = (1 / (table.gains * np.sqrt(1 + 30 * table.depths**4)))[:, None]
    targets = weights[:, 0] * (table.targets[:, 0] - terms @ table.trend)

    def fitted(layer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sums = inputs @ layer.reshape(size + 1, width)
        slopes = 1 / np.sqrt(1 + sums**2)
        design = weights * np.hstack([terms, sums * slopes])
        normal = design.T @ design + _RIDGE * np.eye(design.shape[1])
        last = np.linalg.solve(normal, design.T @ targets)
        return last, design @ last - targets, slopes**3

    def loss(layer: np.ndarray) -> tuple[float, np.ndarray]:
        last, errors, slopes = fitted(layer)
        slope = inputs.T @ (errors[:, None] * weights * slopes * last[-width:])
        value = errors @ errors + _RIDGE * last @ last + _DECAY * layer @ layer
        return value / 2, slope.ravel() + _DECAY * layer

    first = (
        rng.normal(size=(size + 1, width)) * np.array([0.7] + [0.4 / np.sqrt(size)] * size)[:, None]
    )
    layer = minimize(loss, first.ravel(), jac=True, method="L-BFGS-B", options={"maxfun": _STEPS}).x
    last, layer = fitted(layer)[0], layer.reshape(size + 1, width)
    return Regression(
        "neurons",
        table.frame,
        (table.trend + last[:-width])[None],
        np.eye(size),
        layer[1:].T,
        layer[0],
        last[None, -width:],
        table.top,
        table.softness,
        table.reach,
    )
