"""Metropolis on q values: propose one of a site's other values, uniformly, and test it."""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, scratch, select
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer, portable
from certmc.kernels.acceptance import Rule, acceptance_chance, decide
from certmc.kernels.value_sweep import Batch, write_back
from certmc.lattices.stencil import kind_of
from certmc.models.pair_table import PairTable, pair_change
from certmc.rng.categorical import Forest, descend
from certmc.rng.chance import threshold_of
from certmc.rng.draws import Source, bernoulli_at, integer


@portable
def _other(old: int, rank: int) -> int:
    return rank + (rank >= old)


class Proposed(NamedTuple):
    table: PairTable
    rule: Rule
    others: int  # how many there are
    ranks: Forest  # one tree, uniform over them

    @staticmethod
    def update(data: "Proposed", batch: Batch) -> int:
        values, sites, uniforms = batch.values, batch.sites, batch.uniforms
        chances, thresholds = scratch(BLOCK, np.float64), scratch(BLOCK, np.int16)
        chosen = scratch(BLOCK, np.int32)
        for index in range(batch.length):
            chosen[index] = 1
        descend(batch.source, data.ranks, uniforms, chosen, batch.length)
        for index in range(batch.length):
            around = offset(values, sites[index])
            chosen[index] = new = _other(around[0], chosen[index])
            chances[index] = pair_change(data.table, around, batch.kinds[index], new)
        for index in range(batch.length):
            chances[index] = acceptance_chance(chances[index], data.rule)
            thresholds[index] = threshold_of(chances[index])
        address = uniforms.address + data.ranks.depth * uniforms.distance
        leading = offset(uniforms.leading, data.ranks.depth * BLOCK)
        for index in range(batch.length):
            chance = offset(chances, index)
            accepted = bernoulli_at(
                batch.source, address + index, leading[index], thresholds[index], chance, True
            )
            chosen[index] = select(accepted, chosen[index], values[sites[index]])
        return write_back(batch, chosen)

    @staticmethod
    def choose_at(data: "Proposed", source: Source, values: Pointer, site: int) -> int:
        around = offset(values, site)
        new = _other(around[0], integer(source, data.others))
        change = pair_change(data.table, around, kind_of(data.table.kinds, site), new)
        return new if decide(source, change, 0.0, data.rule) else int(around[0])
