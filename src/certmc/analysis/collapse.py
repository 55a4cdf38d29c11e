"""The data collapse y = f((x - critical) L^(1/nu)) of a dimensionless ratio, f a polynomial."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from certmc.analysis.crossings import Curve
from certmc.analysis.resampling import standard_error

ACCEPTABLE = 0.01  # the least p-value of a fit whose parameters are given errors
_DEGREE = 4
_SPARE_POINTS = 3  # the fewest degrees of freedom
_WINDOWS = (1.0, 0.75, 0.5, 0.35, 0.25)  # the share of each size's points that is fitted
_POWERS = (0.1, 6.0)  # the bounds of 1/nu


class Collapse(NamedTuple):
    critical: np.ndarray  # resampled
    nu: np.ndarray  # resampled
    chi_squared: float
    expected: float  # its mean for a true collapse: for independent points, the degrees of freedom
    p_value: float
    sizes: list[float]
    points: int
    degree: int


def collapse(curves: Mapping[float, Curve], guess: float) -> Collapse | None:
    """The first acceptable fit, narrowing about `guess` and then dropping the smallest size.

    Failing that, the best one; or None if there are too few points for any.
    """
    tried = []
    for chosen in _selections(curves, guess):
        if fit := _fit(chosen, guess):
            if fit.p_value >= ACCEPTABLE:
                return fit
            tried.append(fit)
    return min(tried, key=lambda fit: fit.chi_squared / fit.expected, default=None)


def _selections(curves: Mapping[float, Curve], guess: float) -> Iterator[dict[float, Curve]]:
    sizes = sorted(size for size, curve in curves.items() if len(curve.x) >= 3)
    for first in range(len(sizes) - 1):
        for window in _WINDOWS:
            chosen = {}
            for size in sizes[first:]:
                x, values = curves[size]
                nearest = np.argsort(abs(x - guess))[: max(3, round(window * len(x)))]
                chosen[size] = Curve.of(x[nearest], values[:, nearest])
            yield chosen


def _fit(curves: Mapping[float, Curve], guess: float) -> Collapse | None:
    from scipy.optimize import least_squares
    from scipy.special import chdtrc

    x = np.concatenate([curve.x for curve in curves.values()])
    sizes = np.concatenate([np.full(len(curve.x), size) for size, curve in curves.items()])
    values = np.hstack([curve.values for curve in curves.values()])
    degree, errors = min(_DEGREE, len(x) - 3 - _SPARE_POINTS), standard_error(values)
    if degree < 2 or not errors.all():
        return None
    # In these units both parameters are of order one.
    width, relative, scores = np.ptp(x), sizes / sizes.max(), values / errors
    x = (x - guess) / width

    def basis(parameters: np.ndarray) -> np.ndarray:
        scaled = (x - parameters[0]) * relative ** parameters[1]
        return np.asarray(np.vander(scaled, degree + 1) / errors[:, None])

    def coefficients(parameters: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.lstsq(basis(parameters), scores[0])[0])

    def residuals(parameters: np.ndarray) -> np.ndarray:
        return np.asarray(scores[0] - basis(parameters) @ coefficients(parameters))

    start = min(
        (np.array([0.0, power]) for power in np.geomspace(0.25, 4, 9)),
        key=lambda each: float((residuals(each) ** 2).sum()),
    )
    best = least_squares(residuals, start, bounds=([-1, _POWERS[0]], [1, _POWERS[1]]))
    if best.active_mask.any():
        return None
    slopes = [
        (basis(best.x + step) - basis(best.x - step)) @ coefficients(best.x) / 2e-6
        for step in 1e-6 * np.eye(2)
    ]
    jacobian = np.column_stack([*slopes, basis(best.x)])
    # The weights ignore correlations, which are too noisy to invert. The replicates have them, so
    # they give both the parameters' errors and the law of chi-squared.
    noise = scores - scores[0]
    shifts = noise @ np.linalg.pinv(jacobian).T
    covariance = np.cov((noise - shifts @ jacobian.T)[1:].T)
    expected, chi_squared = float(np.trace(covariance)), 2 * float(best.cost)
    scale = (covariance**2).sum() / expected
    power = best.x[1]
    return Collapse(
        critical=guess + width * (best.x[0] + shifts[:, 0]),
        nu=(1 - shifts[:, 1] / power) / power,
        chi_squared=chi_squared,
        expected=expected,
        p_value=float(chdtrc(expected / scale, chi_squared / scale)),
        sizes=list(curves),
        points=len(x),
        degree=degree,
    )
