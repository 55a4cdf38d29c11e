"""The bonds whose two sites hold the same value, counted 64 at a time on a regular lattice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import bit_count, offset
from certmc.compute.routine import Pointer, Routine, routine
from certmc.compute.windows import SPAN, equal_bytes
from certmc.lattices.stencil import Stencil


class Windows(NamedTuple):
    """Bonds in groups of one weight and one index offset, cut into windows of 64 first sites."""

    groups: int
    bounds: Pointer  # by group
    steps: Pointer
    weights: Pointer
    starts: Pointer  # by window
    masks: Pointer  # the sites in it that have such a bond


def plan_windows(stencil: Stencil, couplings: Sequence[float]) -> Windows:
    kinds, steps, weights = stencil.site_kinds(), [], []
    starts, masks = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for (owners, others, _), coupling in zip(stencil.terms, couplings, strict=True):
        offsets = others[:, 0] - stencil.examples[owners]
        for step in np.unique(offsets[offsets > 0]):
            copies = np.bincount(owners[offsets == step], minlength=len(stencil.examples))
            for number in np.unique(copies[copies > 0]):  # two, on an axis with double bonds
                held = np.pad((copies == number)[kinds], (0, -len(kinds) % SPAN))
                words = np.packbits(held, bitorder="little").view("<i8")
                steps.append(step)
                weights.append(coupling * number)
                starts.append(np.flatnonzero(words) * SPAN)
                masks.append(words[words != 0])
    return Windows(
        len(steps),
        np.cumsum(list(map(len, starts))),
        np.array(steps, np.int64),
        np.array(weights, np.float64),
        np.concatenate(starts),
        np.concatenate(masks),
    )


class _Count(NamedTuple):
    windows: Windows
    values: Pointer


def equal_bond_total(windows: Windows, values: np.ndarray) -> Routine:
    """A routine that sums those bonds' weights. It reads up to 63 bytes past the last site."""
    return _count.bind(_Count(windows, values))


@routine
def _count(data: _Count) -> float:
    windows, total = data.windows, 0.0
    for group in range(windows.groups):
        partners, equal = offset(data.values, windows.steps[group]), 0
        for window in range(windows.bounds[group], windows.bounds[group + 1]):
            start = windows.starts[window]
            matches = equal_bytes(offset(data.values, start), offset(partners, start))
            equal += bit_count(matches & windows.masks[window])
        total += windows.weights[group] * equal
    return total
