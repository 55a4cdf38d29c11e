"""Files that appear whole and durably, or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".partial"


@contextlib.contextmanager
def atomic_file(target: Path, overwrite: bool = True, tag: str = "") -> Iterator[BinaryIO]:
    """A file that becomes `target` if the block ends well.

    Writers that hold no lock each need a `tag` of their own. Without `overwrite`, a target that
    exists by the end raises `FileExistsError`.
    """
    partial = target.with_name(target.name + tag + PARTIAL)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else os.link)(partial, target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    directory = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
