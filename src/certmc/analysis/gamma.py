"""The Gamma method (Wolff, 2004), pooled over chains, with a window that is harder to fool.

Autocorrelations are taken about the mean of all chains, so chains that disagree lengthen the tail.
"""

from typing import NamedTuple

import numpy as np

_LONGEST = 1 << 17  # longer chains are first averaged in bins, which keeps the variance of the mean
_WINDOW_FACTOR = 2.0  # Wolff's S
_SIGNIFICANT, _WORTH_FOLLOWING = 3.5, 0.25  # standard deviations


class Spread(NamedTuple):
    variance: float  # of one draw
    long_run: float  # the variance of the mean, times the number of draws
    memory: float  # the integrated time, in draws, without the help of anticorrelation

    @property
    def tau_int(self) -> float:
        return self.long_run / (2 * self.variance)


def spread(series: np.ndarray) -> Spread:
    """For a (chain, draw) array of at least four draws."""
    centred = series - series.mean()
    variance = float(np.mean(centred**2))
    chains, draws = series.shape
    width = -(-draws // _LONGEST)
    binned = centred[:, : draws // width * width].reshape(chains, -1, width).mean(axis=2)
    # Averaging neighbours keeps the sum of the autocovariances, and cancels their alternating part.
    smooth = (binned[:, 1:] + binned[:, :-1]) / 2
    gamma = _autocovariance(smooth - smooth.mean())
    if gamma[0] <= 0:
        return Spread(variance, 0.0, 0.5)
    taus = 0.5 + np.append(0.0, np.cumsum(gamma[1:])) / gamma[0]
    window = _window(taus, smooth.size)
    # The first factor undoes the bias from the estimated mean; the last term is the chains' ends.
    long_run = (1 + (2 * window + 1) / smooth.size) * 2 * taus[window] * gamma[0] * width
    memory = max(long_run / (2 * variance), taus[: window + 1].max() * gamma[0] * width / variance)
    return Spread(
        variance, max(0.0, float(long_run + variance / (2 * draws))), float(max(memory, 0.5))
    )


def _autocovariance(centred: np.ndarray) -> np.ndarray:
    chains, draws = centred.shape
    size, lags = 1 << (3 * draws // 2).bit_length(), np.arange(draws // 2 + 1)
    power = sum(np.abs(np.fft.rfft(chain, size)) ** 2 for chain in centred)
    return np.asarray(np.fft.irfft(power, size)[lags] / (chains * (draws - lags)))


def _window(taus: np.ndarray, count: int) -> int:
    """Wolff's window, pushed out while a later stretch of the sum is clearly more than noise."""
    last, lags = len(taus) - 1, np.arange(1, len(taus))
    peak = np.maximum.accumulate(taus)[1:].clip(0.5 + 1e-9)
    scale = _WINDOW_FACTOR / np.log((2 * peak + 1) / (2 * peak - 1))
    settled = np.exp(-lags / scale) < scale / np.sqrt(lags * count)
    window = int(lags[settled.argmax()]) if settled.any() else last

    def significance(reach: int) -> float:
        # Each lag beyond the window has a noise of 2 tau / sqrt(count), by Bartlett's formula.
        noise = 2 * peak[window - 1] * np.sqrt((reach - window) / count)
        return float((taus[reach] - taus[window]) / noise)

    reach = 2 * window
    while reach <= last:
        if significance(reach) > _SIGNIFICANT:
            window = reach
            # That was a slow mode, which has a tail of its own: follow it into the noise.
            while 2 * window <= last and significance(2 * window) > _WORTH_FOLLOWING:
                window *= 2
        reach = 2 * max(reach, window)
    return window
