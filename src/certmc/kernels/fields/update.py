"""A sweep over a field, whatever its action and whatever is proposed for each variable.

A *proposal* is a `NamedTuple` with a static method
`propose(proposal, theory, value, surroundings, turn)`. It returns a new value, and the log of the
Hastings ratio, which is 0 if the proposal follows the local weight.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import atomic_add, bit_count, offset, scratch
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.reals import write_all, zero_lanes
from certmc.compute.routine import Pointer, Routine, method, routine
from certmc.kernels import counts
from certmc.kernels.base import Chain, Move
from certmc.kernels.compose import in_order
from certmc.kernels.fields.order import Order
from certmc.kernels.lane_acceptance import decide_lanes
from certmc.kernels.sweep import Update, sweeps
from certmc.models.fields.groups import loaded
from certmc.models.fields.motion import place_of
from certmc.models.fields.state import CHUNK, FieldState
from certmc.models.fields.theory import blank, surroundings, variables_of
from certmc.rng.continuous import Addresses
from certmc.rng.draws import Source, fetch

_DIGIT_ROOM = BLOCK + WIDTH
propose = method("propose")


class Turn(NamedTuple):
    """One variable of one tile, as it is updated. Made in compiled code."""

    at: Addresses
    lanes: Any  # those that are updated
    number: int  # of the variable, over all tiles


class Rule(NamedTuple):
    theory: Any
    proposal: Any
    scale: float  # multiplies every acceptance; with 0, there is no test


class _Update(NamedTuple):
    rule: Rule
    field: Pointer
    items: Pointer
    visits: Pointer
    bounds: Pointer
    source: Source
    counts: Pointer


@routine
def _update(data: _Update, first: int, end: int, base: int) -> float:
    theory, proposal, scale = data.rule
    digits, fetched, accepted = scratch(_DIGIT_ROOM, np.int16), -1, 0
    for visit in range(data.bounds[first], data.bounds[end]):
        for item in range(data.visits[2 * visit], data.visits[2 * visit + 1]):
            row = offset(data.items, 3 * item)
            at = Addresses(data.source, base + item * WIDTH, WIDTH, zero_lanes(WIDTH))
            turn = Turn(at, np.int64(row[2]), row[0] * variables_of(theory) + row[1])
            around = surroundings(theory, data.field, np.int64(row[0]), np.int64(row[1]))
            own = place_of(data.field, blank(theory), turn.number)
            new, log_ratio = propose(proposal, theory, loaded(blank(theory), own), around, turn)
            taken = turn.lanes
            if scale:
                if at.first & -BLOCK != fetched:
                    fetched = at.first & -BLOCK
                    fetch(data.source, fetched, digits)
                taken &= decide_lanes(at, offset(digits, at.first - fetched), log_ratio, scale)
            accepted += bit_count(taken)
            write_all(own, taken, new)
    atomic_add(offset(data.counts, counts.ACCEPTED), accepted)
    return 0.0


def field_state(chain: Chain) -> FieldState:
    assert isinstance(chain.state, FieldState)
    return chain.state


def field_sweeps(
    chain: Chain, rule: Rule, orders: Sequence[Order], work: int, prepare: Routine | None = None
) -> Move:
    """One sweep in each order. `work` is for one variable."""
    state, tally, moves = field_state(chain), counts.new(), []
    for order in orders:
        visits, bounds, stages = order.shares(chain.team.size)
        data = _Update(rule, state.field.reals, order.items, visits, bounds, chain.source, tally)
        grain = 1 + state.grain * CHUNK * (len(bounds) - 1) // (2 * state.tiling.tiles)
        span = WIDTH * len(order.items)
        update = Update(_update.bind(data), grain, span, order.variables, work, prepare)
        moves.append(sweeps(chain, update, tally, [stages]))
    return replace(in_order(moves), counts=tally)
