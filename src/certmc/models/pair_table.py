"""Local sums for models with a matrix of pair terms and a table of single-site terms.

Each site's bonds are added in one fixed order, so every path that forms a sum gets the same bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, opaque, scratch
from certmc.compute.routine import Pointer, portable
from certmc.compute.windows import DOUBLES, add_doubles, largest_double
from certmc.lattices.stencil import Kinds, Stencil, kind_of
from certmc.rng.categorical import depth_for


class PairTable(NamedTuple):
    """The sum of `weight * pairs[a, b]` over bonds, and of `singles[a]` over sites."""

    kinds: Kinds
    bounds: Pointer  # by kind of site
    steps: Pointer  # by bond: the index offset of its other site
    weights: Pointer
    depth: int  # rows are padded to 2**depth values, at which `singles` is -inf
    pairs: Pointer
    singles: Pointer

    @staticmethod
    def change(table: "PairTable", values: Pointer, site: int, new: int) -> float:
        return pair_change(table, offset(values, site), kind_of(table.kinds, site), new)


def build_pair_table(
    stencil: Stencil,
    weights: Sequence[float],
    pairs: np.ndarray,
    singles: np.ndarray,
    once: bool = False,
) -> PairTable:
    """With a weight for each of the families. With `once`, a bond is at its first site alone."""
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for (owners, others, scales), weight in zip(stencil.terms, weights, strict=True):
        parts.append((owners, others[:, 0] - stencil.examples[owners], weight * scales))
    owners, steps, bonds = (np.concatenate(column) for column in zip(*parts, strict=True))
    # Sorted by weight, sites with the same couplings in any arrangement have the same list.
    order = np.lexsort((bonds, owners))
    order = order[(bonds[order] != 0) & ((steps[order] > 0) | (not once))]
    depth = depth_for(len(singles))
    padding = (1 << depth) - len(singles)
    return PairTable(
        stencil.kinds,
        stencil.bounds(owners[order]),
        steps[order].astype(np.int32),
        bonds[order],
        depth,
        np.append(np.pad(pairs, ((0, 0), (0, padding))), np.zeros(DOUBLES)),
        np.append(singles, np.full(padding + DOUBLES, -np.inf)),
    )


@portable
def pair_change(table: PairTable, around: Pointer, kind: int, new: int) -> float:
    """The change in the table's sum if the site at `around` took the value `new`."""
    old = around[0]
    gained, lost = offset(table.pairs, new << table.depth), offset(table.pairs, old << table.depth)
    change: float = table.singles[new] - table.singles[old]
    bond, end = table.bounds[kind], table.bounds[kind + 1]
    while bond < end:
        other = around[table.steps[bond]]
        change += table.weights[bond] * (gained[other] - lost[other])
        bond = opaque(bond + 1)
    return change


@portable
def relative_sums(table: PairTable, around: Pointer, kind: int, out: Pointer) -> None:
    """For each value of the site at `around`, the table's sum, less the largest of them.

    Values are taken eight at a time, so this may read and write past the end of a row.
    """
    sums, ones = scratch(DOUBLES, np.float64), scratch(DOUBLES, np.float64)
    for each in range(DOUBLES):
        ones[each] = 1.0
    value, peak = 0, -np.inf
    while value < 1 << table.depth:
        add_doubles(sums, offset(table.singles, value), ones, 0.0)
        bond, end = table.bounds[kind], table.bounds[kind + 1]
        while bond < end:
            row = offset(table.pairs, (around[table.steps[bond]] << table.depth) + value)
            add_doubles(sums, sums, row, table.weights[bond])
            bond = opaque(bond + 1)
        add_doubles(offset(out, value), sums, ones, 0.0)
        peak = max(peak, largest_double(sums))
        value = opaque(value + DOUBLES)
    while value > 0:
        value = opaque(value - DOUBLES)
        add_doubles(offset(out, value), offset(out, value), ones, -peak)
