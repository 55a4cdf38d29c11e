"""Uniforms that became plain floats, as in `math.log(u)`.

What is done with one cannot be seen. So its range is cut, by bisection, into cells over which the
step does the same. A narrow cell between two that are alike can be missed, so this is no proof.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from certmc.certification.samplers.player import Path, Player
from certmc.certification.samplers.run import Cell, Fork, Halt, boundary, ends, is_sliver

_GRID = 48  # points at which a new cell is tried
_INSIDE = 2**0.5 - 1  # no round number, so that it is on no boundary
SMOOTH = (
    "a uniform becomes a plain float, and then acts through more than comparisons with "
    "fixed numbers"
)


def scan(player: Player, row: int, path: Path, depth: int) -> list[Fork]:
    """The fork at `depth` in pieces. The first holds the path's own value."""
    cell, same = _cell(path.forks[depth]), _alike(player, row, path, path.forks, depth)
    grid = np.linspace(*ends(cell.low, cell.high), _GRID).tolist()

    def edge(points: list[float], limit: float) -> float:
        inside = cell.value
        for point in points:
            if not same(point):
                return boundary(same, inside, point)
            inside = point
        return limit

    low = edge([each for each in reversed(grid) if each < cell.value], cell.low)
    high = edge([each for each in grid if each > cell.value], cell.high)
    if high - low < 1e-9 * (cell.high - cell.low):
        raise Halt("unenumerable", SMOOTH)
    own = path.forks[depth]._replace(cell=cell._replace(low=low, high=high, scanned=True))
    return [own, *_pieces(path.forks[depth], [(cell.low, low), (high, cell.high)])]


def missed_cut(player: Player, row: int, path: Path) -> tuple[int, list[Fork]] | None:
    """Try the edges and some corners of a path's cells. If one must be cut, its depth and pieces.

    A cell was scanned along one continuation, and the cut may matter only along another.
    """
    depths = [depth for depth, fork in enumerate(path.forks) if fork.cell]
    cells = {depth: _cell(path.forks[depth]) for depth in depths}
    edges = {depth: ends(cell.low, cell.high) for depth, cell in cells.items()}
    trials = [{depth: edge} for depth in depths for edge in edges[depth]]
    if len(depths) > 1:
        trials += [{depth: edges[depth][side] for depth in depths} for side in (0, 1)]
        trials += [{depth: player.chooser.choice(edges[depth]) for depth in depths} for _ in "abcd"]
    for trial in trials:
        moved = functools.reduce(
            lambda forks, item: _moved(forks, *item), trial.items(), path.forks
        )
        if player.agrees(row, moved, path.outcome):
            continue
        forks = path.forks
        for depth, value in trial.items():
            same, cell = _alike(player, row, path, forks, depth), cells[depth]
            if not same(value):
                cut = boundary(same, cell.value, value)
                return depth, _pieces(path.forks[depth], [(cell.low, cut), (cut, cell.high)])
            forks = _moved(forks, depth, value)
    return None


def _cell(fork: Fork) -> Cell:
    assert fork.cell
    return fork.cell


def _moved(forks: Sequence[Fork], depth: int, value: float) -> Sequence[Fork]:
    fork = forks[depth]._replace(cell=_cell(forks[depth])._replace(value=value))
    return [*forks[:depth], fork, *forks[depth + 1 :]]


def _alike(
    player: Player, row: int, path: Path, forks: Sequence[Fork], depth: int
) -> Callable[[float], bool]:
    return lambda value: player.agrees(row, _moved(forks, depth, value), path.outcome)


def _pieces(fork: Fork, intervals: list[tuple[float, float]]) -> list[Fork]:
    variable, _, _, _, span, _ = _cell(fork)
    return [
        fork._replace(cell=Cell(variable, low, high, low + _INSIDE * (high - low), span))
        for low, high in intervals
        if not is_sliver(low, high)
    ]
