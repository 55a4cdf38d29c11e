"""A torus as tiles of up to eight sites, each tile of one parity.

A tile is a coset of a group of translations. So its neighbour along any axis is one whole tile,
with the lanes in another order, even where a side is twice an odd number.
"""

import functools
import itertools
import math

import numpy as np

from certmc.compute.lanes import WIDTH


class Cosets:
    """With every side even, the even sites' tiles come first, and the odd ones' follow."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.halves = shape, 1 if any(side % 2 for side in shape) else 2
        translations = _translations(shape, self.halves)
        self.lanes = len(translations)
        every = np.arange(math.prod(shape))
        cosets = np.column_stack([self.moved(every, each) for each in translations])
        cosets = cosets[cosets.min(axis=1) == every]
        parities = np.sum(np.unravel_index(cosets[:, 0], shape), axis=0) % self.halves
        self.sites = cosets[np.argsort(parities, kind="stable")]  # by tile and busy lane
        self.tiles = len(self.sites) // self.halves  # in each half
        self._places = np.argsort(self.sites, axis=None)
        # For each lane, the order of the lanes that starts with it. Idle lanes stay.
        self.orders = np.tile(np.arange(WIDTH), (WIDTH, 1))
        for lane, each in enumerate(translations):
            self.orders[lane, : self.lanes] = self._places[self.moved(self.sites[0], each)]

    def moved(self, sites: np.ndarray, displacement: np.ndarray) -> np.ndarray:
        coordinates = np.array(np.unravel_index(sites, self.shape)).T + displacement
        return np.asarray(np.ravel_multi_index(tuple(coordinates.T), self.shape, mode="wrap"))

    def neighbours(self, displacement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each tile: the tile that holds its sites' neighbours, and their row of `orders`."""
        places = self._places[self.moved(self.sites[:, 0], displacement)]
        return places // self.lanes, places % self.lanes


cosets_of = functools.lru_cache(maxsize=8)(Cosets)


def _translations(shape: tuple[int, ...], halves: int) -> np.ndarray:
    """The largest group that fits the lanes, and keeps to a half. Zero comes first.

    Short orders and the last axes are preferred, which keeps neighbouring tiles close in memory.
    """
    size = max(each for each in range(1, WIDTH + 1) if math.prod(shape) // halves % each == 0)
    steps = itertools.product(*(range(0, side, side // math.gcd(side, size)) for side in shape))
    candidates = np.array([each for each in steps if sum(each) % halves == 0])
    orders = np.lcm.reduce(shape // np.gcd(candidates, shape), axis=1)
    group = candidates[:1]
    for step in candidates[np.argsort(orders, kind="stable")]:
        sums = group[:, None] + np.outer(np.arange(size), step)
        grown = np.unique(sums.reshape(-1, len(shape)) % shape, axis=0)
        group = group if size % len(grown) else grown
        if len(group) == size:
            break
    return group
