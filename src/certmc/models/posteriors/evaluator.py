"""Every true evaluation passes through here, to be counted, kept, and never paid for twice."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from certmc.compute.routine import Routine, from_python, view_at
from certmc.models.posteriors.bounds import Bounds
from certmc.models.posteriors.journal import Journal
from certmc.models.posteriors.likelihood import Likelihood, Result
from certmc.models.posteriors.state import IMPOSSIBLE
from certmc.models.posteriors.workers import Workers


class Evaluator:
    """Turns free coordinates into the rows that states hold."""

    def __init__(
        self,
        likelihoods: Sequence[Likelihood],
        bounds: Bounds,
        journal: Journal | None = None,
        workers: Workers | None = None,
    ) -> None:
        self.likelihoods, self.bounds, self.dimension = likelihoods, bounds, len(bounds.lower)
        self.width = 2 * self.dimension + 2 + likelihoods[0].outputs
        self.spent = 0  # counting those that the journal answered, which were paid for once
        self.before_each: Callable[[], None] = lambda: None  # may raise, to stop the run
        self._journal, self._workers, self._lock = journal, workers, threading.Lock()

    def afresh(self, parameters: np.ndarray, level: int = 0) -> Result:
        """Call a function, whatever the journal holds. Level 0 is the truth."""
        if self._workers:
            return self._workers.call(level, parameters)
        return self.likelihoods[level](parameters)

    def result(self, parameters: np.ndarray) -> Result:
        self.before_each()
        with self._lock:
            self.spent += 1
        if not self.bounds.hold(parameters):  # by rounding or overflow
            return self.likelihoods[0].rejection(IMPOSSIBLE)
        result = self._journal.recall(parameters) if self._journal else None
        if result is None:
            result = self.afresh(parameters)
            if self._journal:
                self._journal.append(parameters, result)
        return result

    def fill(self, row: np.ndarray) -> int:
        """Complete a row from its free coordinates, and return the outcome."""
        size = self.dimension
        parameters, log_jacobian = self.bounds.parameters(row[:size])
        log_density, outcome, outputs = self.result(parameters)
        row[size] = -math.inf if outcome else log_density + log_jacobian
        row[size + 1], row[size + 2 : 2 * size + 2] = log_density, parameters
        row[2 * size + 2 :] = outputs
        return outcome

    def rows(self, points: np.ndarray) -> np.ndarray:
        """For many points, on every worker."""
        rows = np.empty((len(points), self.width))
        rows[:, : self.dimension] = points
        with ThreadPoolExecutor(self._workers.count if self._workers else 1) as pool:
            list((pool.map if self._workers else map)(self.fill, rows))
        return rows

    def cheap(self, level: int, free: np.ndarray) -> float:
        """The log density of the free coordinates, by a cheap model. They count from 1."""
        self.before_each()
        parameters, log_jacobian = self.bounds.parameters(free)
        if not self.bounds.hold(parameters):
            return -math.inf
        return float(self.afresh(parameters, level).log_density + log_jacobian)

    def weighers(
        self, faults: list[BaseException], outcomes: np.ndarray
    ) -> tuple[Routine, list[Routine]]:
        def true(address: int) -> float:
            row = view_at(address, self.width)
            outcomes[self.fill(row)] += 1
            return float(row[self.dimension])

        def cheap(level: int) -> Callable[[int], float]:
            return lambda address: self.cheap(level, view_at(address, self.dimension))

        functions = [true, *map(cheap, range(1, len(self.likelihoods)))]
        first, *others = (from_python(each, faults, (int,)) for each in functions)
        return first, others
