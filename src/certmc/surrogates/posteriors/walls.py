"""Half-spaces in which a function has only ever failed, so that few proposals are spent there."""

import numpy as np

from certmc.surrogates.posteriors.frozen import Frame

_FEWEST_FAILURES, _MOST_WALLS, _NEWTON_STEPS = 4, 32, 12


def walls_of(frame: Frame, finite: np.ndarray, failed: np.ndarray) -> np.ndarray | None:
    """Greedily, along the axes or a fitted direction. Each stands at its nearest failure."""
    walls: list[np.ndarray] = []
    axes = np.eye(finite.shape[1])
    while len(failed) >= _FEWEST_FAILURES and len(walls) < _MOST_WALLS:
        slanted = _separating(frame.whiten(finite), frame.whiten(failed)) @ frame.inverse()
        normals = np.vstack([axes, -axes, slanted])
        along = failed @ normals.T
        beyond = along > (finite @ normals.T).max(axis=0)
        counts = beyond.sum(axis=0) * np.append(np.ones(2 * len(axes)), 0.6)
        best = int(counts.argmax())
        if counts[best] < _FEWEST_FAILURES:
            break
        walls.append(np.append(normals[best], along[beyond[:, best], best].min()))
        failed = failed[~beyond[:, best]]
    return np.array(walls) if walls else None


def _separating(finite: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """A direction from the one to the other, by logistic regression."""
    points = np.vstack([finite, failed]).clip(-10, 10)
    design = np.column_stack([np.ones(len(points)), points])
    labels, weights = np.arange(len(points)) >= len(finite), np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh(design @ weights / 2)) / 2
        curvature = design.T * (chances * (1 - chances)) @ design + 0.01 * np.eye(len(weights))
        weights += np.linalg.solve(curvature, design.T @ (labels - chances) - 0.01 * weights)
    return weights[1:]
