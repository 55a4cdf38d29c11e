"""Exact draws of a few unit vectors under any smooth energy, by rejection from uniform ones."""

import numpy as np

from certmc.exact.weights import energies
from certmc.models.spheres import SphereModel

_MARGIN = 0.1  # of the envelope over the largest log weight seen


def _uniform(model: SphereModel, rng: np.random.Generator, count: int) -> np.ndarray:
    spins = rng.standard_normal((count, model.site_count, model.embedding_size))
    return np.asarray(spins / np.linalg.norm(spins, axis=2, keepdims=True)).reshape(count, -1)


def _log_weights(model: SphereModel, states: np.ndarray) -> np.ndarray:
    return np.asarray(-model.inverse_temperature * energies(model, states))


def _ceiling(model: SphereModel, log_weights: np.ndarray) -> float:
    """No bound is known in advance, so it lies above aligned spins and above every proposal."""
    aligned = _log_weights(model, model.start("cold", 0, 0)[None])[0]
    return float(max(aligned, log_weights.max())) + _MARGIN


def acceptance(model: SphereModel, rng: np.random.Generator, trials: int = 500) -> float:
    """An estimate of the share of proposals that are kept."""
    log_weights = _log_weights(model, _uniform(model, rng, trials))
    return float(np.exp(log_weights - _ceiling(model, log_weights)).mean())


def draw(model: SphereModel, rng: np.random.Generator, count: int) -> np.ndarray:
    """Independent rows of values."""
    states, log_weights, bars = _uniform(model, rng, count), np.empty(0), np.empty(0)
    while True:
        log_weights = np.append(log_weights, _log_weights(model, states[len(bars) :]))
        bars = np.append(bars, rng.standard_exponential(len(states) - len(bars)))
        kept = states[_ceiling(model, log_weights) - log_weights < bars]
        if len(kept) >= count:
            return np.asarray(kept[:count])
        more = int(1.05 * len(states) * (count - len(kept)) / (len(kept) + 1)) + 64
        states = np.concatenate([states, _uniform(model, rng, more)])
