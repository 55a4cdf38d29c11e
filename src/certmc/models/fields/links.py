"""Links as complex matrices, and as the real numbers that a state holds."""

import numpy as np

from certmc.errors import InputError
from certmc.models.fields.groups import GROUPS
from certmc.rng.continuous import uniform_directions
from certmc.rng.stream import stream

_ROUNDING, _TOLERANCE = 1e-14, 1e-4
_BATCH = 1 << 12  # links at a time, so that no copy of a large field is made


def matrices_of(reals: np.ndarray) -> np.ndarray:
    """From the last axis."""
    if reals.shape[-1] == 4:
        reals = reals[..., [0, 3, 2, 1, 2, 1, 0, 3]] * np.array([1, 1, 1, 1, -1, 1, 1, -1])
    entries = np.ascontiguousarray(reals).view(np.complex128)
    return entries.reshape(*entries.shape[:-1], *[round(entries.shape[-1] ** 0.5)] * 2)


def reals_of(matrices: np.ndarray) -> np.ndarray:
    """The inverse of `matrices_of`."""
    reals = np.array(matrices, np.complex128, order="C").view(np.float64)
    reals = reals.reshape(*matrices.shape[:-2], -1)
    return reals[..., [0, 3, 2, 1]] if matrices.shape[-1] == 2 else reals


def _restored(group: str, reals: np.ndarray) -> np.ndarray:
    element = GROUPS[group].element(list(np.ascontiguousarray(reals.T)))
    return np.transpose(element.restored().restored().restored().reals)


def on_group(group: str, matrices: np.ndarray) -> np.ndarray:
    """The reals of a list of links. Those that are already in the group keep every bit."""
    reals = reals_of(matrices)
    for first in range(0, len(reals), _BATCH):
        part = reals[first : first + _BATCH]
        with np.errstate(all="ignore"):
            nearest = _restored(group, part)
            errors = np.abs(matrices_of(nearest) - matrices[first : first + _BATCH]).max((1, 2))
            # Newton's method leaves zero where it is.
            errors += np.abs((np.abs(matrices_of(nearest)[:, 0]) ** 2).sum(axis=1) - 1)
            errors += np.abs((np.abs(matrices_of(nearest)[:, -1]) ** 2).sum(axis=1) - 1)
        for link in np.flatnonzero(~(errors <= _TOLERANCE))[:1]:
            raise InputError(f"link {first + link} is {errors[link]:.2g} away from the group")
        part[errors > _ROUNDING] = nearest[errors > _ROUNDING]
    return reals


def haar_links(group: str, count: int, key: int) -> np.ndarray:
    """The reals of uniformly random links."""
    source, size = stream(key), GROUPS[group].element.size
    if group != "su3":
        return uniform_directions(source, count, size)
    reals = np.zeros((count, size))
    for first in range(0, count, _BATCH):
        part = reals[first : first + _BATCH]
        rows = uniform_directions(source, 2 * len(part), 6).reshape(-1, 2, 6)
        upper, lower = rows.view(np.complex128).swapaxes(0, 1)
        lower -= upper * (upper.conj() * lower).sum(axis=1, keepdims=True)
        lower /= np.linalg.norm(lower, axis=1, keepdims=True)
        part[:, :12] = rows.reshape(-1, 12)
        part[:] = _restored(group, part)
    return reals
