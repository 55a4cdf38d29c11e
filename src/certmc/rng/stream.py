"""The source of randomness that samples."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import float_bits, offset, pointer_at, scratch
from certmc.compute.lanes import WIDTH, Words
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, portable, routine
from certmc.rng.chance import LEADING, SCALE
from certmc.rng.draws import POSITION, RING_ROOM, Source, buffered, integer, next_address
from certmc.rng.philox import philox

ADDRESS_LIMIT = 1 << 62
PAIRS = LEADING // 2  # one Philox output holds two digits of 64 uniforms


class _Key(NamedTuple):
    key: int


def stream(key: int, position: int = 0) -> Source:
    """The stream with this key. Its whole state is `cursor[POSITION]`."""
    cursor = aligned_zeros(2, np.int64)
    cursor[POSITION] = position
    ring = aligned_zeros(RING_ROOM, np.int16)
    source = Source(
        key, SCALE - 1, cursor, ring, _fill.bind(_Key(key)), _resolve.bind(_Key(key)), None
    )
    return source._replace(choose=_choose.bind(source))


@portable
def leading_planes(key: int, block: int) -> tuple[Words, Words]:
    """The even and the odd leading digits of a block of uniforms, one digit to a row of bits."""
    return philox(lanes.lane_numbers() + (block >> 6), lanes.row_numbers(PAIRS), key)


@routine
def _fill(data: _Key, block: int, target: int) -> float:
    digits = pointer_at(target, np.int16)
    even, odd = scratch(48, np.uint64), scratch(48, np.uint64)
    planes = leading_planes(data.key, block)
    lanes.store(even, 0, planes[0])
    lanes.store(odd, 0, planes[1])
    for word in range(WIDTH):
        evens, odds = offset(even, word), offset(odd, word)
        in_order = (
            *(evens[0], odds[0], evens[8], odds[8], evens[16], odds[16]),
            *(evens[24], odds[24], evens[32], odds[32], evens[40], odds[40]),
        )
        lanes.transpose_digits(digits, 64 * word, in_order)
    return 0.0


@routine
def _resolve(data: _Key, address: int, _leading: int, _threshold: int, chance: float) -> float:
    """Go on comparing after the leading digits tied.

    For a complementary chance, both the uniform's digits and the outcome are inverted.
    """
    inverted = float_bits(chance) < 0
    rest = abs(chance) * SCALE
    rest -= int(rest)
    pair: Any = PAIRS
    while rest > 0.0:
        for plane in philox(np.uint64(address >> 6), np.uint64(pair), data.key):
            rest *= 2.0
            digit = rest >= 1.0
            rest -= digit
            if ((np.int64(plane) >> (address & 63)) & 1 != inverted) != digit:
                return 1.0 if digit != inverted else 0.0
        pair += 1
    return 1.0 if inverted else 0.0


@routine
def _choose(source: Source, count: int) -> float:
    """Lemire's multiply-and-reject, on 32 of the leading digits of three uniforms."""
    while True:
        bits = 0
        for _ in range(3):
            bits = (bits << LEADING) | buffered(source, next_address(source))[0]
        product = (bits >> 4) * count
        remainder = product & 0xFFFFFFFF
        if remainder >= count or remainder >= (1 << 32) % count:
            return float(product >> 32)


class _Batch(NamedTuple):
    source: Source
    out: Pointer


def uniform_integers(source: Source, count: int, size: int) -> np.ndarray:
    """`size` independent integers below `count`, which is at most 256."""
    batch = _Batch(source, np.empty(size, np.uint8))
    _draw_batch.bind(batch)(count, size)
    return np.asarray(batch.out)


@routine
def _draw_batch(batch: _Batch, count: int, size: int) -> float:
    whole_range = SCALE % count == 0  # then the leading digits alone are exactly uniform
    for index in range(size):
        if whole_range:
            batch.out[index] = (
                buffered(batch.source, next_address(batch.source))[0] * count >> LEADING
            )
        else:
            batch.out[index] = integer(batch.source, count)
    return 0.0
