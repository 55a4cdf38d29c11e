"""The tabulated heat bath on a regular lattice, which reads and writes 64 sites at a time.

A run's sites are cut into *pieces*, each within one window. The values are those of `Tabulated`.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import bit_count, offset, opaque, scratch
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer
from certmc.compute.windows import SPAN, add_bytes, clear_sums, gather_sums, scatter_bytes
from certmc.kernels.conditionals import Tabulated
from certmc.kernels.value_sweep import Batch
from certmc.models.local_sums import Order
from certmc.rng.categorical import Forest, descend

_ROOM = BLOCK + SPAN


class Windowed(NamedTuple):
    forest: Forest
    piece_bounds: Pointer  # by run
    starts: Pointer  # by piece: its window's first site
    masks: Pointer
    read_bounds: Pointer  # by piece
    read_masks: Pointer  # by read: the sites that have a neighbour at one index offset
    reads: Pointer  # rows: that offset, the neighbour's place in the pattern, and a root or 0

    @staticmethod
    def update(data: "Windowed", batch: Batch) -> int:
        sums, nodes = scratch(SPAN, np.int32), scratch(_ROOM, np.int32)
        first, end = data.piece_bounds[batch.run], data.piece_bounds[batch.run + 1]
        done = 0
        for piece in range(first, end):
            window = offset(batch.values, data.starts[piece])
            clear_sums(sums)
            read, last = data.read_bounds[piece], data.read_bounds[piece + 1]
            while read < last:
                row = offset(data.reads, 3 * read)
                add_bytes(sums, offset(window, row[0]), data.read_masks[read], row[1], row[2])
                read = opaque(read + 1)
            gather_sums(offset(nodes, done), sums, data.masks[piece])
            done += bit_count(data.masks[piece])
        descend(batch.source, data.forest, batch.uniforms, nodes, batch.length)
        chosen, done, changed = scratch(_ROOM, np.int8), 0, 0
        for index in range(batch.length):
            chosen[index] = nodes[index]
        for piece in range(first, end):
            window, mask = offset(batch.values, data.starts[piece]), data.masks[piece]
            changed += bit_count(scatter_bytes(window, offset(chosen, done), mask))
            done += bit_count(mask)
        return changed


def in_windows(tabulated: Tabulated, order: Order) -> Windowed:
    sites = order.sites[: len(order.kinds)]
    breaks = (np.diff(sites // SPAN, prepend=-1) != 0) | (np.diff(sites, prepend=-1) < 0)
    breaks[order.bounds[:-1]] = True
    firsts, pieces = np.flatnonzero(breaks), breaks.cumsum(dtype=np.int32) - 1
    bits = np.int64(1) << (sites % SPAN)
    owners, masks, reads = [], [], []
    for seat, place in enumerate(tabulated.places):
        steps, roots = tabulated.rows[:, seat + 1], tabulated.rows[:, 0] * (seat == 0)
        rows = np.column_stack([steps, np.full_like(steps, place), roots])
        distinct, by_kind = np.unique(rows, axis=0, return_inverse=True)
        labels = by_kind.ravel().astype(np.min_scalar_type(len(distinct)))[order.kinds]
        turns = np.argsort(labels, kind="stable")
        labels, held = labels[turns], pieces[turns]
        heads = np.flatnonzero(np.append(True, (np.diff(labels) != 0) | (np.diff(held) != 0)))
        owners.append(held[heads])
        masks.append(np.bitwise_or.reduceat(bits[turns], heads))
        reads.append(distinct[labels[heads]])
    by_piece = np.argsort(np.concatenate(owners), kind="stable")
    return Windowed(
        tabulated.forest,
        np.searchsorted(firsts, order.bounds),
        sites[firsts] & -SPAN,
        np.bitwise_or.reduceat(bits, firsts),
        np.append(0, np.bincount(np.concatenate(owners)).cumsum()),
        np.concatenate(masks)[by_piece],
        np.ascontiguousarray(np.concatenate(reads)[by_piece]),
    )
