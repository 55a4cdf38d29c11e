"""Exact statements about one kernel, or about one move."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from certmc.certification.matrices import enumerate_schedule
from certmc.errors import InputError
from certmc.exact.weights import energies
from certmc.kernels.acceptance import METROPOLIS, acceptance_chances
from certmc.kernels.base import Kernel
from certmc.kernels.schedule import Schedule
from certmc.models.discrete import DiscreteModel
from certmc.models.thermal import LatticeModel
from certmc.rng.tape import Fault


class EnergyChanges(NamedTuple):
    true: float
    surrogate: float


def energy(model: LatticeModel, configuration: Any) -> float:
    """H of one configuration."""
    return float(energies(model, model.values_of(configuration)[None])[0])


def energy_changes(
    true: LatticeModel, surrogate: LatticeModel, old: Any, new: Any
) -> EnergyChanges:
    """dH_true and dH_eff, for the move from `old` to `new`."""
    return EnergyChanges(*(energy(each, new) - energy(each, old) for each in (true, surrogate)))


def acceptance(true: LatticeModel, surrogate: LatticeModel, old: Any, new: Any) -> float:
    """min(1, exp(-beta (dH_true - dH_eff))), by the code that samples.

    Each model's change is weighed by its own beta.
    """
    changes = energy_changes(true, surrogate, old, new)
    gap = surrogate.inverse_temperature * changes[1] - true.inverse_temperature * changes[0]
    chance = float(acceptance_chances(np.array([gap]), METROPOLIS)[0])
    return 1 + chance if math.copysign(1, chance) < 0 else chance


def transition_matrix(
    model: DiscreteModel, kernel: Kernel | Sequence[Kernel] | Schedule, max_paths: int = 200_000_000
) -> np.ndarray:
    """The exact matrix of one pass, from the compiled kernel itself. Rows are the old states.

    Bit i of a state's number says that spin i is -1. With q values, digit i in base q is the value
    of a Potts or clock spin, and otherwise counts down from the largest value.
    """
    if not isinstance(model, DiscreteModel):
        raise InputError("a transition matrix needs a model with finitely many states")
    spins = model.bare
    matrices = enumerate_schedule(spins, Schedule.of(kernel).resolve(spins), max_paths)
    if matrices.fault != Fault.NONE:
        raise InputError(f"the kernel's draws are not independent ({matrices.fault.name.lower()})")
    return matrices.whole
