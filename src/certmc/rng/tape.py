"""The source of randomness that enumerates: it replays a move once for every way it can go.

The tape also knows addresses. Fresh branching would hide a uniform that is used twice, so the tape
reports one that is used twice, was never claimed, or was not the one fetched.
"""

import enum
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import float_bits, pointer_at
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer, portable, routine
from certmc.rng.chance import threshold_of
from certmc.rng.draws import BUFFERED, POSITION, RING_ROOM, Source

DEPTH = 256
_ORIGIN = 8 * BLOCK  # every path starts here, as if earlier moves had used all below
_NEXT, _RECORDED, _USED, FAULT = range(4)
_TAGS = 4093  # in place of digits, a tape fetches each address modulo this prime


class Fault(enum.IntEnum):
    NONE = 0
    REUSED = 1
    UNCLAIMED = 2
    MISMATCHED = 3
    TOO_DEEP = 4


class Tape(NamedTuple):
    cursor: Pointer
    status: Pointer
    choices: Pointer
    arities: Pointer
    addresses: Pointer
    weight: Pointer


def tape() -> tuple[Tape, Source]:
    """A tape, and the source through which a move reads it."""
    sizes = (2, 4, DEPTH, DEPTH, DEPTH)
    reel = Tape._make([*(np.zeros(size, np.int64) for size in sizes), np.ones(1)])
    parts = _fill.bind(reel), _resolve.bind(reel), _choose.bind(reel)
    return reel, Source(0, 0, reel.cursor, np.zeros(RING_ROOM, np.int16), *parts)


@portable
def rewind(reel: Tape) -> None:
    """Prepare to play the current path."""
    reel.cursor[POSITION], reel.cursor[BUFFERED] = _ORIGIN, 0
    reel.status[_NEXT] = reel.status[_USED] = 0
    reel.weight[0] = 1.0


@portable
def advance(reel: Tape) -> bool:
    """After a path is played, move to the next. If none is left, start afresh and return False."""
    for index in range(reel.status[_USED]):
        if not _ORIGIN <= reel.addresses[index] < reel.cursor[POSITION]:
            reel.status[FAULT] = Fault.UNCLAIMED.value
    depth = reel.status[_RECORDED] - 1
    while depth >= 0 and reel.choices[depth] + 1 == reel.arities[depth]:
        depth -= 1
    reel.status[_RECORDED] = depth + 1
    if depth < 0:
        return False
    reel.choices[depth] += 1
    return True


@portable
def _branch(reel: Tape, arity: int) -> int:
    depth = reel.status[_NEXT]
    if depth == DEPTH:
        reel.status[FAULT] = Fault.TOO_DEEP.value
        return 0
    reel.status[_NEXT] += 1
    if depth == reel.status[_RECORDED]:
        reel.choices[depth], reel.arities[depth] = 0, arity
        reel.status[_RECORDED] += 1
    return int(reel.choices[depth])


@portable
def _use(reel: Tape, address: int) -> None:
    used = reel.status[_USED]
    for index in range(used):
        if reel.addresses[index] == address:
            reel.status[FAULT] = Fault.REUSED.value
    if used == DEPTH:
        reel.status[FAULT] = Fault.TOO_DEEP.value
    else:
        reel.addresses[used] = address
        reel.status[_USED] += 1


@routine
def _fill(_reel: Tape, block: int, target: int) -> float:
    digits = pointer_at(target, np.int16)
    first = block % _TAGS
    for index in range(BLOCK):
        tag = first + index
        digits[index] = tag if tag < _TAGS else tag - _TAGS
    return 0.0


@routine
def _resolve(reel: Tape, address: int, leading: int, threshold: int, chance: float) -> float:
    _use(reel, address)
    if leading != address % _TAGS or threshold != threshold_of(chance) or not abs(chance) < 1.0:
        reel.status[FAULT] = Fault.MISMATCHED.value
    below = chance != 0.0 and _branch(reel, 2) == 0
    reel.weight[0] *= abs(chance) if below else 1.0 - abs(chance)
    return 1.0 if below != (float_bits(chance) < 0) else 0.0


@routine
def _choose(reel: Tape, count: int) -> float:
    _use(reel, reel.cursor[POSITION])
    reel.cursor[POSITION] += 1
    reel.weight[0] /= count
    return float(_branch(reel, count))
