"""Energies and measurements of the models with q values, straight from their definitions.

Nothing here uses the pair matrices, site tables or vectors that the kernels are built from.
"""

from collections.abc import Callable

import numpy as np

from certmc.exact.weights import declared_energies, members, own_measurements
from certmc.models.blume_capel import BlumeCapel
from certmc.models.clock import Clock
from certmc.models.multistate import MultistateModel
from certmc.models.potts import Potts

_CHUNK = 1 << 22  # values gathered at once


def _bond_energies(
    model: MultistateModel, values: np.ndarray, term: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    result = np.zeros(len(values))
    for family, coupling in model.interactions:
        sites, scales = members(model.lattice, family)
        step = max(1, _CHUNK // max(1, sites.size))
        for first in range(0, len(values), step):
            ends = (values[first : first + step, column] for column in sites.T)
            result[first : first + step] -= coupling * (term(*ends) * scales).sum(axis=1)
    return result


def _fractions(states: np.ndarray, q: int) -> np.ndarray:
    return np.column_stack([(states == value).mean(axis=1) for value in range(q)])


@declared_energies.register
def _potts_energies(model: Potts, states: np.ndarray) -> np.ndarray:
    favoured = (states == 0).sum(axis=1)
    return np.asarray(_bond_energies(model, states, np.equal) - model.field * favoured)


@own_measurements.register
def _potts_measurements(model: Potts, states: np.ndarray) -> np.ndarray:
    q, fractions = model.q, _fractions(states, model.q)
    # (q sum f^2 - 1) / (q - 1), in a form that rounding cannot make negative.
    m2 = ((q * fractions - 1) ** 2).sum(axis=1) / (q * (q - 1))
    m_max, m = ((q * each - 1) / (q - 1) for each in (fractions.max(axis=1), fractions[:, 0]))
    return np.column_stack([m2, m_max, m, fractions.argmax(axis=1)])


@declared_energies.register
def _clock_energies(model: Clock, states: np.ndarray) -> np.ndarray:
    cosines = np.cos(2 * np.pi * np.arange(model.q) / model.q)
    bonds = _bond_energies(model, states, lambda first, second: cosines[abs(first - second)])
    return np.asarray(bonds - model.field * cosines[states].sum(axis=1))


@own_measurements.register
def _clock_measurements(model: Clock, states: np.ndarray) -> np.ndarray:
    fractions = _fractions(states, model.q)
    mean = fractions @ np.exp(2j * np.pi * np.arange(model.q) / model.q)
    return np.column_stack([abs(mean) ** 2, mean.real, fractions.argmax(axis=1)])


@declared_energies.register
def _blume_capel_energies(model: BlumeCapel, states: np.ndarray) -> np.ndarray:
    spins = model.configuration(states).reshape(states.shape)
    own = model.crystal_field * (spins**2).sum(axis=1) - model.field * spins.sum(axis=1)
    return np.asarray(_bond_energies(model, spins, np.multiply) + own)


@own_measurements.register
def _blume_capel_measurements(model: BlumeCapel, states: np.ndarray) -> np.ndarray:
    spins = model.configuration(states).reshape(states.shape)
    return np.column_stack([spins.mean(axis=1), (spins**2).mean(axis=1)])
