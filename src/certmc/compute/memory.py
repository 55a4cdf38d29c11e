"""Allocation for compiled code."""

import os

import numpy as np
from numpy.typing import DTypeLike

from certmc.errors import InputError

_LINE = 64


def aligned_zeros(count: int, dtype: DTypeLike) -> np.ndarray:
    """Zeros on cache lines of their own: SIMD loads do not straddle, and threads do not share."""
    size = count * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 4 * _LINE, np.uint8)
    start = _LINE + -buffer.ctypes.data % _LINE
    return buffer[start : start + size].view(dtype)


def aligned(values: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(values.size, values.dtype)
    copy[:] = values.ravel()
    return copy


def require_memory(size: float, purpose: str, remedy: str) -> None:
    """Refuse a job that cannot fit, before any of it is allocated."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > installed:
        raise InputError(
            f"{purpose} would take about {size / 2**30:.3g} GiB of memory, and this machine has "
            f"{installed / 2**30:.3g} GiB. {remedy}"
        )
