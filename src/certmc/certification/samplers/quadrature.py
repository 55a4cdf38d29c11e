"""Exact draws from a density in up to three dimensions, by rejection from a grid above it."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from certmc.errors import InputError

_CELLS = {1: 4096, 2: 192, 3: 40}  # along each axis
_HEADROOM = 1.3  # over the highest corner of a cell
_FLOOR = 0.02  # the share of proposals that is spread evenly, to find what the grid missed
_LOST_MASS = 1e-5
_BATCH = 1024


class Quadrature:
    """Call it with a generator for one draw: a float for one pair of bounds, else an array."""

    def __init__(self, log_weight: Callable[[Any], float], bounds: Any) -> None:
        try:
            box = np.array(bounds, float)
        except (TypeError, ValueError):
            box = np.zeros(0)
        if box.ndim not in (1, 2) or box.shape[-1] != 2:
            raise InputError("bounds is (low, high) for a number, or a list of those for an array")
        self._log_weight, self._scalar, box = log_weight, box.ndim == 1, box.reshape(-1, 2)
        if len(box) not in _CELLS:
            raise InputError(
                "quadrature reaches three dimensions. Give draw=, or reference= and starts="
            )
        if not (np.isfinite(box).all() and (box[:, 0] < box[:, 1]).all()):
            raise InputError("each pair of bounds must be finite and rising, such as (-8, 8)")
        cells = _CELLS[len(box)]
        self._origin, self._widths = box[:, 0], (box[:, 1] - box[:, 0]) / cells
        # One more point lies beyond each face, to see what the box leaves out.
        places = np.moveaxis(np.indices((cells + 3,) * len(box)), 0, -1) - 1.0
        logs = self._logs(places.reshape(-1, len(box))).reshape(places.shape[:-1])
        inner = (slice(1, -1),) * len(box)
        self._peak = logs[inner].max()
        if not math.isfinite(self._peak):
            raise InputError(f"log_weight reaches {self._peak} within the bounds. Move them")
        weights = np.exp((logs - self._peak).clip(max=50))
        corners, total = weights[inner], weights[inner].sum()
        if weights.sum() - total > _LOST_MASS * total / cells * 40:
            raise InputError(
                "the target has weight beyond the bounds. Widen them, or make log_weight -inf there"
            )
        shifts = itertools.product((slice(1, None), slice(-1)), repeat=len(box))
        heights = _HEADROOM * np.max([corners[each] for each in shifts], axis=0)
        self._heights = heights + _FLOOR * heights.mean()
        self._ready: list[Any] = []

    def __call__(self, rng: np.random.Generator) -> Any:
        while not self._ready:
            heights = self._heights.ravel()
            cells = rng.choice(len(heights), _BATCH, p=heights / heights.sum())
            corners = np.column_stack(np.unravel_index(cells, self._heights.shape))
            places = corners + rng.random(corners.shape)
            ratios = np.exp((self._logs(places) - self._peak).clip(max=50)) / heights[cells]
            if ratios.max() > 1 or ratios.mean() < 0.01:
                raise InputError(
                    "the target is too sharp for a grid on these bounds. Narrow them, "
                    "or give draw=, or reference= and starts="
                )
            self._ready = self._points(places[rng.random(_BATCH) < ratios])
        return self._ready.pop()

    def _points(self, places: np.ndarray) -> list[Any]:
        points = self._origin + places * self._widths
        return list(points[:, 0].tolist() if self._scalar else points)

    def _logs(self, places: np.ndarray) -> np.ndarray:
        def at(point: Any) -> Any:
            try:
                return self._log_weight(point)
            except (ValueError, ZeroDivisionError):  # such as math.log(x), off the support
                return -math.inf

        with np.errstate(all="ignore"):
            logs = np.array([at(each) for each in self._points(places)], float)
        if logs.size != len(places):
            raise InputError("log_weight must return one number for each state")
        return np.where(np.isnan(logs), -math.inf, logs).ravel()
