"""The two formats' checksums, taken a block of stored sites at a time."""

import abc
import zlib
from typing import ClassVar

import numpy as np


class Checksum(abc.ABC):
    name: ClassVar[str]

    @abc.abstractmethod
    def add(self, stored: np.ndarray) -> None:
        """Take in the next sites, in the file's own bytes."""

    @property
    @abc.abstractmethod
    def words(self) -> tuple[int, ...]: ...


class WordSum(Checksum):
    """The sum of the 32-bit words, each read in the file's byte order."""

    name = "NERSC"

    def __init__(self) -> None:
        self._total = 0

    def add(self, stored: np.ndarray) -> None:
        self._total += int(stored.view(f"{stored.dtype.byteorder}u4").sum(dtype=np.uint32))

    @property
    def words(self) -> tuple[int, ...]:
        return (self._total % 2**32,)


class RotatedCrcs(Checksum):
    """Each site's CRC-32, rotated left by its rank modulo 29 and modulo 31, under exclusive or."""

    name = "SciDAC"

    def __init__(self) -> None:
        self._sums = dict.fromkeys((29, 31), 0)
        self._rank = 0

    def add(self, stored: np.ndarray) -> None:
        sites = stored.view(np.uint8).reshape(len(stored), -1)
        crcs = np.fromiter((zlib.crc32(site.data) for site in sites), np.uint64, len(sites))
        ranks = np.arange(self._rank, self._rank + len(sites), dtype=np.uint64)
        self._rank += len(sites)
        for period in self._sums:
            shifted = int(np.bitwise_xor.reduce(crcs << ranks % period))
            self._sums[period] ^= (shifted ^ shifted >> 32) % 2**32

    @property
    def words(self) -> tuple[int, ...]:
        return tuple(self._sums.values())


def hexadecimal(words: tuple[int, ...]) -> str:
    return " ".join(f"{word:08x}" for word in words)
