"""What the writer of an export format is asked for."""

from dataclasses import dataclass
from pathlib import Path

from certmc.ensemble.ensemble import Ensemble


@dataclass(frozen=True)
class ExportRequest:
    ensemble: Ensemble
    format: str
    to: Path
    draws: range  # of each chain, counted from 0 as in a history
    precision: int | str
    overwrite: bool
