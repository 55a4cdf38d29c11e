"""Confirm the enumeration with real numbers.

The step is run again along every path with plain floats, so nothing rests on how well an interval
imitates one. It is then run as a chain, on what it returned, and last with NumPy's own generator.
"""

import collections
import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from certmc.certification.samplers.player import Path, Player
from certmc.certification.samplers.run import Halt
from certmc.certification.samplers.states import fresh
from certmc.certification.samplers.tree import Row

_INSET = 1e-9  # of an interval, from its edges
_FURTHER_LINKS = 500
_REAL_STEPS, _PRIOR_STEPS, _FALSE_ALARMS = 1_000, 20, 1e-12


class UnfaithfulError(Exception):
    """The step treats an interval otherwise than a float."""


def intervals(path: Path) -> list[tuple[float, float]]:
    found = list(path.intervals)
    for fork in path.forks:
        if fork.cell:
            found[fork.cell.variable] = fork.cell.low, fork.cell.high
    return found


def with_floats(player: Player, state: Any, path: Path, place: Callable[[], float]) -> Path | None:
    """The path again, with each uniform at a `place` from 0 to 1 in its interval."""
    values = []
    for low, high in intervals(path):
        inset = min(max(_INSET * (high - low), 1e-12 * high), (high - low) / 2)
        values.append(low + inset + place() * (high - low - 2 * inset))
    return player.play(state, [fork for fork in path.forks if fork.drawn], values=values)


def a_few(player: Player) -> None:
    for row in player.chooser.choices(range(len(player.space)), k=32):
        with contextlib.suppress(Halt):
            player.explore(row, ())


def every_path(player: Player, rows: list[Row], before: Callable[[], None] = lambda: None) -> None:
    """Each path from a fresh state, in another order, with its uniforms at their edges."""
    paths = [(row, path) for row, each in enumerate(rows) for path in each.paths]
    player.chooser.shuffle(paths)
    for row, path in paths:
        before()
        state = fresh(player.space.states[row])
        again = with_floats(player, state, path, lambda: player.chooser.getrandbits(1))
        if again is None or again.outcome != path.outcome:
            if player.agrees(row, path.forks, path.outcome) and not player.eager:
                raise UnfaithfulError
            raise player.forgetful(row)


def as_a_chain(player: Player, rows: list[Row]) -> None:
    """Each path again, from the very object that the last one returned wherever that can be."""
    left = [player.chooser.sample(each.paths, len(each.paths)) for each in rows]
    for _ in range(_FURTHER_LINKS):  # so that, in a small space, each path follows many others
        row = player.chooser.randrange(len(rows))
        left[row] += player.chooser.sample(rows[row].paths, 1)
    for start in range(len(rows)):
        while left[start]:
            row, state = start, fresh(player.space.states[start])
            while left[row]:
                path = left[row].pop()
                again = with_floats(player, state, path, player.chooser.random)
                if again is None or again.outcome != path.outcome:
                    raise _unconfirmed(player, row, path)
                row, state = int(path.outcome), player.result


def _unconfirmed(player: Player, row: int, path: Path) -> Halt:
    state = player.space.show(row)
    if any(fork.cell for fork in path.forks):
        return Halt("unenumerable", f"from {state}, bisection missed a branch")
    if not player.agrees(row, path.forks, path.outcome):
        return player.forgetful(row)
    return Halt(
        "memory",
        f"the step treats its own result otherwise than the equal state {state}: "
        "it reuses the array that it returned, or returns another type",
    )


def with_numpy(player: Player, matrix: np.ndarray) -> None:
    """Bet against the matrix on real steps. A right one loses with a chance below 1e-12."""
    rng, space, log_wealth = np.random.default_rng(0), player.space, 0.0
    seen: collections.Counter[int | tuple[int, int]] = collections.Counter()
    for row in rng.integers(len(space), size=_REAL_STEPS).tolist():
        state = fresh(space.states[row])
        result = player.step(state, rng)
        column = space.locate(state if result is None and player.in_place else result)
        if isinstance(column, str):
            raise Halt("support", f"from {space.show(row)}, the step {column}")
        chance = matrix[row, column]
        forecast = (seen[row, column] + _PRIOR_STEPS * chance) / (seen[row] + _PRIOR_STEPS)
        log_wealth += math.log(forecast / chance) if chance else math.inf
        if log_wealth > -math.log(_FALSE_ALARMS):
            raise Halt(
                "unenumerable",
                f"NumPy's own generator takes it from {space.show(row)} to {space.show(column)} "
                f"more often than the enumerated chance, {chance:.3g}",
            )
        seen.update([row, (row, column)])
