"""An ensemble's draws, in formats that other programs read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.export_request import ExportRequest
from certmc.ensemble.gauge_files.exporting import export_configurations
from certmc.ensemble.gauge_files.formats import FORMATS
from certmc.errors import InputError
from certmc.spec import unknown

# Each refuses what it cannot serve before it writes anything, and returns the files that it wrote.
EXPORTERS: dict[str, Callable[[ExportRequest], list[Path]]] = dict.fromkeys(
    FORMATS, export_configurations
)


def export(
    ensemble: Ensemble,
    format: str,
    to: Path,
    draws: slice | str | None,
    precision: int | str,
    overwrite: bool,
) -> list[Path]:
    name = str(format).lower()
    if name not in EXPORTERS:
        raise unknown("format", format, EXPORTERS)
    if ensemble.path and to.resolve().is_relative_to(ensemble.path.resolve()):
        raise InputError(f"{to} is inside the ensemble, which must not change. Export beside it")
    chosen = _chosen(draws, ensemble.draws)
    return EXPORTERS[name](ExportRequest(ensemble, name, to, chosen, precision, overwrite))


def _chosen(draws: Any, count: int) -> range:
    try:
        span = slice(None) if draws is None else draws
        if isinstance(draws, str):
            start, stop = (int(each) if each.strip() else None for each in draws.split(":"))
            span = slice(start, stop)
        chosen = range(*span.indices(count))
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"cannot read the draws {draws!r:.60}. Write them as a slice, like 100:200 or -50:"
        ) from None
    if not chosen:
        raise InputError(f"no draws are chosen. The ensemble holds draws 0:{count}")
    return chosen
