"""Surrogates in compiled code.

Each is a routine of a point's address, which returns the log density there. Given a second address
that is not 0, it writes the gradient to it.
"""

import math
from typing import NamedTuple

import numpy as np

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import address_of, pointer_at
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.real_functions import logarithm
from certmc.compute.routine import Pointer, Routine, call, portable, present, routine
from certmc.kernels.posteriors.mixture import mixture_density
from certmc.kernels.posteriors.regression import regression_density
from certmc.surrogates.posteriors.frozen import Surrogate


@portable
def _add_logs(first: float, second: float) -> float:
    return max(first, second) + float(logarithm(1.0 + decay(-abs(first - second))))


class _Held(NamedTuple):
    size: int
    mixture: Routine
    regression: Routine | None
    cheap: Routine | None  # a user's model, which the regression then only corrects
    level: float
    ceiling: float
    log_floor: float
    walls: Pointer
    wall_count: int
    gradient: Pointer


@routine
def _held(data: _Held, address: int, gradient_address: int) -> float:
    point, size = pointer_at(address, np.float64), data.size
    base: float = call(data.mixture, address, gradient_address)
    if not present(data.regression):
        return base
    floor = base + data.log_floor
    for wall in range(data.wall_count):
        along = 0.0
        for axis in range(size):
            along += data.walls[wall * (size + 1) + axis] * point[axis]
        if along > data.walls[wall * (size + 1) + size]:
            return floor
    fitted = call(data.regression, address, address_of(data.gradient) if gradient_address else 0)
    if present(data.cheap):
        fitted += call(data.cheap, address)
    fitted -= data.level
    if not fitted > -np.inf:
        return floor
    whole = _add_logs(floor, min(fitted, base + data.ceiling))
    if gradient_address and fitted < base + data.ceiling:
        gradient, share = pointer_at(gradient_address, np.float64), decay(fitted - whole)
        for axis in range(size):
            gradient[axis] += share * (data.gradient[axis] - gradient[axis])
    return whole


def surrogate_density(surrogate: Surrogate, cheap: Routine | None = None) -> Routine:
    size, walls = surrogate.mixture.means.shape[1], surrogate.walls
    held = _Held(
        size,
        mixture_density(surrogate.mixture),
        regression_density(surrogate.regression) if surrogate.regression else None,
        cheap,
        float(surrogate.level),
        float(surrogate.ceiling),
        math.log(surrogate.floor),
        aligned(np.zeros(1) if walls is None else walls),
        0 if walls is None else len(walls),
        aligned_zeros(size, np.float64),
    )
    return _held.bind(held)


class _Rows(NamedTuple):
    density: Routine
    points: Pointer
    out: Pointer


@routine
def _each_row(data: _Rows, count: int, size: int) -> float:
    for row in range(count):
        data.out[row] = call(data.density, address_of(data.points) + 8 * row * size, 0)
    return 0.0


def heights_of(density: Routine, points: np.ndarray) -> np.ndarray:
    rows = _Rows(density, np.ascontiguousarray(points, float), np.empty(len(points)))
    _each_row.bind(rows)(*points.shape)
    return np.asarray(rows.out)
