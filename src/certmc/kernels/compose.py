"""Moves made of moves. Each leaves the target invariant because its parts do."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, handles, in_turn, keeping, pick, routine
from certmc.kernels.base import Move
from certmc.rng.draws import Source, bernoulli, integer


class _Repeat(NamedTuple):
    part: Routine
    times: int


class _Choice(NamedTuple):
    table: Pointer
    length: int
    source: Source


@routine
def _repeat(data: _Repeat) -> float:
    for _ in range(data.times):
        call(data.part)
    return 0.0


@routine
def _one_of(data: _Choice) -> float:
    call(pick(data.table, integer(data.source, data.length)))
    return 0.0


class _Sometimes(NamedTuple):
    part: Routine
    share: float
    source: Source


@routine
def _sometimes(data: _Sometimes) -> float:
    if bernoulli(data.source, data.share):
        call(data.part)
    return 0.0


def in_order(moves: Sequence[Move]) -> Move:
    if len(moves) == 1:
        return moves[0]
    bound = in_turn([move.routine for move in moves])
    return Move(bound, parts=tuple(moves), combine=functools.partial(functools.reduce, np.matmul))


def repeated(move: Move, times: int) -> Move:
    if times == 1:
        return move
    bound = _repeat.bind(_Repeat(move.routine, times))
    return Move(bound, parts=(move,), combine=lambda each: np.linalg.matrix_power(each[0], times))


def one_of(moves: Sequence[Move], source: Source) -> Move:
    """One of the moves, chosen uniformly."""
    bound = keeping(
        _one_of.bind(_Choice(handles([move.routine for move in moves]), len(moves), source)), moves
    )
    return Move(bound, parts=tuple(moves), combine=lambda each: np.asarray(np.mean(each, axis=0)))


def sometimes(move: Move, share: float, source: Source) -> Move:
    """The move with probability `share`, which is at most a half; and otherwise nothing."""

    def combine(matrices: list[np.ndarray]) -> np.ndarray:
        return np.asarray(share * matrices[0] + (1 - share) * np.eye(len(matrices[0])))

    bound = _sometimes.bind(_Sometimes(move.routine, share, source))
    return Move(bound, parts=(move,), combine=combine)


def descendants(move: Move) -> list[Move]:
    """The move and all that it is made of."""
    return [move, *(each for part in move.parts for each in descendants(part))]


class _Record(NamedTuple):
    place: Pointer


@routine
def _collect(record: _Record) -> float:
    value: float = record.place[0]
    record.place[0] = np.nan
    return value


def collectors(move: Move) -> list[Routine]:
    """For each value that the move's parts record, a routine that returns it and clears it."""
    records = (each.records for each in descendants(move) if each.records is not None)
    return [_collect.bind(_Record(each[at:])) for each in records for at in range(len(each))]


def counters(move: Move) -> list[np.ndarray]:
    """The distinct arrays in which the move and its parts count."""
    found = {id(each.counts): each.counts for each in descendants(move) if each.counts is not None}
    return list(found.values())
