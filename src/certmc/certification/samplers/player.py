"""Call a step along a chosen path, and see where it ends."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from certmc.certification.samplers.generator import Brancher
from certmc.certification.samplers.run import Fork, Halt, Run
from certmc.certification.samplers.states import Space, fresh

Step: TypeAlias = Callable[[Any, np.random.Generator], Any]


class Path(NamedTuple):
    forks: Sequence[Fork]
    intervals: list[tuple[float, float]]  # of each uniform, as far as comparisons narrowed it
    outcome: int | str  # a state's number, or what went wrong


class Player:
    def __init__(self, step: Step, space: Space, in_place: bool, eager: bool) -> None:
        """A step that is `in_place` changes its state, and returns nothing."""
        self.step, self.space, self.in_place, self.eager = step, space, in_place, eager
        self.generator, self.chooser = Brancher(), random.Random(0)
        self.runs = 0
        self.result: Any = None  # of the last run, as the step gave it

    def explore(self, row: int, script: Sequence[Fork]) -> Path:
        """Follow a script that has been seen before, and then take any branches."""
        path = self.play(fresh(self.space.states[row]), script, self.chooser)
        if path is None:
            raise self.forgetful(row)
        return path

    def agrees(self, row: int, script: Sequence[Fork], outcome: int | str) -> bool:
        path = self.play(fresh(self.space.states[row]), script)
        return path is not None and path.outcome == outcome

    def forgetful(self, row: int) -> Halt:
        state = self.space.show(row)
        return Halt("memory", f"from {state}, with the same draws, two calls went different ways")

    def play(
        self,
        state: Any,
        script: Sequence[Fork],
        chooser: random.Random | None = None,
        values: Sequence[float] | None = None,
    ) -> Path | None:
        """None, if the step did not keep to the script."""
        self.runs += 1
        self.generator.run = run = Run(script, chooser, values, self.eager)
        outcome: int | str = ""
        try:
            result = self.step(state, self.generator)
            self.result = state if result is None and self.in_place else result
            outcome = self.space.locate(self.result)
        except Halt as halt:
            run.halted = run.halted or halt
        except Exception as error:
            outcome = f"raised {type(error).__name__}: {error}"
        run.successor = lambda: self.generator.run
        if run.halted and run.halted.trouble != "diverged":
            raise run.halted
        if run.halted or len(run.forks) < len(script):
            return None
        return Path(run.forks, [(each.low, each.high) for each in run.variables], outcome)
