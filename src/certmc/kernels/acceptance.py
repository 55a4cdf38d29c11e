"""The acceptance rules. Every test in certmc goes through `acceptance_chance`."""

from typing import NamedTuple

import numpy as np

from certmc.compute.elementary import decay
from certmc.compute.routine import Pointer, portable, routine
from certmc.rng.chance import chance_of
from certmc.rng.draws import Source, bernoulli


class Rule(NamedTuple):
    barker: bool  # r / (1 + r), which is the heat bath on two states; else min(1, r)
    scale: float  # multiplies min(1, r)


METROPOLIS, BARKER = Rule(False, 1.0), Rule(True, 1.0)


@portable
def acceptance_chance(log_ratio: float, rule: Rule) -> float:
    """The chance of accepting a move with this log Hastings ratio. For NaN it is zero."""
    smaller = decay(-abs(log_ratio))
    if rule.barker:
        rarer = smaller / (1.0 + smaller)
        return -rarer if log_ratio > 0.0 else rarer
    return chance_of(rule.scale * (1.0 if log_ratio >= 0.0 else smaller))


@portable
def decide(source: Source, change: float, log_proposal_ratio: float, rule: Rule) -> bool:
    """Accept or reject, given the change in whatever log weight the proposal did not follow."""
    return bernoulli(source, acceptance_chance(change + log_proposal_ratio, rule))


class _Batch(NamedTuple):
    values: Pointer
    rule: Rule


@routine
def _tabulate(batch: _Batch, count: int) -> float:
    for index in range(count):
        batch.values[index] = acceptance_chance(batch.values[index], batch.rule)
    return 0.0


def acceptance_chances(log_ratios: np.ndarray, rule: Rule) -> np.ndarray:
    """`acceptance_chance` of an array, with the very bits that compiled kernels get."""
    values = np.array(log_ratios, np.float64, order="C")
    _tabulate.bind(_Batch(values, rule))(values.size)
    return values
