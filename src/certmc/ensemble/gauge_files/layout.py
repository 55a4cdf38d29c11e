"""How both formats lay out links: by site with x fastest, then direction, row and column."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from certmc.errors import IntegrityError
from certmc.lattices.batches import batches
from certmc.models.fields import groups

COLOURS = {name: int(group.element.colours) for name, group in groups.GROUPS.items()}
GROUPS = {colours: group for group, colours in COLOURS.items()}


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    colours: int
    rows: int  # that are stored. A missing last row follows from the others
    precision: int  # bits in a real number
    byte_order: str = ">"

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def link_bytes(self) -> int:
        return self.rows * self.colours * self.precision // 4

    @property
    def site_bytes(self) -> int:
        return len(self.shape) * self.link_bytes

    @property
    def size(self) -> int:
        return self.sites * self.site_bytes

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{self.byte_order}c{self.precision // 4}")

    def __str__(self) -> str:
        rows = "" if self.rows == self.colours else f", {self.rows} of {self.colours} rows"
        return f"{field_text(self.shape, self.colours)} at {self.precision} bits{rows}"

    def read(self, file: BinaryIO, sites: int) -> np.ndarray:
        """The next sites as they are stored, in an array of (site, direction, row, column)."""
        content = file.read(sites * self.site_bytes)
        if len(content) < sites * self.site_bytes:
            raise IntegrityError("it was truncated while it was being read")
        return np.frombuffer(content, self.dtype).reshape(sites, -1, self.rows, self.colours)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """Whole matrices, in double precision."""
        links = np.empty((*stored.shape[:-2], self.colours, self.colours), np.complex128)
        with np.errstate(all="ignore"):  # damaged numbers are for the checks to report
            links[..., : self.rows, :] = stored
            if self.rows < self.colours:
                links[..., -1, :] = last_row(links)
        return links

    def encode(self, links: np.ndarray) -> Iterator[np.ndarray]:
        """Each block of sites as it is stored."""
        for sites in batches(self.shape, "F"):
            yield np.ascontiguousarray(links[sites][..., : self.rows, :], self.dtype)


def last_row(links: np.ndarray) -> np.ndarray:
    """The row that completes the others to a matrix of SU(2) or SU(3)."""
    if links.shape[-1] == 2:
        return np.stack([-links[..., 0, 1], links[..., 0, 0]], axis=-1).conj()
    return np.cross(links[..., 0, :], links[..., 1, :]).conj()


def field_text(shape: tuple[int, ...], colours: int) -> str:
    return f"{'x'.join(map(str, shape))} {GROUPS[colours]}"
