"""Exact draws of a few vector spins, by rejection.

The strongest terms that form no loop are drawn outright, as an isotropic tree whose root is the
field. All that the tree leaves out is then accepted or rejected.
"""

from typing import NamedTuple

import numpy as np

from certmc.exact.vectors import bonds
from certmc.exact.weights import declared_energies
from certmc.models.vector import Vector

_LARGEST_ROUND = 1 << 15


class _Branch(NamedTuple):
    site: int
    parent: int  # the number of sites, for the field's direction
    coupling: float


class ExactDraws:
    def __init__(self, model: Vector) -> None:
        self._model, root = model, model.site_count
        pairs, strengths = bonds(model)
        exchange = np.zeros((root + 1, root + 1))
        np.add.at(exchange, tuple(pairs.T), strengths)
        exchange += exchange.T
        # No component may be bound more tightly in the tree than it is in the model.
        weakest = float(np.clip(model.anisotropy, 0.0, 1.0))
        links = exchange * weakest
        links[root, :root] = links[:root, root] = model.field
        self._tree, placed = [], [root]
        while len(placed) <= root:
            free = [site for site in range(root) if site not in placed]
            choices = (_Branch(site, at, links[site, at]) for site in free for at in placed)
            self._tree.append(max(choices, key=lambda branch: abs(branch.coupling)))
            placed.append(self._tree[-1].site)
        inside = np.zeros_like(links)
        for site, parent, coupling in self._tree:
            inside[site, parent] = inside[parent, site] = coupling
        planar, axial = (exchange * each - inside for each in (1.0, model.anisotropy))
        # The most that the terms outside the tree can add to -H.
        self._ceiling = (
            np.maximum(np.abs(planar), np.abs(axial))[:root, :root].sum() / 2
            + np.abs(links - inside)[root].sum()
            + root * max(model.single_ion, 0.0)
        )

    def acceptance(self, rng: np.random.Generator, trials: int = 1000) -> float:
        """An estimate of the share of proposals that are kept."""
        return float(self._propose(rng, trials)[1].mean())

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Independent rows of values."""
        kept, missing, size = [], count, min(count, _LARGEST_ROUND)
        while missing > 0:
            states, chances = self._propose(rng, size)
            kept.append(states[rng.random(size) < chances])
            missing -= len(kept[-1])
            size = int(min(1.05 * missing / max(chances.mean(), 1e-9) + 64, _LARGEST_ROUND))
        return np.concatenate(kept)[:count]

    def _propose(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        model, beta = self._model, self._model.inverse_temperature
        spins, followed = np.zeros((model.site_count + 1, model.components, count)), np.zeros(count)
        spins[-1, -1] = 1.0
        for site, parent, coupling in self._tree:
            axis = spins[parent] * (-1.0 if coupling < 0 else 1.0)
            across = rng.standard_normal(axis.shape)
            for _ in range(2):  # the second pass removes what rounding left of the axis
                across -= (across * axis).sum(axis=0) * axis
            drop = _drops(rng, model.components, abs(beta * coupling), count)
            across *= np.sqrt(drop * (2 - drop) / (across * across).sum(axis=0))
            spins[site] = (1 - drop) * axis + across
            followed += abs(coupling) * (1 - drop)
        states = spins[:-1].reshape(-1, count).T
        return states, np.exp(beta * (-declared_energies(model, states) - followed - self._ceiling))


def _drops(rng: np.random.Generator, components: int, stiffness: float, count: int) -> np.ndarray:
    """Draws of 1 - cos under the weight exp(stiffness cos), after Ulrich (1984) and Wood (1994)."""
    freedom = components - 1
    b = freedom / (2 * stiffness + np.hypot(2 * stiffness, freedom))
    mode = 2 * b / (1 + b)
    kept, missing = [], count
    while missing > 0:
        size = missing + missing // 3 + 16
        if components > 3:
            z = rng.beta(freedom / 2, freedom / 2, size)
        else:  # the same law, drawn faster
            z = rng.random(size) if components == 3 else np.sin(np.pi / 2 * rng.random(size)) ** 2
        drop = 2 * b * z / (1 - z + b * z)
        envelope = (mode + drop - mode * drop) / (mode * (2 - mode))
        log_chance = stiffness * (mode - drop) + freedom * np.log(envelope)
        kept.append(drop[rng.standard_exponential(size) > -log_chance])
        missing -= len(kept[-1])
    return np.concatenate(kept)[:count]
