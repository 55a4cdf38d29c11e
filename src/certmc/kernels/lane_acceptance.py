"""The Metropolis test for many sites at once, one to a lane."""

import numpy as np

from certmc.compute.intrinsics import offset, opaque, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import Reals, lane_count, write
from certmc.compute.routine import Pointer, portable
from certmc.kernels.acceptance import Rule, acceptance_chance
from certmc.models.vector_fields import LANES
from certmc.rng.chance import threshold_of
from certmc.rng.continuous import Addresses
from certmc.rng.draws import bernoulli_at, bernoulli_group

_THRESHOLD_ROOM = LANES + WIDTH


@portable
def decide_lanes(at: Addresses, leading: Pointer, log_ratios: Reals, scale: float) -> int:
    """The lanes that pass. `leading` holds the leading digits of their uniforms."""
    chances, thresholds = scratch(LANES, np.float64), scratch(_THRESHOLD_ROOM, np.int16)
    write(chances, 0, log_ratios)
    for lane in range(opaque(lane_count(log_ratios))):  # a constant would unroll, not vectorise
        chances[lane] = acceptance_chance(chances[lane], Rule(False, scale))
        thresholds[lane] = threshold_of(chances[lane])
    taken, tied = 0, False
    for lane in range(0, at.size, WIDTH):
        events, singly = bernoulli_group(
            at.source, offset(leading, lane), offset(thresholds, lane), min(WIDTH, at.size - lane)
        )
        taken, tied = taken | events << lane, tied | singly
    if tied:
        taken = 0
        for lane in range(at.size):
            address, chance = at.first + lane, offset(chances, lane)
            event = bernoulli_at(at.source, address, leading[lane], thresholds[lane], chance, True)
            taken |= event << lane
    return taken
