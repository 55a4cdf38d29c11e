"""Write a gauge file: checked first, then whole or not at all."""

import re
import secrets
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certmc.ensemble.atomic import atomic_file
from certmc.ensemble.gauge_files import unitarity
from certmc.ensemble.gauge_files.averages import averages
from certmc.ensemble.gauge_files.formats import FORMATS
from certmc.ensemble.gauge_files.header import Labels
from certmc.ensemble.gauge_files.layout import GROUPS, Layout
from certmc.errors import CertmcError, InputError
from certmc.spec import unknown

_PRECISIONS = {"32": 32, "single": 32, "64": 64, "double": 64}


def write_gauge(
    path: str | Path,
    links: ArrayLike,
    format: str | None = None,
    precision: int | str = 64,
    *,
    overwrite: bool = False,
    ensemble: str = "certmc",
    sequence_number: int = 0,
) -> Path:
    """Write links of shape (x, y, z, t, direction, N, N), with their checksum and averages.

    Parameters
    ----------
    format
        `"nersc"` or `"ildg"`. By default, the one that the path's suffix names.
    precision
        64 bits, which keeps the links exactly, or 32.
    ensemble, sequence_number
        The names of the ensemble and of this configuration within it, for the header.
    """
    path, array = Path(path), _array(links)
    name = _format(path, format)
    layout = _layout(array.shape, name, precision)
    if not (isinstance(ensemble, str) and re.fullmatch(r"[\w./+-]{1,200}", ensemble, re.ASCII)):
        raise InputError(f"ensemble must be up to 200 letters, digits and ./+-_, not {ensemble!r}")
    if not (isinstance(sequence_number, int | np.integer) and 0 <= sequence_number < 2**63):
        raise InputError(f"sequence_number must be a whole number from 0, not {sequence_number!r}")
    require_vacant(path, overwrite)
    if fault := unitarity.fault(unitarity.field_deviations(array), GROUPS[layout.colours]):
        raise InputError(f"{path} was not written: {fault}. Project the links onto their group")
    labels = Labels(**averages(array), ensemble=ensemble, sequence_number=int(sequence_number))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path, overwrite, f".{secrets.token_hex(4)}") as file:
            FORMATS[name].write(file, array, layout, labels)
    except OSError as error:
        raise CertmcError(
            f"cannot write {path}: {error.strerror}. Mend the cause, or choose another path"
        ) from None
    return path


def _layout(shape: tuple[int, ...], format: str, precision: int | str) -> Layout:
    """How an array of this shape would be stored, if the format can hold it."""
    if str(precision).lower() not in _PRECISIONS:
        raise unknown("precision", precision, _PRECISIONS)
    if not (len(shape) == 7 and min(shape) and shape[4] == 4 and shape[5] == shape[6] in GROUPS):
        raise InputError(
            f"{format.upper()} files hold gauge fields in four dimensions: links of shape "
            f"(x, y, z, t, 4, N, N) with N up to 3, not {shape}"
        )
    if shape[-1] not in FORMATS[format].COLOUR_COUNTS:
        raise InputError(f"{format.upper()} files cannot hold {GROUPS[shape[-1]]}. Choose ildg")
    return Layout(shape[:4], shape[-1], shape[-1], _PRECISIONS[str(precision).lower()])


def require_vacant(path: Path, overwrite: bool) -> None:
    try:
        path.lstat()
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another path") from None
    if not path.is_file():
        raise InputError(f"{path} exists, and is not a file. Choose another path")
    if not overwrite:
        raise InputError(
            f"{path} already exists. Choose another path, or replace it with --overwrite "
            "(in Python, overwrite=True)"
        )


def _array(links: Any) -> np.ndarray:
    try:
        return np.asarray(links, np.complex128)
    except (TypeError, ValueError):
        raise InputError(f"links must be an array of numbers, not {links!r:.60}") from None


def _format(path: Path, given: str | None) -> str:
    if given is not None:
        if str(given).lower() not in FORMATS:
            raise unknown("format", given, FORMATS)
        return given.lower()
    for name, each in FORMATS.items():
        if path.suffix.lower() in each.SUFFIXES:
            return name
    raise InputError(f"the name {path.name} tells no format. Give one of: {', '.join(FORMATS)}")
