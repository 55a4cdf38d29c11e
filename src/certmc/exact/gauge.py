"""Wilson's action on arrays of matrices, written for clarity.

Links have the shape (..., *lattice, direction, N, N). Any leading axes are a batch.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from certmc.lattices.batches import batches

_SPAN = 9.0  # standard deviations of an eigenvalue's angle; beyond lies e^-40 of the weight


def dagger(matrices: np.ndarray) -> np.ndarray:
    return np.asarray(matrices.conj().swapaxes(-1, -2))


def trace(matrices: np.ndarray) -> np.ndarray:
    """Over the number of colours."""
    return np.asarray(np.einsum("...ii", matrices) / matrices.shape[-1])


def ahead(matrices: np.ndarray, dimension: int, axis: int, steps: int = 1) -> np.ndarray:
    """For a field of one matrix a site: at each site, its value `steps` further along an axis."""
    return np.roll(matrices, -steps, axis - dimension - 2)


def plaquettes(links: np.ndarray, mu: int, nu: int) -> np.ndarray:
    """U_mu(x) U_nu(x + mu) U_mu(x + nu)^+ U_nu(x)^+ at each site."""
    dimension, first, second = links.shape[-3], links[..., mu, :, :], links[..., nu, :, :]
    return np.asarray(
        first @ ahead(second, dimension, mu) @ dagger(second @ ahead(first, dimension, nu))
    )


def mean_plaquette(links: np.ndarray) -> float:
    """<Re tr P> / N of one periodic configuration, which may fill most of memory."""
    shape, total = links.shape[:-3], 0.0
    planes = list(itertools.combinations(range(len(shape)), 2))
    for sites in batches(shape):
        steps = [
            (*sites[:mu], (sites[mu] + 1) % side, *sites[mu + 1 :]) for mu, side in enumerate(shape)
        ]
        here, *beyond = (np.moveaxis(links[each], 0, -1).copy() for each in (sites, *steps))
        for plane in planes:
            paths = (
                np.einsum("ijs,jks->iks", here[mu], beyond[mu][nu])
                for mu, nu in (plane, plane[::-1])
            )
            total += np.vdot(*paths).real
    return float(total / (np.prod(shape) * len(planes) * links.shape[-1]))


def _present(shape: Sequence[int], wraps: Sequence[bool], *axes: int) -> np.ndarray:
    """At each site, whether the plaquette that starts there lies within any open boundaries."""
    inside = np.ones(shape, bool)
    for axis in axes:
        np.moveaxis(inside, axis, 0)[-1] &= wraps[axis]
    return inside


def plaquette_traces(links: np.ndarray, wraps: Sequence[bool]) -> np.ndarray:
    """tr P / N of every plaquette, along a last axis."""
    shape, batch = links.shape[-3 - len(wraps) : -3], links.shape[: -3 - len(wraps)]
    traces = [
        trace(plaquettes(links, *plane))[..., _present(shape, wraps, *plane)]
        for plane in itertools.combinations(range(len(wraps)), 2)
    ]
    return np.concatenate([np.empty((*batch, 0), complex), *traces], axis=-1)


def staples(links: np.ndarray, wraps: Sequence[bool], mu: int) -> np.ndarray:
    """At each site, the sum S for which the plaquettes of U_mu add up to Re tr U_mu S."""
    dimension, own = len(wraps), links[..., mu, :, :]
    total = np.zeros_like(own)
    for nu in set(range(dimension)) - {mu}:
        inside = _present(own.shape[-2 - dimension : -2], wraps, mu, nu)[..., None, None]
        side = links[..., nu, :, :]
        far = ahead(side, dimension, mu) * inside
        total += far @ dagger(side @ ahead(own, dimension, nu))
        total += ahead(dagger(own @ far) @ side, dimension, nu, -1)
    return total


def polyakov_lines(links: np.ndarray) -> np.ndarray:
    """tr / N of the product along the last axis, at each site of the others."""
    product, *rest = np.moveaxis(links[..., -1, :, :], -3, 0)
    for each in rest:
        product = product @ each
    return trace(product)


def transformed(links: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """The gauge transformation by one matrix a site."""
    dimension = links.shape[-3]
    ends = np.stack([ahead(rotations, dimension, mu) for mu in range(dimension)], axis=-3)
    return np.asarray(rotations[..., None, :, :] @ links @ dagger(ends))


def generators(colours: int) -> np.ndarray:
    """1 for U(1); else Pauli's or Gell-Mann's matrices over 2."""
    units, basis = np.eye(colours), []
    for column in range(1, colours):
        for row in range(column):
            entry = np.outer(units[row], units[column])
            basis += [entry + entry.T, 1j * (entry.T - entry)]
        diagonal = units[:column].sum(axis=0) - column * units[column]
        basis.append(np.diag(diagonal) * np.sqrt(2 / column / (column + 1)))
    return np.array(basis) / 2 if basis else np.ones((1, 1, 1), complex)


def haar(rng: np.random.Generator, shape: Sequence[int], colours: int) -> np.ndarray:
    """Uniform elements of U(1) or SU(N)."""
    rows = rng.normal(size=(colours, colours, *shape, 2)).view(complex)[..., 0]
    for index, row in enumerate(rows):
        for earlier in rows[:index]:
            row -= earlier * (earlier.conj() * row).sum(axis=0)
        row /= np.linalg.norm(row, axis=0)
    if colours > 1:
        top = rows[0]
        rows[-1] = np.conj([-top[1], top[0]] if colours == 2 else np.cross(top, rows[1], axis=0))
    return np.ascontiguousarray(np.moveaxis(rows, (0, 1), (-2, -1)))


def _angle_weights(angles: np.ndarray, colours: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
    """From the free angles of a matrix's eigenvalues: all of them, and their density."""
    if colours > 1:
        angles = np.concatenate([angles, -angles.sum(axis=0, keepdims=True)])
    weights = np.exp(-2 * beta * (np.sin(angles / 2) ** 2).mean(axis=0))
    for first, second in itertools.combinations(angles, 2):  # Weyl's measure
        weights *= np.sin((first - second) / 2) ** 2
    return angles, weights


def _angle_grid(colours: int, beta: float) -> tuple[float, np.ndarray, np.ndarray]:
    # On SU(3) a typical angle is larger by up to sqrt(3), and the cosine is flatter than x^2 / 2.
    reach = min(np.pi, 1.3 * _SPAN * np.sqrt(min(colours, 2) / max(beta, 1e-9)))
    points = np.linspace(-reach, reach, 128, endpoint=False)
    free = np.array(np.meshgrid(*[points] * max(1, colours - 1)))
    return reach, *_angle_weights(free.reshape(len(free), -1), colours, beta)


def lone_plaquette(colours: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
    """The law of 1 - Re tr P / N where plaquettes are independent: values, and probabilities."""
    _, angles, weights = _angle_grid(colours, beta)
    return 2 * (np.sin(angles / 2) ** 2).mean(axis=0), weights / weights.sum()


def _lone_plaquettes(rng: np.random.Generator, count: int, colours: int, beta: float) -> np.ndarray:
    reach, _, weights = _angle_grid(colours, beta)
    ceiling, kept = 1.1 * weights.max(), np.empty((colours, 0))
    while kept.shape[1] < count:
        tried = rng.uniform(-reach, reach, (max(1, colours - 1), 4 * count))
        angles, weights = _angle_weights(tried, colours, beta)
        kept = np.hstack([kept, angles[:, rng.uniform(0, ceiling, 4 * count) < weights]])
    axes = haar(rng, (count,), colours)
    return np.asarray(axes * np.exp(1j * kept.T[:count, None]) @ dagger(axes))


def open_plane_draws(
    rng: np.random.Generator, count: int, shape: Sequence[int], colours: int, beta: float
) -> np.ndarray:
    """Exact draws in two dimensions with open boundaries, where plaquettes are independent."""
    links, inner = haar(rng, (count, *shape, 2), colours), (count, shape[0] - 1, shape[1] - 1)
    wanted = _lone_plaquettes(rng, int(np.prod(inner)), colours, beta)
    for row, each in enumerate(np.moveaxis(wanted.reshape(*inner, colours, colours), 2, 0)):
        left, bottom, right = links[:, :-1, row, 1], links[:, :-1, row, 0], links[:, 1:, row, 1]
        links[:, :-1, row + 1, 0] = dagger(each @ left) @ bottom @ right
    return links


def small_torus_draws(
    rng: np.random.Generator, count: int, shape: Sequence[int], colours: int, beta: float
) -> np.ndarray:
    """Those of the open plane, kept by the plaquettes that close it. Only for a small beta."""
    found: list[np.ndarray] = []
    while sum(map(len, found)) < count:
        links = open_plane_draws(rng, 4 * count, shape, colours, beta)
        closing = ~_present(shape, (False, False), 0, 1)
        action = beta * (1 - trace(plaquettes(links, 0, 1)).real)[:, closing].sum(axis=1)
        found.append(links[rng.exponential(size=len(links)) > action])
    return np.concatenate(found)[:count]
