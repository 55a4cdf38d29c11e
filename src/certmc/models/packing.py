"""One bit a spin: where each site's bit lives, and conversion to and from bytes.

The lattice is dealt into sublattices, one for each position in the stencil's tile. Each is a flat
string of bits, in C order over the tiles, padded to whole blocks. A set bit is spin -1.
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


class Layout:
    def __init__(self, stencil: Stencil) -> None:
        self.grid = stencil.grid
        self.periods = [axis.period for axis in stencil.axes]
        self.tiles = [-(-len(axis.kinds) // axis.period) for axis in stencil.axes]
        self.pitch = -(-math.prod(self.tiles) // BLOCK) * BLOCK  # bits to a sublattice
        self.span = self.pitch * math.prod(self.periods)
        self.stride = self.periods[-2] * self.periods[-1]  # sublattices that share a row
        self._parts = []
        for length, period, sublattice_step, tile_step in zip(
            self.grid, self.periods, strides_of(self.periods), strides_of(self.tiles), strict=True
        ):
            tile, position = np.divmod(np.arange(length), period)
            self._parts.append(position * sublattice_step * self.pitch + tile * tile_step)

    def addresses(self, sites: np.ndarray) -> np.ndarray:
        """The position of each site's bit, which is also the address of its uniform in a sweep."""
        coordinates = np.unravel_index(sites.ravel(), self.grid)
        parts = [part[each] for part, each in zip(self._parts, coordinates, strict=True)]
        return np.asarray(np.sum(parts, axis=0)).reshape(sites.shape)

    def new_words(self) -> np.ndarray:
        return aligned_zeros(self.span // 64 + 2 * _GUARD, np.uint64)[_GUARD:-_GUARD]

    def converters(self, values: np.ndarray, words: np.ndarray) -> tuple[Routine, Routine]:
        """Routines that pack `values` into `words`, and unpack them again."""
        rows = outer_sum([np.zeros(1, np.int64), *self._parts[:-2]])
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
        sizes = len(rows), width, self.stride, group, self.pitch, self.span
        data = _Conversion(values, words, rows, np.array(masks, np.uint64), *sizes)
        return _pack.bind(data), _unpack.bind(data)


class _Conversion(NamedTuple):
    values: Pointer
    words: Pointer
    row_addresses: Pointer
    masks: Pointer  # every stride-th bit; then the bits that move in each round of squeezing
    rows: int
    width: int
    stride: int
    group: int  # bits that 64 bytes give to one sublattice
    pitch: int
    span: int


@portable
def _low_bits(count: int) -> np.uint64:
    return ~np.uint64(0) >> np.uint64(64 - count)


@routine
def _pack(data: _Conversion) -> float:
    for word in range(data.span >> 6):
        data.words[word] = 0
    for row in range(data.rows):
        column, address = 0, data.row_addresses[row]
        while column < data.width:
            signs = sign_bits(data.values, row * data.width + column)
            signs &= _low_bits(min(64, data.width - column))
            shift = np.uint64(address & 63)
            for sublattice in range(data.stride):
                bits = (signs >> np.uint64(sublattice)) & data.masks[0]
                for step in range(_ROUNDS):
                    moving = bits & data.masks[step + 1]
                    bits = (bits ^ moving) | (moving >> np.uint64(1 << step))
                target = offset(data.words, (address + sublattice * data.pitch) >> 6)
                target[0] |= bits << shift
                target[1] |= (bits >> np.uint64(1)) >> (np.uint64(63) - shift)
            column += data.group * data.stride
            address += data.group
    return 0.0


@routine
def _unpack(data: _Conversion) -> float:
    for row in range(data.rows):
        column, address = 0, data.row_addresses[row]
        while column < data.width:
            signs, shift = np.uint64(0), np.uint64(address & 63)
            for sublattice in range(data.stride):
                source = offset(data.words, (address + sublattice * data.pitch) >> 6)
                bits = source[0] >> shift | (source[1] << np.uint64(1)) << (np.uint64(63) - shift)
                bits &= _low_bits(data.group)
                for step in range(_ROUNDS - 1, -1, -1):
                    moved = bits & (data.masks[step + 1] >> np.uint64(1 << step))
                    bits = (bits ^ moved) | (moved << np.uint64(1 << step))
                signs |= bits << np.uint64(sublattice)
            # This overruns into bytes that come later, and that are written later.
            store_signs(data.values, row * data.width + column, signs)
            column += data.group * data.stride
            address += data.group
    return 0.0
