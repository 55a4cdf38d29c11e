"""Evaluations, as the table that a regression is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from certmc.surrogates.posteriors.frozen import Frame, quadratic_terms

_CELL, _MOST_POINTS, _MOST_OUTPUTS = 0.5, 1800, 24
DEEPEST = 4.0  # in units of `bulk_depth`
_TAIL_FREEDOMS = 1, 2, 3, 5, 8, 15, 30


def bulk_depth(dimension: int) -> float:
    """How far below its mode a Gaussian holds all but a thousandth of its mass."""
    from scipy.special import chdtri

    return float(chdtri(dimension, 1e-3)) / 2


@dataclass(frozen=True)
class Table:
    frame: Frame
    whitened: np.ndarray
    targets: np.ndarray  # (point, output)
    depths: np.ndarray  # below the highest point, in units of `bulk_depth`
    gains: np.ndarray  # by which each target magnifies an error in the log density
    trend: np.ndarray  # the first output's quadratic, before any evaluation
    top: float = 0.0
    softness: float = 0.0

    @property
    def reach(self) -> float:
        """A little past the farthest point that is high; but far past it for a heavy tail."""
        radii = np.linalg.norm(self.whitened[self.depths < 2], axis=1)
        bulk = np.sqrt(2 * bulk_depth(len(self.frame.centre)))
        return float((100 if self.softness else 1.3) * radii.max(initial=bulk))

    def some(self, chosen: np.ndarray | slice) -> "Table":
        names = "whitened", "targets", "depths", "gains"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})


def worth_fitting(frame: Frame, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The indices of distinct points that are not too deep to matter."""
    latest = np.flatnonzero(heights > heights.max() - DEEPEST * bulk_depth(points.shape[1]))[::-1]
    cell = _CELL * min(1.0, points.shape[1] ** 2 / 32)
    cells = np.rint(Frame(points[heights.argmax()], cell * frame.factor).whiten(points[latest]))
    return latest[np.sort(np.unique(cells, axis=0, return_index=True)[1])][:_MOST_POINTS]


def density_table(
    frame: Frame, points: np.ndarray, heights: np.ndarray, softness: float | None = None
) -> Table:
    """For the log density itself, stretched so that heavy tails become a quadratic."""
    size, whitened, top = points.shape[1], frame.whiten(points), float(heights.max())
    bulk = bulk_depth(size)
    drops, terms = np.minimum(top - heights, DEEPEST * bulk), quadratic_terms(whitened)

    def stretched(softness: float) -> tuple[np.ndarray, np.ndarray]:
        gains = np.exp(softness * drops)
        return (1 - gains) / softness if softness else -drops, gains

    def misfit(softness: float) -> float:
        targets, gains = stretched(softness)
        weights = (1 / (gains * np.sqrt(1 + (drops / bulk) ** 4)))[:, None]
        fitted = terms @ np.linalg.lstsq(terms * weights, targets * weights[:, 0])[0]
        if softness:
            fitted = np.maximum(fitted, 0) - np.log1p(-softness * np.minimum(fitted, 0)) / softness
        return float(np.mean(np.abs(fitted + drops) / (1 + (drops / bulk) ** 2)))

    if softness is None and len(points) > 1.5 * terms.shape[1]:
        misfits = {2 / (size + each): misfit(2 / (size + each)) for each in _TAIL_FREEDOMS}
        misfits[0.0] = 0.25 * misfit(0.0)  # only a clear gain is worth the distortion
        softness = min(misfits, key=misfits.__getitem__)
    targets, gains = stretched(softness := softness or 0.0)
    trend = np.diag([0.0] + [-0.5] * size)[np.tril_indices(size + 1)]
    return Table(frame, whitened, targets[:, None], drops / bulk, gains, trend, top, softness)


def values_table(
    frame: Frame, points: np.ndarray, heights: np.ndarray, values: np.ndarray
) -> Table:
    """For other functions of the points, one to a column."""
    depths = np.minimum((heights.max() - heights) / bulk_depth(points.shape[1]), DEEPEST)
    trend = 0 * quadratic_terms(points[:1])[0]
    return Table(frame, frame.whiten(points), values, depths, np.ones(len(points)), trend)


def emulator_table(
    frame: Frame, points: np.ndarray, heights: np.ndarray, misfits: np.ndarray
) -> Table:
    """For a forward model's leading components, and first for all that they leave out."""
    near = misfits[heights > heights.max() - bulk_depth(points.shape[1])]
    components = np.linalg.svd(near - near.mean(axis=0), full_matrices=False)[2][:_MOST_OUTPUTS]
    leading = misfits @ components.T
    rest = heights - heights.max() + (leading**2).sum(axis=1) / 2
    table = values_table(frame, points, heights, np.column_stack([rest, leading]))
    return replace(table, top=float(heights.max()))
