"""Clusters of a scalar field's signs, which have the couplings |phi phi'| (Brower and Tamayo)."""

import functools
from typing import Literal, NamedTuple, Self

from certmc.compute.routine import Pointer
from certmc.kernels.base import Builder, Chain, Contract, Move, specialises
from certmc.kernels.bonds import bond_change, each_row, row_bonds, site_bonds
from certmc.kernels.clusters import ClusterKernel, SwendsenWang, Wolff
from certmc.kernels.correction import Corrector
from certmc.kernels.embedded_cluster import embedded_cluster
from certmc.kernels.embedded_sweep import embedded_sweep
from certmc.kernels.embedding import sign_workspace
from certmc.kernels.fields.local import FIELD
from certmc.kernels.fields.update import field_state
from certmc.models.base import Target
from certmc.models.fields.phi4 import Phi4
from certmc.models.ising import Ising
from certmc.rng.draws import Source


class SignMirror(NamedTuple):
    """As `models/mirror.py` describes. The potential is even, so only links feel a reflection."""

    field: Pointer
    places: Pointer

    @staticmethod
    def choose(_mirror: "SignMirror", _source: Source, _seed: int) -> None:
        pass

    @staticmethod
    def gap(mirror: "SignMirror", site: int, other: int) -> float:
        return float(2.0 * mirror.field[mirror.places[site]] * mirror.field[mirror.places[other]])

    @staticmethod
    def reflect(mirror: "SignMirror", site: int) -> None:
        mirror.field[mirror.places[site]] *= -1.0


class _SignClusters(ClusterKernel):
    def resolve(self, model: Target) -> Self:
        return self

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal="change clusters' signs; a link opens with 1 - exp(-2 phi phi'), if positive",
            correction="none",
            geometry="a reflection: an involution that keeps the measure",
            coverage="none alone, since no |phi| ever changes",
            schedule=self.unit,
            reversible=True,
            **FIELD,
        )

    def links(self, model: Phi4) -> Ising:
        """A model with the bonds that clusters grow along."""
        lattice = model.lattice.replace(periodic=model.wraps, double_bonds="keep")
        return Ising(lattice=lattice, beta=1.0, j1=float(model.site_count > 1))

    def builder(self, model: Target) -> Builder:
        assert isinstance(model, Phi4)
        spins, sweep = self.links(model), isinstance(self, SwendsenWang)
        bonds = site_bonds(spins, spins.shells)
        bonds = each_row(row_bonds(bonds)) if sweep else bonds
        perceive = functools.partial(bond_change, bonds, sweep)

        def build(chain: Chain) -> Move:
            at = sign_workspace(chain, model.site_count)
            mirror = SignMirror(field_state(chain).field.reals, model.tiling.places)
            parts = at, bonds, mirror, Corrector(None)
            step = embedded_sweep(*parts, chain.team) if sweep else embedded_cluster(*parts)
            return Move(step, at.counts, perceive=perceive)

        return build


@specialises(Wolff, Phi4)
class SignWolff(_SignClusters, Wolff):
    kind: Literal["wolff"] = "wolff"


@specialises(SwendsenWang, Phi4)
class SignSwendsenWang(_SignClusters, SwendsenWang):
    kind: Literal["swendsen_wang"] = "swendsen_wang"
    bytes_per_site = 100
