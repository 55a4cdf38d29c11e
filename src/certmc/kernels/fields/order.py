"""The order of a sweep over a field, and how threads share it without changing its result."""

import itertools
from typing import NamedTuple

import numpy as np

from certmc.compute.lanes import WIDTH
from certmc.models.fields.base import FieldModel

_THICK = 128  # items in a slice, from which it pays to visit slices out of turn


class Shares(NamedTuple):
    visits: np.ndarray  # rows: a slice's first item, and its end
    bounds: np.ndarray  # of the shares, among the visits
    stages: list[tuple[int, int]]  # ranges of shares that may run at once


class Order(NamedTuple):
    """Variables by slices across the first axis, so that a sweep stays within the cache.

    The slices of one stage are not adjacent, and so may be updated at once. Within a slice the
    order is by row, direction and colour.
    """

    items: np.ndarray  # rows: tile, variable, lanes
    bounds: np.ndarray  # of the slices, among the items
    stages: list[tuple[int, int]]  # ranges of slices
    places: np.ndarray  # of the slices, along the axis
    adjacent: np.ndarray  # rows: two slices, the earlier one first

    @classmethod
    def of(cls, model: FieldModel, free: np.ndarray | None = None) -> "Order":
        """`free` says, by site and then by variable, what is updated. By default, all is."""
        tiling, count = model.tiling, model.site_shape[0]
        free = np.ones((*tiling.shape, count), bool) if free is None else free
        masks = np.column_stack([tiling.lanes_of(free[..., each]) for each in range(count)])
        tiles, variables = np.nonzero(masks)
        area = tiling.tiles // tiling.block[0]
        slices = tiles // area
        stages, rows = tiling.colouring(1)[slices], np.maximum(tiles // tiling.block[-1], slices)
        order = np.lexsort((tiling.colours[tiles], variables, rows, stages))
        items = np.column_stack([tiles, variables, masks[tiles, variables]])[order]
        bounds = _runs(slices[order])
        ends = _runs(stages[order][bounds[:-1]]).tolist()
        places, numbers = slices[order][bounds[:-1]], np.full(tiling.block[0], -1)
        numbers[places] = np.arange(len(places))
        line = numbers[tiling.places.reshape(tiling.shape[0], -1)[:, 0] // WIDTH // area]
        pairs = np.sort(np.column_stack([line, np.roll(line, 1)])[not tiling.wraps[0] :])
        adjacent = pairs[pairs[:, 0] >= 0]
        return cls(items.astype(np.int32), bounds, list(itertools.pairwise(ends)), places, adjacent)

    def reversed(self) -> "Order":
        last = len(self.bounds) - 1
        stages = [(last - end, last - first) for first, end in self.stages[::-1]]
        items, bounds = self.items[::-1].copy(), len(self.items) - self.bounds[::-1]
        return Order(items, bounds, stages, self.places[::-1], last - 1 - self.adjacent[:, ::-1])

    def shares(self, threads: int) -> Shares:
        """A slice need only wait for its neighbours, so each thread can pass over its part once.

        The slices that wait for another thread's are left to later stages.
        """
        count, (earlier, later) = len(self.places), self.adjacent.T
        thick = len(self.items) >= _THICK * count
        owners = self.places * threads // (self.places.max() + 1) if thick else np.arange(count)
        ready, late = self.places.copy(), np.zeros(count, bool)
        for _ in self.stages:
            np.maximum.at(ready, later, ready[earlier])
            late[later[late[earlier] | (owners[earlier] != owners[later])]] = True
        stage = np.arange(len(self.stages)).repeat([end - first for first, end in self.stages])
        share = np.where(late, owners.max() + 1 + np.arange(count), owners)
        visits = np.lexsort((ready, share))
        bounds = _runs(share[visits])
        ends = _runs((stage * late)[visits][bounds[:-1]]).tolist()
        spans = np.column_stack([self.bounds[visits], self.bounds[visits + 1]])
        return Shares(spans, bounds, list(itertools.pairwise(ends)))

    @property
    def variables(self) -> int:
        return int(np.bitwise_count(self.items[:, 2]).sum())


def _runs(labels: np.ndarray) -> np.ndarray:
    """The bounds of the runs of equal labels."""
    return np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
