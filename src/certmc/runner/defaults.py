"""The schedule for a run that names no kernel, and the settings that depend on the model."""

import functools

import numpy as np

from certmc.errors import InputError
from certmc.kernels.base import Kernel
from certmc.kernels.clusters import SwendsenWang
from certmc.kernels.local import Metropolis, companion_sweeps
from certmc.kernels.slmc import SLMC
from certmc.lattices.stencil import stencil_of
from certmc.models.base import Target
from certmc.models.couplings import Interaction
from certmc.models.opaque import OpaqueModel
from certmc.models.spins import SpinModel
from certmc.models.thermal import LatticeModel
from certmc.runner.job import Settings

_MOSTLY = 0.9
_DOMINANT = 2.0  # how much stronger than all the rest the nearest bonds must be to guide clusters


@functools.singledispatch
def default_kernels(model: Target) -> list[Kernel]:
    raise InputError(f"{type(model).__name__} has no default schedule. Name a kernel")


@functools.singledispatch
def default_settings(model: Target, settings: Settings) -> Settings:
    if settings.max_evaluations or settings.evaluations is not None:
        raise InputError("max_evaluations and evaluations are for posteriors. Give draws instead")
    return settings


@default_kernels.register
def _for_opaque(model: OpaqueModel) -> list[Kernel]:
    return [SLMC()]


@default_kernels.register
def _for_spins(model: SpinModel) -> list[Kernel]:
    """Local sweeps, which are ergodic alone; then clusters, where bonds can follow the order."""
    joint = [each for each in model.interactions if each.family.arity > 1]
    # With an odd term the two signs of m differ, and only a cluster crosses from one to the other.
    odd = any(each.family.arity % 2 for each in model.interactions)
    bonds_only = joint and all(each.family.arity == 2 for each in joint)
    if bonds_only and (odd or unfrustrated(model, joint)):
        return [companion_sweeps(model), SwendsenWang()]
    nearest = [each for each in joint if each.family.name == "j1"]
    rest = sum(_strength(model, each) for each in joint if each.family.name != "j1")
    dominant = nearest and _strength(model, nearest[0]) >= _DOMINANT * rest
    if (joint and odd) or (dominant and unfrustrated(model, nearest)):
        # A corrected cluster move costs as much as 100 packed sweeps. Up to some 10,000 sites those
        # decorrelate as fast, so they get up to half of the time, and no more than they can use.
        sweeps = min(model.site_count // 64, 2**21 // model.site_count)
        return [companion_sweeps(model, max(sweeps, 16)), SLMC()]
    return [Metropolis(repeat=companion_sweeps(model).repeat)]


def unfrustrated(model: LatticeModel, pairs: list[Interaction]) -> bool:
    """Whether nearly all bonds are ferromagnetic, or all antiferromagnetic on two colours."""
    couplings = [each.couplings for each in pairs]
    if all(each.sum() >= _MOSTLY * np.abs(each).sum() for each in couplings):
        return True
    colours = stencil_of(model.lattice, tuple(each.family for each in pairs)).colours
    return all((each <= 0).all() for each in couplings) and colours.max() <= 1


def _strength(model: SpinModel, interaction: Interaction) -> float:
    """The sum of |coupling| over the terms at an average site."""
    family = interaction.family
    return abs(interaction.coupling) * family.arity * family.bulk(model.lattice) / model.site_count
