"""Draws among several outcomes, each as a descent through a binary tree of events.

Every event is stated by its rarer side, so each outcome's probability keeps all its digits however
small it is. One uniform against cumulative sums would not.

Many trees of one depth make a *forest*, stored as a single heap. With R trees, the roots are nodes
R to 2R - 1, and node n has the children 2n and 2n + 1. A leaf's low bits are its outcome.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, opaque, rarely, scratch, select
from certmc.compute.lanes import BLOCK
from certmc.compute.routine import Pointer, portable, routine
from certmc.rng.chance import threshold_of
from certmc.rng.draws import Source, bernoulli, bernoulli_at

_UNROLLED = 16


class Forest(NamedTuple):
    depth: int
    chances: Pointer  # by node: of going to the second child
    thresholds: Pointer


def depth_for(outcomes: int) -> int:
    return (outcomes - 1).bit_length()


@portable
def grow(forest: Forest, sums: Pointer, trees: int) -> None:
    """Fill the forest from the weights at the leaves of `sums`, a heap of the same shape."""
    for level in range(forest.depth - 1, -1, -1):
        first = trees << level
        children, parents = offset(sums, 2 * first), offset(sums, first)
        rarer = offset(forest.chances, first)
        for node in range(first):
            left, right = children[2 * node], children[2 * node + 1]
            parents[node], rarer[node] = left + right, select(right <= left, right, -left)
    for node in range(trees, trees << forest.depth):  # a loop of its own, for SIMD
        forest.chances[node] /= select(sums[node] > 0.0, sums[node], 1.0)
    for node in range(trees, trees << forest.depth):
        forest.thresholds[node] = threshold_of(forest.chances[node])


class _Growth(NamedTuple):
    forest: Forest
    sums: Pointer


@routine
def _grow(data: _Growth, trees: int) -> float:
    grow(data.forest, data.sums, trees)
    return 0.0


def forest_of(weights: np.ndarray) -> Forest:
    """A tree for each row of weights, with the very bits that compiled kernels get."""
    trees, outcomes = weights.shape
    depth = depth_for(outcomes)
    sums = np.zeros((2, trees, 1 << depth))
    sums[1, :, :outcomes] = weights
    forest = Forest(depth, np.zeros(trees << depth), np.zeros(trees << depth, np.int16))
    _grow.bind(_Growth(forest, sums))(trees)
    return forest


@portable
def categorical(source: Source, forest: Forest, root: int) -> int:
    """One tree's outcome, decided by the next uniforms."""
    node = root
    for _ in range(forest.depth):
        node = 2 * node + bernoulli(source, forest.chances[node])
    return node & ((1 << forest.depth) - 1)


class Uniforms(NamedTuple):
    """Those of consecutive draws. Each takes one for every level, a fixed distance apart."""

    address: int  # of the first draw's first uniform
    distance: int
    leading: Pointer  # their leading digits, with the levels one block apart


@portable
def descend(source: Source, forest: Forest, uniforms: Uniforms, nodes: Pointer, count: int) -> None:
    """Take up to a block of roots to their outcomes, in place."""
    thresholds = scratch(BLOCK, np.int16)
    tie_mask = np.int16(source.tie_mask)
    for level in range(forest.depth):
        leading = offset(uniforms.leading, level * BLOCK)
        index = 0
        while index + _UNROLLED <= count:  # as scalars, which beat the compiler's SIMD gather
            for each in range(_UNROLLED):
                thresholds[index + each] = opaque(forest.thresholds[nodes[index + each]])
            index = opaque(index + _UNROLLED)
        while index < count:
            thresholds[index] = forest.thresholds[nodes[index]]
            index = opaque(index + 1)
        ties = np.int16(0)
        for index in range(count):
            nodes[index] = 2 * nodes[index] + (leading[index] < thresholds[index])
            ties = np.int16(ties + (np.int16((leading[index] ^ thresholds[index]) & tie_mask) == 0))
        index = 0
        while rarely(ties > 0):
            if (leading[index] ^ thresholds[index]) & source.tie_mask == 0:
                node, address = nodes[index] >> 1, uniforms.address + level * uniforms.distance
                chance = offset(forest.chances, node)
                nodes[index] = 2 * node + bernoulli_at(
                    source, address + index, leading[index], thresholds[index], chance, True
                )
                ties = np.int16(ties - 1)
            index = opaque(index + 1)
    for index in range(count):
        nodes[index] &= (1 << forest.depth) - 1
