"""The local update, 512 packed spins at a time. It gives the same spins as `update_sites`.

A spin's *case* is its number of broken terms in each group, and fixes its chance of flipping. The
leading digits of every spin's threshold are assembled as bit planes, and compared with those of
its own uniform. The few spins that tie are then settled singly.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import atomic_add, lowest_bit, offset, rarely, scratch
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
_CASE_WORDS = CASE_LIMIT * WIDTH


class Cases(NamedTuple):
    firsts: Pointer  # by environment
    chances: Pointer
    digits: Pointer  # each case's leading digits as whole words: the even ones, then the odd ones
    complements: Pointer  # four words for each count: the complements of its binary digits


def tabulate_cases(plan: BlockPlan, weights: Sequence[float], unit: float, rule: Rule) -> Cases:
    """The chances, from the same fixed-point sums that `update_sites` forms."""
    sums, firsts = [], []
    for environment in plan.environments:
        firsts.append(len(sums))
        shares = [
            [round(weights[family] / unit) * (size - 2 * broken) for broken in range(size + 1)]
            for family, size in environment
        ]
        sums += map(sum, itertools.product(*shares))
    chances = acceptance_chances(-2.0 * unit * np.array(sums, np.int64), rule)
    places = LEADING - 1 - np.arange(LEADING).reshape(PAIRS, 2).T.ravel()
    digits = -((thresholds_of(chances)[:, None] >> places) & 1).astype(np.int64)
    complements = ((np.arange(GROUP_LIMIT + 1)[:, None] >> np.arange(4)) & 1) - 1
    words = (aligned(each).view(np.uint64) for each in (digits, complements.astype(np.int64)))
    return Cases(np.array(firsts), chances, *words)


class BlockUpdate(NamedTuple):
    words: Pointer
    source: Source
    counts: Pointer
    blocks: Blocks
    cases: Cases


@routine
def update_blocks(data: BlockUpdate, first: int, end: int, base: int) -> float:
    blocks, words = data.blocks, data.words
    members = scratch(_CASE_WORDS, np.uint64)  # for each case, the spins that are in it
    drawn, wanted = scratch(96, np.uint64), scratch(96, np.uint64)
    accepted = lanes.splat(0)
    for task in range(first, end):
        word, pattern = blocks.tasks[2 * task], blocks.tasks[2 * task + 1]
        first_case = data.cases.firsts[blocks.program[pattern + ENVIRONMENT]]
        case_count = _sort_into_cases(data, word, pattern, members)
        even, odd = leading_planes(data.source.key, base + 64 * word)
        even_wanted = odd_wanted = even & 0
        for case in range(case_count):
            spins, digits = lanes.load(members, case * WIDTH), (first_case + case) * LEADING
            even_wanted |= spins & lanes.spread(data.cases.digits, digits, even)
            odd_wanted |= spins & lanes.spread(data.cases.digits, digits + PAIRS, even)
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
            flips |= _settle_ties(data, tied, members, first_case, base + 64 * word)
        lanes.store(words, word, lanes.load(words, word) ^ flips)
        accepted += lanes.bit_counts(flips)
    atomic_add(offset(data.counts, counts.ACCEPTED), lanes.lane_sum(accepted))
    return 0.0


@portable
def _sort_into_cases(data: BlockUpdate, word: int, pattern: int, members: Pointer) -> int:
    """Fill `members`, and return the number of cases. The last group's count varies fastest."""
    program, complements = data.blocks.program, data.cases.complements
    mask, group, case_count = program[pattern + FIRST_MASK] + WIDTH, pattern + HEADER, 1
    lanes.store(members, 0, ~lanes.splat(0))
    for _ in range(program[pattern + GROUPS]):
        options = program[group + 1] + 1
        (ones, twos, fours, eights), group, mask = count_broken(
            data.blocks, data.words, word, group, mask
        )
        for case in range(case_count - 1, -1, -1):
            spins = lanes.load(members, case * WIDTH)
            for broken in range(options):
                flipped = offset(complements, 4 * broken)
                low = (ones ^ flipped[0]) & (twos ^ flipped[1])
                high = (fours ^ flipped[2]) & (eights ^ flipped[3])
                lanes.store(members, (case * options + broken) * WIDTH, spins & low & high)
        case_count *= options
    return case_count


@portable
def _settle_ties(
    data: BlockUpdate, tied: Words, members: Pointer, first_case: int, block: int
) -> Words:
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
        case = 0
        while not members[case * WIDTH + lane] & spin:
            case += 1
        chance = offset(data.cases.chances, first_case + case)
        leading = threshold_of(chance[0])
        flip = bernoulli_at(data.source, block + 64 * lane + bit, leading, leading, chance, True)
        flips |= lanes.alone(spin * np.uint64(flip), lane)
    return flips
