"""Energies straight from a model's declared terms.

Terms are listed cell by cell, by code that shares nothing with the stencils and
tables that the kernels use.
"""

import functools

import numpy as np

from certmc.lattices.cells import Motif
from certmc.lattices.families import Family
from certmc.lattices.lattice import Lattice
from certmc.models.spins import SpinModel

_CHUNK = 1 << 22  # spins gathered at once


@functools.lru_cache(maxsize=8)
def members(lattice: Lattice, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """The sites of each of the family's terms, and each term's scale."""
    if lattice.subset is not None:
        sites, scales = _around(lattice.whole, family, lattice.subset)
        inside = np.isin(sites, lattice.subset).all(axis=1)
        return np.searchsorted(lattice.subset, sites[inside]), scales[inside]
    return _around(lattice, family, None)


def _around(
    lattice: Lattice, family: Family, near: tuple[int, ...] | None
) -> tuple[np.ndarray, np.ndarray]:
    """All terms; or, to spare a huge lattice, at least all of those among the sites `near`."""
    if not family.motifs:
        return family.listed, family.scales
    placed = [_placed(lattice, motif, near) for motif in family.nearer + family.motifs]
    sites = np.concatenate(placed)
    own = np.arange(len(sites)) >= sum(map(len, placed[: len(family.nearer)]))
    if lattice.double_bonds == "merge":
        first = np.unique(np.sort(sites), axis=0, return_index=True)[1]
        own &= np.isin(np.arange(len(sites)), first)
    return sites[own], np.ones(own.sum())


def _placed(lattice: Lattice, motif: Motif, near: tuple[int, ...] | None) -> np.ndarray:
    # The coordinates, on each axis, of the cells that hold a term's first site.
    anchors = [np.arange(length) for length in lattice.extent]
    if near is not None:
        anchors = [np.unique(each) for each in np.unravel_index(near, lattice.grid)[:-1]]
    cells = np.array(motif)[:, :-1] - motif[0][:-1]
    for axis, (length, wraps) in enumerate(zip(lattice.extent, lattice.wraps, strict=True)):
        if not wraps:
            reached = anchors[axis] + cells[:, axis, None]
            anchors[axis] = anchors[axis][((reached >= 0) & (reached < length)).all(axis=0)]
    columns = []
    for cell, point in zip(cells, motif, strict=True):
        coordinates = np.ix_(*map(np.add, anchors, cell), np.array(point[-1:]))
        columns.append(np.ravel_multi_index(coordinates, lattice.grid, mode="wrap").ravel())
    return np.column_stack(columns)


def declared_energies(model: SpinModel, states: np.ndarray) -> np.ndarray:
    """H without its opaque part, for each row of levels."""
    result = np.zeros(len(states))
    for family, coupling in model.interactions:
        sites, scales = members(model.lattice, family)
        step = max(1, _CHUNK // max(1, sites.size))
        for first in range(0, len(states), step):
            spins = (states[first : first + step, column] for column in sites.T)
            products = functools.reduce(np.multiply, spins)
            result[first : first + step] -= coupling * (products * scales).sum(axis=1)
    return result


def energies(model: SpinModel, states: np.ndarray) -> np.ndarray:
    """H for each row of levels. A state that the model rejects has +inf."""
    opaque = [model.opaque_energy(state) for state in states] if model.opaque else 0.0
    total = declared_energies(model, states) + opaque
    return np.where(np.isnan(total), np.inf, total)
