"""Wilson's Dirac operator on arrays, and as a dense matrix, written for clarity.

Links are as in `gauge.py`. Spinors have the shape (..., *lattice, spin, colour).
"""

import math
from collections.abc import Sequence

import numpy as np

from certmc.exact.gauge import ahead

_X, _Y, _Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def gammas(dimension: int) -> list[np.ndarray]:
    """One for each axis, and then gamma_5."""
    if dimension == 2:
        return [_X, _Y, _Z]
    spatial = [np.kron(_Y, each) for each in (_X, _Y, _Z)]
    return [*spatial, np.kron(_X, np.eye(2)), np.kron(_Z, np.eye(2))]


def hopping(links: np.ndarray, wraps: Sequence[bool], spinors: np.ndarray) -> np.ndarray:
    """H, of D = 1 - kappa H. The last axis is antiperiodic, and nothing crosses an open end."""
    dimension, total = len(wraps), np.zeros((), complex)
    for mu, gamma in enumerate(gammas(dimension)[:-1]):
        link, one = links[..., mu, :, :].copy(), np.eye(len(gamma))
        np.moveaxis(link, mu - dimension - 2, 0)[-1] *= wraps[mu] * (-1) ** (mu == dimension - 1)
        forward = np.einsum("...ab,...sb->...sa", link, ahead(spinors, dimension, mu))
        backward = ahead(np.einsum("...ba,...sb->...sa", link.conj(), spinors), dimension, mu, -1)
        for projector, moved in ((one - gamma, forward), (one + gamma, backward)):
            total = total + np.tensordot(moved, projector, (-2, 1)).swapaxes(-1, -2)
    return total


def has_parities(shape: Sequence[int]) -> bool:
    return not any(side % 2 for side in shape)


def hermitian(
    links: np.ndarray, wraps: Sequence[bool], kappa: float, spinors: np.ndarray
) -> np.ndarray:
    """gamma_5 (1 - kappa^2 H^2) if every side is even, and else gamma_5 D."""
    hopped = kappa * hopping(links, wraps, spinors)
    if has_parities(links.shape[-3 - len(wraps) : -3]):
        hopped = kappa * hopping(links, wraps, hopped)
    return np.asarray(np.diag(gammas(len(wraps))[-1])[:, None] * (spinors - hopped))


def matrix(links: np.ndarray, wraps: Sequence[bool], kappa: float) -> np.ndarray:
    """D, with rows and columns in the order (site, spin, colour)."""
    dimension, colours = len(wraps), links.shape[-1]
    batch, shape = links.shape[: -3 - dimension], links.shape[-3 - dimension : -3]
    sites, spins = np.arange(math.prod(shape)), len(gammas(dimension)[0])
    blocks = np.zeros((len(sites), len(sites), *batch, spins, colours, spins, colours), complex)
    for mu, gamma in enumerate(gammas(dimension)[:-1]):
        following = np.roll(sites.reshape(shape), -1, mu).ravel()
        signs = np.where(following > sites, 1, wraps[mu] * (-1) ** (mu == dimension - 1))
        link = links[..., mu, :, :].reshape(*batch, -1, colours, colours) * signs[:, None, None]
        one = np.eye(spins)
        blocks[sites, following] += np.einsum("st,...xab->x...satb", one - gamma, link)
        blocks[following, sites] += np.einsum("st,...xba->x...satb", one + gamma, link.conj())
    order = len(sites) * spins * colours
    hops = np.moveaxis(blocks, (0, 1), (-6, -3)).reshape(*batch, order, order)
    return np.asarray(np.eye(order) - kappa * hops)


def log_determinant(links: np.ndarray, wraps: Sequence[bool], kappa: float) -> np.ndarray:
    """log |det D|."""
    return np.asarray(np.linalg.slogdet(matrix(links, wraps, kappa))[1])


def hermitian_matrix(
    links: np.ndarray, wraps: Sequence[bool], kappa: float
) -> tuple[np.ndarray, np.ndarray]:
    """What `hermitian` does on the even sites, or on all; and which of D's rows those are."""
    whole, shape, colours = matrix(links, wraps, kappa), links.shape[:-3], links.shape[-1]
    chirality = np.repeat(np.diag(gammas(len(wraps))[-1]), colours)
    even = np.indices(shape).sum(axis=0).ravel() % (1 + has_parities(shape)) == 0
    kept = np.repeat(even, len(chirality))
    reduced = whole[kept][:, kept] - whole[kept][:, ~kept] @ whole[~kept][:, kept]
    return np.tile(chirality, even.sum())[:, None] * reduced, kept


def pion_correlator(links: np.ndarray, wraps: Sequence[bool], kappa: float) -> np.ndarray:
    """For each time, the sum over space of |D^-1(x, 0)|^2, of one configuration."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape, chirality = links.shape[:-3], np.diag(gammas(len(wraps))[-1])[:, None]
    sources = np.zeros(
        (len(chirality) * links.shape[-1], *shape, len(chirality), links.shape[-1]), complex
    )
    sources.reshape(len(sources), -1)[:, : len(sources)] = np.eye(len(sources))

    def once(flat: np.ndarray) -> np.ndarray:
        spinors = flat.reshape(sources.shape)
        return np.asarray(chirality * (spinors - kappa * hopping(links, wraps, spinors))).ravel()

    twice = LinearOperator((sources.size,) * 2, lambda each: once(once(each)), dtype=complex)
    squares = np.abs(cg(twice, once(sources), rtol=1e-14)[0]) ** 2
    return np.asarray(squares.reshape(-1, shape[-1], len(sources)).sum(axis=(0, 2)))
