"""Real plane waves on a lattice, at the wavevectors of the usual orders."""

from typing import NamedTuple

import numpy as np

from certmc.errors import InputError
from certmc.lattices.lattice import Lattice
from certmc.lattices.stencil import outer_sum

_RIGHT_ANGLED = ("chain", "square", "cubic", "hypercubic")


class Wave(NamedTuple):
    """The wave at a site is the sum, over two parts, of its row's factor times its column's."""

    rows: np.ndarray
    columns: np.ndarray


def _wave(lattice: Lattice, turns: np.ndarray, shift: float = 0.0) -> Wave:
    """cos(2 pi (turns . position + shift)), with positions in cells."""
    along = [np.arange(length) * each for length, each in zip(lattice.extent, turns, strict=True)]
    within = np.array(lattice.cell.basis) @ turns + shift
    return _from_phases(outer_sum([np.zeros(1), *along[:-1]]), outer_sum([along[-1], within]))


def _from_phases(rows: np.ndarray, columns: np.ndarray) -> Wave:
    rows, columns = 2 * np.pi * (rows % 1), 2 * np.pi * (columns % 1)
    parts = np.array([np.cos(rows), -np.sin(rows)]), np.array([np.cos(columns), np.sin(columns)])
    return Wave(*(np.round(each, 13) for each in parts))  # so that libm's last bits do not matter


def sublattices(pairs: np.ndarray, sites: int) -> np.ndarray | None:
    """A flag for each site that differs across every pair, if there can be one."""
    from scipy import sparse

    # Two copies of the graph, with every edge crossing over, fall apart if it is bipartite.
    first, second = pairs.T.astype(np.int64)
    ends = np.append(first, second), np.append(second, first) + sites
    cover = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(2 * sites,) * 2)
    own, other = np.split(sparse.csgraph.connected_components(cover, directed=False)[1], 2)
    return np.asarray(own > other) if (own != other).all() else None


def staggered_wave(lattice: Lattice) -> Wave:
    """+1 on one sublattice and -1 on the other."""
    odd = any(
        wraps and length % 2 for length, wraps in zip(lattice.extent, lattice.wraps, strict=True)
    )
    if lattice.kind in _RIGHT_ANGLED and not odd:
        return _wave(lattice, np.full(len(lattice.extent), 0.5))
    if lattice.kind == "honeycomb":
        return _from_phases(np.zeros(lattice.extent[0]), np.tile([0, 0.5], lattice.extent[1]))
    sides = sublattices(lattice.edges.pairs, lattice.site_count) if lattice.edges else None
    if sides is not None:
        return _from_phases(np.zeros(1), sides / 2)
    raise InputError(
        f"staggered order needs two sublattices, and none were found on the {lattice.describe()}. "
        "Use even periodic sides, or define the order yourself with `observe`"
    )


def stripe_waves(lattice: Lattice) -> list[Wave]:
    """For each axis, the wave that alternates along it alone."""
    if lattice.kind not in _RIGHT_ANGLED[1:]:
        raise InputError("stripe order needs a square, cubic or hypercubic lattice")
    staggered_wave(lattice)
    axes = np.eye(len(lattice.extent))[np.array(lattice.extent) > 1]
    return [_wave(lattice, turns) for turns in axes / 2]


def longest_waves(lattice: Lattice) -> tuple[list[Wave], float]:
    """The constant wave, then cosines and sines of the longest periodic ones; and their momentum.

    That is the lattice momentum 2 sin(k / 2), in units of the cell's side.
    """
    lengths = np.array(lattice.extent) * lattice.wraps
    if lengths.max() < 2:
        raise InputError("correlation_length needs a lattice with a periodic axis")
    longest = np.eye(len(lengths))[lengths == lengths.max()] / lengths.max()
    waves = [_wave(lattice, turns, shift) for turns in longest for shift in (0.0, 0.25)]
    # Planes of cells are closer together than the cell's side where the axes are oblique.
    spacing = 1 / np.linalg.norm(np.linalg.inv(lattice.cell.vectors)[:, 0])
    return [_wave(lattice, 0 * longest[0]), *waves], float(
        2 * np.sin(np.pi / lengths.max()) / spacing
    )
