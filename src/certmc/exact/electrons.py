"""Free fermions in classical fields, by LAPACK, from matrices that are built afresh here."""

import functools

import numpy as np

from certmc.exact.vectors import magnetisation
from certmc.exact.weights import members, opaque_energies, own_measurements
from certmc.models.double_exchange import DoubleExchange
from certmc.models.electrons import ElectronModel
from certmc.models.falicov_kimball import FalicovKimball

_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_CHUNK = 1 << 20  # entries held at once


def _hopping(model: ElectronModel) -> np.ndarray:
    matrix = np.zeros((model.site_count,) * 2)
    if model.t:
        pairs, scales = members(model.lattice, model.hopping)
        np.add.at(matrix, tuple(pairs.T), -model.t * scales)
    return matrix + matrix.T


@functools.singledispatch
def _hamiltonians(model: ElectronModel, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The one-body matrix in each state, and the part of K that has no fermion in it."""
    raise NotImplementedError


@_hamiltonians.register
def _of_particles(model: FalicovKimball, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filled = states > 0
    matrices = _hopping(model) + model.u * filled[:, None] * np.eye(model.site_count)
    return matrices, -model.f_potential * filled.sum(axis=1)


@_hamiltonians.register
def _of_spins(model: DoubleExchange, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sites, nothing = model.site_count, np.zeros(len(states))
    along = np.tensordot(states.reshape(len(states), sites, 3), _PAULI, 1)
    if model.hund == "infinite":
        orbitals = np.linalg.eigh(along)[1][..., 1]
        return _hopping(model) * (orbitals.conj() @ orbitals.swapaxes(1, 2)), nothing
    exchange = np.einsum("ij,siab->siajb", np.eye(sites), along).reshape(len(states), 2 * sites, -1)
    return np.kron(_hopping(model), np.eye(2)) - model.hund / 2 * exchange, nothing


def _sums(model: ElectronModel, states: np.ndarray) -> np.ndarray:
    """Rows: the free energy, <H>, the number of fermions, <K>, and the variance of K."""
    beta, parts = model.inverse_temperature, []
    step = max(1, _CHUNK // model.orbitals**2)
    for first in range(0, len(states), step):
        matrices, classical = _hamiltonians(model, states[first : first + step])
        levels = np.linalg.eigvalsh(matrices)
        excess = levels - model.chemical_potential
        log_empty, log_full = -np.logaddexp(0, -beta * excess), -np.logaddexp(0, beta * excess)
        full, spread = np.exp(log_full), np.exp(log_full + log_empty) * excess**2
        sums = np.sum([log_empty / beta, full * levels, full, full * excess, spread], axis=2)
        sums[[0, 3]] += classical
        parts.append(sums)
    return np.concatenate(parts, axis=1)


@opaque_energies.register
def _free_energies(model: ElectronModel, states: np.ndarray) -> np.ndarray:
    return np.asarray(_sums(model, states)[0])


@own_measurements.register
def _measurements(model: ElectronModel, states: np.ndarray) -> np.ndarray:
    classical = (
        magnetisation(model, states) if isinstance(model, DoubleExchange) else states.mean(axis=1)
    )
    return np.column_stack([classical, _sums(model, states)[1:].T / model.site_count])
