"""Chances: probabilities that lose nothing near one.

A chance `c` in (-1, 1) is the probability `c`, or `1 - |c|` if its sign bit is set. So -0.0 is
certainty. A draw compares a uniform with that probability digit by digit for as long as they tie,
and so realises every chance exactly.
"""

import numpy as np

from certmc.compute.intrinsics import float_bits
from certmc.compute.routine import portable

LEADING = 12  # binary digits compared at once; the rest are needed once in 4096 draws
SCALE = 1 << LEADING


@portable
def chance_of(probability: float) -> float:
    return probability if probability < 1.0 else -0.0


@portable
def threshold_of(chance: float) -> int:
    """The leading binary digits of the probability."""
    threshold: int = np.int32(abs(chance) * SCALE) ^ ((float_bits(chance) >> 63) & (SCALE - 1))
    return threshold


def thresholds_of(chances: np.ndarray) -> np.ndarray:
    """`threshold_of`, for tables. The tape checks that the two agree."""
    digits = (np.abs(chances) * SCALE).astype(np.int16)
    return np.asarray(np.where(np.signbit(chances), SCALE - 1 - digits, digits))
