"""Draws of real numbers, at one address or at consecutive ones in lanes.

Beside the uniform that decides an event, each address owns an endless list of pairs of real
uniforms. Pair k at address a is the two halves of Philox at counter (a, 2**63 + k), which no digit
of any other draw shares. So a rejection loop takes what it needs, and moves no other site's draws.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, rarely
from certmc.compute.lanes import Words
from certmc.compute.real_functions import circle, logarithm
from certmc.compute.reals import Reals, from_bits, lane_count, lane_words, read, root, write
from certmc.compute.routine import Pointer, call, portable, routine
from certmc.rng.draws import Source, claim
from certmc.rng.philox import philox

_REAL_COUNTERS = np.uint64(1 << 63)
_ONE, _SPARE_BITS = np.uint64(0x3FF << 52), np.uint64(12)
_ALMOST_ONE = 1.0 - 2.0**-53


class Addresses(NamedTuple):
    """Claimed addresses, one to a lane. Made in compiled code."""

    source: Source
    first: int
    size: int  # the lanes past this are idle, and what they draw must not be used
    like: Reals  # zero, in as many lanes as are drawn at once


@portable
def _fraction(words: Words) -> Reals:
    """The middle of one of 2**52 equal cells: never 0 or 1, and symmetric about a half."""
    return from_bits((words >> _SPARE_BITS) | _ONE) - _ALMOST_ONE


@portable
def uniform_pair(at: Addresses, index: int) -> tuple[Reals, Reals]:
    """Two independent uniforms in (0, 1). No kernel may take one index twice at an address."""
    if rarely(at.source.tie_mask == 0):  # a source that watches every draw
        for lane in range(at.size):
            call(at.source.resolve, at.first + lane, -1 - index, 0, 0.0)
    addresses = lane_words(at.like) + np.uint64(at.first)
    low, high = philox(addresses, _REAL_COUNTERS + np.uint64(index), at.source.key)
    return _fraction(low), _fraction(high)


@portable
def normal_pair(at: Addresses, index: int) -> tuple[Reals, Reals]:
    """Two independent standard normals, by Box and Muller. Their radius ends at 8.57."""
    first, second = uniform_pair(at, index)
    radius = root(-2.0 * logarithm(first))
    cosine, sine = circle(second - 0.5)
    return radius * cosine, radius * sine


@portable
def direction_pairs(components: int) -> int:
    """How many pairs `direction` takes."""
    return 1 if components <= 3 else (components + 1) // 2


@portable
def direction(at: Addresses, index: int, components: int, out: Pointer) -> Reals:
    """Write a uniform unit vector in each lane, as (component, lane), from pair `index` on.

    With two components, the pair's other uniform is left over, and is returned.
    """
    lanes = lane_count(at.like)
    if components <= 3:
        first, spare = uniform_pair(at, index)
        x, y = circle(first - 0.5)
        if components == 3:
            radius = 2.0 * root(spare * (1.0 - spare))
            x, y = x * radius, y * radius
            write(out, 2 * lanes, 2.0 * spare - 1.0)
        write(out, 0, x)
        write(out, lanes, y)
        return spare
    square = at.like
    for pair in range(direction_pairs(components)):
        x, y = normal_pair(at, index + pair)
        write(out, 2 * pair * lanes, x)
        square += x * x
        if 2 * pair + 1 < components:
            write(out, (2 * pair + 1) * lanes, y)
            square += y * y
    scale = 1.0 / root(square)
    for component in range(components):
        write(out, component * lanes, read(out, component * lanes, scale) * scale)
    return at.like


class _Batch(NamedTuple):
    source: Source
    out: Pointer


def uniform_directions(source: Source, count: int, components: int) -> np.ndarray:
    """`count` independent unit vectors, one to a row."""
    batch = _Batch(source, np.empty((count, components)))
    _draw_directions.bind(batch)(count, components)
    return np.asarray(batch.out)


@routine
def _draw_directions(batch: _Batch, count: int, components: int) -> float:
    first = claim(batch.source, count)
    for row in range(count):
        at = Addresses(batch.source, first + row, 1, 0.0)
        direction(at, 0, components, offset(batch.out, row * components))
    return 0.0
