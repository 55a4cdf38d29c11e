"""One bit a spin: where each site's bit lives, and conversion to and from bytes.

The lattice is dealt into sublattices, one for each position in the stencil's tile. Each is a flat
string of bits, in C order over the tiles. A set bit is spin -1.
"""

import math
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset
from certmc.compute.lanes import BLOCK, WIDTH, sign_bits, store_signs
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, portable, routine
from certmc.lattices.stencil import Stencil, outer_sum, strides_of

OVERHANG = 64  # bytes past the last site that conversion may read and write
_GUARD = 2 * WIDTH  # words around the bits, into which a shifted load may reach
_ROUNDS = 6
_SHARING_CELLS = 8 * BLOCK


class Region(NamedTuple):
    """Whole blocks, which hold some sublattices one after another."""

    start: int
    sublattices: list[int]


class Layout:
    def __init__(self, stencil: Stencil) -> None:
        self.grid = stencil.grid
        self.periods = [axis.period for axis in stencil.axes]
        self.tiles = [-(-len(axis.kinds) // axis.period) for axis in stencil.axes]
        self.stride = self.periods[-2] * self.periods[-1]  # sublattices that share a row
        self.stencil, cells = stencil, math.prod(self.tiles)
        self._sublattices, self._cells = [], []
        for length, period, sublattice_step, tile_step in zip(
            self.grid, self.periods, strides_of(self.periods), strides_of(self.tiles), strict=True
        ):
            tile, position = np.divmod(np.arange(length), period)
            self._sublattices.append(position * sublattice_step)
            self._cells.append(tile * tile_step)
        # Small sublattices of one colour share blocks, as they are updated together.
        firsts = np.unique(self.sublattices(stencil.examples), return_index=True)[1]
        labels = stencil.colours[firsts] if cells < _SHARING_CELLS else np.arange(len(firsts))
        self.regions: list[Region] = []
        self.starts, self.span = np.zeros(len(firsts), np.int64), 0
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            self.starts[members] = self.span + cells * np.arange(len(members))
            self.regions.append(Region(self.span, members.tolist()))
            self.span += -(-cells * len(members) // BLOCK) * BLOCK

    def sublattices(self, sites: np.ndarray) -> np.ndarray:
        return self._summed(self._sublattices, sites)

    def addresses(self, sites: np.ndarray) -> np.ndarray:
        """The position of each site's bit, which is also the address of its uniform in a sweep."""
        return np.asarray(self.starts[self.sublattices(sites)] + self._summed(self._cells, sites))

    def _summed(self, parts: list[np.ndarray], sites: np.ndarray) -> np.ndarray:
        rows, columns = np.divmod(sites, self.grid[-2] * self.grid[-1])
        return np.asarray(outer_sum(parts[:-2])[rows] + outer_sum(parts[-2:])[columns])

    def new_words(self) -> np.ndarray:
        return aligned_zeros(self.span // 64 + 2 * _GUARD, np.uint64)[_GUARD:-_GUARD]

    def converters(self, values: np.ndarray, words: np.ndarray) -> tuple[Routine, Routine]:
        """Routines that pack `values` into `words`, and unpack them again."""
        rows = np.column_stack([outer_sum(each[:-2]) for each in (self._sublattices, self._cells)])
        # Squeezing out the gaps moves bit i * stride down by i * (stride - 1), in binary steps.
        group = 64 // self.stride
        places = [index * self.stride for index in range(group)]
        masks = [sum(1 << place for place in places)]
        for shift in (1 << each for each in range(_ROUNDS)):
            moving = [index for index in range(group) if index * (self.stride - 1) & shift]
            masks.append(sum(1 << places[index] for index in moving))
            for index in moving:
                places[index] -= shift
        width = self.grid[-2] * self.grid[-1]
        sizes = len(rows), width, self.stride, group, self.span
        data = _Conversion(
            values, words, rows.astype(np.int64), self.starts, np.array(masks, np.uint64), *sizes
        )
        return _pack.bind(data), _unpack.bind(data)


class _Conversion(NamedTuple):
    values: Pointer
    words: Pointer
    row_places: Pointer  # pairs: the row's first sublattice, and its first bit within each
    starts: Pointer  # by sublattice
    masks: Pointer  # every stride-th bit; then the bits that move in each round of squeezing
    rows: int
    width: int
    stride: int
    group: int  # bits that 64 bytes give to one sublattice
    span: int


@portable
def _low_bits(count: int) -> np.uint64:
    return ~np.uint64(0) >> np.uint64(64 - count)


@routine
def _pack(data: _Conversion) -> float:
    for word in range(data.span >> 6):
        data.words[word] = 0
    for row in range(data.rows):
        column, cell = 0, data.row_places[2 * row + 1]
        starts = offset(data.starts, data.row_places[2 * row])
        while column < data.width:
            signs = sign_bits(data.values, row * data.width + column)
            signs &= _low_bits(min(64, data.width - column))
            for sublattice in range(data.stride):
                bits = (signs >> np.uint64(sublattice)) & data.masks[0]
                for step in range(_ROUNDS):
                    moving = bits & data.masks[step + 1]
                    bits = (bits ^ moving) | (moving >> np.uint64(1 << step))
                address = starts[sublattice] + cell
                target, shift = offset(data.words, address >> 6), np.uint64(address & 63)
                target[0] |= bits << shift
                target[1] |= (bits >> np.uint64(1)) >> (np.uint64(63) - shift)
            column += data.group * data.stride
            cell += data.group
    return 0.0


@routine
def _unpack(data: _Conversion) -> float:
    for row in range(data.rows):
        column, cell = 0, data.row_places[2 * row + 1]
        starts = offset(data.starts, data.row_places[2 * row])
        while column < data.width:
            signs = np.uint64(0)
            for sublattice in range(data.stride):
                address = starts[sublattice] + cell
                source, shift = offset(data.words, address >> 6), np.uint64(address & 63)
                bits = source[0] >> shift | (source[1] << np.uint64(1)) << (np.uint64(63) - shift)
                bits &= _low_bits(data.group)
                for step in range(_ROUNDS - 1, -1, -1):
                    moved = bits & (data.masks[step + 1] >> np.uint64(1 << step))
                    bits = (bits ^ moved) | (moved << np.uint64(1 << step))
                signs |= bits << np.uint64(sublattice)
            # This overruns into bytes that come later, and that are written later.
            store_signs(data.values, row * data.width + column, signs)
            column += data.group * data.stride
            cell += data.group
    return 0.0
