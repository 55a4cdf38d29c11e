"""What the local kernels propose for a scalar, and the random walk that serves any field."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import Reals, below, read, root, where, write
from certmc.compute.routine import Pointer, portable
from certmc.kernels.fields.update import Turn
from certmc.models.fields.groups import Value, loaded
from certmc.models.fields.motion import place_of
from certmc.models.fields.quartic import Quartic
from certmc.models.fields.theory import at_rest, local_weight, moved
from certmc.rng.continuous import normal_pair

_MOMENTUM_ROOM = 8 * WIDTH


@portable
def _weight_change(theory: Any, old: Value, new: Value, around: Value) -> Reals:
    return local_weight(theory, new, around) - local_weight(theory, old, around)


class Walk(NamedTuple):
    """Follow a normal momentum for one step. Its opposite leads back, so this is symmetric."""

    step: float

    @staticmethod
    def propose(walk: "Walk", theory: Any, old: Value, around: Value, turn: Turn) -> Any:
        normals = scratch(_MOMENTUM_ROOM, np.float64)
        for pair in range((len(at_rest(theory)) + 1) // 2):
            first, second = normal_pair(turn.at, pair)
            write(normals, 2 * pair * WIDTH, first)
            write(normals, (2 * pair + 1) * WIDTH, second)
        new = moved(theory, old, loaded(at_rest(theory), normals), walk.step)
        return new, _weight_change(theory, old, new, around)


class Given(NamedTuple):
    """Values that were proposed before the sweep, each from its own variable alone."""

    values: Pointer
    log_ratios: Pointer

    @staticmethod
    def propose(given: "Given", theory: Any, old: Value, around: Value, turn: Turn) -> Any:
        new = loaded(old, place_of(given.values, old, turn.number))
        log_ratio = read(given.log_ratios, turn.number * WIDTH, turn.at.like)
        return new, _weight_change(theory, old, new, around) + log_ratio


@portable
def _precision(theory: Quartic, around: Value) -> Reals:
    """Of the Gaussian that matches the local weight in the mean field: p = a + lam <phi^2> / 6.

    Newton's method comes down on that cubic's root from above. Any positive result would be exact.
    """
    pull, stiffness = around
    if not theory.lam:
        return stiffness
    quartic = theory.lam / 6
    last = quartic * pull * pull
    precision = where(below(stiffness, 0.0), 0.0, stiffness) + root(quartic)
    precision += root(last) + root(root(last))
    for _ in range(4):
        value = ((precision - stiffness) * precision - quartic) * precision - last
        precision -= value / ((3.0 * precision - 2.0 * stiffness) * precision - quartic)
    return precision


@portable
def _beyond_gaussian(theory: Quartic, old: Value, new: Reals, excess: Reals) -> Any:
    """`new`, and the change in that part of the log weight which the Gaussian leaves out."""
    before, after = old[0] * old[0], new * new
    return (new,), (after - before) * (0.5 * excess - theory.lam / 24 * (after + before))


class GaussianDraw(NamedTuple):
    @staticmethod
    def propose(
        _draw: "GaussianDraw", theory: Quartic, old: Value, around: Value, turn: Turn
    ) -> Any:
        precision = _precision(theory, around)
        new = (around[0] + root(precision) * normal_pair(turn.at, 0)[0]) / precision
        return _beyond_gaussian(theory, old, new, precision - around[1])


class GaussianReflection(NamedTuple):
    hits: int

    @staticmethod
    def propose(
        reflection: "GaussianReflection", theory: Quartic, old: Value, around: Value, _turn: Turn
    ) -> Any:
        precision, new = _precision(theory, around), old[0]
        for _ in range(reflection.hits):
            new = 2.0 * around[0] / precision - new
        return _beyond_gaussian(theory, old, new, precision - around[1])
