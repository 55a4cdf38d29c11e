"""Neighbour shells for surrogates, which reach further than a model's own and refuse less."""

import functools

import numpy as np

from certmc.errors import InputError
from certmc.lattices.cells import shell_motifs
from certmc.lattices.families import Family
from certmc.lattices.lattice import Lattice

FAR_SHELLS = tuple(f"j{number}" for number in range(1, 13))


@functools.lru_cache(maxsize=64)
def far_family(lattice: Lattice, name: str) -> Family:
    """A shell's pairs, less any that are nearer the other way round. A graph's go by path length.

    Pairs that lie half way round count twice, so that a coupling means the same at every size.
    """
    shell = FAR_SHELLS.index(name) + 1
    if lattice.edges:
        pairs = _pairs_apart(lattice, shell)
        family = Family(name, listed=pairs, scales=np.ones(len(pairs)))
    else:
        longest = np.where(
            lattice.wraps, np.array(lattice.extent) // 2, np.array(lattice.extent) - 1
        )
        motifs = shell_motifs(lattice.cell, shell)
        family = Family(
            name, tuple(each for each in motifs if (np.abs(each[1][:-1]) <= longest).all())
        )
    if not (family.motifs or len(family.listed)):
        raise InputError(
            f"{name}: the {lattice.describe()} has no sites so far apart. Use fewer shells"
        )
    return family


def _pairs_apart(lattice: Lattice, steps: int) -> np.ndarray:
    from scipy import sparse

    assert lattice.edges
    pairs, sites = lattice.edges.pairs, lattice.site_count
    joined = sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(sites, sites))
    joined += joined.T
    nearer = within = sparse.eye_array(sites, dtype=bool, format="csr")
    for _ in range(steps):
        nearer, within = within, within + within @ joined
    apart = np.column_stack(sparse.triu(within != nearer).nonzero()).astype(np.int64)
    return np.asarray(np.unique(apart, axis=0))
