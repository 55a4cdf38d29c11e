"""The bootstrap and the jackknife, over blocks of draws or over disorder samples.

A *resampled* array has the value from all the data in row 0, and one replicate in each further row.
Any function of such arrays, applied row by row, carries its errors and correlations with it.
"""

from collections.abc import Callable, Iterable

import numpy as np

REPLICATES = 400
_BLOCK_TIMES = 32  # a block's length in tau_int; the variance is low by about the inverse of this
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 64


def block_count(draws: int, tau_int: float) -> int:
    """How many nearly independent blocks to cut `draws` into, counting all chains' draws."""
    fitting = int(draws / (_BLOCK_TIMES * max(tau_int, 0.5)))
    return min(draws, max(_FEWEST_BLOCKS, min(fitting, _MOST_BLOCKS)))


def block_edges(draws: int, blocks: int) -> np.ndarray:
    return np.arange(blocks + 1) * draws // blocks


def block_means(series: np.ndarray, blocks: int) -> np.ndarray:
    """Of a (chain, draw) series, scaled so that their plain mean is that of the series."""
    sums = np.add.reduceat(series.ravel(), block_edges(series.size, blocks)[:-1])
    mean = sums.sum() / series.size
    lengths = np.diff(block_edges(series.size, blocks))
    return np.asarray(mean + (sums - mean * lengths) * blocks / series.size)


def bootstrap_weights(count: int, seed: int) -> np.ndarray:
    """The resampled weights of `count` items, of mean 1 in each row."""
    # Drawing one item too few makes the variance of a mean unbiased (Rao and Wu, 1988).
    drawn = max(count - 1, 1)
    picks = np.random.default_rng(seed).multinomial(drawn, np.full(count, 1 / count), REPLICATES)
    return np.vstack([np.ones(count), picks * count / drawn])


def standard_error(resampled: np.ndarray) -> np.ndarray:
    return np.asarray(resampled[1:].std(axis=0, ddof=1))


def rowwise(function: Callable[..., float], columns: Iterable[np.ndarray]) -> np.ndarray:
    """`function` of each row of numbers. It need not accept arrays."""
    with np.errstate(all="ignore"):
        return np.array([function(*row) for row in zip(*columns, strict=True)], float)


def jackknife(function: Callable[..., float], parts: list[np.ndarray]) -> tuple[float, float]:
    """A function of the means of independent items, less its leading bias; and its error."""
    count = len(parts[0])
    means = [
        np.append(each.mean(), (each.sum() - each) / (count - 1) if count > 1 else each)
        for each in parts
    ]
    values = rowwise(function, means)
    with np.errstate(invalid="ignore"):
        bias = (count - 1) * (values[1:] - values[0]).mean()
        return float(values[0] - bias), float(np.sqrt((count - 1) * values[1:].var()))
