"""A test that bounded, independent values have mean zero, whose level is exact at any size.

Stake a fraction s of one's wealth on each value d in [-1, 1]. If the mean is zero, the wealth
prod(1 + s d) has expectation 1, so by Markov's inequality it exceeds w with probability below 1/w.
No normal approximation enters, which at a level of 1e-6 could not be trusted.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.certification.certificate import Finding, finding

FALSE_ALARMS = 1e-6  # the most, for all the tests of one certificate together
THRESHOLD = -math.log10(FALSE_ALARMS)
_STAKES = np.outer([1, -1], 0.8 * 0.6 ** np.arange(7)).ravel()


class Evidence(NamedTuple):
    """The strongest of several tests."""

    gate: str
    log_wealth: float
    tests: int
    ran_on: str
    witness: str


def log_wealths(values: np.ndarray) -> np.ndarray:
    """For each row of values, the log of the wealth at a good stake. NaN gives infinity."""
    sums, squares = values.sum(axis=1), np.einsum("ij,ij->i", values, values)
    promise = np.outer(sums, _STAKES) - np.outer(squares, _STAKES**2 / 2)
    wealths = np.log1p(_STAKES[promise.argmax(axis=1), None] * values).sum(axis=1)
    return np.where(np.isnan(wealths), np.inf, wealths)


class Account:
    """Rows of values that come in batches. By Ville's inequality, one may stop after any batch."""

    def __init__(self, rows: int) -> None:
        self._logs = np.zeros((len(_STAKES), rows))
        self.log_wealths = np.zeros(rows)  # the most so far, at any stake

    def stake(self, values: np.ndarray) -> None:
        self._logs += [np.log1p(stake * values).sum(axis=1) for stake in _STAKES]
        self.log_wealths = np.maximum(self.log_wealths, self._logs.max(axis=0))


def log_wealth_at(value: float, tests: int) -> float:
    """What one of so many tests must reach, for its finding to have this value."""
    return value * math.log(10) + math.log(len(_STAKES) * tests)


def findings(evidence: Sequence[Evidence]) -> list[Finding]:
    """Each value is -log10 of a bound on the p-value, corrected for every test and stake tried."""
    even = log_wealth_at(0, sum(each.tests for each in evidence) or 1)
    return [
        finding(gate, max(0.0, (log_wealth - even) / math.log(10)), ran_on, witness)
        for gate, log_wealth, _, ran_on, witness in evidence
    ]
