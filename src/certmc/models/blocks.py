"""Counting broken terms for 512 packed spins at once.

A *task* updates or measures those spins of one block that have one colour and the same terms. A
neighbour's bits are the packed string shifted by a constant, except across an edge, where the
constant differs. So a term's parity is an XOR of a few *pieces*: shifted loads under masks. Blocks
whose sites have the same kinds share one *pattern* of pieces.
"""

import functools
import itertools
import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.lanes import BLOCK, WIDTH, Words
from certmc.compute.memory import aligned
from certmc.compute.routine import Pointer, portable
from certmc.lattices.families import Family, incident
from certmc.lattices.lattice import Lattice
from certmc.lattices.stencil import Stencil, outer_sum, stencil_of
from certmc.models.packing import Layout

GROUP_LIMIT = 15  # terms that four bit planes can count
CASE_LIMIT = 2048  # combinations of counts; past this, going site by site is faster
FAMILY_LIMIT = 16
_KIND_LIMIT = 8192
_SITES_PER_PASS = 32  # below this, too
_NO_SITE = _KIND_LIMIT

# A pattern in the program: its environment, its first mask, and its number of groups; for each
# group, its family, its number of terms, and its first row of signs or -1; for each term, its
# number of pieces; for each piece, a distance in words and a shift. The first mask selects the
# spins, and one follows for each piece.
ENVIRONMENT, FIRST_MASK, GROUPS, HEADER = range(4)

Environment = tuple[tuple[int, int], ...]  # (family, number of terms) for each group


class Blocks(NamedTuple):
    tasks: Pointer  # pairs: the block's first word, and where its pattern starts in the program
    program: Pointer
    masks: Pointer
    signs: Pointer  # for each block, a row for each term of the first family: where it is negative
    sign_rows: int


class BlockPlan(NamedTuple):
    layout: Layout
    blocks: Blocks
    passes: list[tuple[int, int]]  # ranges of tasks, by colour; a pass has a block at most once
    environments: list[Environment]


@functools.lru_cache(maxsize=8)
def plan_terms(lattice: Lattice, families: tuple[Family, ...]) -> BlockPlan | None:
    """The plan for these terms, or None where packing does not pay.

    The first family may differ in sign from term to term.
    """
    if not families or not families[0].motifs or families[0].uniform:
        return _plan_blocks(stencil_of(lattice, families), signed=False)
    first = families[0]
    clean = (replace(first, scales=np.empty(0)), *families[1:])
    plan = (
        _plan_blocks(Stencil(lattice, clean), signed=True)
        if (abs(first.scales) == 1).all()
        else None
    )
    if plan is None:
        return None
    owners, _, scales = incident(lattice, first, np.arange(lattice.site_count))
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    negative = np.zeros((plan.layout.span // BLOCK, ranks.max() + 1, BLOCK), bool)
    blocks, places = np.divmod(plan.layout.addresses(owners), BLOCK)
    negative[blocks, ranks, places] = scales < 0
    signs = aligned(np.packbits(negative, bitorder="little").view("<u8"))
    return plan._replace(blocks=plan.blocks._replace(signs=signs, sign_rows=negative.shape[1]))


def _plan_blocks(stencil: Stencil, signed: bool) -> BlockPlan | None:
    if (
        not stencil.regular
        or len(stencil.examples) > _KIND_LIMIT
        or len(stencil.terms) > FAMILY_LIMIT
    ):
        return None
    layout = Layout(stencil)
    homes = layout.addresses(stencil.examples)
    # For each kind, by family: the distances in bits to each term's other sites.
    terms: list[list[list[list[int]]]] = [[] for _ in homes]
    for owners, others, _ in stencil.terms:
        distances = (layout.addresses(others) - homes[owners, None]).tolist()
        for kind, (first, last) in enumerate(itertools.pairwise(stencil.bounds(owners))):
            terms[kind].append(distances[first:last])
    passes: dict[tuple[int, int, Environment], list[int]] = defaultdict(list)
    regions = np.searchsorted([each.start for each in layout.regions], homes, side="right") - 1
    for kind, region in enumerate(regions.tolist()):
        environment = tuple(
            (family, min(GROUP_LIMIT, len(own) - first))
            for family, own in enumerate(terms[kind])
            for first in range(0, len(own), GROUP_LIMIT)
        )
        passes[int(stencil.colours[kind]), region, environment].append(kind)
    environments = sorted({environment for _, _, environment in passes})
    cases = max(math.prod(size + 1 for _, size in each) for each in environments)
    if (
        layout.stride > 64
        or cases > CASE_LIMIT
        or stencil.site_count < _SITES_PER_PASS * len(passes)
    ):
        return None

    region_blocks = [_distinct_blocks(layout, each.sublattices) for each in layout.regions]
    program: list[int] = []
    masks: list[np.ndarray] = []
    tasks, ranges, task_count, mask_count = [], [], 0, 0
    for (_, region, environment), kinds in sorted(passes.items()):
        distinct, of_block = region_blocks[region]
        active, pieces = _pieces(
            distinct, {kind: list(itertools.chain(*terms[kind])) for kind in kinds}
        )
        keys = sorted(pieces)
        stacked = np.stack([active, *(pieces[key] for key in keys)], axis=1)
        starts = np.full(len(distinct), -1)
        for pattern in np.flatnonzero(active.any(axis=1)):
            used = stacked[pattern].any(axis=1)
            starts[pattern] = len(program)
            program += [environments.index(environment), mask_count * WIDTH, len(environment)]
            program += _instructions(environment, list(itertools.compress(keys, used[1:])), signed)
            masks.append(stacked[pattern, used])
            mask_count += len(masks[-1])
        blocks = np.flatnonzero(starts[of_block] >= 0)
        words = (layout.regions[region].start + blocks * BLOCK) // 64
        tasks.append(np.column_stack([words, starts[of_block[blocks]]]))
        ranges.append((task_count, task_count + len(blocks)))
        task_count += len(blocks)
    compiled = Blocks(
        np.concatenate(tasks),
        np.array(program),
        aligned(np.concatenate(masks)),
        np.empty(0, np.uint64),
        0,
    )
    return BlockPlan(layout, compiled, ranges, environments)


def _distinct_blocks(layout: Layout, sublattices: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The different sequences of kinds among a region's blocks, and which each block has."""
    cells = math.prod(layout.tiles)
    kinds = np.full(-(-cells * len(sublattices) // BLOCK) * BLOCK, _NO_SITE, np.uint16)
    for number, sublattice in enumerate(sublattices):
        parts, positions = [], np.unravel_index(sublattice, layout.periods)
        for axis, part in enumerate(layout.stencil.kind_parts):
            parts.append(np.full(layout.tiles[axis], _NO_SITE, np.uint16))
            present = part[positions[axis] :: layout.periods[axis]]
            parts[-1][: len(present)] = present
        kinds[number * cells :][:cells] = outer_sum([outer_sum(parts[:-2]), outer_sum(parts[-2:])])
    seen: dict[bytes, int] = {}
    of_block = [seen.setdefault(block.tobytes(), len(seen)) for block in kinds.reshape(-1, BLOCK)]
    return np.frombuffer(b"".join(seen), np.uint16).reshape(-1, BLOCK), np.array(of_block)


def _pieces(
    distinct: np.ndarray, terms: dict[int, list[list[int]]]
) -> tuple[np.ndarray, dict[tuple[int, int], np.ndarray]]:
    """For each distinct block: the mask of the given kinds, and one for each (term, distance)."""
    active = np.zeros((len(distinct), WIDTH), np.uint64)
    pieces: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros_like(active))
    for kind, own in terms.items():
        mask = np.packbits(distinct == kind, axis=1, bitorder="little").view("<u8")
        active |= mask
        for term, distances in enumerate(own):
            for distance in distances:
                pieces[term, distance] |= mask
    return active, pieces


def _instructions(
    environment: Environment, pieces: list[tuple[int, int]], signed: bool
) -> list[int]:
    by_term: dict[int, list[int]] = defaultdict(list)
    for term, distance in pieces:
        by_term[term] += divmod(distance, 64)
    instructions: list[int] = []
    terms = itertools.count()
    for group, (family, size) in enumerate(environment):
        instructions += [family, size, group * GROUP_LIMIT if signed and family == 0 else -1]
        for term in itertools.islice(terms, size):
            instructions += [len(by_term[term]) // 2, *by_term[term]]
    return instructions


@portable
def count_broken(
    blocks: Blocks, words: Pointer, word: int, group: int, mask: int
) -> tuple[tuple[Words, Words, Words, Words], int, int]:
    """The four binary digits of how many of a group's terms have product -1 at each spin.

    `group` and `mask` are positions in the program and the masks; those after the group are
    returned too.
    """
    program, own = blocks.program, lanes.load(words, word)
    ones = twos = fours = eights = lanes.splat(0)
    cursor, first_row = group + 3, program[group + 2]
    for term in range(program[group + 1]):
        parity, end = own, cursor + 1 + 2 * program[cursor]
        cursor += 1
        if first_row >= 0:
            parity ^= lanes.load(blocks.signs, word * blocks.sign_rows + (first_row + term) * WIDTH)
        while cursor < end:
            source = word + program[cursor]
            low, high = lanes.load(words, source), lanes.load(words, source + 1)
            parity ^= lanes.funnel(high, low, program[cursor + 1]) & lanes.load(blocks.masks, mask)
            cursor, mask = cursor + 2, mask + WIDTH
        carry = ones & parity
        eights |= carry & twos & fours
        fours ^= carry & twos
        twos ^= carry
        ones ^= parity
    return (ones, twos, fours, eights), cursor, mask
