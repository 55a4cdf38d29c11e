"""A binary alloy whose springs are softer between like atoms. Its energy needs every phonon."""

import numpy as np


def springs(atoms: np.ndarray, axis: int) -> np.ndarray:
    """From each site to the one before it. `atoms` holds -1 or +1, and has the lattice's shape."""
    return np.asarray(0.2 - 0.12 * atoms * np.roll(atoms, 1, axis))


def zero_point_energy(atoms: np.ndarray) -> float:
    sites = np.arange(atoms.size).reshape(atoms.shape)
    joined = np.zeros((atoms.size, atoms.size))
    for axis in range(atoms.ndim):
        joined[sites, np.roll(sites, 1, axis)] = springs(atoms, axis)
    joined += joined.T
    stiffness = np.diag(0.01 + joined.sum(axis=1)) - joined
    return float(np.sqrt(np.linalg.eigvalsh(stiffness)).sum() / 2)


def einstein(atoms: np.ndarray) -> float:
    """The same, if each atom shook alone. It is cheap, and the run finds what to multiply it by."""
    along = [springs(atoms, axis) for axis in range(atoms.ndim)]
    held = sum(each + np.roll(each, -1, axis) for axis, each in enumerate(along))
    return float(np.sqrt(0.01 + held).sum() / 2)
