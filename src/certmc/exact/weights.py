"""Energies straight from a model's declared terms.

Terms are listed cell by cell, by code that shares nothing with the stencils and
tables that the kernels use.
"""

import functools

import numpy as np

from certmc.errors import InputError
from certmc.lattices.cells import Motif
from certmc.lattices.families import Family
from certmc.lattices.lattice import Lattice
from certmc.models.spins import SpinModel
from certmc.models.thermal import LatticeModel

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
    if family.uniform:
        return sites[own], np.ones(own.sum())
    by_motif = family.scales.reshape(len(placed), -1)
    cells = (each[:, 0] // lattice.grid[-1] for each in placed)
    return sites, np.concatenate(list(map(np.take, by_motif, cells)))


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


@functools.singledispatch
def declared_energies(model: LatticeModel, states: np.ndarray) -> np.ndarray:
    """H without any opaque part, for each row of values. Each family registers its own."""
    raise InputError(f"no exact energy is registered for {type(model).__name__}")


@functools.singledispatch
def own_measurements(model: LatticeModel, states: np.ndarray) -> np.ndarray:
    """What a state's probe measures after the energy: a row for each row of values."""
    values = model.configuration(states).reshape(len(states), -1)
    return np.asarray(values.mean(axis=1, keepdims=True))


@declared_energies.register
def _of_products(model: SpinModel, states: np.ndarray) -> np.ndarray:
    result = np.zeros(len(states))
    for family, coupling in model.interactions:
        sites, scales = members(model.lattice, family)
        step = max(1, _CHUNK // max(1, sites.size))
        for first in range(0, len(states), step):
            spins = (states[first : first + step, column] for column in sites.T)
            products = functools.reduce(np.multiply, spins)
            result[first : first + step] -= coupling * (products * scales).sum(axis=1)
    return result


@functools.singledispatch
def opaque_energies(model: LatticeModel, states: np.ndarray) -> np.ndarray:
    return np.array([model.opaque_energy(state) for state in states])


def energies(model: LatticeModel, states: np.ndarray) -> np.ndarray:
    """H for each row of values. A state that the model rejects has +inf."""
    opaque = opaque_energies(model, states) if model.opaque else 0.0
    total = declared_energies(model, states) + opaque
    return np.where(np.isnan(total), np.inf, total)


def measurements(model: LatticeModel, states: np.ndarray) -> np.ndarray:
    """What a bare model's probe should write, for each row of values."""
    return np.column_stack(
        [energies(model, states) / model.site_count, own_measurements(model, states)]
    )
