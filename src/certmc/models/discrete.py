"""Lattice models with a few values at each site. They are certified by enumeration."""

import abc
from typing import Any

import numpy as np

from certmc.errors import InputError
from certmc.models.base import Start
from certmc.models.thermal import LatticeModel
from certmc.rng.stream import stream, uniform_integers


class DiscreteModel(LatticeModel):
    @property
    @abc.abstractmethod
    def levels(self) -> tuple[int, ...]:
        """The bytes that a state holds at a site."""

    @property
    def site_values(self) -> tuple[float, ...]:
        """What each level stands for."""
        return self.levels

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """Separated starts go round: all first level, all last level, random, random."""
        levels = np.array(self.levels, np.int8)
        if how == "hot" or (how == "separated" and chain % 4 >= 2):
            return np.asarray(levels[uniform_integers(stream(key), len(levels), self.site_count)])
        return np.full(self.site_count, levels[-1 if how == "separated" and chain % 4 else 0])

    def compress(self, values: np.ndarray) -> np.ndarray:
        if self.levels != (1, -1):
            return values.copy()
        return np.packbits(values < 0, axis=-1, bitorder="little")

    def expand(self, stored: np.ndarray) -> np.ndarray:
        if self.levels != (1, -1):
            return stored
        bits = np.unpackbits(stored, axis=-1, count=self.site_count, bitorder="little")
        return np.asarray(1 - 2 * bits.view(np.int8))

    def configuration(self, values: np.ndarray) -> np.ndarray:
        # Not bytes, whose sums and products would silently overflow in a user's hands.
        return values.reshape(*values.shape[:-1], *self.lattice.array_shape).astype(np.int64)

    def values_of(self, configuration: Any) -> np.ndarray:
        matches = np.asarray(configuration).reshape(-1, 1) == np.array(self.site_values)
        if len(matches) != self.site_count or not matches.any(axis=1).all():
            raise InputError(
                f"a configuration of this model has {self.site_count} sites, "
                f"each with one of the values {self.site_values}"
            )
        return np.asarray(np.array(self.levels, np.int8)[matches.argmax(axis=1)])
