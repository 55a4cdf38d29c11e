"""Elementary functions that give the same bits on every platform, which libm's do not."""

import math

from certmc.compute.intrinsics import bits_float, float_bits
from certmc.compute.routine import portable

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, left in the low bits
_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first times k is exact
_C = tuple(1 / math.factorial(order) for order in range(14))
_UNDERFLOW = -708.0


@portable
def decay(exponent: float) -> float:
    """exp(exponent) for exponent <= 0, within 2 ulp. It is 0 below -708, and for NaN."""
    rounded = exponent * _LOG2_E + _ROUNDER
    halvings = rounded - _ROUNDER
    x = exponent - halvings * _LN2_HIGH - halvings * _LN2_LOW
    x2 = x * x
    x4 = x2 * x2
    # Estrin's scheme, for a short chain of dependent operations.
    low = (_C[2] + _C[3] * x) + (_C[4] + _C[5] * x) * x2
    middle = (_C[6] + _C[7] * x) + (_C[8] + _C[9] * x) * x2
    high = (_C[10] + _C[11] * x) + (_C[12] + _C[13] * x) * x2
    series = 1.0 + (x + x2 * (low + middle * x4 + high * (x4 * x4)))
    result: float = series * bits_float((float_bits(rounded) + 1023) << 52)
    return result if exponent >= _UNDERFLOW else 0.0
