"""Frames and mixtures, fitted to samples."""

from collections.abc import Sequence

import numpy as np

from certmc.models.posteriors.limits import MOST_COMPONENTS
from certmc.surrogates.posteriors.frozen import Frame, Mixture

_BULK_FREEDOMS, _BROAD_WEIGHT, _BROAD_SCALE = 16, 0.12, 1.3
_ANCHOR_WEIGHT, _ITERATIONS, _SAMPLES_A_PARAMETER = 0.2, 12, 5
_STARVED, _RENEWED = 0.002, 2
MOST_MODES = 4


def frame_of(points: np.ndarray, prior: Frame, trust: float = 1.0) -> Frame:
    """The points' mean and covariance, trusted so far against the prior's.

    The factor is the scales times the symmetric root of the correlations, which keeps z as close
    to the user's axes as can be.
    """
    whitened = prior.whiten(points)
    mean = whitened.mean(axis=0)
    spread = (whitened - mean).T @ (whitened - mean) / len(points)
    root = prior.factor @ np.linalg.cholesky(trust * spread + (1.0001 - trust) * np.eye(len(mean)))
    scales = np.linalg.norm(root, axis=1, keepdims=True)
    axes, lengths, _ = np.linalg.svd(root / scales)
    return Frame(prior.colour(trust * mean), scales * (axes * lengths) @ axes.T)


def mixture_of(
    frame: Frame,
    points: np.ndarray | None = None,
    anchors: Sequence[Frame] = (),
    heavy: bool = False,
    earlier: Mixture | None = None,
) -> Mixture:
    """Components for the points, or else for the frame; one for each anchor; and a broad one.

    The first points should be those that `earlier` covers worst, as new components start there.
    """
    size = len(frame.centre)
    parts = [(1.0, frame.centre, frame.factor)] * (not anchors)
    if points is not None:
        affordable = len(points) // (_SAMPLES_A_PARAMETER * (size + 1) * (size + 2) // 2)
        count = int(np.clip(affordable, 1, MOST_COMPONENTS - 1 - len(anchors)))
        whitened = frame.whiten(points)
        means, roots = whitened[:count].copy(), np.tile(0.7 * np.eye(size), (count, 1, 1))
        if earlier:
            old = len(earlier.weights) - 1 - len(anchors)
            centres = frame.whiten(earlier.means[:old])
            gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
            # The loneliest stay, since those in a crowd can stand in for each other.
            loneliness = np.tril(gaps, -1) + np.triu(np.full((old, old), np.inf))
            order = np.argsort(-loneliness.min(axis=1, initial=np.inf))
            kept = order[earlier.weights[order] > _STARVED][: max(count - _RENEWED, 1)]
            first = count - len(kept)
            means[first:] = centres[kept]
            for place, each in enumerate(kept, first):
                roots[place] = _triangular(frame.inverse() @ earlier.factors[each])
        fitted = _fitted(whitened, means, roots)
        parts = [(weight, frame.colour(mean), frame.factor @ root) for weight, mean, root in fitted]
    parts += [(_ANCHOR_WEIGHT / len(anchors), each.centre, each.factor) for each in anchors]
    weights, centres, factors = zip(*parts, strict=True)
    return Mixture(
        np.append((1 - _BROAD_WEIGHT) * np.array(weights) / sum(weights), _BROAD_WEIGHT),
        np.array([*centres, frame.centre]),
        np.array(list(map(_triangular, [*factors, _BROAD_SCALE * frame.factor]))),
        np.array([_BULK_FREEDOMS] * len(parts) + [1 if heavy else 3], float),
    )


def _triangular(factor: np.ndarray) -> np.ndarray:
    """The Cholesky factor of factor @ factor.T, without squaring its condition number."""
    lower = np.transpose(np.linalg.qr(factor.T, mode="r"))
    return np.asarray(lower * np.sign(np.diag(lower)))


def _fitted(
    points: np.ndarray, means: np.ndarray, roots: np.ndarray
) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Expectation-maximisation for Student components."""
    count, size = means.shape
    weights = np.full(count, 1 / count)
    for _ in range(_ITERATIONS if count > 1 else 3):
        gaps = points - means[:, None]
        radii = ((gaps @ np.linalg.inv(roots).mT) ** 2).sum(axis=2)
        logs = (np.log(weights) - np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1))[:, None]
        logs = logs - (_BULK_FREEDOMS + size) / 2 * np.log1p(radii / _BULK_FREEDOMS)
        shares = np.exp(logs - logs.max(axis=0))
        shares /= shares.sum(axis=0)
        pulls = shares * (_BULK_FREEDOMS + size) / (_BULK_FREEDOMS + radii)
        masses = shares.sum(axis=1) + size
        weights, means = masses / masses.sum(), pulls @ points / (pulls.sum(axis=1)[:, None] + 1e-9)
        gaps = points - means[:, None]
        spreads = (gaps * pulls[..., None]).mT @ gaps
        # A component with few points borrows the others' shape, and does not collapse on them.
        spreads += size * (spreads.sum(axis=0) / len(points) + 1e-4 * np.eye(size))
        roots = np.linalg.cholesky(spreads / masses[:, None, None])
    return list(zip(weights, means, roots, strict=True))
