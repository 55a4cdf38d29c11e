"""The clock model."""

import functools
import math
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from certmc.compute.routine import Pointer
from certmc.models.base import MODELS, Observables
from certmc.models.magnetisation import vector_magnetisation
from certmc.models.multistate import MultistateModel, ValueCount
from certmc.models.multistate_state import majority
from certmc.models.thermal import NO_SHARP_CROSSING, Coupling

_PI = Fraction("3.141592653589793238462643383279502884")
_ONE, _GRID = 1 << 120, 1 << 60


def _cosine(turns: Fraction) -> float:
    """cos(2 pi turns), in integers: libm's last bit varies by platform, and breaks symmetries."""
    angle = math.floor(2 * _PI * min(turns % 1, -turns % 1) * _ONE)
    total = term = _ONE
    for order in range(2, 48, 2):
        term = -term * angle**2 // (_ONE**2 * order * (order - 1))
        total += term
    return round(Fraction(total * _GRID, _ONE)) / _GRID


@functools.cache
def _directions(q: int) -> np.ndarray:
    shifts = Fraction(0), Fraction(1, 4)
    return np.array([[_cosine(Fraction(each, q) - shift) for each in range(q)] for shift in shifts])


class _MeanDirection(NamedTuple):
    q: int
    directions: Pointer

    @staticmethod
    def write(data: "_MeanDirection", tallies: Pointer, sites: int, out: Pointer) -> int:
        along = across = 0.0
        for value in range(data.q):
            along += tallies[value] * data.directions[value]
            across += tallies[value] * data.directions[data.q + value]
        along, across = along / sites, across / sites
        out[0] = along * along + across * across
        out[1] = along
        out[2] = majority(tallies, data.q)
        return 3


@MODELS.register
class Clock(MultistateModel):
    """Values a from 0 to q - 1, at the angles 2 pi a / q, with the weight exp(-beta H).

    Each bond adds -J cos(its angles' difference) to H, and each site adds -field cos(its angle).
    """

    kind: Literal["clock"] = "clock"
    q: ValueCount = Field(description="The number of directions.")
    field: Coupling = Field(default=0.0, description="Each site adds -field cos(angle) to H.")

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(range(self.q))

    @property
    def pair_terms(self) -> np.ndarray:
        return np.asarray(self.vectors[0][np.subtract.outer(self.levels, self.levels) % self.q])

    @property
    def site_terms(self) -> np.ndarray:
        return np.asarray(self.field * self.vectors[0])

    @property
    def vectors(self) -> np.ndarray:
        return _directions(self.q).copy()

    @property
    def order_parameters(self) -> _MeanDirection:
        return _MeanDirection(self.q, self.vectors)

    @property
    def order_observables(self) -> Observables:
        return vector_magnetisation(self.inverse_temperature, self.site_count) + Observables(
            measured=("m", "majority"), auxiliary=("majority",), sector="majority"
        )

    def objection_to_crossings(self, dimension: int) -> str | None:
        if dimension == 2 and self.q >= 5:
            return NO_SHARP_CROSSING
        return super().objection_to_crossings(dimension)

    def describe(self) -> str:
        return self._description("Clock model", "q", "field")
