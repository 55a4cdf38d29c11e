"""One attempt to exchange the values at the two ends of a random bond."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, method, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule, decide
from certmc.kernels.base import Chain, Move
from certmc.kernels.changes import table_change
from certmc.kernels.compose import repeated
from certmc.rng.draws import Source, integer


class _Exchange(NamedTuple):
    values: Pointer
    size: int
    expose: Routine
    adopt: Routine
    source: Source
    counts: Pointer
    links: Pointer
    link_count: int
    table: Any
    rule: Rule


_change = method("change")


@routine
def _exchange(data: _Exchange) -> float:
    call(data.expose)
    values, link = data.values, integer(data.source, data.link_count)
    first, second = data.links[2 * link], data.links[2 * link + 1]
    old, new, accepted = values[first], values[second], False
    if old != new:
        # One site after the other, so that the terms that hold both are counted rightly.
        change = _change(data.table, values, first, new)
        values[first] = new
        change += _change(data.table, values, second, old)
        accepted = decide(data.source, change, 0.0, data.rule)
        values[first], values[second] = (new, old) if accepted else (old, new)
        data.counts[counts.LOCAL_EVALUATIONS] += 2
        call(data.adopt)
    counts.count_proposal(data.counts, 2, accepted, data.size)
    data.counts[counts.WORK] += 3 * counts.CLUSTER_WORK
    return 0.0


def exchanges(links: np.ndarray, table: Any, rule: Rule, chain: Chain) -> Move:
    """As many attempts as there are sites, on the log weight of a table with a `change` method."""
    state, tally, size = chain.state, counts.new(), len(chain.state.values)
    where = state.values, size, state.expose, state.adopt, chain.source, tally
    once = Move(_exchange.bind(_Exchange(*where, links, len(links), table, rule)))
    perceive = functools.partial(table_change, table)
    return replace(repeated(once, size), counts=tally, perceive=perceive)
