"""Symmetric splitting integrators, as lists of kicks and drifts."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, portable, routine

Name: TypeAlias = Literal["leapfrog", "omelyan2", "omelyan4"]
DRIFT = -1
Operation: TypeAlias = tuple[int, float]  # the level of a kick, or DRIFT; and its share of a step


class Scheme(NamedTuple):
    first_half: tuple[
        float, ...
    ]  # kicks and drifts in turn, up to but not including the middle two
    order: int
    stability: float  # the largest step, times a frequency

    @property
    def shares(self) -> list[float]:
        """Of kicks and drifts in turn. The middle ones make each kind add up to 1."""
        half = list(self.first_half)
        half.append(0.5 - sum(half[len(half) % 2 :: 2]))
        return [*half, 1 - 2 * sum(half[len(half) % 2 :: 2]), *half[::-1]]


# Omelyan, Mryglod and Folk (2003) chose these to make the leading error least.
SCHEMES: dict[str, Scheme] = {
    "leapfrog": Scheme((), 2, 2.0),
    "omelyan2": Scheme((0.1931833275037836,), 2, 2.55),
    "omelyan4": Scheme(
        (0.08398315262876693, 0.2539785108410595, 0.6822365335719091, -0.03230286765269967), 4, 3.1
    ),
}


class Program(NamedTuple):
    """A trajectory of n steps is: opening, n - 1 times body and joint, then body and closing."""

    opening: list[Operation]
    body: list[Operation]
    joint: list[Operation]
    closing: list[Operation]

    @classmethod
    def of(cls, scheme: Scheme, substeps: Sequence[int]) -> "Program":
        """Each drift of one level is `substeps` steps of the next (Sexton and Weingarten)."""
        step = _merged(list(_nested(scheme, 0, substeps, 1.0)))
        edge = len(substeps) + 1
        opening, closing = step[:edge], step[-edge:]
        return cls(opening, step[edge:-edge], _merged(closing + opening), closing)

    def kicks(self, steps: int) -> int:
        opening, body, joint, closing = (sum(level != DRIFT for level, _ in each) for each in self)
        return opening + steps * body + (steps - 1) * joint + closing


def _nested(
    scheme: Scheme, level: int, substeps: Sequence[int], size: float
) -> Iterator[Operation]:
    for index, share in enumerate(scheme.shares):
        if index % 2 == 0:
            yield level, size * share
        elif level == len(substeps):
            yield DRIFT, size * share
        else:
            for _ in range(substeps[level]):
                yield from _nested(scheme, level + 1, substeps, size * share / substeps[level])


def _merged(operations: list[Operation]) -> list[Operation]:
    """Kicks that no drift parts commute, so each level's become one."""
    merged: list[Operation] = []
    pending: dict[int, float] = {}
    for level, share in operations:
        if level == DRIFT:
            merged += [*pending.items(), (level, share)]
            pending = {}
        else:
            pending[level] = pending.get(level, 0.0) + share
    return [*merged, *pending.items()]


class _Integration(NamedTuple):
    routines: Pointer
    shares: Pointer
    bounds: Pointer  # of the program's four parts


@portable
def _run(data: _Integration, part: int, step: float) -> None:
    for index in range(data.bounds[part], data.bounds[part + 1]):
        call(pick(data.routines, index), step * data.shares[index])


@routine
def _integrate(data: _Integration, steps: int, step: float) -> float:
    _run(data, 0, step)
    for done in range(1, steps + 1):
        _run(data, 1, step)
        _run(data, 2 if done < steps else 3, step)
    return 0.0


def integrator(program: Program, kicks: Sequence[Routine], drift: Routine) -> Routine:
    """A routine of the number of steps, and of their size."""
    levels, shares = zip(*(each for part in program for each in part), strict=True)
    routines = [drift if level == DRIFT else kicks[level] for level in levels]
    bounds = np.cumsum([0, *map(len, program)])
    data = _Integration(handles(routines), np.array(shares), bounds)
    return keeping(_integrate.bind(data), routines)
