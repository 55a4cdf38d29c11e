"""The nearest-neighbour bonds as a list of pairs, whatever their couplings."""

import functools

import numpy as np

from certmc.lattices.families import named_family
from certmc.lattices.lattice import Lattice
from certmc.lattices.stencil import expand, stencil_of


@functools.lru_cache(maxsize=4)
def links(lattice: Lattice) -> np.ndarray:
    """A (bond, 2) array of sites, the lower first."""
    stencil = stencil_of(lattice, (named_family(lattice.whole, "j1"),))
    owners, others, _ = stencil.terms[0]
    steps = others[:, 0] - stencil.examples[owners]
    sites, entries = expand(stencil.bounds(owners[steps > 0]), stencil.site_kinds())
    return np.column_stack([sites, sites + steps[steps > 0][entries]]).astype(np.int32)


@functools.lru_cache(maxsize=4)
def piece_leaders(lattice: Lattice) -> np.ndarray:
    """The first site of each connected piece. A thin, open lattice can have several."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs, size = links(lattice), lattice.site_count
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(size, size))
    return np.unique(connected_components(graph, directed=False)[1], return_index=True)[1]
