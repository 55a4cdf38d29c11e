"""The gates of a vector overrelaxation, which is right if it is an involution that keeps both the
measure and the energy.

They run without the single-ion term: that is met by a test, which the statistical gates cover.
"""

from collections.abc import Iterator

import numpy as np

from certmc.certification.certificate import Check, Finding, finding
from certmc.certification.statistical_level import mapping
from certmc.exact.vectors import bonds
from certmc.exact.weights import declared_energies
from certmc.kernels.overrelax import Overrelax
from certmc.models.vector import Vector

_UNUSED = "no kernel is an overrelaxation"
_NUDGE = 1e-6
_POINTS = 15  # the median over these is judged, as differences fail where a field almost vanishes

CHECKS = {
    "involution": Check(
        stage="invariance",
        threshold=1e-12,
        checks="the largest change in a component, when each reflection is made twice",
        likely_cause="the axis of the reflection depends on the spin itself",
        if_unused=_UNUSED,
    ),
    "energy_conservation": Check(
        stage="invariance",
        threshold=1e-12,
        checks="the change in the energy of bonds and field in a sweep, over its largest value",
        likely_cause="a term is missing from the field that spins are reflected about",
        if_unused=_UNUSED,
    ),
    "jacobian": Check(
        stage="invariance",
        threshold=1e-6,
        checks="| |det| - 1 | of a sweep on the spheres, by central differences",
        likely_cause="the map stretches the sphere, and no test corrects for that",
        if_unused=_UNUSED,
    ),
}


def at_full_size(system: Vector, kernel: Overrelax, key: int) -> Iterator[Finding]:
    system, name = system.variant(single_ion=0.0), system.system_name
    old = system.start("hot", 0, key)[None]
    error = float(np.abs(mapping(system, kernel.doubled(system), key)(old) - old).max())
    yield finding("involution", error, name, f"{kernel.label()} twice moves a spin by {error:.3g}")
    new = mapping(system, kernel.builder(system), key)(old)
    change = float(np.diff(declared_energies(system, np.concatenate([old, new])))[0])
    exchange = np.abs(bonds(system)[1]).sum() * max(1.0, abs(system.anisotropy))
    largest = exchange + abs(system.field) * system.site_count or 1.0
    witness = f"{kernel.label()} changes the energy by {change:.3g}"
    yield finding("energy_conservation", abs(change) / largest, name, witness)


def jacobian(system: Vector, kernel: Overrelax, key: int) -> Finding:
    """The sweep is extended off the spheres so as to keep each length, which adds a factor of 1."""
    system = system.variant(single_ion=0.0)
    points = np.stack([system.start("hot", 0, key + each) for each in range(_POINTS)])
    size = points.shape[1]
    nudged = points[:, None] + _NUDGE * np.stack([np.eye(size), -np.eye(size)])[:, None]
    spins = nudged.reshape(-1, system.components)
    lengths = np.linalg.norm(spins, axis=1, keepdims=True)
    ends = mapping(system, kernel.builder(system), key)((spins / lengths).reshape(-1, size))
    forward, backward = (ends.reshape(spins.shape) * lengths).reshape(nudged.shape)
    determinants = np.abs(np.linalg.det((forward - backward) / (2 * _NUDGE)))
    error = float(np.median(np.abs(determinants - 1)))
    witness = f"the determinant of {kernel.label()} is typically {error:.3g} from 1"
    return finding("jacobian", error, system.system_name, witness)
