"""A source of randomness that samples as a stream does, and records every draw's address.

Continuous draws cannot be enumerated, so this takes over the tape's other duty: to report a uniform
that is used twice, or was never claimed.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.rng.draws import POSITION, Source
from certmc.rng.stream import stream

_ROOM = 1 << 19


class _Book(NamedTuple):
    cursor: Pointer
    entries: Pointer  # rows: an address; and 0 for its digits, or 1 + a real pair's index
    length: Pointer
    resolve: Routine
    choose: Routine | None


class Ledger:
    """Keeps the first half a million draws that are taken through `source`, by one thread."""

    def __init__(self, key: int) -> None:
        inner = stream(key)
        entries, length = np.empty((_ROOM, 2), np.int64), np.zeros(1, np.int64)
        self._book = _Book(inner.cursor, entries, length, inner.resolve, inner.choose)
        self.source: Source = inner._replace(
            tie_mask=0, resolve=_resolve.bind(self._book), choose=_choose.bind(self._book)
        )

    def __len__(self) -> int:
        return int(self._book.length[0])

    def reused(self) -> int:
        """How many draws repeated an earlier one."""
        addresses, parts = self._book.entries[: len(self)].T
        order = np.lexsort((parts, addresses))
        return int(((np.diff(addresses[order]) == 0) & (np.diff(parts[order]) == 0)).sum())

    def unclaimed(self) -> int:
        """How many draws lie past all that has been claimed."""
        return int((self._book.entries[: len(self), 0] >= self._book.cursor[POSITION]).sum())


@portable
def _enter(book: _Book, address: int, part: int) -> None:
    row = book.length[0]
    if row < _ROOM:
        book.entries[2 * row], book.entries[2 * row + 1] = address, part
        book.length[0] += 1


@routine
def _resolve(book: _Book, address: int, leading: int, threshold: int, chance: float) -> float:
    """Negative leading digits announce a pair of real uniforms, and decide nothing."""
    _enter(book, address, max(-leading, 0))
    if leading == threshold:
        return float(call(book.resolve, address, leading, threshold, chance))
    return 1.0 if leading < threshold else 0.0


@routine
def _choose(book: _Book, count: int) -> float:
    first = book.cursor[POSITION]
    chosen: float = call(book.choose, count)
    for address in range(first, book.cursor[POSITION]):
        _enter(book, address, 0)
    return chosen
