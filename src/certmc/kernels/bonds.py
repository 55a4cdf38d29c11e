"""The bonds along which clusters grow.

A bond of either sign can open only when it is satisfied, and then with probability
1 - exp(-2 beta |J|). This is exact under frustration too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.routine import Pointer
from certmc.kernels.acceptance import METROPOLIS, acceptance_chances
from certmc.lattices.stencil import Kinds
from certmc.models.couplings import Interaction
from certmc.models.spins import SpinModel
from certmc.rng.chance import thresholds_of
from certmc.surrogates.couplings import stencil_of


class Bonds(NamedTuple):
    """Bonds listed by kind of site. Terms that join the same two sites are one bond."""

    kinds: Kinds
    bounds: Pointer
    steps: Pointer
    signs: Pointer
    thresholds: Pointer
    chances: Pointer
    strengths: Pointer  # beta J


def build_bonds(
    model: SpinModel, pairs: Sequence[Interaction], group: int, backward: bool = False
) -> Bonds:
    """Each kind's list is padded, with bonds that never open, to a multiple of `group`.

    With `backward`, a bond is listed only at its later site.
    """
    stencil = stencil_of(model.lattice, tuple(each.family for each in pairs))
    names, weights = [np.empty(0, np.int64)], [np.empty(0)]
    for (owners, others, scales), (_, coupling) in zip(stencil.terms, pairs, strict=True):
        names.append(owners.astype(np.int64) << 32 | others[:, 0])
        weights.append(model.inverse_temperature * coupling * scales)
    distinct, bond_of = np.unique(np.concatenate(names), return_inverse=True)
    totals = np.bincount(bond_of, np.concatenate(weights), len(distinct))
    owners = distinct >> 32
    offsets = (distinct & 0xFFFFFFFF) - stencil.examples[owners]
    kept = (totals != 0) & ((offsets < 0) | (not backward))
    tight = stencil.bounds(owners[kept])
    bounds = np.append(0, (-(-np.diff(tight) // group) * group).cumsum())
    slots = np.arange(kept.sum()) + (bounds - tight)[owners[kept]]
    steps, strengths = np.zeros(bounds[-1], np.int32), np.zeros(bounds[-1])
    steps[slots], strengths[slots] = offsets[kept], totals[kept]
    chances = -acceptance_chances(-2 * np.abs(strengths), METROPOLIS)
    signs = np.sign(strengths).astype(np.int8)
    return Bonds(stencil.kinds, bounds, steps, signs, thresholds_of(chances), chances, strengths)


def bond_change(bonds: Bonds, listings: int, old: np.ndarray, new: np.ndarray) -> float:
    """The change in log weight over the bonds, each of which is in the list `listings` times."""
    kinds = np.add.outer(bonds.kinds.rows, bonds.kinds.columns).ravel()
    degrees = np.diff(bonds.bounds)[kinds]
    sites = np.arange(len(old)).repeat(degrees)
    entries = np.arange(len(sites)) + (bonds.bounds[kinds] - degrees.cumsum() + degrees)[sites]
    others = sites + bonds.steps[entries]
    products = new[sites] * new[others] - old[sites] * old[others]
    return float(np.sum(bonds.strengths[entries] * products)) / listings
