"""The plain loop that self-learning is measured against: table-driven Metropolis, site by site."""

import numpy as np
from numba import njit


@njit
def plaquette_metropolis(
    spins: np.ndarray, beta: float, plaquette: float, draws: int, thin: int, seed: int
) -> np.ndarray:
    """|m| after every `thin` sweeps."""
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    side = len(spins)
    sums = np.arange(-4, 5)
    table = 2.0**53 * np.exp(-2 * beta * (sums.reshape(9, 1) + plaquette * sums.reshape(1, 9)))
    after, before = np.roll(np.arange(side), -1), np.roll(np.arange(side), 1)
    series = np.empty(draws)
    for draw in range(draws):
        for _ in range(thin):
            for row in range(side):
                above, here, below = spins[before[row]], spins[row], spins[after[row]]
                for column in range(side):
                    left, right = before[column], after[column]
                    north, south = above[column], below[column]
                    west, east = here[left], here[right]
                    squares = north * (west * above[left] + east * above[right])
                    squares += south * (west * below[left] + east * below[right])
                    own = here[column]
                    chance = table[own * (north + south + west + east) + 4, own * squares + 4]
                    state ^= state << np.uint64(13)  # xorshift, so that the generator costs little
                    state ^= state >> np.uint64(7)
                    state ^= state << np.uint64(17)
                    if np.int64(state >> np.uint64(11)) < chance:
                        here[column] = -own
        series[draw] = abs(spins.mean())
    return series
