"""What kernels need of a posterior: a point, and routines that weigh others."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import copy_bytes, pointer_at
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, in_turn, routine
from certmc.compute.team import Team
from certmc.models.base import State, Target

# What an evaluation can come to. All but the first are rejections.
OUTCOMES = "finite", "minus_infinity", "nan", "declared_exception", "timed_out"
FINITE, IMPOSSIBLE, NAN, DECLARED, TIMED_OUT = range(len(OUTCOMES))


class _Point(NamedTuple):
    evaluate: Routine
    address: int


@routine
def _adopt(data: _Point) -> float:
    return float(call(data.evaluate, data.address))


class _Measured(NamedTuple):
    first: Pointer
    length: int


@routine
def _probe(data: _Measured, address: int) -> float:
    copy_bytes(pointer_at(address, np.float64), data.first, 8 * data.length)
    return float(data.length)


class PointState(State):
    """A *row* holds the free coordinates, their log density, and then all that is measured."""

    def __init__(self, model: "Density") -> None:
        dimension, measured = model.dimension, len(model.observables.measured)
        self.row = aligned_zeros(dimension + 1 + measured, np.float64)
        self.values, self.faults = self.row[:dimension], []
        self.outcomes = np.zeros(len(OUTCOMES), np.int64)
        self.buffers = [self.row]
        self.evaluate, self.cheap = model.weighers(self.faults, self.outcomes)
        self.adopt = _adopt.bind(_Point(self.evaluate, self.row.ctypes.data))
        self.probe = _probe.bind(_Measured(self.row[dimension + 1 :], measured))
        self.expose, self.energy_probe = in_turn([]), self.probe

    def save(self) -> dict[str, np.ndarray]:
        parts = {"values": self.values, "row": self.row, "outcomes": self.outcomes}
        return {name: each.copy() for name, each in parts.items()}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self.row[:], self.outcomes[:] = saved["row"], saved["outcomes"]


class Density(Target):
    """A density on real vectors."""

    @property
    @abc.abstractmethod
    def dimension(self) -> int: ...

    @abc.abstractmethod
    def weighers(
        self, faults: list[BaseException], outcomes: np.ndarray
    ) -> tuple[Routine, list[Routine]]:
        """Routines of a row's address, which return the log density at its free coordinates.

        The first is the truth, and fills in the rest of the row. The others are cheap models.
        """

    @property
    def site_count(self) -> int:
        return self.dimension

    @property
    def site_bytes(self) -> int:
        return 8

    def new_state(self, team: Team, reference: bool = False) -> PointState:
        return PointState(self)

    def compress(self, values: np.ndarray) -> np.ndarray:
        return values

    def expand(self, stored: np.ndarray) -> np.ndarray:
        return stored

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return values

    def values_of(self, configuration: Any) -> np.ndarray:
        return np.asarray(configuration, float)
