"""Families of terms: which sets of sites a coupling multiplies."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from certmc.errors import InputError
from certmc.lattices.cells import Motif, plaquette_motifs, shell_motifs
from certmc.lattices.lattice import Lattice

SHELLS = ("j1", "j2", "j3")


@dataclass(frozen=True, eq=False)
class Family:
    """Motifs repeated in every cell, or else terms listed one by one.

    Listed terms each have a scale. Motifs may too: by motif, then by the cell of its first site.
    """

    name: str
    motifs: tuple[Motif, ...] = ()
    nearer: tuple[Motif, ...] = ()  # a pair that is merged counts in its nearest shell only
    listed: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.int64))
    scales: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def arity(self) -> int:
        return len(self.motifs[0]) if self.motifs else int(self.listed.shape[1])

    @property
    def uniform(self) -> bool:
        """Whether the terms are the same in every cell."""
        return bool(self.motifs) and not len(self.scales)

    def bulk(self, lattice: Lattice) -> float:
        """The sum of |scale| over all terms, as if no boundary were open."""
        return float(
            np.abs(self.scales).sum() + self.uniform * len(self.motifs) * np.prod(lattice.extent)
        )

    def reach(self, axes: int) -> np.ndarray:
        """How many cells apart two sites of a term can be, on each axis."""
        spans = [np.ptp(np.array(motif)[:, :-1], axis=0) for motif in self.motifs + self.nearer]
        return np.asarray(np.max([np.zeros(axes, int), *spans], axis=0))


class Incidence(NamedTuple):
    """One entry for each term at each of the sites asked about, in the order of those sites."""

    owners: np.ndarray  # positions in the list of sites
    others: np.ndarray  # (entry, arity - 1): the term's other sites
    scales: np.ndarray

    def where(self, chosen: np.ndarray) -> "Incidence":
        return Incidence(*(column[chosen] for column in self))


@functools.lru_cache(maxsize=32)
def named_family(lattice: Lattice, name: str) -> Family:
    """The terms that `field`, `plaquette` or a shell's coupling multiplies."""
    if name == "field":
        origin = (0,) * len(lattice.extent)
        return Family(name, tuple(((*origin, site),) for site in range(lattice.grid[-1])))
    if lattice.edges:
        if name == "j1":
            return Family(name, listed=lattice.edges.pairs, scales=lattice.edges.couplings)
        return _checked(lattice, Family(name))
    if name == "plaquette":
        return _checked(lattice, Family(name, plaquette_motifs(lattice.cell)))
    shells = [shell_motifs(lattice.cell, shell + 1) for shell in range(SHELLS.index(name) + 1)]
    return _checked(lattice, Family(name, shells[-1], sum(shells[:-1], ())))


def pattern_family(lattice: Lattice, name: str, offsets: Sequence[Sequence[int]]) -> Family:
    """The product of the spins at `offsets` from every cell."""
    if lattice.edges:
        raise InputError(f"{name}: a graph has no offsets. List the term's `sites` instead")
    axes, basis = len(lattice.extent), lattice.grid[-1]
    motif = tuple((*point, 0) if basis == 1 else tuple(point) for point in offsets)
    if any(len(point) != axes + 1 or not 0 <= point[-1] < basis for point in motif):
        within = f", then the site within the cell, 0 to {basis - 1}" if basis > 1 else ""
        raise InputError(f"{name}: each offset needs {axes} number(s), one an axis{within}")
    if len(set(motif)) < len(motif):
        raise InputError(f"{name}: an offset appears twice. List each once")
    return _checked(lattice, Family(name, (motif,)))


def single_term(lattice: Lattice, name: str, sites: Sequence[int]) -> np.ndarray:
    """The sites of a term that is listed on its own. They are numbered from 0."""
    if len(set(sites)) < len(sites) or max(sites) >= lattice.site_count:
        raise InputError(
            f"{name}: sites must all differ, and lie between 0 and {lattice.site_count - 1}"
        )
    if lattice.first_site:
        raise InputError(f"{name}: terms number sites from 0. Number the edges from 0 as well")
    return np.array(sites)


def incident(lattice: Lattice, family: Family, sites: np.ndarray) -> Incidence:
    """The family's terms that hold each of `sites`."""
    if lattice.subset is not None:
        subset = np.array(lattice.subset)
        found = incident(lattice.whole, family, subset[sites])
        matches = found.others[..., None] == subset
        return found._replace(others=matches.argmax(-1)).where(matches.any(-1).all(-1))
    if not family.motifs:
        return _from_list(family, sites, lattice.site_count)
    found = _from_motifs(lattice, family.motifs, sites, family.scales)
    if lattice.double_bonds == "merge":
        return found.where(_first_occurrences(lattice, family, found, sites))
    return found


def _from_list(family: Family, sites: np.ndarray, site_count: int) -> Incidence:
    position = np.full(site_count, -1)
    position[sites] = np.arange(len(sites))
    others = [np.delete(family.listed, member, axis=1) for member in range(family.arity)]
    owners = position[family.listed.T.ravel()]
    found = Incidence(owners, np.concatenate(others), np.tile(family.scales, family.arity))
    return found.where(np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :])


def _from_motifs(
    lattice: Lattice, motifs: tuple[Motif, ...], sites: np.ndarray, scales: np.ndarray | None = None
) -> Incidence:
    points = np.array(motifs)
    arity = points.shape[1]
    # One view of each motif from each of its members: that member, and the way to the others.
    viewers = points.reshape(-1, points.shape[2])
    seen = np.array([[np.delete(motif, own, 0) for own in range(arity)] for motif in points])
    steps = seen.reshape(len(viewers), arity - 1, points.shape[2]) - viewers[:, None]
    coordinates = np.stack(np.unravel_index(sites, lattice.grid), axis=-1)
    owners, views = np.nonzero(coordinates[:, None, -1] == viewers[:, -1])
    reached = coordinates[owners, None] + steps[views]
    inside = ((reached >= 0) & (reached < lattice.grid)) | (*lattice.wraps, False)
    strides = np.cumprod((1, *lattice.grid[:0:-1]))[::-1]
    found = Incidence(owners, (reached % lattice.grid) @ strides, np.ones(len(owners)))
    if scales is not None and len(scales):
        anchors = coordinates[owners] + (points[:, :1] - points).reshape(viewers.shape)[views]
        cells = np.ravel_multi_index(tuple(anchors.T[:-1]), lattice.extent, mode="wrap")
        found = found._replace(scales=scales.reshape(len(motifs), -1)[views // arity, cells])
    return found.where(inside.all(axis=(1, 2)))


def _first_occurrences(
    lattice: Lattice, family: Family, found: Incidence, sites: np.ndarray
) -> np.ndarray:
    """Which entries are not an earlier one, or a nearer shell's, over again."""
    lists = [_from_motifs(lattice, family.nearer, sites), found] if family.nearer else [found]
    rows = np.concatenate([np.column_stack([each.owners, np.sort(each.others)]) for each in lists])
    first = np.zeros(len(rows), bool)
    first[np.unique(rows, axis=0, return_index=True)[1]] = True
    return first[len(rows) - len(found.owners) :]


def _checked(lattice: Lattice, family: Family) -> Family:
    """`family`, unless it has no terms here or a short axis leaves its meaning open."""
    absent = InputError(
        f"{family.name}: the {lattice.describe()} has no such terms. Remove {family.name}, use a "
        "larger lattice, or declare what you mean under `terms`"
    )
    if not family.motifs:
        raise absent
    # Nothing new happens on an axis longer than this.
    longest = 2 * family.reach(len(lattice.extent)) + 1
    small = lattice.replace(shape=np.minimum(lattice.extent, longest))
    sites = np.arange(small.site_count)
    found = _from_motifs(small, family.motifs, sites)
    members = np.sort(np.column_stack([found.owners, found.others]))
    if (members[:, 1:] == members[:, :-1]).any():
        raise InputError(
            f"{family.name}: a periodic axis of the {lattice.describe()} is so short that a term "
            "joins a site to itself. Lengthen the axis, or make it open with `periodic`"
        )
    first = _first_occurrences(small, family, found, sites)
    if lattice.double_bonds is None and not first.all():
        raise InputError(
            f"{family.name}: on the {lattice.describe()}, a short periodic axis makes two terms "
            'join the same sites. Give the lattice double_bonds = "keep" (count both, as the '
            'finite-size formulas do) or "merge" (count each set of sites once)'
        )
    if not (first.any() if lattice.double_bonds == "merge" else len(first)):
        raise absent
    return family
