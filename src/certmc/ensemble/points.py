"""How the points of a scan are named and picked out. A key is dotted, as "model.temperature"."""

import json
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from certmc.errors import InputError
from certmc.spec import unknown

Values: TypeAlias = dict[str, Any]  # of the scanned keys, at one point
Item = TypeVar("Item")
SAMPLE_KEYS = ("model.disorder.sample", "model.disorder.seed")


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def plain(value: Any) -> Any:
    """`value` as JSON would hold it, and without the noise that arithmetic leaves in a decimal."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if isinstance(value, float) and not math.isinf(value):
        short = float(f"{value:.10g}")
        return (short if math.isclose(short, value, rel_tol=1e-14) else value) + 0.0
    return value if isinstance(value, int | None) else str(value)


def short_names(keys: Iterable[str]) -> dict[str, str]:
    """Each key's last word, where that is enough to tell it from the others."""
    words = {key: key.rpartition(".")[2] for key in keys}
    return {
        key: word if list(words.values()).count(word) == 1 and not word.isdecimal() else key
        for key, word in words.items()
    }


def value_text(value: Any) -> str:
    if isinstance(value, list) and all(type(each) is int for each in value):
        return "x".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


def label(values: Values) -> str:
    """Like "shape=16x16, temperature=2.9"."""
    names = short_names(values)
    return ", ".join(f"{names[key]}={value_text(value)}" for key, value in values.items())


def matcher(keys: Sequence[str], where: Mapping[str, Any]) -> Callable[[Values], bool]:
    """The test of whether a point has the values in `where`, by full or short names."""
    full = {key: key for key in keys} | {short: key for key, short in short_names(keys).items()}
    for name in where:
        if name not in full:
            raise unknown("scanned key", name, full)
    wanted = {full[name]: plain(value) for name, value in where.items()}
    return lambda values: all(values[key] == value for key, value in wanted.items())


def only(found: Sequence[Item], what: str, keys: Iterable[str]) -> Item:
    if len(found) != 1:
        names = ", ".join(short_names(keys).values())
        raise InputError(f"{len(found)} {what} match. Pick one by its values of: {names}")
    return found[0]


def without(values: Values, keys: Iterable[str]) -> Values:
    dropped = set(keys)
    return {key: value for key, value in values.items() if key not in dropped}


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    """The items whose keys, which are JSON values, are equal; in order of first appearance."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(json.dumps(key(item), sort_keys=True), []).append(item)
    return list(groups.values())
