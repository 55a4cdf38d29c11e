"""Stored configurations, read as they are needed."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from certmc.ensemble.store import Store
from certmc.models.base import Target

_BATCH_SITES = 1 << 22


class Configurations:
    """A sequence of arrays shaped like the lattice: all of chain 0's, then chain 1's, and so on.

    `[chain, k]` is that chain's k-th, and `draws[k]` its index in a history.
    """

    def __init__(
        self, store: Store, model: Target, chains: int, save_every: int, place: tuple[int, ...]
    ) -> None:
        self._place = place  # among the replicas of a ladder
        self._store, self._model, self.chains = store, model, chains
        self._bounds = [0, *itertools.accumulate(each["configurations"] for each in store.segments)]
        self.draws = np.arange(1, self._bounds[-1] + 1) * save_every - 1

    def __len__(self) -> int:
        return self.chains * len(self.draws)

    def __getitem__(self, index: int | slice | tuple[int, Any]) -> np.ndarray:
        if isinstance(index, slice):
            return np.array([self[each] for each in range(len(self))[index]])
        if isinstance(index, tuple) and isinstance(index[1], slice):
            return np.array([self[index[0], each] for each in range(len(self.draws))[index[1]]])
        if isinstance(index, tuple):
            chain, number = range(self.chains)[index[0]], range(len(self.draws))[index[1]]
        else:
            position = range(len(self))[index]
            chain, number = divmod(position, len(self.draws))
        segment = bisect.bisect_right(self._bounds, number) - 1
        first = number - self._bounds[segment]
        return np.asarray(self._read(segment, chain, slice(first, first + 1))[0])

    def __iter__(self) -> Iterator[np.ndarray]:
        batch = max(1, _BATCH_SITES // self._model.site_count)
        for chain in range(self.chains):
            for segment, count in enumerate(np.diff(self._bounds).tolist()):
                for first in range(0, count, batch):
                    yield from self._read(segment, chain, slice(first, first + batch))

    def _read(self, segment: int, chain: int, span: slice) -> np.ndarray:
        with self._store.opened(segment) as arrays:
            stored = np.array(arrays["configurations"][(chain, span, *self._place)])
        return self._model.configuration(self._model.expand(stored))
