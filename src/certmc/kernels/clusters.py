"""Wolff and Swendsen-Wang on a model's own bonds. A field is met by the surrogate correction."""

from typing import Literal, Self

from certmc.errors import InputError
from certmc.kernels.all_clusters import all_clusters
from certmc.kernels.base import KERNELS, Builder, Contract, Kernel
from certmc.kernels.correction import Corrector, residual_table
from certmc.kernels.needs import spin_model
from certmc.kernels.single_cluster import single_cluster
from certmc.models.base import Target
from certmc.models.couplings import Interaction
from certmc.models.spins import SpinModel

BONDS = "satisfied bonds open with probability 1 - exp(-2 beta |J|)"
COVERAGE = "any site can be a cluster of its own"


class ClusterKernel(Kernel):
    bytes_per_site = 18

    def resolve(self, model: Target) -> Self:
        spins = spin_model(model, self.kind)
        larger = [each.family.name for each in spins.interactions if each.family.arity > 2]
        if larger or model.opaque:
            raise InputError(
                f"{self.kind} grows clusters on bonds, and would miss "
                f"{', '.join(larger) or 'an energy that is known only as a whole'}. "
                f'Use kind = "slmc" with move = "{self.kind}", which corrects for the difference'
            )
        return self

    def _parts(self, model: Target) -> tuple[SpinModel, list[Interaction], Corrector]:
        spins = spin_model(model, self.kind)
        pairs = [each for each in spins.interactions if each.family.arity == 2]
        return spins, pairs, Corrector(residual_table(spins, pairs))


@KERNELS.register
class Wolff(ClusterKernel):
    """Flip one cluster. Their number in a pass is fixed, as a rule on their sizes is biased."""

    kind: Literal["wolff"] = "wolff"
    unit = "one cluster"

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal=f"flip the cluster of a random site; {BONDS}",
            correction="min(1, r) on the field alone",
            coverage=COVERAGE,
            schedule="a fixed number of clusters",
            reversible=True,
        )

    def builder(self, model: Target) -> Builder:
        return single_cluster(*self._parts(model))


@KERNELS.register
class SwendsenWang(ClusterKernel):
    """Split the lattice into clusters, and draw each one's direction afresh."""

    kind: Literal["swendsen_wang"] = "swendsen_wang"
    unit = "sweep: every cluster once"

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal=f"flip each cluster; {BONDS}",
            correction="r / (1 + r) on the field alone",
            coverage=COVERAGE,
            schedule="clusters in the order of their first sites",
            reversible=True,  # a field does not couple the clusters
        )

    def builder(self, model: Target) -> Builder:
        return all_clusters(*self._parts(model))
