"""Ratios of polynomials in Q^2. Each is the action of one pseudofermion.

The integral of exp(-phi^+ r(Q^2) phi) is 1 / det r(Q^2). So 1 / x stands for two flavours, a chain
of (x + b) / (x + a) splits that up as Hasenbusch did, and x^(-1/2) stands for one flavour.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from certmc.spec import Real, Spec

_GRID = 4097


class Ratio(Spec):
    """scale prod (x + zeros) / prod (x + poles), with as many zeros as poles, or with one pole."""

    scale: Real = 1.0
    zeros: tuple[Real, ...] = ()
    poles: tuple[Real, ...]  # ascending, as are the zeros

    def __call__(self, x: np.ndarray) -> np.ndarray:
        above, below = (np.add.outer(x, each) for each in (self.zeros or [1.0], self.poles))
        return np.asarray(self.scale * (above / below if self.zeros else 1 / below).prod(axis=-1))

    def fractions(self) -> tuple[float, np.ndarray]:
        """The ratio is the first, plus the sum of the second over x + poles."""
        if not self.zeros:
            return 0.0, np.array([self.scale])
        return self.scale, self.scale * _residues(self.zeros, self.poles)

    def root(self) -> np.ndarray:
        """Rows (a, b), first for eta and then for each (Q^2 + zero)^-1 eta.

        Sum (a + i b Q) times each. That is C eta, where C^+ C is exactly 1 / r.
        """
        poles, zeros = np.sqrt(self.poles), np.sqrt(self.zeros)
        if not self.zeros:
            return np.asarray(np.array([[-poles[0], 1.0]]) / math.sqrt(self.scale))
        residues = _residues(poles, zeros)  # of prod (Q + i pole) / (Q + i zero), over i
        rows = np.vstack([[1.0, 0.0], np.column_stack([residues * zeros, residues])])
        return np.asarray(rows / math.sqrt(self.scale))

    def error(self, interval: Sequence[float]) -> float:
        """The largest relative one as x^(-1/2). Zolotarev's reaches it at both ends."""
        x = np.geomspace(interval[0], interval[1], _GRID)
        return float(np.abs(np.sqrt(x) * self(x) - 1).max())


def _residues(
    zeros: Sequence[float] | np.ndarray, poles: Sequence[float] | np.ndarray
) -> np.ndarray:
    gaps = np.subtract.outer(poles, poles) + np.eye(len(poles))
    return np.asarray((np.subtract.outer(zeros, poles) / gaps).prod(axis=0))


def pair(masses: Sequence[float]) -> list[Ratio]:
    """Two flavours, split at these twisted masses. The lightest part comes first."""
    shifts = [0.0, *(each * each for each in masses)]
    ratios = (Ratio(zeros=(b,), poles=(a,)) for a, b in itertools.pairwise(shifts))
    return [*ratios, Ratio(poles=(shifts[-1],))]


def zolotarev(interval: Sequence[float], degree: int) -> Ratio:
    """The ratio that is nearest to x^(-1/2) on the interval, in the largest relative error."""
    from scipy.special import ellipj, ellipkm1

    low, high = interval
    arguments = ellipkm1(low / high) * np.arange(1, degree + 1) / (2 * degree + 1)
    sine, cosine, _, _ = ellipj(arguments, 1 - low / high)
    # The rest follow by reflection, which spares the small cosines' rounding errors.
    roots = np.concatenate([low * (sine / cosine) ** 2, (high * (cosine / sine) ** 2)[::-1]])
    unscaled = Ratio(zeros=roots[1::2].tolist(), poles=roots[::2].tolist())
    ends = np.sqrt(interval) * unscaled(np.array(interval))
    return unscaled.replace(scale=2 / ends.sum())
