"""The bonds along which clusters grow.

A bond of either sign can open only when it is satisfied, and then with probability
1 - exp(-2 beta |J|). This is exact under frustration too.

In compiled code a bond is one word: its owner's site above bit 32, the other site above bit 1, and
in bit 0 whether its coupling is negative. Tables hold bonds relative to site 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset
from certmc.compute.lanes import WIDTH
from certmc.compute.routine import Pointer, portable
from certmc.kernels.acceptance import METROPOLIS, acceptance_chances
from certmc.lattices.stencil import Kinds, expand, stencil_of
from certmc.models.couplings import Interaction
from certmc.models.thermal import LatticeModel
from certmc.rng.chance import thresholds_of
from certmc.rng.draws import Source, bernoulli_at, bernoulli_group, buffered

PER_SITE = (1 << 32) + 2  # what moving a bond on by one site adds to its word


class Bonds(NamedTuple):
    """Lists of bonds: one for each kind of site, or one for each kind of row."""

    kinds: Kinds
    bounds: Pointer
    words: Pointer
    thresholds: Pointer
    chances: Pointer
    strengths: Pointer  # beta J


def _bonds(kinds: Kinds, bounds: np.ndarray, words: np.ndarray, strengths: np.ndarray) -> Bonds:
    words, strengths = (np.pad(each, (0, WIDTH)) for each in (words, strengths))
    chances = -acceptance_chances(-2 * np.abs(strengths), METROPOLIS)
    return Bonds(kinds, bounds, words, thresholds_of(chances), chances, strengths)


def site_bonds(model: LatticeModel, pairs: Sequence[Interaction]) -> Bonds:
    """Each site's bonds. Terms that join the same two sites are one bond."""
    stencil = stencil_of(model.lattice, tuple(each.family for each in pairs))
    names, weights = [np.empty(0, np.int64)], [np.empty(0)]
    for (owners, others, scales), (_, coupling) in zip(stencil.terms, pairs, strict=True):
        names.append(owners.astype(np.int64) << 32 | others[:, 0])
        weights.append(model.inverse_temperature * coupling * scales)
    distinct, bond_of = np.unique(np.concatenate(names), return_inverse=True)
    strengths = np.bincount(bond_of, np.concatenate(weights), len(distinct)).astype(float)
    distinct, strengths = distinct[strengths != 0], strengths[strengths != 0]
    steps = (distinct & 0xFFFFFFFF) - stencil.examples[distinct >> 32]
    return _bonds(
        stencil.kinds, stencil.bounds(distinct >> 32), 2 * steps + (strengths < 0), strengths
    )


def row_bonds(bonds: Bonds) -> Bonds:
    """The same bonds, each once, at its later site, and listed by whole rows."""
    kinds = bonds.kinds
    row_kinds, rows = np.unique(kinds.rows, return_inverse=True)
    places, entries = expand(bonds.bounds, np.add.outer(row_kinds, kinds.columns).ravel())
    backward = bonds.words[entries] < 0
    (lists, columns), entries = np.divmod(places[backward], kinds.width), entries[backward]
    return _bonds(
        kinds._replace(rows=rows.astype(np.int32), columns=np.zeros(1, np.int32)),
        np.searchsorted(lists, np.arange(len(row_kinds) + 1)),
        bonds.words[entries] + columns * PER_SITE,
        bonds.strengths[entries],
    )


def each_row(bonds: Bonds) -> Bonds:
    """Row lists that are shared no longer, and all taken as ferromagnetic."""
    rows = bonds.kinds.rows
    entries = expand(bonds.bounds, rows)[1]
    kinds = bonds.kinds._replace(rows=np.arange(len(rows), dtype=np.int32))
    bounds = np.append(0, np.diff(bonds.bounds)[rows].cumsum())
    return _bonds(kinds, bounds, bonds.words[entries] & -2, bonds.strengths[entries])


def bond_change(bonds: Bonds, by_rows: bool, old: np.ndarray, new: np.ndarray) -> float:
    """The change in log weight over the bonds."""
    lists = np.add.outer(bonds.kinds.rows, bonds.kinds.columns).ravel()
    places, entries = expand(bonds.bounds, lists)
    words = bonds.words[entries] + places * (bonds.kinds.width if by_rows else 1) * PER_SITE
    owners, others = ends(words)
    products = (new[owners] * new[others] - old[owners] * old[others]) * (1 - 2 * (words & 1))
    return float(np.sum(np.abs(bonds.strengths[entries]) * products)) / (1 if by_rows else 2)


@portable
def ends(word: Pointer) -> tuple[Pointer, Pointer]:
    return word >> 32, (word >> 1) & 0x7FFFFFFF


@portable
def other_end(bonds: Bonds, bond: int, site: int) -> int:
    other: int = site + (bonds.words[bond] >> 1)
    return other


@portable
def satisfied(values: Pointer, word: int, product: int) -> bool:
    """Whether the bond's two values multiply to `product`, with its coupling's sign."""
    owner, other = ends(word)
    result: bool = values[owner] * values[other] == product - 2 * product * (word & 1)
    return result


@portable
def draw_bonds(
    bonds: Bonds, source: Source, position: int, first: int, size: int
) -> tuple[int, bool]:
    """Which of up to eight bonds open if satisfied, and whether `draw_singly` must say instead."""
    thresholds = offset(bonds.thresholds, first)
    return bernoulli_group(source, buffered(source, position), thresholds, size)


@portable
def draw_singly(
    bonds: Bonds,
    source: Source,
    position: int,
    span: tuple[int, int, int],
    values: Pointer,
    product: int,
) -> int:
    """The same, bond by bond. `span` is the first bond, their number, and their site."""
    (first, size, site), leading, opened = span, buffered(source, position), 0
    for each in range(size):
        bond = first + each
        needed = satisfied(values, bonds.words[bond] + site * PER_SITE, product)
        threshold, chance = bonds.thresholds[bond], offset(bonds.chances, bond)
        opened |= (
            bernoulli_at(source, position + each, leading[each], threshold, chance, needed) << each
        )
    return opened
