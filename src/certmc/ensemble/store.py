"""An ensemble's contents: a founding record, then a chain of segments that never change."""

import abc
import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from certmc.digests import json_digest

Record: TypeAlias = dict[str, Any]
Arrays: TypeAlias = Mapping[str, np.ndarray]


class Store(abc.ABC):
    """`founding` holds the identity, the certificate and the account of warm-up."""

    path: Path | None = None

    def __init__(self) -> None:
        self.founding: Record = {}
        self.segments: list[Record] = []

    @property
    def draws(self) -> int:
        """Committed, for each chain."""
        return int(self.segments[-1]["draws"][1]) if self.segments else 0

    @property
    def tip(self) -> str:
        """The hash of the latest record, which depends on everything stored before it."""
        return json_digest(self.segments[-1] if self.segments else self.founding)

    def found(self, founding: Record) -> None:
        self.founding = founding

    @abc.abstractmethod
    def commit(self, record: Record, arrays: Arrays) -> None: ...

    @abc.abstractmethod
    def opened(self, index: int) -> contextlib.AbstractContextManager[Any]:
        """A segment's arrays by name. Only the slices that are asked for are read."""

    def read(self, index: int, prefix: str) -> dict[str, np.ndarray]:
        """A segment's arrays whose names start with `prefix`, by the rest of their names."""
        with self.opened(index) as arrays:
            names = [name for name in arrays if name.startswith(prefix)]
            return {name.removeprefix(prefix): arrays[name][...] for name in names}


class Memory(Store):
    def __init__(self) -> None:
        super().__init__()
        self._arrays: list[Arrays] = []

    def commit(self, record: Record, arrays: Arrays) -> None:
        self.segments.append(record | {"previous": self.tip})
        self._arrays.append(arrays)

    def opened(self, index: int) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext(self._arrays[index])
