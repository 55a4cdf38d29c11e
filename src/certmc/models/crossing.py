"""A function of means that is read off a curve, such as the scale t0."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from certmc.models.base import named


@dataclass(frozen=True)
class Crossing:
    """Where a curve of means first rises to a level, by a straight line between two points."""

    takes: tuple[str, ...]
    places: tuple[float, ...]
    level: float
    remedy: str  # if the curve does not cross

    def __call__(self, *means: Any) -> Any:
        """NaN without a crossing. The means may be arrays of one shape."""
        curve, places = np.array(np.broadcast_arrays(*means), float), np.array(self.places)
        above = (curve >= self.level).argmax(axis=0)
        low, high = (np.take_along_axis(curve, at[None], 0)[0] for at in (above - 1, above))
        with np.errstate(all="ignore"):
            share = np.where(above > 0, (self.level - low) / (high - low), np.nan)
        return places[above - 1] + share * (places[above] - places[above - 1])

    def narrowed(self, mean_of: Callable[[str], float]) -> Callable[..., float] | None:
        """The line through the two points about the crossing, so that no other series matters."""
        place = self(*map(mean_of, self.takes))
        if np.isnan(place):
            return None
        above = max(1, int(np.searchsorted(self.places, place)))
        early, late = self.places[above - 1 : above + 1]
        return named(
            lambda low, high: early + (late - early) * (self.level - low) / (high - low),
            *self.takes[above - 1 : above + 1],
        )
