"""What kernels count. Warm-up tunes from these, and never from a clock."""

from typing import Any

import numpy as np

from certmc.compute.intrinsics import float_bits
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, portable

(
    PROPOSALS,
    ACCEPTED,
    PROPOSED_SITES,
    FLIPPED_SITES,
    GLOBAL_PROPOSALS,  # of every site at once, which is a symmetry and tells nothing
    GLOBAL_ACCEPTED,
    ACTIVATED_BONDS,
    LOCAL_EVALUATIONS,
    TRUE_EVALUATIONS,
    NOT_FINITE,
    WORK,
    SIZES,  # from here on, proposals of 1, 2-3, 4-7, ... sites
) = range(12)
LENGTH = SIZES + 32
OWN = SIZES  # a kernel whose moves have no size keeps counts of its own there

# The unit of work is one packed spin update. These are the usual costs of the rest.
SITE_WORK = 16
CLUSTER_WORK = 40
CALL_WORK = 400  # setting up any move


def new() -> np.ndarray:
    return aligned_zeros(LENGTH, np.int64)


@portable
def count_proposal(counts: Pointer, size: int, accepted: bool, site_count: int) -> None:
    counts[PROPOSALS] += 1
    counts[ACCEPTED] += accepted
    counts[PROPOSED_SITES] += size
    counts[FLIPPED_SITES] += size * accepted
    counts[GLOBAL_PROPOSALS] += size == site_count
    counts[GLOBAL_ACCEPTED] += (size == site_count) & accepted
    counts[SIZES + (float_bits(float(size | 1)) >> 52) - 1023] += 1


def describe(totals: np.ndarray, own: tuple[str, ...] = ()) -> dict[str, Any]:
    count = totals.tolist()
    sizes = [] if own else np.trim_zeros(totals[SIZES:], "b").tolist()
    proposals = count[PROPOSALS]
    return {
        "acceptance": count[ACCEPTED] / proposals if proposals else None,
        "proposals": proposals,
        "flipped_sites": count[FLIPPED_SITES],
        "mean_move_size": count[PROPOSED_SITES] / proposals if proposals else None,
        "global_flip_fraction": count[GLOBAL_PROPOSALS] / proposals if proposals else None,
        "move_sizes": {str(1 << power): number for power, number in enumerate(sizes)},
        "activated_bonds": count[ACTIVATED_BONDS],
        "local_evaluations": count[LOCAL_EVALUATIONS],
        "true_evaluations": count[TRUE_EVALUATIONS],
        "not_finite": count[NOT_FINITE],
        "work": count[WORK],
    } | dict(zip(own, count[OWN:], strict=False))
