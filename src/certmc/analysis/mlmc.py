"""Multilevel Monte Carlo for an expectation (Giles, 2008; and Acta Numerica, 2015).

The mean at the finest level is that at the coarsest, plus the mean difference between each level
and the one below. Coupled samples make those differences small, so few dear ones are needed.
"""

import itertools
import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from certmc.analysis.estimates import with_error
from certmc.errors import InputError
from certmc.rng.keys import Purpose, derive_key
from certmc.spec import Integer, Real, Spec

Sampler = Callable[[int, int, np.random.Generator], Any]
_FIRST_LEVELS, _BATCH = 3, 10_000
_TRUSTED_RATE = 1.0
_SLOWEST_RATE, _INCONSISTENT, _FEWEST_EVENTS, _CLEAR = 0.5, 5.0, 4, 10.0


class Level(NamedTuple):
    samples: int
    mean: float  # of its difference from the level below
    variance: float
    cost: float  # of one sample


@dataclass(frozen=True)
class MultilevelEstimate:
    """`error` is a root mean square: it holds the sampling error and the estimated bias.

    With each level, the mean difference falls as 2**-alpha, its variance as 2**-beta, and its cost
    grows as 2**gamma.
    """

    mean: float
    error: float
    sampling_error: float
    bias: float
    alpha: float
    beta: float
    gamma: float
    cost: float
    levels: tuple[Level, ...]
    seed: int
    reason: str | None = None

    @property
    def reliable(self) -> bool:
        return self.reason is None

    @property
    def cost_exponent(self) -> float:
        """The cost is predicted to grow as the error to minus this power, up to logarithms."""
        return 2 + max(0.0, (self.gamma - self.beta) / self.alpha)

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        if self.reason or not self.error:
            return f"{self.mean:.6g}" + f" (unreliable: {self.reason})" * bool(self.reason)
        return with_error(self.mean, self.error)


class _Request(Spec):
    error: Real = Field(gt=0)
    seed: Integer = Field(ge=0, lt=2**64)
    pilot: Integer = Field(ge=10, le=10**9)
    max_level: Integer = Field(ge=_FIRST_LEVELS - 1, le=60)
    max_cost: Real = Field(gt=0)


class _Sums:
    """One level's moments, about its first batch's means so that no digits cancel."""

    def __init__(self, level: int, seed: int, cost: float) -> None:
        if not (isinstance(cost, int | float | np.number) and 0 < cost < math.inf):
            raise InputError(f"cost({level}) must be a positive number, not {cost!r}")
        self.level, self.cost, self.count = level, float(cost), 0
        key = derive_key(seed, Purpose.LEVELS, level) % 2**64
        self._rng = np.random.Generator(np.random.Philox(key=key))
        # For the difference, the fine value and the coarse one.
        self._shifts, self._powers = np.zeros(3), np.zeros((4, 3))

    def extend(self, sampler: Sampler, count: int) -> None:
        for first in range(0, count, _BATCH):
            size = min(_BATCH, count - first)
            fine, coarse = self._pair(sampler(self.level, size, self._rng), size)
            table = np.array([fine - coarse, fine, coarse])
            self._shifts = self._shifts if self.count else table.mean(axis=1)
            table -= self._shifts[:, None]
            squares = table * table
            self._powers += np.sum([table, squares, squares * table, squares * squares], axis=2)
            self.count += size

    def _pair(self, returned: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
        try:
            if not self.level:
                returned = returned[0] if isinstance(returned, tuple) else returned, np.zeros(size)
            fine, coarse = (np.asarray(each, float).reshape(size) for each in returned)
        except (TypeError, ValueError):
            raise InputError(
                f"sampler({self.level}, {size}, rng) must return (fine, coarse), with {size} "
                "numbers in each. At level 0, coarse is ignored"
            ) from None
        if not (np.isfinite(fine).all() and np.isfinite(coarse).all()):
            raise InputError(f"the sampler gave a value that is not finite, at level {self.level}")
        return fine, coarse

    @property
    def means(self) -> np.ndarray:
        return np.asarray(self._shifts + self._powers[0] / self.count)

    @property
    def variances(self) -> np.ndarray:
        squares = self._powers[1] - self._powers[0] ** 2 / self.count
        return np.asarray(squares.clip(0) / (self.count - 1))

    @property
    def events(self) -> float:
        """How many samples effectively make up the difference's variance."""
        return (
            float(self._powers[1, 0] ** 2 / self._powers[3, 0]) if self._powers[3, 0] else math.inf
        )


def mlmc(
    sampler: Sampler,
    error: float,
    *,
    cost: Callable[[int], float] = lambda level: 2.0**level,
    seed: int | None = None,
    pilot: int = 200,
    max_level: int = 20,
    max_cost: float = 1e11,
) -> MultilevelEstimate:
    """The limit of a quantity's mean as its level grows, to a root-mean-square `error`.

    Parameters
    ----------
    sampler
        `sampler(level, count, rng)` returns `(fine, coarse)`: `count` independent samples at this
        level, and those that the same random numbers give at the level below.
    cost
        Of one such pair, in any unit. It is declared and not timed, so the seed fixes the result.
    pilot
        The samples with which each level begins.
    """
    seed = secrets.randbits(48) if seed is None else seed
    asked = _Request(error=error, seed=seed, pilot=pilot, max_level=max_level, max_cost=max_cost)
    levels = [_Sums(level, asked.seed, cost(level)) for level in range(_FIRST_LEVELS)]
    wanted, reason = np.full(len(levels), float(asked.pilot)), None
    while True:
        costs, counts = np.array([(each.cost, each.count) for each in levels]).T
        if (planned := np.maximum(wanted, counts) @ costs) > asked.max_cost:
            raise InputError(
                f"an error of {asked.error:g} would cost at least {planned:.3g}, which is past "
                f"max_cost = {asked.max_cost:g}. Raise one of them"
            )
        for level, more in zip(levels, wanted - counts, strict=True):
            level.extend(sampler, int(more))
        counts = np.maximum(wanted, counts)
        sizes, variances, alpha, beta = _smoothed(levels)
        # Half of the squared error goes to sampling, in the shares that make the cost least.
        best = 2 * np.sqrt(variances / costs) * np.sqrt(variances * costs).sum() / asked.error**2
        rare = np.array([each.events < _FEWEST_EVENTS for each in levels]) & (counts < 16 * best)
        wanted = np.maximum(np.ceil(1.02 * best), 2 * counts * rare)
        if (best > counts).any() or rare.any():
            continue
        # Coarse levels often fall faster than fine ones will, so the rest is taken to fall slowly.
        bias = max(sizes[-1], sizes[-2] / 2**alpha) / (2 ** min(alpha, _TRUSTED_RATE) - 1)
        if bias <= asked.error / math.sqrt(2):
            break
        if len(levels) > asked.max_level:
            reason = f"a bias of {bias:.2g} is left at level {asked.max_level}; raise max_level"
            break
        levels.append(_Sums(len(levels), asked.seed, cost(len(levels))))
        wanted = np.append(counts, asked.pilot)
    sampling = math.sqrt((variances / counts).sum())
    reason = _inconsistency(levels) or reason
    return MultilevelEstimate(
        mean=float(sum(each.means[0] for each in levels)),
        error=math.nan if reason else math.hypot(sampling, bias),
        sampling_error=sampling,
        bias=float(bias),
        alpha=alpha,
        beta=beta,
        gamma=-_rate(costs),
        cost=float(counts @ costs),
        levels=tuple(
            Level(each.count, float(each.means[0]), float(each.variances[0]), each.cost)
            for each in levels
        ),
        seed=asked.seed,
        reason=reason,
    )


def _rate(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """At which values past the first fall, in powers of two a level."""
    levels = np.flatnonzero(values[1:] > 0) + 1
    if len(levels) < 2:
        return 1.0
    chosen = None if weights is None else weights[levels]
    return -float(np.polyfit(levels, np.log2(values[levels]), 1, w=chosen)[0])


def _smoothed(levels: list[_Sums]) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The differences' sizes and variances, none far below its trend by chance; and their rates."""
    variances = np.array([each.variances[0] for each in levels])
    noises = variances / [each.count for each in levels]
    sizes = np.sqrt(np.array([each.means[0] for each in levels]) ** 2 + noises)
    # A mean that is lost in its noise says little of the rate.
    clarity = np.minimum(sizes / (np.sqrt(noises) + 1e-300), _CLEAR)
    alpha, beta = max(_rate(sizes, clarity), _SLOWEST_RATE), _rate(variances)
    for level in range(2, len(levels)):
        sizes[level] = max(sizes[level], sizes[level - 1] / 2 ** (alpha + 1))
        variances[level] = max(variances[level], variances[level - 1] / 2 ** (max(beta, 0) + 1))
    return sizes, variances, alpha, beta


def _inconsistency(levels: list[_Sums]) -> str | None:
    """The sum telescopes only if each level's coarse values have the mean of the level below."""
    for below, above in itertools.pairwise(levels):
        gap = abs(above.means[2] - below.means[1])
        noise = math.sqrt(above.variances[2] / above.count + below.variances[1] / below.count)
        if gap > _INCONSISTENT * noise + 1e-12 * abs(below.means[1]):
            return (
                f"the coarse values of level {above.level} and the fine ones of level "
                f"{below.level} differ by {gap:.2g} on average; they must have one distribution"
            )
    return None
