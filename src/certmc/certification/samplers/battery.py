"""Statistics of any state, chosen and scaled from a pilot sample, so that a user need give none."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from certmc.errors import InputError

_COORDINATES, _PAIRED, _IN_DEPTH, _WHITENED = 256, 8, 4, 64
_TAIL = 0.02  # each statistic is clipped here, since bounded ones allow an exact level
_FARTHEST = 6.0  # in standard scores; no one coordinate then swamps a mean over all
_CONSTANT = 1e-6


class Reader:
    """Turns a state into one row: its own numbers, and then those of the user's functions."""

    def __init__(
        self, examples: Sequence[Any], functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.names, self._functions = list(functions), list(functions.values())
        self._ragged = len({len(_flat(each)) for each in examples}) > 1
        first = examples[0]
        self.size = len(self._numbers(first))
        self.shape = (self.size,)
        self._plain = not self._ragged and np.isrealobj(first if _is_array(first) else 1j)
        if self._plain:
            self.shape = np.shape(first)

    def __call__(self, state: Any) -> Any:
        """A value that later steps cannot change. This runs once a step, so it does little."""
        if self._functions:
            return np.append(self._numbers(state), [each(state) for each in self._functions])
        if not self._plain or not _is_array(state):
            return self._numbers(state).reshape(self.shape)
        return state.copy() if isinstance(state, np.ndarray) else state

    def table(self, rows: list[Any]) -> np.ndarray:
        try:
            return np.array(rows, float).reshape(len(rows), self.size + len(self.names))
        except ValueError:
            raise InputError(
                f"the step must return the next state alone, with the {self.size} numbers of the "
                "states that it is given, and each observable one number"
            ) from None

    def label(self, index: int) -> str:
        if self._ragged:
            return ("the length of x", "the first of x", "the sum of x", "|x|^2")[index]
        place = ", ".join(map(str, np.unravel_index(index, self.shape or 1)))
        return f"x[{place}]" if self.shape else "x"

    def _numbers(self, state: Any) -> np.ndarray:
        flat = _flat(state)
        if self._ragged:
            return np.array([len(flat), flat[:1].sum(), flat.sum(), flat @ flat])
        if len(flat) != getattr(self, "size", len(flat)):
            self.table([flat[:0], flat])
        return flat


def _is_array(state: Any) -> bool:
    return isinstance(state, float | int | np.number | np.ndarray)


def _flat(state: Any) -> np.ndarray:
    if isinstance(state, float | int | complex | np.generic | np.ndarray):
        array = np.array(state).ravel()
        if array.dtype.kind in "biufc":
            return array.astype(complex).view(float) if array.dtype.kind == "c" else 1.0 * array
    elif isinstance(state, Mapping):
        return _flat([state[each] for each in sorted(state)])
    elif isinstance(state, list | tuple):
        return np.concatenate([np.zeros(0), *map(_flat, state)])
    elif hasattr(state, "__dict__"):
        return _flat({name: each for name, each in vars(state).items() if each is not None})
    raise InputError(f"a state must be made of numbers, and not be {state!r:.60}")


class Statistic(NamedTuple):
    name: str
    values: np.ndarray
    bulk: bool = True  # it describes the bulk, so any chain that explores must change it


class Battery:
    """Odd, even and tail statistics, and the log density or a stand-in. Each lies in [0, 1]."""

    def __init__(self, reader: Reader, pilot: np.ndarray) -> None:
        self._reader, own = reader, pilot[:, : reader.size]
        low, self._centres, high = np.quantile(pilot, [0.16, 0.5, 0.84], axis=0)
        spreads = np.where(high > low, (high - low) / 2, pilot.std(axis=0))
        noise = spreads <= 1e-12 * abs(self._centres)
        self._scales = np.where(noise, np.maximum(abs(self._centres), 1), spreads)
        self._magnitude = float(np.sqrt(np.median((own**2).mean(axis=1)))) or 1.0
        self._scores = np.sort(self._standard(pilot), axis=1)
        self._whitener = None
        if 1 < reader.size <= _WHITENED:
            covariance = np.cov(self._standard(pilot)[: reader.size].clip(-_FARTHEST, _FARTHEST))
            self._whitener = np.linalg.pinv(covariance, rcond=1e-9, hermitian=True)
        found = list(self._statistics(pilot))
        self.names, table = [each.name for each in found], np.array([each.values for each in found])
        least, low, high, most = np.quantile(table, [0, _TAIL, 1 - _TAIL, 1], axis=1)[..., None]
        rare = high - low <= _CONSTANT
        self._low, self._high = np.where(rare, [least, most], [low, high])
        self._constant = (most - least <= _CONSTANT).ravel()
        self.bulk = np.array([each.bulk for each in found]) & ~rare.ravel()

    def __call__(self, table: np.ndarray) -> np.ndarray:
        """A row for each statistic, and a column for each row of the table."""
        values = np.array([each.values for each in self._statistics(table)]) - self._low
        broken = abs(values[self._constant]) > 10 * _CONSTANT  # a constraint, such as |x| = 1
        values /= np.maximum(self._high - self._low, _CONSTANT)
        values[self._constant] = broken
        return np.asarray(values.clip(0, 1, out=values))

    def _standard(self, table: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(((table - self._centres) / self._scales).T.clip(-1e9, 1e9))

    def _statistics(self, table: np.ndarray) -> Iterator[Statistic]:
        reader, scores = self._reader, self._standard(table)
        for column, name in enumerate(reader.names, reader.size):
            yield from self._in_depth(name, scores[column], column)
        watched = np.unique(np.linspace(0, reader.size - 1, _COORDINATES).astype(int)).tolist()
        for index in watched:
            name, raw = reader.label(index), table[:, index]
            count = None if index in (*watched[: _IN_DEPTH - 1], watched[-1]) else 2
            yield from itertools.islice(self._in_depth(name, scores[index], index), count)
            if count is None:
                yield Statistic(f"the sign of {name}", np.sign(raw))
                yield Statistic(f"the size of {name}", abs(raw) / self._scales[index])
        if reader.size > 1:
            yield from self._joint(scores[: reader.size].clip(-_FARTHEST, _FARTHEST), watched)
            raw = table[:, : reader.size] / self._magnitude
            yield Statistic("|x|^2", (raw**2).mean(axis=1))
            yield Statistic("the sum of x", raw.mean(axis=1))

    def _in_depth(self, name: str, scores: np.ndarray, column: int) -> Iterator[Statistic]:
        yield Statistic(name, scores)
        yield Statistic(f"the spread of {name}", scores**2)
        pilot = self._scores[column]
        for share in (0.0, 0.03, 0.25):
            place, part = int(share * len(pilot)), f"{share:.0%}" if share else "extreme"
            yield Statistic(
                f"the lower tail ({part}) of {name}", scores < pilot[place] - 1e-9, False
            )
            yield Statistic(
                f"the upper tail ({part}) of {name}", scores > pilot[~place] + 1e-9, False
            )
        for share in (0.002, 0.01):
            place = int(share * len(pilot))
            outside = (scores < pilot[place] - 1e-9) | (scores > pilot[~place] + 1e-9)
            yield Statistic(f"both tails ({2 * share:.1%}) of {name}", outside, False)
        yield Statistic(f"the skew of {name}", np.sin(2 * scores), False)
        yield Statistic(f"the peak of {name}", np.cos(3 * scores), False)
        inner = pilot[len(pilot) // 20 : -(len(pilot) // 20)]
        widest = int(np.diff(inner).argmax())  # between two modes, if there are any
        side = scores > inner[widest : widest + 2].mean()
        yield Statistic(f"the side of the widest gap in {name}", side)

    def _joint(self, scores: np.ndarray, watched: list[int]) -> Iterator[Statistic]:
        label, squares = self._reader.label, scores**2
        yield Statistic("the mean coordinate", scores.mean(axis=0))
        yield Statistic("the mean squared coordinate", squares.mean(axis=0))
        yield Statistic("the mean fourth power", (squares**2).mean(axis=0), False)
        yield Statistic("the farthest coordinate", squares.max(axis=0), False)
        if self._whitener is not None:
            radii = ((self._whitener @ scores) * scores).mean(axis=0)
            yield Statistic("the log density of a fitted Gaussian", radii)
        for first, second in itertools.combinations(watched[:_PAIRED], 2):
            yield Statistic(f"{label(first)} {label(second)}", scores[first] * scores[second])
        for first, second in itertools.permutations(watched[:_IN_DEPTH], 2):
            product = squares[first] * scores[second]
            yield Statistic(f"{label(first)}^2 {label(second)}", product, False)
        shape = self._reader.shape
        grid, axes = scores.reshape(*shape, -1), tuple(range(len(shape)))
        for axis in axes:
            products = (grid * np.roll(grid, 1, axis)).mean(axis=axes)
            yield Statistic(f"the product of neighbours along axis {axis}", products)
        if len(shape) > 1 and shape[-1] <= _WHITENED:  # walkers or particles, by component
            for index, column in enumerate(
                scores.reshape(-1, shape[-1], len(grid.T)).swapaxes(0, 1)
            ):
                yield Statistic(f"the mean of x[..., {index}]", column.mean(axis=0))
                yield Statistic(f"the spread of x[..., {index}]", (column**2).mean(axis=0))
