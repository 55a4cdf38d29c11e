"""The schedule for a field that names no kernel."""

from certmc.kernels.base import Kernel
from certmc.kernels.clusters import SwendsenWang
from certmc.kernels.fields.hmc import HMC
from certmc.kernels.fields.winding import Winding
from certmc.kernels.local import HeatBath, Metropolis
from certmc.kernels.overrelax import Overrelax
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.phi4 import Phi4
from certmc.runner.defaults import default_kernels

_HIGH_BARRIER = 4.0
_SLOW_TOPOLOGY = 2.5  # the beta past which trajectories seldom change the charge


@default_kernels.register
def _for_scalars(model: Phi4) -> list[Kernel]:
    """Clusters carry the sign across the lattice, and between the wells."""
    # Where a site's own law can have two peaks, no Gaussian fits it.
    walk = [Metropolis()] * (model.barrier > _HIGH_BARRIER)
    return [HeatBath(), *walk, Overrelax(), SwendsenWang()]


@default_kernels.register
def _for_links(model: Gauge) -> list[Kernel]:
    if model.flavours:
        return [HMC(), *[Winding()] * (model.has_windings and model.beta > _SLOW_TOPOLOGY)]
    reflections = [Overrelax(repeat=model.dimension)] * (model.dimension > 1)
    return [HeatBath(), *reflections, *[Winding()] * model.has_windings]
