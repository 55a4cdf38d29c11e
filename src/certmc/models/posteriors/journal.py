"""An append-only table of true evaluations, so that a kill loses only those in flight.

The first line is a comment that holds JSON, and the second names the columns. Every line ends with
the CRC-32 of what precedes it.
"""

import contextlib
import json
import math
import os
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from certmc.errors import CertmcError, IntegrityError
from certmc.models.posteriors.likelihood import Result
from certmc.models.posteriors.state import OUTCOMES

JOURNAL = "evaluations.csv"
_SYNC_SECONDS = 1.0  # of work that a power cut can take; a kill takes none


class Journal:
    """One writer at a time, which the ensemble's lock ensures."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock, self._synced = path, threading.Lock(), -math.inf
        lines = list(_whole_lines(path)) if path.exists() else []
        lines = lines if len(lines) > 2 else []  # nothing is lost by starting such a one again
        self.header: dict[str, Any] | None = json.loads(lines[0][0][2:]) if lines else None
        self._length = sum(size for _, size in lines)
        self._opening = b""
        self.results: dict[bytes, Result] = {}
        size = lines[1][0].split(",").index("log_density") if lines else 0
        for text, _ in lines[2:]:
            *cells, outcome = text.split(",")
            numbers = np.array(list(map(float, cells)))
            result = Result(float(numbers[size]), OUTCOMES.index(outcome), numbers[size + 1 :])
            self.results[numbers[:size].tobytes()] = result

    @contextlib.contextmanager
    def writing(self, header: dict[str, Any], columns: list[str]) -> Iterator[None]:
        """The file appears with its first evaluation. A line that a kill cut short is dropped."""
        if self.header is None:
            titles = ",".join([*columns, "outcome"])
            self._opening = _sealed(f"# {json.dumps(header)}") + _sealed(titles)
        with contextlib.ExitStack() as self._closing:
            self._file: Any = None
            yield

    def recall(self, parameters: np.ndarray) -> Result | None:
        return self.results.get(parameters.tobytes())

    def append(self, parameters: np.ndarray, result: Result) -> None:
        numbers = [*parameters.tolist(), float(result.log_density), *result.outputs.tolist()]
        line = _sealed(",".join([*map(repr, numbers), OUTCOMES[result.outcome]]))
        try:
            with self._lock:
                if self._file is None:
                    self._file = self._closing.enter_context(self.path.open("ab"))
                    self._file.truncate(self._length)
                    line = self._opening + line
                self._file.write(line)
                self._file.flush()
                if time.monotonic() - self._synced >= _SYNC_SECONDS:
                    os.fsync(self._file.fileno())
                    self._synced = time.monotonic()
        except OSError as error:
            raise CertmcError(
                f"cannot write {self.path}: {error.strerror}. Every earlier evaluation is kept; "
                "mend the cause and run the same command again"
            ) from None


def _sealed(text: str) -> bytes:
    content = text.encode()
    return b"%s,%08x\n" % (content, zlib.crc32(content))


def _whole_lines(path: Path) -> Iterator[tuple[str, int]]:
    """Each line without its checksum, and its length in the file."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            text = line.rpartition(b",")[0].decode(errors="replace")
            if line != _sealed(text):
                raise IntegrityError(
                    f"line {number} of {path} does not match its checksum. Restore the file from "
                    "a copy, or delete that line"
                )
            yield text, len(line)
