"""From a start to a mode and its curvature, at unknown scales, in few evaluations."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from certmc.errors import InputError
from certmc.surrogates.posteriors.frozen import Frame

Heights: TypeAlias = Callable[[np.ndarray], np.ndarray]  # log densities of rows of points
# Differences, in standard deviations: wide enough that a solver's jitter does not swamp them.
_SLOPE_STEP, _CURVATURE_STEP = 0.01, 0.1
_SCALE_ROUNDS, _LINE_TRIALS, _NEWTON_ROUNDS = 10, 8, 4
_FARTHEST, _RESOLVED = 1e100, 1e-11
_IMPROPER = "the density rises without end, and cannot be normalised. Add a prior, or bounds"
_FIRST_REACH, _SETTLED = 3.0, 0.05


class Climb:
    """Quasi-Newton steps, in a frame that follows the curvature. It stays within `budget`."""

    def __init__(self, heights: Heights, start: np.ndarray, height: float, budget: int) -> None:
        self._heights, self._left, self._size = heights, budget, len(start)
        self.point, self.height = start, height
        self.factor = np.diag(0.1 * np.where(start == 0, 1.0, np.minimum(np.abs(start), 1e3)))

    def run(self) -> Frame:
        size = self._size
        curvature = size * (size + 3) // 2
        self._rescale()
        for _ in range(_NEWTON_ROUNDS):
            reserve = curvature + 3 * size
            self._ascend(reserve if self._left > 2 * reserve else 2 * size)
            if self._left < curvature or self._bend():
                break
        self._rescale()
        if (np.linalg.norm(self.factor, axis=1) < _RESOLVED * np.abs(self.point)).any():
            raise InputError(
                "the posterior is too narrow for double precision, so far from zero. Subtract a "
                f"constant from each parameter. Or else {_IMPROPER}"
            )
        return Frame(self.point, self.factor)

    def _rises(self, steps: np.ndarray) -> np.ndarray:
        """The change in height for each row of steps, which are in the frame."""
        self._left -= len(steps)
        if not max(np.abs(self.point).max(), np.abs(self.factor).max(), self.height) < _FARTHEST:
            raise InputError(_IMPROPER)
        return self._heights(self.point + steps @ self.factor.T) - self.height

    def _rescale(self) -> None:
        """Stretch each column of the factor until the height bends by about 1 across it."""
        open_, room = np.arange(self._size), np.full(self._size, np.inf)
        for _ in range(_SCALE_ROUNDS):
            if not 0 < 2 * len(open_) <= self._left:
                return
            steps = np.eye(self._size)[open_]
            rises = self._rises(np.vstack([steps, -steps])).reshape(2, -1)
            sides = np.isfinite(rises).sum(axis=0)
            rises = np.where(np.isfinite(rises), rises, 0.0)
            bend = np.abs(rises.sum(axis=0)) * (3 - sides)
            # On a long straight slope, the bend says nothing.
            growth = np.minimum((bend + 1e-4) ** -0.5, 1 + 10 / (np.abs(rises).max(axis=0) + 0.1))
            growth = np.where(sides == 0, 0.05, np.maximum(growth, 1e-3))
            # Between two walls the top may be flat, and then the room between them is the scale.
            room[open_[sides == 0]] = 1.0
            growth = np.minimum(growth, np.sqrt(room[open_]))
            change = np.where(abs(np.log(growth)) > 1, growth, growth**0.7)
            self.factor[:, open_] *= change
            room[open_] /= change
            open_ = open_[abs(np.log(growth)) > 1]

    def _slope(self) -> np.ndarray:
        steps = _SLOPE_STEP * np.eye(self._size)
        rises = self._rises(steps)
        blocked = ~np.isfinite(rises)
        rises[blocked] = -self._rises(-steps[blocked])
        return np.where(np.isfinite(rises), rises, 0.0) / _SLOPE_STEP

    def _ascend(self, reserve: int) -> None:
        """BFGS, with its inverse Hessian kept as the factor. Steps grow only as they succeed."""
        reach, calm, last = _FIRST_REACH, 0, None
        while calm < 2 and self._left >= reserve + self._size + 2:
            slope = self._slope()
            if last is not None:
                step, change = last[0], last[1] - slope
                square = step @ step
                # Damped, so that a convex stretch lengthens the frame and keeps it whole.
                change = change + max(0.0, 0.1 - step @ change / square) * step
                product = step @ change
                update = np.eye(self._size) + np.outer(
                    step, step / np.sqrt(product * square) - change / product
                )
                self.factor, slope = self.factor @ update, update.T @ slope
            length, before = float(np.linalg.norm(slope)), self.height
            if length**2 < _SETTLED or (taken := self._search(slope, reach / length)) is None:
                return
            reach = max(_FIRST_REACH, 2 * float(np.linalg.norm(taken)))
            calm, last = (calm + 1) * (self.height - before < _SETTLED), (taken, slope)

    def _search(self, slope: np.ndarray, most: float) -> np.ndarray | None:
        step, slid = slope * min(1.0, most), False
        for trial in range(min(_LINE_TRIALS, self._left)):
            rise, promise = self._rises(step[None])[0], step @ slope
            if rise > 0.1 * abs(promise):
                self.point, self.height = self.point + self.factor @ step, self.height + rise
                return np.asarray(step)
            if rise == -np.inf and trial and not slid and self._left > self._size + _LINE_TRIALS:
                # Perhaps a wall: hold the parameters that cannot make their part of the move.
                inverse, slid = Frame(self.point, self.factor).inverse(), True
                free = np.isfinite(self._rises((inverse * (self.factor @ step)).T))
                if free.any() and not free.all():
                    step = inverse[:, free] @ np.linalg.lstsq(inverse[:, free], slope)[0]
                    step *= min(1.0, most)
                    continue
            step = step * np.clip(promise / (2 * (promise - rise) or 1.0), 0.2, 0.5)
        return None

    def _bend(self) -> bool:
        """Whiten the frame by differences. Returns whether this is the mode, in its own frame."""
        size, axes = self._size, _CURVATURE_STEP * np.eye(self._size)
        forward, back = self._rises(np.vstack([axes, -axes])).reshape(2, size)
        if not np.isfinite([forward, back]).all():
            return True  # at a wall, where the slope sets the scale
        rows, columns = np.tril_indices(size, -1)
        crossed = forward[rows] + forward[columns] - self._rises(axes[rows] + axes[columns])
        curvature = np.diag(-(forward + back))
        curvature[rows, columns] = np.where(np.isfinite(crossed), crossed, 0.0)
        values, vectors = np.linalg.eigh(curvature / _CURVATURE_STEP**2)
        update = vectors / np.sqrt(np.maximum(np.abs(values), 1e-4 if values[0] > 0 else 0.03))
        slope = update.T @ (forward - back) / (2 * _CURVATURE_STEP)
        self.factor = self.factor @ update
        return bool(slope @ slope < 1 and values[0] > 0.02)
