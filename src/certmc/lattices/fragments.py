"""Small pieces of a lattice's term graph, on which a kernel can be enumerated."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from certmc.lattices.families import Family, incident, named_family
from certmc.lattices.lattice import Lattice

_CANDIDATE_TERMS = 64  # of one family at one site; a hub has many more


def example_terms(lattice: Lattice, family: Family) -> list[tuple[int, ...]]:
    """One term of each sort in the family: across the boundary where there is one."""
    if not family.motifs:
        extremes = {int(family.scales.argmin()), int(family.scales.argmax())}
        return [tuple(family.listed[term].tolist()) for term in sorted(extremes)]
    if not family.uniform:
        owners, others, scales = incident(lattice, family, np.arange(min(lattice.site_count, 4096)))
        extremes = {int(scales.argmin()), int(scales.argmax())}
        return [(int(owners[term]), *others[term].tolist()) for term in sorted(extremes)]
    for motif in family.motifs:
        points = np.array(motif)
        points[:, :-1] -= points[:, :-1].min(axis=0) + lattice.wraps
        if ((points < lattice.grid) | (*lattice.wraps, False)).all():
            return [tuple(np.ravel_multi_index(tuple(points.T), lattice.grid, "wrap").tolist())]
    return []


def grow(
    lattice: Lattice, families: Sequence[Family], term: tuple[int, ...], size: int
) -> tuple[int, ...]:
    """The sites of `term`, and up to `size` in all, added so as to close the most terms."""
    sites = list(term)
    while len(sites) < size:
        votes: Counter[int] = Counter()
        for family in families:
            others = incident(lattice, family, np.array(sites)).others
            for members in others[: _CANDIDATE_TERMS * len(sites)].tolist():
                missing = [site for site in members if site not in sites]
                votes.update(dict.fromkeys(missing, 1 if len(missing) > 1 else 4))
        if not votes:
            break
        sites.append(votes.most_common(1)[0][0])
    return tuple(sorted(sites))


def corner(lattice: Lattice, size: int) -> tuple[int, ...]:
    """A few sites that are close together."""
    if lattice.edges:
        first = tuple(lattice.edges.pairs[0].tolist())
        return grow(lattice, [named_family(lattice, "j1")], first, size)
    near = np.argwhere(np.ones(np.minimum(lattice.grid, size), bool))
    nearest = near[np.argsort(near[:, :-1].max(axis=1), kind="stable")[:size]]
    return tuple(sorted(np.ravel_multi_index(tuple(nearest.T), lattice.grid).tolist()))


def slab(lattice: Lattice, families: Sequence[Family], size: int) -> Lattice:
    """The lattice, cut down towards `size` sites from its first axis on.

    Each length keeps its remainders by every possible tile, so the slab has the same kinds of site.
    """
    if not families or not all(family.motifs for family in families):
        return lattice
    reach = np.max([family.reach(len(lattice.extent)) for family in families], axis=0).tolist()
    shape = list(lattice.shape)
    for axis, length in enumerate(shape):
        tile = int(np.lcm.reduce(np.arange(1, 2 * min(reach[axis], 8) + 2)))
        others = int(np.prod(shape)) // length * lattice.grid[-1]
        wanted = max(size // others, 4 * reach[axis] + 8)
        shape[axis] = length - max(0, (length - wanted) // tile * tile)
    return lattice.replace(shape=shape)
