"""Surrogates of unit vectors: exchange by shells, a field and a single-ion term."""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import scratch
from certmc.compute.routine import Pointer, routine
from certmc.lattices.stencil import Kinds, kind_of, stencil_of
from certmc.models.opaque import QUADRATIC
from certmc.models.spheres import SphereModel
from certmc.models.vector_fields import (
    SITE_ROOM,
    Components,
    Plain,
    batch_in,
    dot,
    gather_site,
    list_bonds,
)
from certmc.models.vector_fields import Couplings as Terms
from certmc.surrogates.couplings import Couplings, interactions_of


class VectorTable(NamedTuple):
    kinds: Kinds
    couplings: Terms


def vector_table(
    model: SphereModel, couplings: Couplings, factor: float, once: bool = False
) -> VectorTable:
    """The table of `-factor * H`. With `once`, in the form that `vector_total` sums."""
    bonds = [each for each in interactions_of(model, couplings) if each.family.arity == 2]
    stencil = stencil_of(model.lattice, tuple(each.family for each in bonds))
    components, weights = model.embedding_size, [factor * each.coupling for each in bonds]
    alone = (float(factor * couplings.get(name, 0.0)) for name in ("field", QUADRATIC))
    listed = _merged(*list_bonds(stencil, weights, components, once))
    return VectorTable(stencil.kinds, Terms(Components.of(components), *listed, 1.0, *alone))


def _merged(
    bounds: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One bond to each neighbour. On a small lattice, far shells reach a site many ways round."""
    kinds = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    span = 2 * int(np.abs(steps).max(initial=0)) + 1
    _, first, bonds = np.unique(kinds * span + steps, return_index=True, return_inverse=True)
    merged = np.bincount(bonds, weights, len(first)).astype(np.float64)
    return np.searchsorted(kinds[first], np.arange(len(bounds))), steps[first], merged


class VectorTotal(NamedTuple):
    table: VectorTable
    values: Pointer
    sites: int
    form: Plain = Plain()


@routine
def vector_total(data: VectorTotal) -> float:
    couplings, result = data.table.couplings, 0.0
    batch = batch_in(scratch(SITE_ROOM, np.float64), data.form, couplings)
    for site in range(data.sites):
        gather_site(batch, couplings, data.values, site, kind_of(data.table.kinds, site))
        last = batch.spins[batch.components - 1]
        result += dot(batch, batch.spins, batch.fields) + couplings.single_ion * last * last
    return result
