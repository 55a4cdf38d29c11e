"""The formats by name. Each is a module with these members."""

from typing import BinaryIO, Protocol

import numpy as np

from certmc.ensemble.gauge_files import ildg, nersc
from certmc.ensemble.gauge_files.header import Header, Labels
from certmc.ensemble.gauge_files.layout import Layout


class Format(Protocol):
    SUFFIXES: tuple[str, ...]  # the usual one first
    COLOUR_COUNTS: tuple[int, ...]  # of the groups that it can hold

    def recognises(self, start: bytes) -> bool:
        """Whether a file that starts so is of this format."""

    def read_header(self, file: BinaryIO, given: tuple[int, ...] | None) -> Header:
        """All but the links, in time and memory that do not depend on what the file claims.

        `given` is the shape of a file that states none.
        """

    def write(self, file: BinaryIO, links: np.ndarray, layout: Layout, labels: Labels) -> None: ...


FORMATS: dict[str, Format] = {"nersc": nersc, "ildg": ildg}
