"""Where the curves of a dimensionless ratio cross, and the critical point that this gives."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.analysis.resampling import standard_error

# Far from a transition the curves merge, and noise makes them cross again and again. So they must
# differ by this many errors on both sides of a crossing.
SEPARATION = 4.0
# Crossings approach the critical point as L^-(omega + 1/nu). That power is 2.75 for the 2D Ising
# model, about 2.3 for 3D O(n) models and 1.5 for 3D Ising glasses. The slowest is assumed.
DRIFT_POWER = 1.5
# Nodes resolve a curve if, in one step, its slope and value change by at most these shares.
_SMOOTH, _SMALL_STEP = 0.6, 0.3
_STEPS = 32  # between two nodes, in the search for a root


class Curve(NamedTuple):
    x: np.ndarray  # rising
    values: np.ndarray  # resampled, with a column for each x

    @classmethod
    def of(cls, x: np.ndarray, values: np.ndarray) -> "Curve":
        """In order, and without the nodes at which some replicate is undefined."""
        kept = np.flatnonzero(np.isfinite(values).all(axis=0) & np.isfinite(x))
        kept = kept[np.unique(x[kept], return_index=True)[1]]
        return cls(x[kept], values[:, kept])

    def at(self, grid: np.ndarray, left: int = 2, right: int = 2) -> np.ndarray:
        """The polynomial through that many nodes on each side of each point of `grid`."""
        count = min(left + right, len(self.x))
        first = (np.searchsorted(self.x, grid) - left).clip(0, len(self.x) - count)
        nodes, matrix = first + np.arange(count)[:, None], np.zeros((len(self.x), len(grid)))
        for index, node in enumerate(nodes):
            others = self.x[np.delete(nodes, index, axis=0)]
            matrix[node, np.arange(len(grid))] = ((grid - others) / (self.x[node] - others)).prod(0)
        return np.asarray(self.values @ matrix)


class Crossing(NamedTuple):
    position: np.ndarray  # resampled
    height: np.ndarray  # resampled
    interpolation: float  # the error from the spacing of the nodes
    strength: float  # in errors: how far apart the curves get on the less clear side

    @property
    def error(self) -> float:
        return math.hypot(standard_error(self.position), self.interpolation)


def crossings(small: Curve, large: Curve) -> list[Crossing]:
    """Each place where the two curves clearly change order."""
    if min(len(small.x), len(large.x)) < 2:
        return []
    nodes = np.union1d(small.x, large.x)
    nodes = nodes[(nodes >= max(small.x[0], large.x[0])) & (nodes <= min(small.x[-1], large.x[-1]))]
    gaps = large.at(nodes) - small.at(nodes)
    # On a plateau the statistical error is tiny, and an overshoot between nodes would look clear.
    straight = (large.at(nodes, 1, 1) - small.at(nodes, 1, 1))[0]
    scores = gaps[0] / np.hypot(standard_error(gaps), gaps[0] - straight).clip(1e-12)
    clear = np.flatnonzero(abs(scores) > SEPARATION)
    stretches = [list(each) for _, each in itertools.groupby(clear, lambda node: scores[node] > 0)]
    found = []
    for before, after in itertools.pairwise(stretches):
        steps = np.arange(before[-1] * _STEPS, after[0] * _STEPS + 1) / _STEPS
        grid, sign = np.interp(steps, np.arange(len(nodes)), nodes), np.sign(scores[before[-1]])
        position = _root(grid, sign * (large.at(grid) - small.at(grid)))
        rows = zip(position, small.at(grid), strict=True)
        height = np.array([np.interp(x, grid, row) for x, row in rows])
        strength = min(abs(scores[before]).max(), abs(scores[after]).max())
        error = _interpolation_error(small, large, grid, sign, position[0])
        found.append(Crossing(position, height, error, float(strength)))
    return found


def _root(grid: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Where each row falls through zero. Summing its positive stretches averages several roots."""
    ends = np.stack([gaps[:, :-1], gaps[:, 1:]])
    positive = ends.clip(0).sum(axis=0) / abs(ends).sum(axis=0).clip(1e-300)
    return np.asarray(grid[0] + positive @ np.diff(grid))


def _interpolation_error(
    small: Curve, large: Curve, grid: np.ndarray, sign: float, position: float
) -> float:
    """How far straight lines move the root; or, if the nodes miss the shape, the whole step."""
    small, large = (Curve(each.x, each.values[:1]) for each in (small, large))
    shifts = [
        abs(_root(grid, sign * (large.at(grid, *sides) - small.at(grid, *sides)))[0] - position)
        for sides in ((1, 1), (2, 1), (1, 2))
    ]
    after = int(np.searchsorted(large.x, position).clip(1, len(large.x) - 1))
    slopes = np.diff(large.values[0]) / np.diff(large.x)
    near, own = slopes[max(after - 2, 0) : after + 1], slopes[after - 1]
    ends = large.values[0, after - 1 : after + 1]
    resolved = (
        min(len(small.x), len(large.x)) > 2
        and (abs(near - own) <= _SMOOTH * np.maximum(abs(near), abs(own))).all()
        and np.ptp(ends) <= _SMALL_STEP * abs(ends).max()
    )
    if not resolved:
        shifts.append(abs(large.x[after - 1 : after + 1] - position).max() / math.sqrt(3))
    return float(max(shifts))


def size_pairs(sizes: Sequence[float]) -> list[tuple[float, float]]:
    """Each size with the smaller one nearest its half: closer sizes cross at too flat an angle."""
    ordered, pairs = sorted(sizes), []
    for index, size in enumerate(ordered[1:], 1):
        # The largest size's partner needs a partner of its own, to show the drift.
        first = int(index == len(ordered) - 1 and index > 1)
        partner = min(ordered[first:index], key=lambda each: abs(math.log(2 * each / size)))
        pairs.append((partner, size))
    return pairs


def remaining_drift(sizes: tuple[float, float, float], earlier: float, last: float) -> float:
    """How far the crossing of the two larger `sizes` may still lie from the critical point."""
    growth = math.sqrt(sizes[2] / sizes[0])  # of the pairs' geometric mean size
    return float(abs(last - earlier) / (growth**DRIFT_POWER - 1))
