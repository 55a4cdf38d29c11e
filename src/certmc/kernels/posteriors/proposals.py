"""Proposals, and the correction that makes a proposal for one density a proposal for the next.

A proposal is a routine of a point's address. It moves the point, reversibly for some weight, and
returns the change in that weight's logarithm. Corrected for a density, it is again such a routine
(Christen and Fox, 2005), and so are several corrected steps in a row (Liu, 2001).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, copy_bytes, offset, pointer_at
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.reals import root, write, zero_lanes
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS, decide
from certmc.kernels.posteriors.arrays import multiply
from certmc.kernels.posteriors.mixture import mixture_density
from certmc.models.opaque import USER_WORK
from certmc.models.posteriors.limits import MOST_FREEDOMS
from certmc.rng.continuous import Addresses, normal_pair, uniform_pair
from certmc.rng.draws import POSITION, Source, bernoulli, next_address
from certmc.surrogates.posteriors.frozen import Frame, Mixture

_PAIRS = 8
OWN_COUNTS = (
    *("walk_proposals", "walk_accepted", "surrogate_proposals", "surrogate_accepted"),
    *("cheap_proposals", "cheap_accepted"),
)
WALK, SURROGATE, CHEAP = range(counts.OWN, counts.OWN + len(OWN_COUNTS), 2)


class Normals(NamedTuple):
    source: Source
    values: Pointer

    @classmethod
    def with_room(cls, source: Source, count: int) -> "Normals":
        return cls(source, aligned_zeros(count + 2 * _PAIRS, np.float64))


@portable
def refill(normals: Normals, count: int) -> None:
    cursor = normals.source.cursor
    for place in range(0, count, 2 * _PAIRS):
        first = cursor[POSITION]
        cursor[POSITION] += _PAIRS
        left, right = normal_pair(Addresses(normals.source, first, _PAIRS, zero_lanes(_PAIRS)), 0)
        write(normals.values, place, left)
        write(normals.values, place + _PAIRS, right)


@portable
def uniform(source: Source) -> float:
    return float(uniform_pair(Addresses(source, next_address(source), 1, 0.0), 0)[0])


class _Walk(NamedTuple):
    normals: Normals
    size: int
    factor: Pointer


@routine
def _walk(data: _Walk, address: int) -> float:
    refill(data.normals, data.size)
    multiply(data.factor, data.normals.values, pointer_at(address, np.float64), data.size, 1.0)
    return 0.0


def walk(source: Source, frame: Frame, stride: float) -> Routine:
    """A Gaussian step, which is reversible for a flat weight."""
    size = len(frame.centre)
    return _walk.bind(_Walk(Normals.with_room(source, size), size, aligned(stride * frame.factor)))


class _Jump(NamedTuple):
    normals: Normals
    size: int
    components: int
    weights: Pointer
    means: Pointer
    factors: Pointer
    freedoms: Pointer
    density: Routine


@routine
def _jump(data: _Jump, address: int) -> float:
    point, size, normals = pointer_at(address, np.float64), data.size, data.normals.values
    before, left, chosen = call(data.density, address, 0), uniform(data.normals.source), 0
    while chosen < data.components - 1 and left > data.weights[chosen]:
        left, chosen = left - data.weights[chosen], chosen + 1
    refill(data.normals, size + MOST_FREEDOMS)
    square = 0.0
    for index in range(size, size + int(data.freedoms[chosen])):
        square += normals[index] * normals[index]
    copy_bytes(point, offset(data.means, chosen * size), 8 * size)
    stretch = root(data.freedoms[chosen] / square)
    multiply(offset(data.factors, chosen * size * size), normals, point, size, stretch)
    return float(call(data.density, address, 0) - before)


def jump(source: Source, mixture: Mixture) -> Routine:
    """A fresh draw from a mixture."""
    count, size = mixture.means.shape
    tables = map(aligned, (mixture.weights, mixture.means, mixture.factors, mixture.freedoms))
    weights, means, factors, freedoms = tables
    normals, density = Normals.with_room(source, size + MOST_FREEDOMS), mixture_density(mixture)
    return _jump.bind(_Jump(normals, size, count, weights, means, factors, freedoms, density))


class _Either(NamedTuple):
    source: Source
    chance: float
    first: Routine
    second: Routine


@routine
def _either(data: _Either, address: int) -> float:
    return float(call(data.first if bernoulli(data.source, data.chance) else data.second, address))


def either(source: Source, chance: float, first: Routine, second: Routine) -> Routine:
    """The first with this chance, and else the second."""
    if chance in (0, 1):
        return first if chance else second
    return _either.bind(_Either(source, float(chance), first, second))


class Tally(NamedTuple):
    counts: Pointer
    place: int  # of the proposals, which the acceptances follow


class _Corrected(NamedTuple):
    source: Source
    propose: Routine
    density: Routine
    true: bool  # then the address is a whole row's, which holds its log density
    steps: int
    size: int
    width: int
    proposed: Pointer
    tally: Tally


@portable
def weigh(evaluate: Routine, row: Pointer, tally: Pointer) -> float:
    """One true evaluation, counted. Every kind of failure has a weight of zero."""
    height: float = call(evaluate, address_of(row))
    tally[counts.TRUE_EVALUATIONS] += 1
    tally[counts.WORK] += USER_WORK
    tally[counts.NOT_FINITE] += not abs(height) < np.inf
    return height if abs(height) < np.inf else -np.inf


@routine
def _corrected(data: _Corrected, address: int) -> float:
    here, proposed, (tally, place) = pointer_at(address, np.float64), data.proposed, data.tally
    first = height = here[data.size] if data.true else call(data.density, address, 0)
    for _ in range(data.steps):
        copy_bytes(proposed, here, 8 * data.size)
        followed, moved = call(data.propose, address_of(proposed)), False
        for axis in range(data.size):
            moved |= proposed[axis] != here[axis]
        new = -np.inf
        if moved and data.true:
            new = weigh(data.density, proposed, tally)
        elif moved:
            new = call(data.density, address_of(proposed), 0)
        accepted = decide(data.source, new - height, -followed, METROPOLIS)
        if accepted:
            copy_bytes(here, proposed, 8 * data.width)
            height = new
        tally[place] += 1
        tally[place + 1] += accepted
    return float(height - first)


def corrected(
    source: Source, propose: Routine, density: Routine, size: int, steps: int, tally: Tally
) -> Routine:
    """Steps that are each proposed and then tested on a surrogate."""
    room = aligned_zeros(size, np.float64)
    return _corrected.bind(
        _Corrected(source, propose, density, False, steps, size, size, room, tally)
    )


def tested(
    source: Source, propose: Routine, evaluate: Routine, shape: Sequence[int], tally: Tally
) -> Routine:
    """One step of a whole row, tested on the truth. `shape` is its dimension and its width."""
    size, width = shape
    room = aligned_zeros(width, np.float64)
    return _corrected.bind(_Corrected(source, propose, evaluate, True, 1, size, width, room, tally))


class _Run(NamedTuple):
    move: Routine
    point: Pointer
    out: Pointer


@routine
def _run(data: _Run, count: int, size: int) -> float:
    for row in range(count):
        call(data.move, address_of(data.point))
        copy_bytes(offset(data.out, row * size), data.point, 8 * size)
    return 0.0


def path(move: Routine, start: np.ndarray, count: int) -> np.ndarray:
    """Where a proposal takes a point, each time that it is applied."""
    run = _Run(move, np.array(start, float), np.empty((count, len(start))))
    _run.bind(run)(count, len(start))
    return np.asarray(run.out)
