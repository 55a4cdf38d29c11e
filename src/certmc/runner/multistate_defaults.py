"""The default schedule for models with q values at each site."""

from certmc.kernels.base import Kernel
from certmc.kernels.clusters import SwendsenWang
from certmc.kernels.local import HeatBath
from certmc.models.multistate import MultistateModel
from certmc.runner.defaults import default_kernels, unfrustrated


@default_kernels.register
def _for_many_values(model: MultistateModel) -> list[Kernel]:
    """Heat bath, which is ergodic alone; then clusters, where bonds can follow the order."""
    # In a field the ordered phases differ, and only a cluster crosses from one to another.
    if model.interactions and (model.field or unfrustrated(model, model.interactions)):
        return [HeatBath(repeat=2), SwendsenWang()]
    return [HeatBath()]
