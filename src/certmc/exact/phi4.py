"""phi^4 theory on plain arrays, and on a few sites by quadrature and by exact draws."""

import math
from collections.abc import Callable, Sequence

import numpy as np

_DEPTH = 40.0  # of the potential above its least value, beyond which nothing is counted
_FEWEST_NODES, _MOST_NODES = 32, 512
_BATCH = 1 << 14


def potential(phi: np.ndarray, m2: float, lam: float) -> np.ndarray:
    return np.asarray(m2 * phi**2 / 2 + lam * (phi**2) ** 2 / 24)


def action(phi: np.ndarray, m2: float, lam: float, wraps: Sequence[bool]) -> np.ndarray:
    """Over the last axes, one for each of `wraps`."""
    axes = tuple(range(-len(wraps), 0))
    total = potential(phi, m2, lam).sum(axes)
    for axis, periodic in zip(axes, wraps, strict=True):
        steps = phi - np.roll(phi, 1, axis) if periodic else np.diff(phi, axis=axis)
        total += (steps**2).sum(axes) / 2
    return np.asarray(total)


def _wells(m2: float, lam: float) -> tuple[float, float, float]:
    """The potential's least value, and the range of |phi| where it is within `_DEPTH` of that."""
    if m2 >= 0:
        return 0.0, 0.0, math.sqrt(4 * _DEPTH / (m2 + math.sqrt(m2**2 + 2 * lam * _DEPTH / 3)))
    centre, reach = -6 * m2 / lam, math.sqrt(24 * _DEPTH / lam)
    return m2 * centre / 4, math.sqrt(max(0.0, centre - reach)), math.sqrt(centre + reach)


def two_site_mean(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    m2: float,
    lam: float,
    breaks: Sequence[float] = (),
    tolerance: float = 1e-11,
) -> float:
    """Of two sites with one link, by Gauss and Legendre's rule. It is NaN unless that converges.

    `breaks` are the values of |phi| at which the function jumps.
    """
    least, low, high = _wells(m2, lam)
    edges = np.array(sorted({low, high, *(each for each in breaks if low < each < high)}))
    previous, nodes = math.inf, _FEWEST_NODES
    while nodes <= _MOST_NODES:
        unit, widths = np.polynomial.legendre.leggauss(nodes), np.diff(edges)[:, None] / 2
        points = np.outer([1, -1], edges[:-1, None] + widths * (1 + unit[0])).ravel()
        own = np.tile((widths * unit[1]).ravel(), 2) * np.exp(least - potential(points, m2, lam))
        first, second = np.meshgrid(points, points, indexing="ij")
        weights = np.outer(own, own) * np.exp(-((first - second) ** 2) / 2)
        mean = float((weights * function(first, second)).sum() / weights.sum())
        if abs(mean - previous) <= tolerance * max(1.0, abs(mean)):
            return mean
        previous, nodes = mean, 2 * nodes
    return math.nan


def open_chain_draws(
    rng: np.random.Generator, count: int, sites: int, m2: float, lam: float
) -> np.ndarray:
    """By rejection. A site is tried from its potential or from its link, whichever is narrower."""
    least, low, high = _wells(m2, lam)
    by_link, found = high - low > 25, [np.empty((0, sites))]

    def kept(log_chances: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(rng.random(log_chances.shape)) < log_chances)

    def alone(size: int) -> np.ndarray:
        drawn = np.empty(0)
        while len(drawn) < size:
            tried = rng.uniform(low, high, 4 * size)
            drawn = np.append(drawn, tried[kept(least - potential(tried, m2, lam))])
        return np.asarray(drawn[:size] * rng.choice([-1, 1], size))

    while sum(map(len, found)) < count:
        if by_link:
            phi = np.column_stack([alone(_BATCH), rng.normal(size=(_BATCH, sites - 1))]).cumsum(1)
            excess = potential(phi[:, 1:], m2, lam) - least
        else:
            phi = alone(_BATCH * sites).reshape(-1, sites)
            excess = np.diff(phi) ** 2 / 2
        found.append(phi[kept(-excess.sum(axis=1))])
    return np.concatenate(found)[:count]
