"""The Polyakov loop: the product of the links along the last axis."""

import math
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import offset, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import permuted, read, where, write, write_all, zero_lanes
from certmc.compute.routine import Pointer
from certmc.lattices.tiling import EVERY_LANE, Tiling
from certmc.models.fields import groups
from certmc.models.fields.groups import Value
from certmc.models.fields.wilson import ROOM, Wilson, own_link


class Polyakov(NamedTuple):
    """A summand. Each lane multiplies the links in its block, and then those of later blocks."""

    theory: Wilson
    masks: Pointer
    length: int  # of a block, along the last axis
    blocks: int
    later: Pointer  # for each lane, that of the next block
    leading: int  # the lanes of the first blocks

    @classmethod
    def of(cls, theory: Wilson, tiling: Tiling) -> "Polyakov":
        blocks, every = tiling.cuts[-1], np.arange(WIDTH, dtype=np.int32)
        later = np.minimum(every - every % blocks + (every + 1) % blocks, WIDTH - 1)
        leading = sum(1 << lane for lane in range(0, math.prod(tiling.cuts), blocks))
        return cls(theory, tiling.masks, tiling.block[-1], blocks, later, leading)

    @staticmethod
    def sums(lines: "Polyakov", field: Pointer, tile: int) -> Value:
        """The real and the imaginary part of tr / N, at the sites where the lines start."""
        theory, like = lines.theory, zero_lanes(WIDTH)
        if tile % lines.length:
            return like, like
        group, piece = theory.group, scratch(ROOM, np.float64)
        write_all(piece, EVERY_LANE, groups.identity(group))
        for each in range(tile, tile + lines.length):
            link = own_link(theory, field, each, theory.dimension - 1)
            write_all(piece, lines.masks[each], groups.times(group, piece, link))
        line = groups.loaded(groups.zero(group), piece)
        for _ in range(1, lines.blocks):
            for index in range(len(line)):
                part = offset(piece, index * WIDTH)
                write(part, 0, permuted(read(part, 0, like), lanes.load(lines.later, 0)))
            line = groups.times(group, line, piece)
        real, imaginary = groups.trace(group, line)
        return where(lines.leading, real, 0.0), where(lines.leading, imaginary, 0.0)
