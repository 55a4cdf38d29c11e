"""Heat bath and overrelaxation of a link, in each subgroup in turn (Cabibbo and Marinari).

U(1) and SU(2) are their own one subgroup. As the link is multiplied by x, a unit complex number or
quaternion, the log weight is beta v.x. A *rotation* is a `NamedTuple` whose static method
`rotation(self, v, beta, turn, subgroup)` gives x.
"""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.real_functions import circle, logarithm
from certmc.compute.reals import Reals, below, root, where, write_all
from certmc.compute.routine import method, portable
from certmc.compute.tracing import traced
from certmc.kernels.fields.update import Turn, propose
from certmc.kernels.vector_proposals import Conditional
from certmc.lattices.tiling import EVERY_LANE
from certmc.models.fields.algebra import Quaternion
from certmc.models.fields.groups import Group, Value, at_rest, loaded, restored, square
from certmc.models.fields.wilson import Wilson
from certmc.models.vector_fields import Batch
from certmc.rng.continuous import direction, uniform_pair

_NO_PULL = 1e-280  # a square below this may have lost digits to underflow
_WEAK = 0.86  # of beta |v|; here both ways of drawing keep 47% of their tries
_SUBGROUPS = 3  # at most; they take their pairs of uniforms in rotation
_ROOM = 6 * WIDTH
_rotation = method("rotation")


@traced
def _pull(group: Group, link: Value, staples: Value) -> Value:
    return group.element(link).pull(group.element(staples))


@traced
def _turned(group: Group, link: Value, rotation: Value) -> Value:
    return group.element(link).turned(rotation).reals


@traced
def _relabelled(group: Group, link: Value, staples: Value) -> Any:
    return group.element(link).relabelled(False).reals, group.element(staples).relabelled(
        True
    ).reals


class InSubgroups(NamedTuple):
    rotation: Any
    hits: int  # in each subgroup; more than one only serves to check a reflection

    @staticmethod
    def propose(
        each: "InSubgroups", theory: Wilson, link: Value, staples: Value, turn: Turn
    ) -> Any:
        group = theory.group
        for subgroup in range(_SUBGROUPS if len(at_rest(group)) > 3 else 1):
            for _ in range(each.hits):
                pull = _pull(group, link, staples)
                rotation = _rotation(each.rotation, pull, theory.beta, turn, subgroup)
                link = _turned(group, link, rotation)
            link, staples = _relabelled(group, link, staples)
        return restored(group, link), turn.at.like


@traced
def _mirrored(pull: Value, factor: Reals, shift: Reals) -> Value:
    return [factor * pull[0] + shift, *(factor * each for each in pull[1:])]


class Reflection(NamedTuple):
    """The identity's mirror image in v, which has the same weight. Without a pull, the identity."""

    @staticmethod
    def rotation(
        _reflection: "Reflection", pull: Value, _beta: float, turn: Turn, _subgroup: int
    ) -> Value:
        length = square(pull)
        pulled = below(_NO_PULL, length)
        factor = where(pulled, 2.0 * pull[0] / length, 0.0)
        return _mirrored(pull, factor, where(pulled, turn.at.like - 1.0, 1.0))


class OnCircle(NamedTuple):
    """The von Mises law, as for an XY spin."""

    @staticmethod
    def rotation(_draw: "OnCircle", pull: Value, beta: float, turn: Turn, _subgroup: int) -> Value:
        room = scratch(_ROOM, np.float64)
        batch = Batch(2, turn.at.like, room, room, offset(room, 2 * WIDTH), offset(room, 4 * WIDTH))
        write_all(batch.fields, EVERY_LANE, pull)
        propose(Conditional(), batch, beta, turn.at)
        return loaded(pull, batch.proposed)


@traced
def _about(axis: Value, drop: Reals, radius: Reals, across: Value) -> Value:
    drawn = Quaternion([1.0 - drop, *(radius * across[index] for index in range(3))])
    return (drawn * Quaternion(axis)).reals


class OnThreeSphere(NamedTuple):
    """An exact draw from exp(beta v.x)."""

    @staticmethod
    def rotation(
        _draw: "OnThreeSphere", pull: Value, beta: float, turn: Turn, subgroup: int
    ) -> Value:
        squared, across = square(pull), scratch(_ROOM, np.float64)
        pulled, length = below(_NO_PULL, squared), root(squared)
        axis = _mirrored(pull, where(pulled, 1.0 / length, 0.0), where(pulled, turn.at.like, 1.0))
        direction(turn.at, subgroup, 3, across)
        drop = _drop(beta * length, turn, subgroup + _SUBGROUPS)
        return _about(axis, drop, root(drop * (2.0 - drop)), across)


@portable
def _drop(strength: Reals, turn: Turn, index: int) -> Reals:
    """d = 1 - cos, whose density is sqrt(d (2 - d)) exp(-strength d).

    Kennedy and Pendleton draw from sqrt(d) exp(-strength d), and keep sqrt(1 - d / 2) of that.
    Where the pull is weak, the try is from Haar's measure instead, and the exponential decides.
    """
    weak = below(strength, _WEAK)
    pending = turn.lanes & (weak | below(0.0, strength))  # NaN must not loop for ever
    drop, inverse = turn.at.like, 1.0 / strength
    while pending:
        first, second = uniform_pair(turn.at, index)
        third, judge = uniform_pair(turn.at, index + _SUBGROUPS)
        cosine, exponential = circle(second - 0.5)[0], -logarithm(third)
        tried = (exponential - logarithm(first) * cosine * cosine) * inverse
        kept = below(judge * judge, 1.0 - 0.5 * tried)
        if weak:
            tried = where(weak, 1.0 - root(first) * cosine, tried)
            kept = kept & ~weak | weak & below(strength * tried, exponential)
        kept &= below(0.0, tried * (2.0 - tried))
        drop = where(pending & kept, tried, drop)
        pending, index = pending & ~kept, index + 2 * _SUBGROUPS
    return drop
