"""The ways in which a posterior's keys may be written, each brought to one form."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from certmc.errors import InputError
from certmc.spec import unknown


def normalised(fields: dict[str, Any]) -> dict[str, Any]:
    fields = {key: value for key, value in fields.items() if value is not None}
    start = fields.pop("start", fields.get("starts"))
    if isinstance(start, Mapping):
        if "names" in fields:
            raise InputError("a start by name gives the names already. Remove names")
        fields["names"], start = list(start), list(start.values())
    if start is not None:
        fields["starts"] = np.atleast_2d(_array(start, "start")).tolist()
    if "data" in fields:
        shape = (data := _array(fields["data"], "data")).shape
        fields["data"] = data.ravel().tolist()
        if "noise" in fields and not (
            callable(fields["noise"]) or isinstance(fields["noise"], str)
        ):
            noise = _array(fields["noise"], "noise")
            fields["noise"] = (noise.ravel() if noise.shape == shape else noise).tolist()
    if "bounds" in fields:
        fields["bounds"] = _pairs(fields["bounds"], fields.get("names", ()))
    for key in fields.keys() & {"cheap", "rejects"}:
        fields[key] = fields[key] if isinstance(fields[key], list | tuple) else [fields[key]]
    if "rejects" in fields:
        fields["rejects"] = [getattr(each, "__name__", each) for each in fields["rejects"]]
    return fields


def _array(given: Any, key: str) -> np.ndarray:
    try:
        array = np.asarray(given).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{key} must be an array of real numbers, not {given!r:.60}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{key} must be finite. Remove the entries that are NaN or infinite")
    return array


def _pairs(given: Any, names: Any) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        if not names:
            raise InputError("bounds by name need the parameters' names. Give names")
        for name in given.keys() - set(names):
            raise unknown("parameter in bounds:", name, names)
        given = [given.get(name) for name in names]
    try:
        pairs = [(None, None) if each is None else each for each in given]
        return [
            (None if low == -math.inf else low, None if high == math.inf else high)
            for low, high in pairs
        ]
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must be a [lower, upper] pair for each parameter, not {given!r:.60}. Write "
            "inf or -inf for an open side"
        ) from None
