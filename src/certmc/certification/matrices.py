"""Exact transition matrices, from the compiled kernels themselves."""

from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.exact.enumeration import all_states
from certmc.kernels.base import Chain, Move
from certmc.kernels.schedule import Schedule
from certmc.models.discrete import DiscreteModel
from certmc.rng.tape import FAULT, Fault, Tape, advance, rewind, tape

STATE_LIMIT = 1 << 12


class TooManyPathsError(InputError):
    def __init__(self, budget: int) -> None:
        super().__init__(
            f"the kernel has more than {budget:,} paths here. Use a smaller lattice, or fewer steps"
        )


class Matrices(NamedTuple):
    """Row i of each is the law of the next state, from state i."""

    whole: np.ndarray
    components: list[np.ndarray]
    fault: Fault


class Enumerator:
    """Plays a chain's moves along every path, from every state."""

    def __init__(self, model: DiscreteModel, budget: int) -> None:
        self.states, self._budget, self._left = all_states(model, STATE_LIMIT), budget, budget
        self._reel, source = tape()
        team = Team.of(1)
        self.chain = Chain(model.new_state(team, reference=True), source, team)
        self._digits = np.zeros(256, np.int64)
        self._digits[np.array(model.levels) + 128] = np.arange(len(model.levels))
        self._base = len(model.levels)

    @property
    def fault(self) -> Fault:
        return Fault(int(self._reel.status[FAULT]))

    def matrix(self, move: Move) -> np.ndarray:
        """Parts are enumerated alone and combined, since their paths would multiply."""
        if move.combine:
            return move.combine([self.matrix(part) for part in move.parts])
        return self.played(move.routine)

    def played(self, step: Routine) -> np.ndarray:
        state, size = self.chain.state, len(self.states)
        result, errors = np.zeros((size, size)), np.zeros(size)
        data = _Walk(self._reel, step, state.adopt, state.values, self.states, len(state.values),
                     self._base, self._digits, result, errors, size)  # fmt: skip
        walk = _walk.bind(data)
        for row in range(size):
            errors[:] = 0.0
            self._left -= int(walk(row, self._left))
            state.raise_faults()
            if self._left < 0:
                raise TooManyPathsError(self._budget)
        return result


def enumerate_schedule(model: DiscreteModel, schedule: Schedule, budget: int) -> Matrices:
    enumerator = Enumerator(model, budget)
    bound = schedule.builder(model)(enumerator.chain)
    components = {id(move): enumerator.matrix(move) for move in bound.components}

    def assembled(move: Move) -> np.ndarray:
        if id(move) in components:
            return components[id(move)]
        assert move.combine
        return move.combine([assembled(part) for part in move.parts])

    return Matrices(assembled(bound.move), list(components.values()), enumerator.fault)


class _Walk(NamedTuple):
    reel: Tape
    step: Routine
    adopt: Routine
    values: Pointer
    states: Pointer
    sites: int
    base: int
    digits: Pointer  # by byte, from -128 on
    matrix: Pointer
    errors: Pointer  # of the row's compensated sums
    size: int


@routine
def _walk(data: _Walk, row: int, budget: int) -> float:
    """Fill one row, and return the number of paths; more than `budget` if it ran out."""
    for paths in range(1, budget + 1):
        for site in range(data.sites):
            data.values[site] = data.states[row * data.sites + site]
        call(data.adopt)
        rewind(data.reel)
        call(data.step)
        column = 0
        for site in range(data.sites - 1, -1, -1):
            column = column * data.base + data.digits[data.values[site] + 128]
        before, term = (
            data.matrix[row * data.size + column],
            data.reel.weight[0] - data.errors[column],
        )
        data.matrix[row * data.size + column] = after = before + term
        data.errors[column] = (after - before) - term
        if not advance(data.reel):
            return paths
    return budget + 1
