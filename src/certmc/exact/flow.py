"""The Wilson flow of one periodic configuration, on matrices, as Luscher (2010) states it."""

import itertools
import math

import numpy as np

from certmc.exact.gauge import ahead, dagger, plaquettes, staples, trace


def _hermitian(matrices: np.ndarray) -> np.ndarray:
    """(M - M^+) / 2i; in SU(N), less its trace."""
    part, colours = (matrices - dagger(matrices)) / 2j, matrices.shape[-1]
    return np.asarray(part - (colours > 1) * trace(part)[..., None, None] * np.eye(colours))


def _velocity(links: np.ndarray) -> np.ndarray:
    """The Hermitian Z of dV/dt = i Z V."""
    wraps = [True] * links.shape[-3]
    around = np.stack([staples(links, wraps, mu) for mu in range(len(wraps))], axis=-3)
    return -_hermitian(links @ around)


def _turned(links: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    angles, axes = np.linalg.eigh(exponent)
    return np.asarray(axes * np.exp(1j * angles[..., None, :]) @ dagger(axes) @ links)


def flow_step(links: np.ndarray, step: float) -> np.ndarray:
    first = step * _velocity(links)
    links = _turned(links, first / 4)
    second = step * _velocity(links)
    links = _turned(links, 8 / 9 * second - 17 / 36 * first)
    third = step * _velocity(links)
    return _turned(links, 3 / 4 * third - 8 / 9 * second + 17 / 36 * first)


def field_strengths(links: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """F for mu < nu, from the four plaquettes about each site, each carried to that site."""
    dimension, found = links.shape[-3], {}
    for plane in itertools.combinations(range(dimension), 2):
        leaves = plaquettes(links, *plane)
        mu, nu = plane
        below, left = (_from_behind(links, leaves, axis) for axis in (nu, mu))
        leaves = leaves + below + left + _from_behind(links, below, mu)
        found[mu, nu] = _hermitian(leaves) / 4
    return found


def _from_behind(links: np.ndarray, loops: np.ndarray, axis: int) -> np.ndarray:
    link = links[..., axis, :, :]
    return ahead(dagger(link) @ loops @ link, links.shape[-3], axis, -1)


def _contracted(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...ij,...ji", first, second).real)


def energies(links: np.ndarray) -> tuple[float, float]:
    """E = F^a F^a / 4, by the clover and by the plaquette."""
    colours, planes = links.shape[-1], itertools.combinations(range(links.shape[-3]), 2)
    weight = 1.0 if colours > 1 else 0.5  # the generator of U(1) has tr T^2 = 1, not 1 / 2
    clover = sum(_contracted(each, each).mean() for each in field_strengths(links).values())
    drops = sum(1 - trace(plaquettes(links, *plane)).real.mean() for plane in planes)
    return float(weight * clover), float(weight * 2 * colours * drops)


def charge(links: np.ndarray) -> float:
    """The sum over sites of epsilon tr F F / (32 pi^2)."""
    strengths, density = field_strengths(links), 0.0
    for first, second in itertools.product(strengths, repeat=2):
        epsilon = round(np.linalg.det(np.eye(4)[[*first, *second]]))
        density += 4 * epsilon * _contracted(strengths[first], strengths[second]).sum()
    return density / (32 * math.pi**2)
