"""The edges of a graph: from rows, from a file, and to and from a record."""

import base64
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from certmc.errors import InputError

SITE_LIMIT = 2**31 - 1
_COUPLING_NAMES = r"coupling|weight|strength|j_?ij|w$"


class Edges(NamedTuple):
    """Little-endian int32 pairs and float64 couplings, as bytes so that they cannot change."""

    pair_bytes: bytes
    coupling_bytes: bytes

    @property
    def pairs(self) -> np.ndarray:
        return np.frombuffer(self.pair_bytes, "<i4").reshape(-1, 2)

    @property
    def couplings(self) -> np.ndarray:
        return np.frombuffer(self.coupling_bytes, "<f8")

    def record(self) -> dict[str, str]:
        return {
            "pairs": base64.b64encode(self.pair_bytes).decode(),
            "couplings": base64.b64encode(self.coupling_bytes).decode(),
        }


def read_edges(source: Any, sites: int | None, first_site: int) -> Edges:
    """Edges from a path, a record, or rows of (site, site) or (site, site, coupling)."""
    if isinstance(source, Edges):
        return source
    if isinstance(source, Mapping) and source.keys() == {"pairs", "couplings"}:
        return Edges(*(base64.b64decode(source[key]) for key in ("pairs", "couplings")))
    if isinstance(source, str | os.PathLike):
        lines, rows = _parse(Path(source))
        return _checked(rows, sites, first_site, lambda row: f"{source}, line {lines[row]}")
    try:
        if isinstance(source, Mapping):
            source = [(*pair, coupling) for pair, coupling in source.items()]
        rows = np.array([(*row, 1.0) if len(row) == 2 else row for row in source], float)
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.shape[1:] != (3,):
        raise InputError("edges must be a file, or rows of two sites and an optional coupling")
    return _checked(rows, sites, first_site, lambda row: f"edge {row + 1}")


def _parse(path: Path) -> tuple[list[int], np.ndarray]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the edge list {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    lines: list[int] = []
    rows: list[list[float]] = []
    heading: tuple[int, str] | None = None
    for line, content in enumerate(text.split("\n"), 1):
        cells = _cells(content)
        if not cells:
            continue
        if not rows and _is_heading(cells):
            heading = line, content
            continue
        try:
            row = [float(cell) for cell in cells]
        except ValueError:
            row = []
        if len(row) not in (2, 3):
            raise InputError(
                f"{path}, line {line}: cannot read {content.strip()!r:.60}. A row holds two sites "
                "and an optional coupling, with a decimal point, and no other column"
            )
        if rows and len(row) != len(rows[0]):
            raise InputError(
                f"{path}: only one of lines {lines[0]} and {line} has a coupling. "
                "Give one in every row, or in none"
            )
        lines.append(line)
        rows.append(row)
    if not rows:
        raise InputError(f"{path} holds no edges. Each row is: site, site, optional coupling")
    table = np.array([[*row, 1.0][:3] for row in rows])
    if heading and heading[0] == lines[0] - 1:
        table = table[:, _columns(heading[1], len(rows[0]), f"{path}, line {heading[0]}")]
    return lines, table


def _cells(content: str) -> list[str]:
    content = content.partition("#")[0].replace('"', " ").replace("\N{MINUS SIGN}", "-")
    # Beside semicolons or tabs, a comma is a decimal comma, and is left for `float` to refuse.
    separator = r"[;\s]+" if ";" in content or "\t" in content.strip() else r"[,\s]+"
    return [cell for cell in (each.strip(",") for each in re.split(separator, content)) if cell]


def _is_heading(cells: list[str]) -> bool:
    """Whether a row before the first edge is a title or a header, and not a mistyped edge."""
    numbers = [
        re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell.lower()) is not None for cell in cells
    ]
    return not (numbers[0] or (2 <= len(cells) <= 3 and all(numbers[1:])))


def _columns(header: str, width: int, place: str) -> list[int]:
    """Where the two sites and the coupling are, as far as the header shows."""
    names = [cell.lower() for cell in _cells(header)]
    named = [index for index, name in enumerate(names) if re.match(_COUPLING_NAMES, name)]
    if len(names) == 3 and names.count("j") == 2:  # as in i, j, J
        named = [2 if names[0] == "i" else 0]
    indexed = (len(names), width) == (2, 3) and not re.split(r"[,;\t]", header)[0].strip('" ')
    if indexed or (len(names) == 3 and named and width == 2):
        raise InputError(
            f"{place}: the columns must be site, site and coupling, with no index column, and "
            "with a value in every column that the header names"
        )
    last = named[0] if len(names) == 3 and len(named) == 1 else 2
    return [*(index for index in range(3) if index != last), last]


def _checked(
    rows: np.ndarray, sites: int | None, first_site: int, place: Callable[[int], str]
) -> Edges:
    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise InputError(f"{place(int(wrong.argmax()))}: {problem}")

    refuse(~np.isfinite(rows).all(axis=1), "every entry must be a finite number")
    ends, limit = rows[:, :2] - first_site, sites or SITE_LIMIT
    refuse((ends % 1 != 0).any(axis=1), "sites must be whole numbers")
    refuse(
        ((ends < 0) | (ends >= limit)).any(axis=1),
        f"a site is out of range; they run from {first_site} to {first_site + limit - 1}",
    )
    pairs = ends.astype("<i4")
    refuse(pairs[:, 0] == pairs[:, 1], "an edge joins a site to itself. Remove it")
    repeated = np.ones(len(pairs), bool)
    names = pairs.min(axis=1).astype(np.int64) << 32 | pairs.max(axis=1)
    repeated[np.unique(names, return_index=True)[1]] = False
    refuse(repeated, "this edge is a duplicate. List each edge once, in either direction")
    used = np.unique(pairs)
    if sites is None and len(used) <= used[-1]:
        missing = int((used != np.arange(len(used))).argmax()) + first_site
        raise InputError(
            f"site {missing} has no edge. If the sites are numbered from 1, set first_site = 1; "
            "if some are isolated, give their total number as `sites`"
        )
    return Edges(pairs.tobytes(), rows[:, 2].astype("<f8").tobytes())
