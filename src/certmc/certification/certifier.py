"""Run a frozen schedule's gates, in order: invariance, and only then coverage."""

import functools
from typing import Any

from certmc.certification import exact_level, identities
from certmc.certification.certificate import Certificate, judge
from certmc.errors import InputError
from certmc.kernels.schedule import Schedule
from certmc.models.base import Target
from certmc.models.discrete import DiscreteModel


@functools.singledispatch
def certify_schedule(model: Target, schedule: Any, seed: int, threads: int) -> Certificate:
    """Each family of models registers its own gates here."""
    raise InputError(f"no gates are registered for {type(model).__name__}, so it cannot be sampled")


@certify_schedule.register
def _certify_spins(
    model: DiscreteModel, schedule: Schedule, seed: int, threads: int
) -> Certificate:
    exact = exact_level.run(model, schedule)
    system = model.full_size_system(identities.SITES)
    findings, evaluations = identities.examine(model, system, schedule, seed, threads)
    slab = ", a slab of the full lattice" * (system.site_count < model.site_count)
    return Certificate(
        claim=f"{exact.claim}, with the frozen couplings; "
        f"identities checked on {system.system_name}{slab}",
        gates=judge(exact_level.CHECKS | identities.CHECKS, exact.findings + findings),
        contracts=tuple(kernel.contract(model) for kernel in schedule.kernels),
        spectral_gap=exact.spectral_gap,
        true_evaluations=evaluations,
    )
