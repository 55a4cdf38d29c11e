"""Energies of vector spins from the declared terms, and the closed forms of the open chain."""

import numpy as np

from certmc.errors import InputError
from certmc.exact.weights import declared_energies, members, own_measurements
from certmc.models.opaque_vectors import OpaqueVectors
from certmc.models.spheres import SphereModel
from certmc.models.vector import Vector

_NODES, _PANELS = 24, 32
_TAIL = 10.0  # standard deviations; the weight past them is below 1e-20


def bonds(model: Vector) -> tuple[np.ndarray, np.ndarray]:
    """The two sites of every bond, and its coupling."""
    pairs, strengths = [np.empty((0, 2), np.int64)], [np.empty(0)]
    for family, coupling in model.interactions:
        sites, scales = members(model.lattice, family)
        pairs.append(sites)
        strengths.append(coupling * scales)
    return np.concatenate(pairs), np.concatenate(strengths)


def by_component(model: SphereModel, states: np.ndarray) -> np.ndarray:
    """Rows of values, as (component, site, state)."""
    return np.ascontiguousarray(states.reshape(len(states), model.site_count, -1).T)


@declared_energies.register
def _energies(model: Vector, states: np.ndarray) -> np.ndarray:
    spins, (pairs, strengths) = by_component(model, states), bonds(model)
    axial = spins[-1]
    products = model.anisotropy * axial[pairs[:, 0]] * axial[pairs[:, 1]]
    for part in spins[:-1]:
        products += part[pairs[:, 0]] * part[pairs[:, 1]]
    alone = (model.field + model.single_ion * axial) * axial
    return np.asarray(-strengths @ products - alone.sum(axis=0))


@declared_energies.register
def _none(model: OpaqueVectors, states: np.ndarray) -> np.ndarray:
    return np.zeros(len(states))


@own_measurements.register
def magnetisation(model: SphereModel, states: np.ndarray) -> np.ndarray:
    mean = by_component(model, states).mean(axis=1)
    return np.column_stack([(mean**2).sum(axis=0), mean[-1]])


def bond_law(components: int, stiffness: float) -> tuple[np.ndarray, np.ndarray]:
    """Values of 1 - cos and their probabilities under exp(stiffness cos), by Gauss quadrature."""
    reach = np.pi * min(1.0, (np.sqrt(components) + _TAIL) / (2 * np.sqrt(stiffness) or 1.0))
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    angles = reach / _PANELS * (np.arange(_PANELS)[:, None] + (nodes + 1) / 2)
    drops = 2 * np.sin(angles / 2) ** 2
    log_density = (components - 2) * np.log(np.sin(angles)) - stiffness * drops
    masses = weights * np.exp(log_density - log_density.max())
    return drops.ravel(), masses.ravel() / masses.sum()


def open_chain(components: int, sites: int, beta: float, j1: float = 1.0) -> dict[str, float]:
    """Exact means of the isotropic open chain without a field, whose bonds are independent."""
    if components < 2 or sites < 2 or beta < 0:
        raise InputError("an open chain needs at least 2 components and 2 sites, and beta >= 0")
    drops, probabilities = bond_law(components, abs(beta * j1))
    mean = float(probabilities @ drops)
    variance = float(probabilities @ (drops - mean) ** 2)
    cosine, distances = (1 - mean) * (-1 if j1 < 0 else 1), np.arange(1, sites)
    return {
        "bond_correlation": cosine,
        "end_to_end_correlation": cosine ** (sites - 1),
        "energy_per_site": -j1 * cosine * (sites - 1) / sites,
        "specific_heat": (beta * j1) ** 2 * variance * (sites - 1) / sites,
        "m2": float(sites + 2 * ((sites - distances) * cosine**distances).sum()) / sites**2,
    }
