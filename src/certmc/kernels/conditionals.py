"""The heat bath on q values: each site's distribution given its neighbours.

`Computed` forms it afresh at every site, and is what the certificate enumerates. `Tabulated` looks
up the same chances by the neighbours' values.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import offset, scratch
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer, portable, routine
from certmc.compute.windows import DOUBLES
from certmc.kernels.value_sweep import Batch, write_back
from certmc.lattices.stencil import expand, kind_of
from certmc.models.pair_table import PairTable, relative_sums
from certmc.rng.categorical import Forest, Uniforms, categorical, descend, forest_of, grow
from certmc.rng.draws import Source

_LEAVES = 2048  # computed at once
_HEAP_ROOM = 2 * _LEAVES + DOUBLES
_TABULATED_LEAVES = 1 << 21


@portable
def _weigh(
    table: PairTable, values: Pointer, sites: Pointer, kinds: Pointer, count: int, out: Pointer
) -> None:
    """Write the weights of each site's values."""
    for index in range(count):
        row = offset(out, index << table.depth)
        relative_sums(table, offset(values, sites[index]), kinds[index], row)
    for leaf in range(count << table.depth):
        out[leaf] = decay(out[leaf])


@portable
def _computed(
    table: PairTable, values: Pointer, sites: Pointer, kinds: Pointer, count: int, forest: Forest
) -> None:
    sums = scratch(_HEAP_ROOM, np.float64)
    _weigh(table, values, sites, kinds, count, offset(sums, count << table.depth))
    grow(forest, sums, count)


class Computed(NamedTuple):
    table: PairTable

    @staticmethod
    def update(data: "Computed", batch: Batch) -> int:
        table, (address, distance, leading) = data.table, batch.uniforms
        forest = Forest(table.depth, scratch(_LEAVES, np.float64), scratch(_LEAVES, np.int16))
        chosen, first = scratch(BLOCK, np.int32), 0
        while first < batch.length:
            count = min(_LEAVES >> table.depth, batch.length - first)
            sites, kinds = offset(batch.sites, first), offset(batch.kinds, first)
            _computed(table, batch.values, sites, kinds, count, forest)
            nodes = offset(chosen, first)
            for index in range(count):
                nodes[index] = count + index
            uniforms = Uniforms(address + first, distance, offset(leading, first))
            descend(batch.source, forest, uniforms, nodes, count)
            first += count
        return write_back(batch, chosen)

    @staticmethod
    def choose_at(data: "Computed", source: Source, values: Pointer, site: int) -> int:
        table = data.table
        forest = Forest(table.depth, scratch(_LEAVES, np.float64), scratch(_LEAVES, np.int16))
        _computed(table, values, (site,), (kind_of(table.kinds, site),), 1, forest)
        return categorical(source, forest, 1)


class Tabulated(NamedTuple):
    forest: Forest  # a tree for each list of couplings, and each pattern of neighbours' values
    places: tuple[int, ...]  # what a neighbour's value counts for in the pattern's number
    rows: Pointer  # by kind: the root for pattern 0, then each neighbour's index offset

    @staticmethod
    def update(data: "Tabulated", batch: Batch) -> int:
        chosen, degree = scratch(BLOCK, np.int32), len(data.places)
        for index in range(batch.length):
            row = offset(data.rows, batch.kinds[index] * (degree + 1))
            around, root = offset(batch.values, batch.sites[index]), row[0]
            for neighbour in range(degree):
                root += data.places[neighbour] * around[row[neighbour + 1]]
            chosen[index] = root
        descend(batch.source, data.forest, batch.uniforms, chosen, batch.length)
        return write_back(batch, chosen)


def tabulate(table: PairTable, q: int) -> Tabulated | None:
    """None if there would be too many trees."""
    kinds = len(table.bounds) - 1
    degree = max(1, int(np.diff(table.bounds).max()))
    patterns = q**degree
    if patterns << table.depth > _TABULATED_LEAVES:
        return None
    # A site with fewer bonds gets more of weight 0, to itself. They change no bit of its sums.
    owners, bonds = expand(table.bounds, np.arange(kinds))
    seats = owners, bonds - table.bounds[owners]
    steps, weights = np.zeros((kinds, degree), np.int64), np.zeros((kinds, degree))
    steps[seats], weights[seats] = table.steps, table.weights
    lists, list_of_kind = np.unique(weights, axis=0, return_inverse=True)
    trees = len(lists) * patterns
    if trees << table.depth > _TABULATED_LEAVES:
        return None
    stars = table._replace(
        bounds=np.arange(len(lists) + 1) * degree,
        steps=np.tile(np.arange(degree, dtype=np.int32), len(lists)),
        weights=np.ascontiguousarray(lists),
    )
    neighbours = np.ascontiguousarray(np.indices((q,) * degree, np.int8).reshape(degree, -1).T)
    kind, pattern = np.divmod(np.arange(trees), patterns)
    leaves = np.empty((trees << table.depth) + DOUBLES)
    _weigh_patterns.bind(_Patterns(stars, neighbours, pattern * degree, kind, leaves))(trees)
    return Tabulated(
        forest_of(leaves[:-DOUBLES].reshape(trees, -1)),
        tuple(q**power for power in reversed(range(degree))),
        np.column_stack([trees + list_of_kind.ravel() * patterns, steps]).astype(np.int32),
    )


class _Patterns(NamedTuple):
    table: PairTable
    values: Pointer
    sites: Pointer
    kinds: Pointer
    leaves: Pointer


@routine
def _weigh_patterns(data: _Patterns, count: int) -> float:
    _weigh(data.table, data.values, data.sites, data.kinds, count, data.leaves)
    return 0.0
