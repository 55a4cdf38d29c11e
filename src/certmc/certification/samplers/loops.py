"""Rejection loops with too many paths to unroll.

Where the step comes back to a draw, and is then seen to go on as it did the first time, the later
rounds are summed as a geometric series. Only some of them are run, so this is no proof.
"""

import collections
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from certmc.certification.samplers.player import Path, Player
from certmc.certification.samplers.run import Fork, Halt, probability

_ROUNDS, _CONTINUATIONS = 12, 6  # that a loop must bear before it is taken for one
_NEGLIGIBLE, _MOST_ROUNDS = 1e-17, 4_000


class Return(NamedTuple):
    """A path that ends where it was after `head` forks."""

    forks: Sequence[Fork]
    head: int


class Finder:
    def __init__(self, player: Player) -> None:
        self._player = player
        self._misses: collections.Counter[Hashable] = collections.Counter()

    def head(self, row: int, forks: Sequence[Fork], depth: int) -> int | None:
        """The earlier depth, if there is one, that the step is back at after `depth` forks."""
        site = forks[depth].site
        for head in range(depth):
            if forks[head][:2] == forks[depth][:2] and self._misses[site] < 300:
                found = self._repeats(row, forks[:head], forks[head:depth])
                self._misses[site] += -50 if found else 1  # a plain `for` is soon left alone
                if found:
                    return head
        return None

    def _repeats(self, row: int, before: Sequence[Fork], cycle: Sequence[Fork]) -> bool:
        for rounds in (_ROUNDS, *[1] * _CONTINUATIONS):
            path = self._player.explore(row, before)
            script = [*before, *[*cycle] * rounds, *path.forks[len(before) :]]
            if not self._player.agrees(row, script, path.outcome):
                return False
        return True


def summed(
    player: Player, row: int, paths: list[Path], dropped: list[Path], returns: list[Return]
) -> list[float]:
    """The probability of each path, whole or dropped, with any number of rounds of its loops."""
    every = [each.forks for each in (*paths, *dropped)]
    count = len(every)
    every += [each.forks for each in returns]
    weights = [*map(probability, every)]
    cycles, under = collections.defaultdict(list), collections.defaultdict(list)
    for number, (forks, head) in enumerate(returns, count):
        cycles[node(forks, head)].append(number)
    for number, forks in enumerate(every):
        for depth in range(len(forks)):
            if (place := node(forks, depth)) in cycles:
                under[place].append(number)
    for place in sorted(cycles, reverse=True):  # inner loops first
        depth, back = place[0], set(cycles[place])
        exits = [each for each in under[place] if each not in back]
        leaving, staying = (math.fsum(weights[each] for each in part) for part in (exits, back))
        if not leaving:
            raise Halt("support", f"from {player.space.show(row)}, the step can loop for ever")
        for each in exits:
            weights[each] *= 1 + staying / leaving
        for each in back:
            weights[each] = 0.0
        rounds = math.log(_NEGLIGIBLE) / -math.log1p(leaving / staying)
        ends = [paths[each] for each in exits if each < len(paths)]
        _confirm(player, row, depth, ends, [every[each][depth:] for each in cycles[place]], rounds)
    return weights[:count]


def node(forks: Sequence[Fork], depth: int) -> tuple[int, int]:
    """Paths share the very forks that they have in common."""
    return depth, id(forks[depth - 1]) if depth else 0


def _confirm(
    player: Player,
    row: int,
    depth: int,
    paths: list[Path],
    cycles: list[Sequence[Fork]],
    rounds: float,
) -> None:
    """Take every way out after a few rounds, and one after so many that no chance is left."""
    for number, path in enumerate(paths):
        count = 1 + number % 3 if number else math.ceil(rounds)
        taken = player.chooser.choices(cycles, k=min(count, _MOST_ROUNDS))
        script = [*path.forks[:depth], *(fork for each in taken for fork in each)]
        if count > _MOST_ROUNDS or not player.agrees(
            row, [*script, *path.forks[depth:]], path.outcome
        ):
            raise Halt("too large", "a loop has too many paths, and its rounds are not all alike")
