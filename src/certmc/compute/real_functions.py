"""Elementary functions of lanes or of single floats, with the same bits on every platform."""

import math
from typing import Any

from certmc.compute.reals import Reals, below, root, split_exponent, where
from certmc.compute.routine import portable

_LN2 = 0.6931471805599453
_ODD = tuple(2 / (2 * order + 3) for order in range(10))  # of 2 artanh, after its first term
_SINE = tuple((-1) ** (order + 1) / math.factorial(2 * order + 3) for order in range(8))
_TANGENT = tuple((-1) ** order / (2 * order + 1) for order in range(8))
_COSINE = tuple((-1) ** (order + 1) / math.factorial(2 * order + 2) for order in range(8))


@portable
def _polynomial(x: Reals, c: Any) -> Reals:
    """Of degree seven, by Estrin's scheme."""
    x2 = x * x
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * x2
    high = (c[4] + c[5] * x) + (c[6] + c[7] * x) * x2
    return low + high * (x2 * x2)


@portable
def logarithm(value: Reals) -> Reals:
    """Of a positive normal number, within 4 ulp."""
    factor, power = split_exponent(value)
    ratio = (factor - 1.0) / (factor + 1.0)
    x = ratio * ratio
    x4 = (x * x) * (x * x)
    series = _polynomial(x, _ODD) + (_ODD[8] + _ODD[9] * x) * (x4 * x4)
    return power * _LN2 + (2.0 * ratio + ratio * x * series)


@portable
def circle(turns: Reals) -> tuple[Reals, Reals]:
    """The cosine and the sine of at most half a turn either way, within 2e-15."""
    quarter = turns * (math.pi / 2)
    x = quarter * quarter
    cosine = 1.0 + x * _polynomial(x, _COSINE)
    sine = quarter + quarter * x * _polynomial(x, _SINE)
    cosine, sine = (cosine - sine) * (cosine + sine), 2.0 * sine * cosine
    return (cosine - sine) * (cosine + sine), 2.0 * sine * cosine


@portable
def angle(cosine: Reals, sine: Reals) -> Reals:
    """Of a point on the unit circle, between -pi and pi, within 1e-12."""
    left = below(cosine, 0.0)
    tangent = sine / (1.0 + where(left, -cosine, cosine))
    for _ in range(2):  # halves the angle
        tangent = tangent / (1.0 + root(1.0 + tangent * tangent))
    acute = 8.0 * tangent * _polynomial(tangent * tangent, _TANGENT)
    return where(left, where(below(sine, 0.0), -math.pi - acute, math.pi - acute), acute)
