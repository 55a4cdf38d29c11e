"""Whether chains agree with each other, and with their own later draws."""

import numpy as np

from certmc.analysis.gamma import Spread

_RANKED = 1 << 13  # draws of a chain that are ranked; longer chains are thinned
_FALSE_ALARM = 1e-4
_DRIFT_SIGMAS = 5.0
_ROUNDING, _FINEST = 1e-13, 1e-10  # of a series of order 1, and of its range


def rank_r_hats(series: np.ndarray) -> tuple[float, float]:
    """Rank-normalised split R-hat (Vehtari et al., 2021) of the draws, and of their spread."""
    step = -(-series.shape[1] // _RANKED) | 1  # odd, so as not to lock on to an alternation
    thinned = series[:, ::step]
    half = thinned.shape[1] // 2
    split = _tied(np.concatenate([thinned[:, :half], thinned[:, -half:]]))
    return _r_hat(split), _r_hat(np.abs(split - np.median(split)))


def _tied(series: np.ndarray) -> np.ndarray:
    """States that a symmetry joins may differ by rounding, and a chain may keep to one of them."""
    values, places = np.unique(series, return_inverse=True)
    apart = np.append(True, np.diff(values) > min(_ROUNDING, _FINEST * np.ptp(values)))
    return np.asarray(values[apart][apart.cumsum() - 1][places])


def _r_hat(split: np.ndarray) -> float:
    from scipy.special import ndtri

    _, places, ties = np.unique(split, return_inverse=True, return_counts=True)
    if len(ties) == 1:
        return 1.0
    scores = ndtri((ties.cumsum() - (ties - 1) / 2 - 3 / 8) / (split.size + 1 / 4))[places]
    within, between = scores.var(axis=1, ddof=1).mean(), scores.mean(axis=1).var(ddof=1)
    return float(np.sqrt(1 - 1 / split.shape[1] + between / within)) if within > 1e-20 else np.inf


def r_hat_limit(chains: int, independent_samples: float) -> float:
    """1.01, or up to 1.1 where so few samples would often exceed that by chance."""
    from scipy.special import chdtri

    freedom = 2 * chains - 1
    chance = chains / independent_samples * chdtri(freedom, _FALSE_ALARM) / freedom
    return 1 + float(np.clip(chance, 0.01, 0.1))


def drifts(series: np.ndarray, late: Spread) -> bool:
    """Whether early draws differ from the later half, clearly and by enough to move the mean."""
    chains, draws = series.shape
    half = draws // 2
    settled, error = series[:, -half:].mean(), np.sqrt(late.long_run / series.size)
    for early in (draws // share for share in (2, 8, 32, 128, 1024) if draws >= share):
        gap = abs(series[:, :early].mean() - settled)
        noise = np.sqrt(max(late.long_run, late.variance / early) / chains * (1 / early + 1 / half))
        if gap > _DRIFT_SIGMAS * noise and gap * early / draws > error / 2:
            return True
    return False
