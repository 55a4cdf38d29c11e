"""The schedule for a vector model that names no kernel."""

from certmc.kernels.base import Kernel
from certmc.kernels.clusters import SwendsenWang
from certmc.kernels.local import HeatBath, Metropolis
from certmc.kernels.overrelax import Overrelax
from certmc.models.vector import Vector
from certmc.runner.defaults import default_kernels, unfrustrated


@default_kernels.register
def _for_vectors(model: Vector) -> list[Kernel]:
    """A refreshing sweep, which is ergodic alone; cheap reflections; clusters where they help."""
    kernels: list[Kernel] = [HeatBath()]
    if model.single_ion:  # the heat bath does not follow it, and may seldom be accepted
        kernels.append(Metropolis())
    if not model.shells:
        return kernels
    if unfrustrated(model, model.shells):
        # Single clusters are better just at a critical point, but their cost varies far more.
        return [*kernels, Overrelax(repeat=2), SwendsenWang()]
    return [*kernels, Overrelax(repeat=4)]
