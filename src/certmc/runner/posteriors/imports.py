"""Evaluations from before a run: an ensemble's journal, a table in a file, or an array."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from certmc.errors import InputError
from certmc.models.posteriors.journal import JOURNAL, Journal
from certmc.models.posteriors.posterior import Posterior


def imported_rows(model: Posterior, given: Any, directory: str) -> np.ndarray:
    """As states hold them. Points outside the bounds are left out."""
    size, outputs = model.dimension, model.likelihoods[0].outputs
    if isinstance(given, str | os.PathLike):
        given = _read(Path(directory, given).expanduser())
    try:
        table = np.atleast_2d(np.array(given, float))
    except (TypeError, ValueError):
        table = np.empty((0, 0))
    if table.ndim != 2 or table.shape[1] not in (size + 1, size + 1 + outputs):
        raise InputError(
            f"evaluations needs a row of numbers for each: the {size} parameters, then the log "
            f"density{f', then the {outputs} outputs if you have them' * bool(outputs)}"
        )
    table = table[[model.limits.hold(each) for each in table[:, :size]]]
    log_densities = np.where(table[:, size] < np.inf, table[:, size], -np.inf)
    if not np.isfinite(log_densities).any():
        raise InputError("evaluations has no finite log density within the bounds. Leave it out")
    free, kept = model.limits.free(table[:, :size]), np.full((len(table), outputs), np.nan)
    kept[:, : table.shape[1] - size - 1] = table[:, size + 1 :]
    heights = log_densities + model.limits.parameters(free)[1]
    return np.column_stack([free, heights, log_densities, table[:, :size], kept])


def _read(path: Path) -> Any:
    path = path / JOURNAL if path.is_dir() else path
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise InputError(f"cannot read the evaluations in {path}: {cause}") from None
    if lines and lines[0].startswith('# {"format": "certmc'):
        results = Journal(path).results.items()
        return [[*np.frombuffer(key), each.log_density, *each.outputs] for key, each in results]
    if any(";" in line and "," in line for line in lines if not line.startswith("#")):
        raise InputError(f"{path} has decimal commas. Save it with decimal points")
    lines = [re.sub('[,;"]', " ", line) for line in lines if line.partition("#")[0].strip()]
    titled = bool(lines) and not re.match(r"\s*[-+]?\.?\d", lines[0])
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file, which is refused later
            return np.loadtxt(lines[titled:], ndmin=2)
    except ValueError as error:
        raise InputError(f"cannot read the evaluations in {path}: {error}") from None
