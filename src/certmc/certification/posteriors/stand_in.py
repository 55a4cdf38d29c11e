"""A compiled density with exact draws, which takes the place of a costly one."""

import functools
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from certmc.compute.intrinsics import pointer_at
from certmc.compute.memory import aligned
from certmc.compute.routine import Pointer, Routine, routine
from certmc.models.base import Observables, Start
from certmc.models.posteriors.state import Density
from certmc.surrogates.posteriors.frozen import (
    Frame,
    Learned,
    Level,
    Mixture,
    Regression,
    Surrogate,
)

_BEND, _NAN_ABOVE, _NOTHING_BELOW = 0.3, 1.9, -2.2
_CHEAP_BENDS = -0.2, 0.1, 0.6


class _Banana(NamedTuple):
    size: int
    centre: Pointer
    whitener: Pointer
    bend: float
    fills: bool


@routine
def _banana(data: _Banana, address: int) -> float:
    row, first, height = pointer_at(address, np.float64), 0.0, 0.0
    for axis in range(data.size):
        value = -data.bend * (first * first - 1.0) if axis == 1 else 0.0
        for column in range(data.size):
            value += data.whitener[axis * data.size + column] * (row[column] - data.centre[column])
        first, height = first if axis else value, height - value * value / 2
    height = np.nan if first > _NAN_ABOVE else -np.inf if first < _NOTHING_BELOW else height
    if data.fills:
        row[data.size] = row[data.size + 1] = height
    return height


class StandIn(Density):
    """A bent Gaussian in a frame, which is NaN past one wall and -inf past another."""

    kind: Literal["stand_in"] = "stand_in"
    frame: Frame
    bend: float = _BEND

    @property
    def dimension(self) -> int:
        return len(self.frame.centre)

    @functools.cached_property
    def observables(self) -> Observables:
        return Observables(("log_density",))

    def describe(self) -> str:
        return f"a built-in stand-in of dimension {self.dimension}"

    def weighers(
        self, faults: list[BaseException], outcomes: np.ndarray
    ) -> tuple[Routine, list[Routine]]:
        tables = aligned(self.frame.centre), aligned(self.frame.inverse())
        true = _Banana(self.dimension, *tables, float(self.bend), True)
        cheap = [true._replace(bend=each, fills=False) for each in _CHEAP_BENDS]
        return _banana.bind(true), list(map(_banana.bind, cheap))

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        return self.frame.centre

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        normals = rng.normal(size=(count + count // 4 + 50, self.dimension))
        whitened = normals[(normals[:, 0] >= _NOTHING_BELOW) & (normals[:, 0] <= _NAN_ABOVE)][
            :count
        ]
        whitened[:, 1:2] += self.bend * (whitened[:, :1] ** 2 - 1)
        return self.frame.colour(whitened)

    def outside(self, points: np.ndarray) -> int:
        first = self.frame.whiten(points)[:, 0]
        return int((~((first > _NOTHING_BELOW - 1e-3) & (first < _NAN_ABOVE + 1e-3))).sum())

    def battery(self, points: np.ndarray) -> dict[str, Any]:
        whitened = self.frame.whiten(points)
        first = whitened[:, 0]
        whitened[:, 1:2] -= self.bend * (whitened[:, :1] ** 2 - 1)
        squares = (whitened**2).mean(axis=1)
        statistics = {f"coordinate {axis}": each for axis, each in enumerate(whitened.T)}
        statistics |= {f"the square of {name}": each**2 for name, each in statistics.items()}
        return statistics | {
            "the log density": squares,
            "the share near the mode": np.exp(-3 * squares),
            "a product of coordinates": first * whitened[:, -1],
        }


PLANE = Frame(np.array([3.0, -1.0]), np.array([[2.0, 0.0], [0.3, 0.1]]))


def sketch(kernel: Any, model: Any) -> Learned:
    """The make of what a kernel would learn, with none of its values."""
    kind = getattr(kernel, "surrogate", None)
    nothing = np.zeros(1 + (kind == "emulator"))
    regression = Regression("neurons" if kind == "network" else "radial", PLANE, *[nothing] * 5)  # type: ignore[arg-type]
    levels = tuple(Level(index, regression, 2) for index in range(len(model.cheap)))
    surrogate = Surrogate(Mixture(*[nothing] * 4), regression) if kind else None
    return Learned(PLANE, 1.0, 0.1, surrogate, 3, 0.3, 3, levels)


def mislearned(learned: Learned) -> Learned:
    """Of the same make as `learned`, for `PLANE`, and wrong in place, width and shape."""
    frame = Frame(
        PLANE.colour(np.array([0.4, -0.3])), PLANE.factor @ np.array([[1.2, 0], [0.4, 0.8]])
    )
    wrong = replace(learned, frame=frame, stride=2.0)
    if not learned.surrogate:
        return wrong
    means = frame.colour(np.array([[0.8, 0.0], [-0.5, 0.4], [0.0, 0.0]]))
    factors = np.array([0.6, 0.9, 1.5])[:, None, None] * frame.factor
    mixture = Mixture(np.array([0.5, 0.3, 0.2]), means, factors, np.array([16.0, 16.0, 3.0]))
    regression = learned.surrogate.regression and _regression(learned.surrogate.regression, frame)
    wall = np.array([[0.0, 1.0, PLANE.centre[1] + 0.5]])
    flat = np.array([[0.0, 0.3, 0.0, -0.2, 0.0, 0.0]])
    levels = tuple(
        Level(each.index, replace(_regression(each.correction, frame), quadratic=flat), each.steps)
        for each in learned.levels
    )
    return replace(
        wrong, surrogate=Surrogate(mixture, regression, 0.0, 1.0, 0.1, wall), levels=levels
    )


def _regression(like: Regression, frame: Frame) -> Regression:
    outputs = min(len(like.quadratic), 2)
    quadratic = np.array([[0.0, 0.3, -0.7, 0.0, 0.2, -0.5], [0.1, 0.4, 0.0, -0.3, 0.0, 0.1]])
    centres = np.array([[0.5, 0.5], [-1.0, 0.0], [0.0, -1.0]])
    weights = np.array([[1.0, -1.0, 0.5], [0.3, 0.2, -0.4]])
    return replace(
        like,
        frame=frame,
        quadratic=quadratic[:outputs],
        metric=np.array([[0.8, 0.1], [-0.2, 0.6]]),
        directions=-2 * centres,
        biases=1 + (centres**2).sum(axis=1),
        weights=weights[:outputs],
        top=0.0,
        reach=30.0,
    )
