"""A lattice's sites in runs, for array code that must make no temporary of a whole field."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

_SITES = 1024  # so that a run's temporaries stay in the processor's cache


def batches(
    shape: tuple[int, ...], order: Literal["C", "F"] = "C"
) -> Iterator[tuple[np.ndarray, ...]]:
    """The coordinates of each run. In order F, the first axis is the fastest."""
    sites = math.prod(shape)
    for first in range(0, sites, _SITES):
        yield np.unravel_index(np.arange(first, min(first + _SITES, sites)), shape, order)
