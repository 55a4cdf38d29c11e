"""What a gauge file says about itself, in either format."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from certmc.ensemble.gauge_files.checksums import Checksum
from certmc.ensemble.gauge_files.layout import Layout
from certmc.errors import IntegrityError

MOST_TEXT = 1 << 20  # bytes in a header, or in one record of XML
Value = TypeVar("Value")


@dataclass(frozen=True)
class Header:
    layout: Layout
    offset: int  # of the links
    size: int  # the bytes that the file has for them
    algorithm: type[Checksum]
    checksum: tuple[int, ...] | None
    averages: Mapping[str, float | None]  # the plaquette and the link trace
    bare: bool = False  # whether the shape is the caller's, as the file states none


@dataclass(frozen=True)
class Labels:
    """What a file that we write says beside its links."""

    plaquette: float
    link_trace: float
    ensemble: str
    sequence_number: int


class Fields:
    """Named values in a header. An empty one is absent, and repeats must agree."""

    def __init__(self, where: str, pairs: Iterable[tuple[str, str]]) -> None:
        self._where = where
        self._texts: dict[str, set[str]] = {}
        for key, text in pairs:
            if text.strip():
                self._texts.setdefault(key, set()).add(text.strip())

    def get(self, key: str, parse: Callable[[str], Value]) -> Value | None:
        values = set()
        for text in sorted(self._texts.get(key, ())):
            try:
                values.add(parse(text))
            except (ValueError, KeyError):
                raise IntegrityError(f"its {self._where} gives {key} as {text!r:.40}") from None
        if len(values) > 1:
            raise IntegrityError(f"its {self._where} gives {key} twice, with different values")
        return next(iter(values), None)

    def require(self, key: str, parse: Callable[[str], Value]) -> Value:
        value = self.get(key, parse)
        if value is None:
            raise IntegrityError(f"its {self._where} has no {key}")
        return value


def count(text: str) -> int:
    if not 0 < int(text) < 2**64:
        raise ValueError
    return int(text)


def word(text: str) -> int:
    if not 0 <= int(text, 16) < 2**32:
        raise ValueError
    return int(text, 16)


def real(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError
    return float(text)
