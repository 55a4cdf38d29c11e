"""What warm-up learns of a posterior, as values that a record holds bit for bit."""

import base64
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainSerializer, PlainValidator


def _packed(array: np.ndarray) -> dict[str, Any]:
    doubles = base64.b64encode(array.astype("<f8").tobytes()).decode()
    return {"shape": list(array.shape), "doubles": doubles}


def _unpacked(given: Any) -> np.ndarray:
    return np.frombuffer(base64.b64decode(given["doubles"]), "<f8").reshape(given["shape"])


Array = Annotated[np.ndarray, PlainValidator(_unpacked), PlainSerializer(_packed)]


@dataclass(frozen=True, eq=False)
class Frame:
    """Whitened coordinates z, with point = centre + factor @ z."""

    centre: Array
    factor: Array

    def whiten(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((points - self.centre) @ self.inverse().T)

    def colour(self, whitened: np.ndarray) -> np.ndarray:
        return np.asarray(self.centre + whitened @ self.factor.T)

    def inverse(self) -> np.ndarray:
        scales = np.linalg.norm(self.factor, axis=1)  # which may differ by many decades
        return np.asarray(np.linalg.inv(self.factor / scales[:, None]) / scales)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Student distributions, with lower-triangular factors and whole degrees of freedom."""

    weights: Array
    means: Array
    factors: Array
    freedoms: Array


@dataclass(frozen=True, eq=False)
class Regression:
    """Outputs that are each a quadratic in z, plus a weighted sum of shared features.

    With a = metric @ z and t = bias + direction @ a, a radial feature is (t + a @ a)**-2, and a
    neuron is t / sqrt(1 + t**2). Let w be the first output less half the squares of the others.
    The log density is top + w; but for w < 0, top - log(1 - softness w) / softness.
    """

    features: Literal["radial", "neurons"]
    frame: Frame
    quadratic: Array  # (output, term), with the terms of `quadratic_terms`
    metric: Array
    directions: Array  # (feature, dimension)
    biases: Array
    weights: Array  # (output, feature), for the first few outputs
    top: float = 0.0
    softness: float = 0.0
    reach: float = 1e100  # the length of z past which the density is 0, as nothing is known there

    def flattened(self, power: float) -> "Regression":
        """The density, raised to a power about its top."""
        scales = np.append(power, np.full(len(self.quadratic) - 1, power**0.5))[:, None]
        weights = scales[: len(self.weights)] * self.weights
        return replace(
            self, quadratic=scales * self.quadratic, weights=weights, softness=self.softness / power
        )


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A regression r, held between multiples of a mixture q whose tails are heavy.

    Its density is floor q + min(r / exp(level), exp(ceiling) q). Where a wall's normal has a
    product with the point that exceeds its offset, only the first term is left.
    """

    mixture: Mixture
    regression: Regression | None = None  # without one, the density is q
    level: float = 0.0
    ceiling: float = 0.0
    floor: float = 1.0
    walls: Array | None = None  # rows of a normal, then an offset


@dataclass(frozen=True, eq=False)
class Level:
    """A user's cheap model, with a regression of what it misses."""

    index: int
    correction: Regression
    steps: int


@dataclass(frozen=True, eq=False)
class Learned:
    frame: Frame  # the posterior's mean and covariance
    stride: float  # of the random walk on the truth, in that frame
    walk_chance: float = 1.0
    surrogate: Surrogate | None = None  # None once it is dropped
    steps: int = 1  # of a subchain that crosses the posterior, or of a trajectory
    local_chance: float = 0.0  # that a subchain is a short random walk instead
    local_steps: int = 1
    levels: tuple[Level, ...] = ()  # the coarsest first


def quadratic_terms(whitened: np.ndarray) -> np.ndarray:
    """The lower triangle, row by row, of the outer square of (1, z)."""
    extended = np.column_stack([np.ones(len(whitened)), whitened])
    rows, columns = np.tril_indices(extended.shape[1])
    return np.asarray(extended[:, rows] * extended[:, columns])
