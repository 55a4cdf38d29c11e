"""Every path that a step can take from each state."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.certification.samplers import cells, loops
from certmc.certification.samplers.player import Path, Player
from certmc.certification.samplers.run import Fork, Halt, probability

_NEGLIGIBLE = 1e-18  # a flow, over the probability of the rarest state
_UNROLLED_RUNS = 3_000  # from one state; past them, loops are looked for
_MOST_RECUTS, _MOST_CELLS = 64, 256
_FIRST_FORECAST, _FORECAST_MARGIN = 512, 30


class Row(NamedTuple):
    paths: list[Path]
    weights: list[float]
    unexplored: float  # the probability of the paths that were cut short
    inferred: float  # the probability of a loop's later rounds, which were summed and not run


class StrayError(Exception):
    """A path that ends in no listed state."""

    def __init__(self, row: int, path: Path) -> None:
        self.row, self.path = row, path


def rows(player: Player, budget: int) -> list[Row]:
    found: dict[int, Row] = {}
    finder, count = None, len(player.space)
    # In a random order, so that the first rows foretell the cost of all.
    for row in player.chooser.sample(range(count), count):
        while (result := _Tree(player, row, finder, budget).explore()) is None:
            finder = loops.Finder(player)
        found[row] = result
        if player.runs * count / len(found) > budget * (1 + _FORECAST_MARGIN / len(found) ** 2):
            raise _too_many(budget)
    return [found[row] for row in range(count)]


def _too_many(budget: int) -> Halt:
    return Halt("too large", f"the step has more paths than max_paths={budget:,}")


class _Tree:
    """A depth-first search, so whatever lies beneath a fork is at the end of each list."""

    def __init__(self, player: Player, row: int, finder: loops.Finder | None, budget: int) -> None:
        self._player, self._row, self._finder, self._budget = player, row, finder, budget
        self._floor = _NEGLIGIBLE * player.space.law.min() / player.space.law[row]
        self._pending: list[Sequence[Fork]] = [()]
        self._paths: list[Path] = []
        self._returns: list[loops.Return] = []
        self._dropped: list[Path] = []
        self._recuts = 0
        self._cells: collections.Counter[tuple[int, int]] = collections.Counter()

    def explore(self) -> Row | None:
        """None, if there are so many paths that loops should be looked for."""
        player, first, visits = self._player, self._player.runs, 0
        while self._pending:
            self._visit(self._pending.pop())
            visits += 1
            if not self._finder and player.runs - first > _UNROLLED_RUNS:
                return None
            if player.runs > self._budget:
                raise _too_many(self._budget)
            if self._finder and visits >= _FIRST_FORECAST and visits.bit_count() == 1:
                total = (player.runs - first) * len(player.space)
                margin = 1 + _FORECAST_MARGIN * _FIRST_FORECAST / visits
                if total > margin * self._budget * self._share_done():
                    raise _too_many(self._budget)
        paths = [*self._paths, *self._dropped]
        weights = loops.summed(player, self._row, self._paths, self._dropped, self._returns)
        inferred = math.fsum(weights) - math.fsum(probability(each.forks) for each in paths)
        count = len(self._paths)
        return Row(self._paths, weights[:count], math.fsum(weights[count:]), inferred)

    def _share_done(self) -> float:
        """Of the tree, were all of a fork's branches of one size."""
        ended = [each.forks for each in self._paths + self._dropped]
        ended += [each.forks for each in self._returns]
        return math.fsum(
            1 / math.prod(float(np.count_nonzero(fork.chances)) or 2.0 for fork in forks)
            for forks in ended
        )

    def _visit(self, script: Sequence[Fork]) -> None:
        player, row = self._player, self._row
        path = player.explore(row, script)
        if isinstance(path.outcome, str):
            raise StrayError(row, path)
        forks, weight = list(path.forks), probability(script[:-1])
        path = path._replace(forks=forks)
        for depth in range(max(len(script) - 1, 0), len(forks)):
            fork, new = forks[depth], depth >= len(script)
            if new and weight < self._floor:
                self._dropped.append(path._replace(forks=forks[:depth]))
                return
            if new and self._finder and (head := self._finder.head(row, forks, depth)) is not None:
                self._returns.append(loops.Return(forks[:depth], head))
                return
            others = []
            if fork.cell and not fork.cell.scanned:
                self._cells[node := loops.node(forks, depth)] += 1
                if self._cells[node] > _MOST_CELLS:
                    raise Halt("unenumerable", cells.SMOOTH)
                forks[depth], *others = cells.scan(player, row, path, depth)
            elif new:
                chances = enumerate(fork.chances)
                choices = [each for each, chance in chances if chance and each != fork.choice]
                others = [fork._replace(choice=each) for each in choices]
            self._pending += [(*forks[:depth], each) for each in others]
            weight *= forks[depth].chance
        self._paths.append(path)
        if cut := cells.missed_cut(player, row, path):
            self._recut(forks[: cut[0] + 1], cut[1])

    def _recut(self, forks: Sequence[Fork], pieces: list[Fork]) -> None:
        """Forget all beneath the last of `forks`, and explore its pieces instead."""
        self._recuts += 1
        if self._recuts > _MOST_RECUTS:
            raise Halt("unenumerable", cells.SMOOTH)

        def beneath(other: Sequence[Fork]) -> bool:
            return len(other) >= len(forks) and other[len(forks) - 1] is forks[-1]

        while self._pending and beneath(self._pending[-1]):
            self._pending.pop()
        for ended in (self._paths, self._returns, self._dropped):
            while ended and beneath(ended[-1].forks):
                ended.pop()
        self._pending += [(*forks[:-1], each) for each in pieces]
