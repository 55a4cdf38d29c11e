"""Read a gauge file, and check it against all that it says about itself."""

import logging
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from certmc.compute.memory import require_memory
from certmc.ensemble.gauge_files import unitarity
from certmc.ensemble.gauge_files.averages import averages
from certmc.ensemble.gauge_files.checksums import hexadecimal
from certmc.ensemble.gauge_files.formats import FORMATS
from certmc.ensemble.gauge_files.header import Header
from certmc.ensemble.gauge_files.layout import COLOURS, GROUPS, field_text
from certmc.errors import InputError, IntegrityError
from certmc.lattices.batches import batches
from certmc.spec import unknown

Shape = tuple[int, ...]
_log = logging.getLogger("certmc")
# Headers give as few as six digits, and may have been summed in the file's precision.
_AVERAGE_TOLERANCES = {32: 1e-5, 64: 1e-6}


@dataclass(frozen=True, eq=False, repr=False)
class GaugeFile:
    """A file's links, and what was found in checking them. It can stand in for the array."""

    links: np.ndarray  # (*shape, direction, N, N), as stored: not projected onto the group
    path: str
    format: str
    shape: Shape
    group: str
    precision: int
    rows: int
    byte_order: str
    plaquette: float
    link_trace: float
    unitarity: float  # the largest distance of a link from the group
    checksum: str | None
    verified: tuple[str, ...]
    cautions: tuple[str, ...]  # what could not be verified

    def record(self) -> dict[str, Any]:
        """All but the links, as JSON values."""
        values = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        return {
            key: list(each) if isinstance(each, tuple) else each for key, each in values.items()
        }

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.links, dtype, copy=copy)

    def __repr__(self) -> str:
        field = field_text(self.shape, COLOURS[self.group])
        return f"<{self.format.upper()} file {self.path}: {field}, plaquette {self.plaquette:.10f}>"


def read_gauge(
    path: str | Path, shape: Sequence[int] | str | None = None, group: str | None = None
) -> GaugeFile:
    """Read and verify a NERSC or ILDG file, whatever its name.

    Parameters
    ----------
    shape, group
        Such as `(4, 4, 4, 8)`, with time last, and `"su3"`. A bare ILDG record needs its shape.
        Any other file must agree with those that are given.

    Raises
    ------
    IntegrityError
        If the size, the checksum, unitarity, the plaquette or the link trace is wrong.
    """
    path, shape, colours = Path(path), _shape(shape), _colours(group)
    try:
        if not path.is_file():
            raise InputError(f"{'not a' if path.exists() else 'no such'} file. Name a gauge file")
        with path.open("rb") as file:
            found = _read(file, str(path), shape, colours)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except IntegrityError as error:
        raise IntegrityError(f"{path}: {error}. Restore it from a copy") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for caution in found.cautions:
        _log.warning(f"{path}: {caution}")
    return found


def _read(file: BinaryIO, path: str, shape: Shape | None, colours: int | None) -> GaugeFile:
    name = _format_of(file.read(256))
    file.seek(0)
    header = FORMATS[name].read_header(file, shape)
    layout = header.layout
    _check_claims(header, shape or layout.shape, colours or layout.colours)
    links, deviations = _links(file, header)
    limit = unitarity.LIMIT
    if header.checksum is None:
        limit = unitarity.unguarded_limit(deviations, layout.precision)
    if fault := unitarity.fault(deviations, GROUPS[layout.colours], limit):
        if header.bare and np.mean(deviations > limit) > 0.5:
            raise InputError(f"read as {layout}, {fault}. Check the shape and the group")
        raise IntegrityError(fault)
    measured = averages(links)
    stated = {key: value for key, value in header.averages.items() if value is not None}
    for key, value in stated.items():
        if abs(measured[key] - value) > _AVERAGE_TOLERANCES[layout.precision]:
            raise IntegrityError(
                f"its {key.replace('_', ' ')} is {measured[key]:.10g}, and its header says {value}"
            )
    cautions = []
    if header.checksum is None:
        cautions.append("It has no checksum, so damage to the last digits of a link cannot show.")
    if header.bare and "plaquette" not in stated:
        cautions.append("It does not give its shape, so sides in the wrong order cannot show.")
    return GaugeFile(
        links=links,
        path=path,
        format=name,
        shape=layout.shape,
        group=GROUPS[layout.colours],
        precision=layout.precision,
        rows=layout.rows,
        byte_order="big" if layout.byte_order == ">" else "little",
        plaquette=measured["plaquette"],
        link_trace=measured["link_trace"],
        unitarity=float(deviations.max()),
        checksum=hexadecimal(header.checksum) if header.checksum else None,
        verified=("size", *["checksum"] * bool(header.checksum), "unitarity", *stated),
        cautions=tuple(cautions),
    )


def _format_of(start: bytes) -> str:
    for name, each in FORMATS.items():
        if each.recognises(start):
            return name
    if start.startswith(b"\x1f\x8b"):
        raise InputError("it is compressed. Unpack it first, with gunzip")
    raise InputError(
        f"it {f'starts with {start[:16]!r}' if start else 'is empty'}, so it is neither a NERSC "
        "file (BEGIN_HEADER) nor an ILDG one (LIME). Convert it, or restore it from a copy"
    )


def _check_claims(header: Header, shape: Shape, colours: int) -> None:
    """Refuse what can be refused before anything is allocated."""
    layout = header.layout
    if header.bare and (header.size, colours) != (layout.size, layout.colours):
        raise InputError(
            f"its {header.size:,} bytes of links do not fit {field_text(shape, colours)}, in "
            "either precision. Check the shape and the group"
        )
    if header.size != layout.size:
        fault = "it is truncated" if header.size < layout.size else "it is too long"
        raise IntegrityError(
            f"{fault}, or its header is wrong: that claims {layout}, which takes "
            f"{layout.size:,} bytes, and the file has {header.size:,} for its links"
        )
    if (shape, colours) != (layout.shape, layout.colours):
        raise InputError(
            f"its {'shape' if shape != layout.shape else 'group'} differs: it holds "
            f"{field_text(layout.shape, layout.colours)}, not {field_text(shape, colours)}"
        )
    each_link = 16 * layout.colours**2 + 16  # with its distance from the group, and a sorted copy
    require_memory(
        layout.sites * len(layout.shape) * each_link, f"its {layout}", "Use a larger machine"
    )


def _links(file: BinaryIO, header: Header) -> tuple[np.ndarray, np.ndarray]:
    """The links, and each one's distance from the group. The bytes summed are the bytes used."""
    layout, checksum = header.layout, header.algorithm()
    shape = (*layout.shape, len(layout.shape), layout.colours, layout.colours)
    links = np.empty(shape, np.complex128)
    file.seek(header.offset)
    for sites in batches(layout.shape, "F"):
        stored = layout.read(file, len(sites[0]))
        if header.checksum:
            checksum.add(stored)
        links[sites] = layout.decode(stored)
    if header.checksum and checksum.words != header.checksum:
        raise IntegrityError(
            f"its links do not match their {checksum.name} checksum: they give "
            f"{hexadecimal(checksum.words)}, and the file says {hexadecimal(header.checksum)}"
        )
    return links, unitarity.field_deviations(links)


def _shape(given: Any) -> Shape | None:
    if given is None:
        return None
    try:
        if isinstance(given, str):
            shape = tuple(map(int, re.split(r"\s*[,xX\s]\s*", given.strip("()[] "))))
        else:
            shape = tuple(map(operator.index, given))
    except (TypeError, ValueError):
        shape = ()
    if not (2 <= len(shape) <= 4 and all(0 < side < 2**64 for side in shape)):
        raise InputError(f"cannot read the shape {given!r:.60}. Give its sides, such as 4,4,4,8")
    return shape


def _colours(group: Any) -> int | None:
    if group is None:
        return None
    name = re.sub(r"[()\s]", "", str(group).lower())
    if name not in COLOURS:
        raise unknown("group", group, COLOURS)
    return COLOURS[name]
