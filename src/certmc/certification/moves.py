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
from certmc.kernels.needs import spin_model
from certmc.kernels.schedule import Schedule
from certmc.models.spins import SpinModel
from certmc.rng.tape import Fault


class EnergyChanges(NamedTuple):
    true: float
    surrogate: float


def energy(model: SpinModel, configuration: Any) -> float:
    """H of one configuration."""
    return float(energies(model, model.values_of(configuration)[None])[0])


def energy_changes(true: SpinModel, surrogate: SpinModel, old: Any, new: Any) -> EnergyChanges:
    """dH_true and dH_eff, for the move from `old` to `new`."""
    return EnergyChanges(*(energy(each, new) - energy(each, old) for each in (true, surrogate)))


def acceptance(true: SpinModel, surrogate: SpinModel, old: Any, new: Any) -> float:
    """min(1, exp(-beta (dH_true - dH_eff))), by the code that samples.

    Each model's change is weighed by its own beta.
    """
    changes = energy_changes(true, surrogate, old, new)
    gap = surrogate.inverse_temperature * changes[1] - true.inverse_temperature * changes[0]
    chance = float(acceptance_chances(np.array([gap]), METROPOLIS)[0])
    return 1 + chance if math.copysign(1, chance) < 0 else chance


def transition_matrix(
    model: SpinModel, kernel: Kernel | Sequence[Kernel] | Schedule, max_paths: int = 200_000_000
) -> np.ndarray:
    """The exact matrix of one pass, from the compiled kernel itself. Rows are the old states.

    Bit i of a state's number says that spin i is -1. With q values, digit i in base q counts down
    from the largest value.
    """
    spins = spin_model(model, "transition_matrix")
    matrices = enumerate_schedule(spins, Schedule.of(kernel).resolve(spins), max_paths)
    if matrices.fault != Fault.NONE:
        raise InputError(f"the kernel's draws are not independent ({matrices.fault.name.lower()})")
    return matrices.whole
