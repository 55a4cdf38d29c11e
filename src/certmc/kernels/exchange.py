"""Parallel tempering: every replica takes a pass of its own schedule, then neighbours trade places.

Even pairs are offered a swap, and then odd ones. That fixed alternation is not reversible, and
carries a replica along the ladder in a number of passes that grows only linearly with its length
(Syed, Bouchard-Cote, Deligiannidis and Doucet, 2022).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, offset, pointer_at, scratch
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS, decide
from certmc.kernels.base import Chain, Contract, Move
from certmc.kernels.compose import in_order
from certmc.kernels.schedule import Pass, Schedule, Wrap
from certmc.models.base import MOST_MEASURED, State, Target
from certmc.models.ladder import Ladder, LadderState
from certmc.rng.draws import Source

CONTRACT = Contract(
    target="the product of every rung's weight",
    proposal="exchange the configurations of two neighbouring rungs",
    correction="min(1, r), with r the ratio of the product of both rungs' weights",
    geometry="an exchange: an involution with unit Jacobian",
    numerics="double-precision total energies",
    coverage="that of each rung's own schedule",
    schedule="after every rung's pass, the even pairs and then the odd; the ladder is frozen",
    reversible=False,
)


@dataclass(frozen=True)
class LadderSchedule:
    schedules: tuple[Schedule, ...]  # by rung

    def factors(self, ladder: Ladder) -> np.ndarray:
        """For each pair, the inverse temperatures that weigh its two energies."""
        betas = np.array([rung.inverse_temperature for rung in ladder.rungs])
        return np.column_stack([betas[:-1], betas[1:]])

    def builder(self, model: Target, wrap: Wrap = lambda move: move) -> Callable[[Chain], Pass]:
        """The components are each rung's kernels in turn, and last the exchange."""
        assert isinstance(model, Ladder)
        builders = [
            each.builder(rung, wrap) for each, rung in zip(self.schedules, model.rungs, strict=True)
        ]

        def build(chain: Chain) -> Pass:
            assert isinstance(chain.state, LadderState)
            moves: list[Move] = []
            components: list[Move] = []
            for bind, copies in zip(builders, chain.state.parts, strict=True):
                passes = [bind(chain._replace(state=part)) for part in copies]
                moves += [each.move for each in passes]
                components += map(in_order, zip(*(each.components for each in passes), strict=True))
            exchange = [wrap(self.exchange(model, chain))] if len(model.rungs) > 1 else []
            return Pass(in_order(moves + exchange), components + exchange)

        return build

    def exchange(self, ladder: Ladder, chain: Chain, ratios: np.ndarray | None = None) -> Move:
        """Both layers of swaps, for every copy. `ratios` receives each pair's log ratio."""
        state, tally, rungs = chain.state, counts.new(), len(ladder.rungs)
        assert isinstance(state, LadderState)
        shared, moves = ladder.alike, []
        for copy, parts in enumerate(zip(*state.parts, strict=True)):
            swaps = [swapper(parts[low], parts[low + 1], shared) for low in range(rungs - 1)]
            data = _Exchange(
                chain.source,
                tally,
                handles([part.energy_probe for part in parts]),
                handles(swaps),
                self.factors(ladder),
                aligned_zeros(rungs, np.float64),
                aligned_zeros(rungs, np.float64) if ratios is None else ratios,
                state.swaps,
                state.headings[copy * rungs :],
                rungs,
                ladder.rungs[0].site_count,
                shared,
                ladder.evaluation_work,
            )
            moves.append(Move(keeping(_exchange.bind(data), swaps, parts), tally))
        return in_order(moves)


class _Exchange(NamedTuple):
    source: Source
    counts: Pointer
    probes: Pointer
    swappers: Pointer
    factors: Pointer
    energies: Pointer
    ratios: Pointer
    swaps: Pointer
    headings: Pointer
    rungs: int
    sites: int
    shared: bool  # whether a configuration has the same energy on every rung
    evaluation_work: int


@portable
def _trade(data: _Exchange, low: int) -> None:
    call(pick(data.swappers, low))
    if data.evaluation_work and not data.shared:
        data.counts[counts.TRUE_EVALUATIONS] += 2
        data.counts[counts.WORK] += 2 * data.evaluation_work


@portable
def _energy(data: _Exchange, rung: int) -> float:
    measured = scratch(MOST_MEASURED, np.float64)
    call(pick(data.probes, rung), address_of(measured))
    data.counts[counts.WORK] += counts.CALL_WORK + data.sites
    return float(measured[0] * data.sites)


@routine
def _exchange(data: _Exchange) -> float:
    energies, headings, last = data.energies, data.headings, data.rungs - 1
    for rung in range(data.rungs):
        energies[rung] = _energy(data, rung)
    for parity in range(2):
        for pair in range((data.rungs - parity) // 2):
            low = 2 * pair + parity
            new_low, new_high = energies[low + 1], energies[low]
            if not data.shared:  # each is weighed where it would go
                _trade(data, low)
                new_low, new_high = _energy(data, low), _energy(data, low + 1)
            factors = offset(data.factors, 2 * low)
            ratio = factors[0] * (energies[low] - new_low) + factors[1] * (
                energies[low + 1] - new_high
            )
            accepted = decide(data.source, ratio, 0.0, METROPOLIS)
            if accepted == (data.shared != 0):
                _trade(data, low)
            if accepted:
                energies[low], energies[low + 1] = new_low, new_high
                headings[low], headings[low + 1] = headings[low + 1], headings[low]
            data.ratios[low] = ratio
            data.swaps[low] += accepted
            data.counts[counts.PROPOSALS] += 1
            data.counts[counts.ACCEPTED] += accepted
        data.swaps[data.rungs] += headings[0] == 2
        headings[0], headings[last] = 1, 2 * (headings[last] != 0)
    data.swaps[last] += 1
    return 0.0


class _Buffers(NamedTuple):
    addresses: Pointer  # rows: one buffer, the other, and their size
    length: int


class _Rebuilt(NamedTuple):
    swap: Routine
    around: Pointer  # both states' `expose`, then their `adopt`


def swapper(first: State, second: State, alike: bool) -> Routine:
    """Exchange two states. Unless their models are `alike`, each rebuilds its caches."""
    buffers = (
        zip(first.buffers, second.buffers, strict=True)
        if alike
        else [(first.values, second.values)]
    )
    table = np.array([(one.ctypes.data, other.ctypes.data, one.nbytes) for one, other in buffers])
    swap = keeping(_swap.bind(_Buffers(table, len(table))), first, second)
    if alike:
        return swap
    return _swap_and_rebuild.bind(
        _Rebuilt(swap, handles([first.expose, second.expose, first.adopt, second.adopt]))
    )


@routine
def _swap(data: _Buffers) -> float:
    for row in range(data.length):
        one, other = (
            pointer_at(data.addresses[3 * row], np.uint8),
            pointer_at(data.addresses[3 * row + 1], np.uint8),
        )
        for index in range(data.addresses[3 * row + 2]):
            one[index], other[index] = other[index], one[index]
    return 0.0


@routine
def _swap_and_rebuild(data: _Rebuilt) -> float:
    for index in range(4):
        if index == 2:
            call(data.swap)
        call(pick(data.around, index))
    return 0.0


def swap_statistics(swaps: np.ndarray) -> dict[str, Any]:
    """From the chains' `LadderState.swaps`, one in each row."""
    *accepted, tried, round_trips = swaps.sum(axis=0).tolist()
    acceptances = [each / tried if tried else None for each in accepted]
    return {"swap_acceptance": acceptances, "round_trips": round_trips}
