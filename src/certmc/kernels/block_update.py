"""The local update, 512 packed spins at a time. It gives the same spins as `update_sites`.

A spin's *case* is its number of broken terms in each group, and fixes its chance of flipping. The
leading digits of every spin's threshold are assembled as bit planes, and compared with those of
its own uniform. The few spins that tie are then settled singly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import atomic_add, lowest_bit, offset, opaque, rarely, scratch
from certmc.compute.lanes import WIDTH, Words
from certmc.compute.memory import aligned
from certmc.compute.routine import Pointer, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule, acceptance_chances
from certmc.models.blocks import (
    CASE_LIMIT,
    ENVIRONMENT,
    FIRST_MASK,
    GROUP_LIMIT,
    GROUPS,
    HEADER,
    BlockPlan,
    Blocks,
    count_broken,
)
from certmc.rng.chance import LEADING, threshold_of, thresholds_of
from certmc.rng.draws import Source, bernoulli_at
from certmc.rng.stream import PAIRS, leading_planes

GRAIN = 48  # tasks
_GROUPS = CASE_LIMIT.bit_length()  # each group at least doubles the number of cases
_ROW_WORDS = _GROUPS * (GROUP_LIMIT + 1) * WIDTH


class Cases(NamedTuple):
    """For each environment: a usual case, then all those whose threshold differs from it."""

    bounds: Pointer  # by environment
    rows: Pointer  # for each listed case, and each group: the row of the spins with its count
    digits: Pointer  # the usual case's leading digits as whole words, then how the others' differ
    sizes: Pointer  # of each environment's groups
    chance_bounds: Pointer  # by environment
    chances: Pointer  # of every case, with the last group's count varying fastest
    complements: Pointer  # four words for each count: the complements of its binary digits


def tabulate_cases(plan: BlockPlan, weights: Sequence[float], unit: float, rule: Rule) -> Cases:
    """The chances, from the same fixed-point sums that `update_sites` forms."""
    rows, differences, chances, all_sizes = [], [], [], []
    for environment in plan.environments:
        sizes = np.array([size for _, size in environment], np.int64)
        fixed = np.array([round(weights[family] / unit) for family, _ in environment], np.int64)
        broken = np.array(list(np.ndindex(*(sizes + 1))), np.int64)
        chances.append(acceptance_chances(-2.0 * unit * ((sizes - 2 * broken) @ fixed), rule))
        thresholds = thresholds_of(chances[-1])
        usual = np.bincount(thresholds).argmax()
        listed = thresholds != usual
        differences.append(np.append(usual, thresholds[listed] ^ usual))
        all_sizes.append(np.pad(sizes, (0, _GROUPS - len(sizes))))
        own_rows = broken[listed] + (sizes + 1).cumsum() - (sizes + 1)
        rows.append(np.zeros((len(own_rows) + 1, _GROUPS), np.int64))
        rows[-1][1:] = np.reshape(
            [np.resize(each, _GROUPS) for each in own_rows * WIDTH], (-1, _GROUPS)
        )
    places = LEADING - 1 - np.arange(LEADING).reshape(PAIRS, 2).T.ravel()  # even digits, then odd
    digits = -(np.concatenate(differences)[:, None] >> places & 1)
    complements = (np.arange(GROUP_LIMIT + 1)[:, None] >> np.arange(4) & 1) - 1
    return Cases(
        np.cumsum([0, *map(len, differences)]),
        np.concatenate(rows),
        aligned(digits).view(np.uint64),
        np.array(all_sizes),
        np.cumsum([0, *map(len, chances)]),
        np.concatenate(chances),
        aligned(complements).view(np.uint64),
    )


class BlockUpdate(NamedTuple):
    words: Pointer
    source: Source
    counts: Pointer
    blocks: Blocks
    cases: Cases


@routine
def update_blocks(data: BlockUpdate, first: int, end: int, base: int) -> float:
    blocks, words, cases = data.blocks, data.words, data.cases
    members = scratch(_ROW_WORDS, np.uint64)  # for each group and count, the spins that have it
    drawn, wanted = scratch(96, np.uint64), scratch(96, np.uint64)
    accepted = lanes.splat(0)
    for task in range(first, end):
        word, pattern = blocks.tasks[2 * task], blocks.tasks[2 * task + 1]
        environment, groups = (
            blocks.program[pattern + ENVIRONMENT],
            blocks.program[pattern + GROUPS],
        )
        _sort_by_counts(data, word, pattern, members)
        even, odd = leading_planes(data.source.key, base + 64 * word)
        case, last = cases.bounds[environment], cases.bounds[environment + 1] - 1
        even_wanted = lanes.spread(cases.digits, case * LEADING, even)
        odd_wanted = lanes.spread(cases.digits, case * LEADING + PAIRS, even)
        while case < last:
            case = opaque(case + 1)
            rows = offset(cases.rows, case * _GROUPS)
            spins = lanes.load(members, rows[0]) & lanes.load(members, rows[1])
            for group in range(2, groups):
                spins &= lanes.load(members, rows[opaque(group)])
            even_wanted ^= spins & lanes.spread(cases.digits, case * LEADING, even)
            odd_wanted ^= spins & lanes.spread(cases.digits, case * LEADING + PAIRS, even)
        lanes.store(wanted, 0, even_wanted)
        lanes.store(wanted, PAIRS * WIDTH, odd_wanted)
        lanes.store(drawn, 0, even)
        lanes.store(drawn, PAIRS * WIDTH, odd)
        tied = active = lanes.load(blocks.masks, blocks.program[pattern + FIRST_MASK])
        flips = lanes.splat(0)
        for digit in range(LEADING - 1, -1, -1):  # the borrow of uniform - threshold
            row = (digit // 2 + digit % 2 * PAIRS) * WIDTH
            uniform, threshold = lanes.load(drawn, row), lanes.load(wanted, row)
            flips = flips ^ ((flips ^ threshold) & (uniform ^ threshold))
            tied &= ~(uniform ^ threshold)
        flips &= active
        if rarely(lanes.occupied(tied) != 0):
            flips |= _settle_ties(data, tied, members, pattern, base + 64 * word)
        lanes.store(words, word, lanes.load(words, word) ^ flips)
        accepted += lanes.bit_counts(flips)
    atomic_add(offset(data.counts, counts.ACCEPTED), lanes.lane_sum(accepted))
    return 0.0


@portable
def _sort_by_counts(data: BlockUpdate, word: int, pattern: int, members: Pointer) -> None:
    program, complements = data.blocks.program, data.cases.complements
    mask, group, row = program[pattern + FIRST_MASK] + WIDTH, pattern + HEADER, 0
    for _ in range(program[pattern + GROUPS]):
        size = program[group + 1]
        (ones, twos, fours, eights), group, mask = count_broken(
            data.blocks, data.words, word, group, mask
        )
        for broken in range(size + 1):
            flipped = offset(complements, 4 * opaque(broken))
            low = (ones ^ flipped[0]) & (twos ^ flipped[1])
            lanes.store(members, row, low & (fours ^ flipped[2]) & (eights ^ flipped[3]))
            row += WIDTH


@portable
def _settle_ties(
    data: BlockUpdate, tied: Words, members: Pointer, pattern: int, block: int
) -> Words:
    environment, groups = (
        data.blocks.program[pattern + ENVIRONMENT],
        data.blocks.program[pattern + GROUPS],
    )
    sizes = offset(data.cases.sizes, environment * _GROUPS)
    pending = scratch(8, np.uint64)
    lanes.store(pending, 0, tied)
    flips = lanes.splat(0)
    occupied = lanes.occupied(tied)
    while occupied:
        lane = lowest_bit(occupied)
        bit = lowest_bit(pending[lane])
        spin = np.uint64(1) << np.uint64(bit)
        pending[lane] ^= spin
        occupied ^= np.uint64(pending[lane] == 0) << np.uint64(lane)
        case, row = 0, lane
        for group in range(groups):
            case *= sizes[group] + 1
            for broken in range(sizes[group] + 1):
                case += broken * (members[opaque(row)] & spin != 0)
                row += WIDTH
        chance = offset(data.cases.chances, data.cases.chance_bounds[environment] + case)
        leading = threshold_of(chance[0])
        flip = bernoulli_at(data.source, block + 64 * lane + bit, leading, leading, chance, True)
        flips |= lanes.alone(spin * np.uint64(flip), lane)
    return flips
