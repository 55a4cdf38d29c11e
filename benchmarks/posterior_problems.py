"""Posteriors with known moments. Their forward models are compiled, so that seeds are cheap."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import special

import certmc as mc


class Problem(NamedTuple):
    posterior: mc.Posterior
    mean: np.ndarray
    sd: np.ndarray
    # How many independent samples the reference is worth.
    samples: float = np.inf
    # From the parameters to what the reference describes.
    view: Callable[[np.ndarray], np.ndarray] = lambda x: x


class Verdict(NamedTuple):
    reliable: bool  # by every observable of the summary
    # The largest over the reliable parameters, in units of their error and the reference's.
    mean_miss: float
    sd_miss: float


def judge(problem: Problem, ensemble: mc.Ensemble) -> Verdict:
    points, misses = problem.view(ensemble.history("x")), np.zeros((len(problem.mean), 2))
    reliable = ensemble.estimate("log_density").reliable
    for axis, name in enumerate(ensemble.model.labels):
        trusted = ensemble.estimate(name).reliable
        mean, sd = mc.estimate(points[..., axis]), problem.sd[axis]
        variance = mc.estimate((points[..., axis] - mean.mean) ** 2)
        gaps = mean.mean - problem.mean[axis], variance.mean**0.5 - sd
        errors = mean.error, variance.error / (2 * variance.mean**0.5)
        misses[axis] = np.where(trusted, gaps / np.hypot(errors, sd / problem.samples**0.5), 0)
        reliable &= trusted
    return Verdict(reliable, *np.abs(np.nan_to_num(misses)).max(axis=0))


@njit(error_model="numpy")
def _populations(x: np.ndarray) -> np.ndarray:
    """The logarithms of hares and lynxes in each of 21 years, by Runge-Kutta steps of 0.05."""
    a, b, g, d, u, v = np.exp(x[:6])
    out, h = np.empty((21, 2)), 0.05
    for year in range(21):
        out[year, 0], out[year, 1] = u, v
        for _ in range(20):
            du1, dv1 = (a - b * v) * u, (d * u - g) * v
            p, q = u + h / 2 * du1, v + h / 2 * dv1
            du2, dv2 = (a - b * q) * p, (d * p - g) * q
            p, q = u + h / 2 * du2, v + h / 2 * dv2
            du3, dv3 = (a - b * q) * p, (d * p - g) * q
            p, q = u + h * du3, v + h * dv3
            u += h / 6 * (du1 + 2 * du2 + 2 * du3 + (a - b * q) * p)
            v += h / 6 * (dv1 + 2 * dv2 + 2 * dv3 + (d * p - g) * q)
    return np.log(out).ravel()


@njit
def _lynx_prior(x: np.ndarray) -> float:
    rates = (np.exp(x[:4]) - np.array([1, 0.05, 1, 0.05])) / np.array([0.5, 0.05, 0.5, 0.05])
    rest = x[4:] - np.array([np.log(10), np.log(10), -1, -1])
    return x[:4].sum() - (rates @ rates + rest @ rest) / 2


def lynx_hare(folder: Path, forward: bool = False) -> Problem:
    counts = json.loads((folder / "hudson_lynx_hare.json").read_text())
    reference = json.loads((folder / "lynx_hare_reference_summary.json").read_text())
    data = np.log([counts["y_init"], *counts["y"]]).ravel()
    start = np.log([0.5, 0.03, 0.9, 0.03, 30, 4, 0.5, 0.5])

    def log_density(x: np.ndarray) -> float:
        misfits = (_populations(x) - data).reshape(-1, 2) * np.exp(-x[6:])
        return _lynx_prior(x) - 21 * x[6:].sum() - np.vdot(misfits, misfits) / 2

    posterior = mc.Posterior(log_density, start=start)
    if forward:
        posterior = mc.Posterior(
            prior=_lynx_prior,
            forward=_populations,
            data=data,
            noise=lambda x: np.tile(np.exp(x[6:]), 21),
            start=start,
        )
    return Problem(posterior, np.array(reference["mean"]), np.array(reference["sd"]), 1e4, np.exp)


def _pressures(cells: int) -> Callable[[np.ndarray], np.ndarray]:
    """Linear elements are exact for a conductivity that is constant in each, so sums solve them."""
    middles, orders = (np.arange(cells) + 0.5) / cells, np.arange(1, 11)
    basis = np.sqrt(2) * np.cos(np.pi * np.outer(middles, orders)) / orders

    def forward(x: np.ndarray) -> np.ndarray:
        resistance = np.exp(-basis @ x) / cells
        drops = (middles @ resistance / resistance.sum() - middles) * resistance
        return drops.cumsum()[cells // 16 - 1 : -1 : cells // 16]

    return forward


def darcy(folder: Path, forward: bool = False, cheap: tuple[int, ...] = ()) -> Problem:
    reference = json.loads((folder / "darcy1d_reference.json").read_text())
    data = np.array(reference["y"])

    def density(cells: int) -> Callable[[np.ndarray], float]:
        solve = _pressures(cells)
        return lambda x: -(x @ x + (((solve(x) - data) / 0.005) ** 2).sum()) / 2

    posterior = mc.Posterior(density(512), start=np.zeros(10), cheap=list(map(density, cheap)))
    if forward:
        posterior = mc.Posterior(
            prior=lambda x: -x @ x / 2,
            forward=_pressures(512),
            data=data,
            noise=0.005,
            start=np.zeros(10),
        )
    moments = np.array(reference["mean"]), np.array(reference["sd"])
    return Problem(posterior, *moments, reference["min_ess"])


def _problem(log_density: Any, start: Any, mean: Any, variance: Any, **keys: Any) -> Problem:
    mean, sd = np.broadcast_arrays(mean, np.sqrt(variance), start)[:2]
    return Problem(mc.Posterior(log_density, start=start, **keys), mean, sd)


def banana() -> Problem:
    def log_density(x: np.ndarray) -> float:
        return -(x[0] ** 2 / 100 + (x[1] + 0.03 * x[0] ** 2 - 3) ** 2 + x[2:] @ x[2:]) / 2

    return _problem(log_density, np.zeros(8), 0, [100, 19, *[1] * 6])


def boomerang() -> Problem:
    """Like the banana, but no polynomial: x1 is 20 cos(x0 / 15) plus noise."""

    def log_density(x: np.ndarray) -> float:
        return -(x[0] ** 2 / 100 + (x[1] - 20 * np.cos(x[0] / 15)) ** 2 + x[2:] @ x[2:]) / 2

    variances = [100, 1 + 200 * (1 - np.exp(-4 / 9)) ** 2, *[1] * 6]
    return _problem(log_density, np.zeros(8), 20 * np.exp(-2 / 9) * np.eye(8)[1], variances)


def ripple() -> Problem:
    """A curved ridge that no polynomial follows: x1 is 3 sin(x0) plus noise, in six dimensions."""

    def log_density(x: np.ndarray) -> float:
        return -(x[0] ** 2 / 2.25 + ((x[1] - 3 * np.sin(x[0])) / 0.5) ** 2 + x[2:] @ x[2:]) / 2

    return _problem(log_density, np.zeros(6), 0, [2.25, 4.75 - 4.5 * np.exp(-4.5), *[1] * 4])


def funnel() -> Problem:
    """The scale of four parameters is exp(x0 / 2), so the mode is far from typical."""

    def log_density(x: np.ndarray) -> float:
        return -(x[0] ** 2 + x[1:] @ x[1:] * np.exp(min(-x[0], 600))) / 2 - 2 * x[0]

    return _problem(log_density, np.ones(5), 0, [1, *[np.exp(0.5)] * 4])


def skewed(size: int, decades: float = 0, condition: float = 10, shape: float = 5) -> Problem:
    """Logarithms of gamma variables, mixed, scaled and shifted. The start is well off the mode."""
    rng = np.random.default_rng(size)
    left, right = (np.linalg.qr(rng.normal(size=(size, size)))[0] for _ in range(2))
    mixing = left * np.geomspace(1, 1 / condition, size) @ right
    mixing *= np.logspace(-decades / 2, decades / 2, size)[:, None]
    unmixing, shift = np.linalg.inv(mixing), mixing @ rng.normal(size=size)

    def log_density(x: np.ndarray) -> float:
        logs = unmixing @ (x - shift)
        return (shape * logs - np.exp(np.minimum(logs, 600))).sum()

    mean = shift + mixing.sum(axis=1) * special.digamma(shape)
    return _problem(
        log_density, np.zeros(size), mean, (mixing**2).sum(axis=1) * special.polygamma(1, shape)
    )


def student(size: int = 5, freedom: float = 5) -> Problem:
    def log_density(x: np.ndarray) -> float:
        return -(freedom + size) / 2 * np.log1p(x @ x / freedom)

    return _problem(log_density, np.ones(size), 0, freedom / (freedom - 2))


def heavy_product(size: int = 5, freedom: float = 5) -> Problem:
    def log_density(x: np.ndarray) -> float:
        return -(freedom + 1) / 2 * np.log1p(x * x / freedom).sum()

    return _problem(log_density, np.ones(size), 0, freedom / (freedom - 2))


def walled(declared: bool) -> Problem:
    """A unit Gaussian in which two of the five parameters are cut off at their mean."""

    def log_density(x: np.ndarray) -> float:
        return -x @ x / 2 if x[0] >= 0 and x[1] >= 0 else -np.inf

    cut = np.array([1, 1, 0, 0, 0])
    keys = {"bounds": [(0, None)] * 2 + [None] * 3} if declared else {}
    return _problem(log_density, np.ones(5), cut * np.sqrt(2 / np.pi), 1 - cut * 2 / np.pi, **keys)


def growth(level: int, count: int, rng: np.random.Generator, coarse_rate: float = 1.0) -> Any:
    """Euler steps of dS = S dt + S dW / 2 from 1 to time 1, whose mean tends to e."""
    steps = 2 ** (level + 1)
    noise = rng.normal(0, 0.5 / np.sqrt(steps), (count, steps))
    pairs = noise[:, ::2] + noise[:, 1::2]
    return (1 + 1 / steps + noise).prod(axis=1), (1 + 2 * coarse_rate / steps + pairs).prod(axis=1)
