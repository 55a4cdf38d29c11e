"""The `[scan]` table: the points that it spans, and the job at each."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from pydantic import Field

from certmc.ensemble.points import Values, plain
from certmc.errors import InputError
from certmc.runner.job import Job
from certmc.spec import Integer, Real, Spec, fold_keys, unknown

MOST_POINTS = 100_000
SCANNABLE = ("lattice", "model", "kernel", "run", "tempering")


class Grid(Spec):
    """Evenly spaced values, both ends included."""

    start: Real
    stop: Real
    count: Integer = Field(ge=1, le=MOST_POINTS)

    def values(self) -> list[float]:
        if self.count == 1 and self.start != self.stop:
            raise InputError("one value cannot span start to stop. Give a larger count, or a list")
        # In exact decimals, so that a finer grid holds the very numbers of a coarser one.
        start, stop = Fraction(repr(self.start)), Fraction(repr(self.stop))
        step = (stop - start) / max(self.count - 1, 1)
        whole = start.denominator == step.denominator == 1
        return [(int if whole else float)(start + step * index) for index in range(self.count)]


@dataclass(frozen=True)
class Scan:
    axes: Mapping[str, list[Any]]
    job_at: Callable[[Values], Job]  # built anew each time, since models cache large tables

    def points(self) -> list[Values]:
        """The last key varies fastest."""
        combinations = itertools.product(*self.axes.values())
        return [dict(zip(self.axes, each, strict=True)) for each in combinations]


def read_axes(table: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each dotted key's values."""
    axes: dict[str, list[Any]] = {}
    for key, given in _entries(table, ""):
        first, _, rest = key.partition(".")
        if not rest:
            raise InputError(f'{key!r} names no key in a table. Write it like "model.{key}"')
        if first not in SCANNABLE:
            raise unknown("table", first, SCANNABLE)
        if key in axes:
            raise InputError(f"{key} is given twice. Keep one")
        try:
            axes[key] = _values(given)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        if (count := math.prod(map(len, axes.values()))) > MOST_POINTS:
            raise InputError(
                f"at least {count:,} points are past the limit of {MOST_POINTS:,}. Scan fewer "
                "values, or split the scan"
            )
    return axes


def _entries(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key without quotes as nested tables."""
    for name, value in fold_keys(table).items():
        key, inner = prefix + name, fold_keys(value) if isinstance(value, Mapping) else {}
        if inner and (key in SCANNABLE or not inner.keys() & Grid.model_fields.keys()):
            yield from _entries(inner, f"{key}.")
        else:
            yield key, value


def _values(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        given = Grid(**fold_keys(given)).values()
    listed = isinstance(given, list | tuple | range) or (
        isinstance(given, np.ndarray) and given.ndim
    )
    if not listed or not len(given):
        raise InputError("give a list of values, or {start = 2.8, stop = 3.0, count = 9}")
    if len(given) > MOST_POINTS:
        raise InputError(f"{len(given):,} values are past the limit of {MOST_POINTS:,}. Scan fewer")
    return list(map(plain, given))


def with_values(tables: Mapping[str, Any], values: Values) -> dict[str, Any]:
    """A run file's tables with each dotted key set. `tables` is left as it is."""
    result = dict(tables)
    for key in sorted(values, key=len):  # a table, before any key within it
        result = _assigned(result, key.split("."), copy.deepcopy(values[key]), key)
    return result


def _assigned(holder: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    word, *rest = path
    if isinstance(holder, list | tuple):
        if len(holder) == 1 and not word.isdecimal():
            word, rest = "1", path
        if not (word.isdecimal() and 1 <= int(word) <= len(holder)):
            raise InputError(
                f"{key} goes through a list of {len(holder)}. Number its entry from 1, as in "
                '"kernel.1.repeat"'
            )
        entries = list(holder)
        entries[int(word) - 1] = _assigned(entries[int(word) - 1], rest, value, key)
        return entries
    if not isinstance(holder, Mapping | None):
        raise InputError(f"{key} goes through {holder!r:.60}, which has no key {word!r}")
    table = fold_keys(holder or {})
    return table | {word: _assigned(table.get(word), rest, value, key)}
