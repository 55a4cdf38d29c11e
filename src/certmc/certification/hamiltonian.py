"""Checks of forces and integrators, as plain functions of arrays."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

# From positions and momenta to their values at the end of a trajectory.
Flow: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
_STENCIL = {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12}


def slope(function: Callable[[float], float], nudge: float) -> float:
    """At zero, by central differences of the fourth order."""
    return sum(weight * function(steps * nudge) for steps, weight in _STENCIL.items()) / nudge


def reversal_error(flow: Flow, position: np.ndarray, momentum: np.ndarray) -> float:
    """The largest miss on going there, flipping the momenta and going again, relative past 1."""
    end, last_momentum = flow(position, momentum)
    back, first_momentum = flow(end, -last_momentum)
    pairs = (position, back), (momentum, -first_momentum)
    return float(np.max([np.max(np.abs(a - b) / np.maximum(1, np.abs(a))) for a, b in pairs]))


def determinant(function: Callable[[np.ndarray], np.ndarray], nudges: np.ndarray) -> float:
    """Of a map of coordinates, at zero, by central differences with a nudge for each."""
    columns = [function(each) - function(-each) for each in np.diag(nudges)]
    return float(np.linalg.det(np.array(columns) / (2 * nudges[:, None])))


def observed_order(changes: np.ndarray, rounding: float) -> float:
    """From dH of some trajectories (rows), with a step that halves from each column to the next.

    It is judged at the finest steps whose dH is well above `rounding`, and is infinite if there are
    none. The better of two halvings counts, since two orders can cancel at one step.
    """
    sizes = np.sqrt(np.mean(np.square(changes), axis=0))
    resolved = sizes[~(sizes < 100 * rounding)]
    return float(np.max(-np.diff(np.log2(resolved[-3:])))) if len(resolved) > 2 else math.inf
