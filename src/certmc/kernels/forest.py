"""Open bonds everywhere, and make each cluster a tree whose root is its first site.

Threads each link a strip of rows. A bond's uniform has a fixed address, so the bonds between strips
can be drawn again afterwards, and the clusters do not depend on the strips.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import atomic_add, bit_count, offset, scratch, select
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.compute.team import Team, launch
from certmc.kernels import counts
from certmc.kernels.bonds import PER_SITE, Bonds, draw_bonds, draw_singly, ends, satisfied
from certmc.kernels.correction import Workspace
from certmc.models.spin_state import values_to_change
from certmc.rng.draws import RING_ROOM, buffer_ahead, claim, own_buffer

_BATCH = 256  # bonds that are drawn and linked together
_ROOM = _BATCH + 2 * WIDTH
_PENDING_ROOM = 4 * _ROOM
_STRIP_SITES = 1 << 13  # the fewest that are worth a thread


class Forest(NamedTuple):
    team: Team
    strips: int
    starts: Pointer  # each strip's first site, and the end of the last
    parents: Pointer  # never after the site itself


class _Linking(NamedTuple):
    at: Workspace
    forest: Forest
    bonds: Bonds
    addresses: Pointer  # by row: how many bonds come before it
    earliest: Pointer  # by row: the first site that its bonds reach


class _Parts(NamedTuple):
    linking: _Linking
    link_strips: Routine | None
    link_rows: Routine


def earliest_sites(bonds: Bonds) -> np.ndarray:
    """For each row, the first site that its bonds reach."""
    width, rows = bonds.kinds.width, bonds.kinds.rows
    # Each list's bonds, placed at one row that has them, and then taken relative to that row.
    firsts = np.unique(rows, return_index=True)[1] * width
    lists = zip(firsts, bonds.bounds[:-1], bonds.bounds[1:], strict=True)
    earliest = np.array(
        [
            ends(bonds.words[low:high] + site * PER_SITE)[1].min(initial=site) - site
            for site, low, high in lists
        ]
    )
    return np.asarray(earliest[rows] + np.arange(len(rows)) * width)


def new_forest(at: Workspace, bonds: Bonds, team: Team) -> tuple[Forest, Routine]:
    """A forest, and the routine that grows it afresh."""
    count, width, rows = at.spins.size, bonds.kinds.width, bonds.kinds.rows
    strips = max(1, min(team.size, len(rows), count // _STRIP_SITES))
    starts = np.arange(strips + 1) * len(rows) // strips * width
    forest = Forest(team, strips, starts, aligned_zeros(count + WIDTH, np.int32))
    addresses = np.append(0, np.diff(bonds.bounds)[rows].cumsum())
    linking = _Linking(at, forest, bonds, addresses, earliest_sites(bonds))
    link_rows = _link_rows.bind(linking)
    link_strips = _link_strips.bind(_Parts(linking, None, link_rows))
    return forest, _link.bind(_Parts(linking, link_strips, link_rows))


@routine
def _link(parts: _Parts) -> float:
    data = parts.linking
    forest, count, width = data.forest, data.at.spins.size, data.bonds.kinds.width
    values_to_change(data.at.spins)
    base = claim(data.at.source, data.addresses[count // width])
    launch(forest.team, parts.link_strips, 0, forest.strips, 1, base)
    for strip in range(1, forest.strips):
        start = forest.starts[strip]
        for row in range(start // width, forest.starts[strip + 1] // width):
            if data.earliest[row] < start:
                call(parts.link_rows, row, row + 1, 0, start, base)
    data.at.counts[counts.WORK] += counts.CALL_WORK + count * counts.CLUSTER_WORK
    return 0.0


@routine
def _link_strips(parts: _Parts, first: int, last: int, base: int) -> float:
    forest, width = parts.linking.forest, parts.linking.bonds.kinds.width
    for strip in range(first, last):
        start, end = forest.starts[strip], forest.starts[strip + 1]
        for site in range(start, end):
            forest.parents[site] = site
        call(parts.link_rows, start // width, end // width, start, end, base)
    return 0.0


@routine
def _link_rows(data: _Linking, first: int, last: int, low: int, high: int, base: int) -> float:
    """Link the rows' bonds that reach [low, high). Nothing branches on a spin or a draw."""
    bonds, parents, values = data.bonds, data.forest.parents, data.at.spins.values
    source, width = (
        own_buffer(data.at.source, scratch(RING_ROOM, np.int16), scratch(2, np.int64)),
        bonds.kinds.width,
    )
    opened, pending = scratch(_ROOM, np.int64), scratch(_PENDING_ROOM, np.int64)
    position, final = base + data.addresses[first], base + data.addresses[last]
    row, bond, end, waiting, activated = first - 1, 0, 0, 0, 0
    while position < final:
        found, stop = 0, min(position + _BATCH, final)
        buffer_ahead(source, position, stop - position + WIDTH)
        while position < stop:
            if bond == end:
                row += 1
                bond, end = (
                    bonds.bounds[bonds.kinds.rows[row]],
                    bonds.bounds[bonds.kinds.rows[row] + 1],
                )
            size = min(WIDTH, end - bond)
            drawn, singly = draw_bonds(bonds, source, position, bond, size)
            if singly:
                drawn = draw_singly(bonds, source, position, (bond, size, row * width), values, 1)
            words = lanes.load(bonds.words, bond) + row * width * PER_SITE
            lanes.store(opened, found, lanes.compress(words, drawn))
            found, bond, position = found + bit_count(drawn), bond + size, position + size
        # A site hangs on the earliest tree that it reaches. Any other that it reaches must wait.
        for index in range(found):
            owner, other = ends(opened[index])
            opens = satisfied(values, opened[index], 1) & (
                np.uint64(other - low) < np.uint64(high - low)
            )
            own, reached = parents[owner], parents[select(opens, other, owner)]
            parents[owner] = min(own, reached)
            pending[waiting] = own << 32 | reached << 1
            waiting += (own != owner) & (own != reached)
            activated += int(opens)
        waiting = _unite(parents, pending, waiting)
        while waiting > (_BATCH if position < final else 0):
            waiting = _unite(parents, pending, waiting)
    atomic_add(offset(data.at.counts, counts.ACTIVATED_BONDS), activated)
    return 0.0


@portable
def _unite(parents: Pointer, pending: Pointer, waiting: int) -> int:
    """One step of Rem's union for every waiting pair. Returns how many are still apart.

    The side with the later parent is spliced under the other's, and its old parent takes its place
    in the pair. The trees and the pairs together always connect the same sites.
    """
    kept = 0
    for index in range(waiting):
        first, second = ends(pending[index])
        above_first, above_second = parents[first], parents[second]
        later, earlier = max(above_first, above_second), min(above_first, above_second)
        climber = select(above_first < above_second, second, first)
        parents[climber] = earlier
        pending[kept] = later << 32 | earlier << 1
        kept += (later != earlier) & (later != climber)
    return kept
