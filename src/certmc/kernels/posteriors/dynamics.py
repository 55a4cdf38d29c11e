"""A trajectory under a surrogate's gradient, as a proposal.

Any force gives a reversible flow that keeps volume, so a test on the true H is exact.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, copy_bytes, pointer_at
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels.fields.integrators import Program, integrator
from certmc.kernels.posteriors.arrays import multiply
from certmc.kernels.posteriors.densities import surrogate_density
from certmc.kernels.posteriors.proposals import Normals, refill, uniform
from certmc.rng.draws import Source
from certmc.surrogates.posteriors.frozen import Frame, Surrogate


class Phase(NamedTuple):
    """A point, and its momentum in the frame, which makes the mass the inverse covariance."""

    size: int
    position: Pointer
    momentum: Normals
    gradient: Pointer
    factor: Pointer
    transpose: Pointer
    density: Routine

    @classmethod
    def of(cls, source: Source, surrogate: Surrogate, frame: Frame) -> "Phase":
        size = len(frame.centre)
        position, gradient = (aligned_zeros(size, np.float64) for _ in range(2))
        factors = aligned(frame.factor), aligned(frame.factor.T)
        momentum = Normals.with_room(source, size)
        return cls(size, position, momentum, gradient, *factors, surrogate_density(surrogate))


@routine
def _kick(phase: Phase, time: float) -> float:
    call(phase.density, address_of(phase.position), address_of(phase.gradient))
    multiply(phase.transpose, phase.gradient, phase.momentum.values, phase.size, time)
    return 0.0


@routine
def _drift(phase: Phase, time: float) -> float:
    multiply(phase.factor, phase.momentum.values, phase.position, phase.size, time)
    return 0.0


def flow(phase: Phase, program: Program) -> Routine:
    """A routine of the number of steps, and of their size."""
    return integrator(program, [_kick.bind(phase)], _drift.bind(phase))


class _Trajectory(NamedTuple):
    phase: Phase
    integrate: Routine
    steps: int
    length: float
    jitter: float


@portable
def _kinetic(phase: Phase) -> float:
    square = 0.0
    for axis in range(phase.size):
        square += phase.momentum.values[axis] * phase.momentum.values[axis]
    return square / 2


@routine
def _trajectory(data: _Trajectory, address: int) -> float:
    phase, point = data.phase, pointer_at(address, np.float64)
    stretch = 1.0 + data.jitter * (2.0 * uniform(phase.momentum.source) - 1.0)
    refill(phase.momentum, phase.size)
    before = _kinetic(phase)
    copy_bytes(phase.position, point, 8 * phase.size)
    call(data.integrate, data.steps, data.length * stretch / data.steps)
    copy_bytes(point, phase.position, 8 * phase.size)
    return _kinetic(phase) - before


def trajectory(phase: Phase, program: Program, steps: int, length: float, jitter: float) -> Routine:
    return _trajectory.bind(_Trajectory(phase, flow(phase, program), steps, length, jitter))
