"""The Ising model hidden in a reflection: each site is as it is (+1), or reflected (-1).

A bond J M(a, b) becomes an Ising bond of strength J gap(a, b) / 2, and a single-site term a field.
Cluster moves and the surrogate correction act on these signs, and the state then follows them.
"""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import opaque
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, portable, routine
from certmc.kernels import counts
from certmc.kernels.base import Chain
from certmc.kernels.bonds import Bonds, other_end
from certmc.kernels.changes import Changes
from certmc.kernels.correction import Workspace
from certmc.lattices.stencil import kind_of
from certmc.models.mirror import gap, own_change, pair
from certmc.models.opaque import Opaque
from certmc.models.spin_state import Spins
from certmc.rng.chance import chance_of


def sign_workspace(chain: Chain, sites: int) -> Workspace:
    """A workspace on signs that are all +1, as they must be again after each move."""
    signs, valid = aligned_zeros(sites, np.int8), aligned_zeros(1, np.int64)
    signs[:], valid[:] = 1, -1
    spins = Spins(sites, signs, np.empty(0, np.uint64), valid, None, None, Opaque.absent())
    return Workspace(spins, chain.source, Changes.with_room(sites), counts.new(), True)


@portable
def opening_chance(weight_gap: float) -> float:
    """1 - exp(-weight_gap), where reflecting one end of a bond would lower its log weight."""
    return -chance_of(decay(-max(weight_gap, 0.0)))


class EmbeddedTable(NamedTuple):
    """Some bonds, and perhaps the single-site terms, as a log weight of the signs."""

    mirror: Any
    bonds: Bonds
    site_terms: bool

    @staticmethod
    def change(table: "EmbeddedTable", signs: Pointer, site: int, new: int) -> float:
        bonds, kind = table.bonds, kind_of(table.bonds.kinds, site)
        field = -own_change(table.mirror, site) if table.site_terms else 0.0
        for bond in range(bonds.bounds[kind], bonds.bounds[kind + 1]):
            other = other_end(bonds, opaque(bond), site)
            field += bonds.strengths[bond] * gap(table.mirror, site, other) * signs[other]
        return float((new - signs[site]) * field / 2)


class PairTotal(NamedTuple):
    table: EmbeddedTable
    sites: int


@routine
def pair_total(data: PairTotal) -> float:
    """The sum of strength times M over the bonds."""
    bonds, total = data.table.bonds, 0.0
    for site in range(data.sites):
        kind = kind_of(bonds.kinds, site)
        for bond in range(bonds.bounds[kind], bonds.bounds[kind + 1]):
            total += bonds.strengths[bond] * pair(
                data.table.mirror, site, other_end(bonds, opaque(bond), site)
            )
    return total / 2
