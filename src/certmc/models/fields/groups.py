"""The gauge groups in compiled code.

A group is an empty `NamedTuple`, which picks the code. An element is a tuple of lanes, and any
function here also takes a pointer to one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from certmc.compute.reals import Reals, below
from certmc.compute.routine import portable
from certmc.compute.tracing import traced
from certmc.models.fields.algebra import LARGEST_STEP, Complex, Element, Matrix, Quaternion, dot

Value: TypeAlias = Any  # a tuple of lanes, or a pointer to them


class U1(NamedTuple):
    @property
    def element(self) -> type[Element]:
        return Complex


class SU2(NamedTuple):
    @property
    def element(self) -> type[Element]:
        return Quaternion


class SU3(NamedTuple):
    @property
    def element(self) -> type[Element]:
        return Matrix


Group: TypeAlias = Any
GROUPS: dict[str, Group] = {"u1": U1(), "su2": SU2(), "su3": SU3()}


@traced
def zero(group: Group) -> Value:
    return [0.0] * group.element.size


@traced
def identity(group: Group) -> Value:
    return group.element.exponential([0.0] * group.element.generators).reals


@traced
def at_rest(group: Group) -> Value:
    """A momentum of zero."""
    return [0.0] * group.element.generators


@traced
def loaded(like: Sequence[Reals], pointer: Value) -> Value:
    """A tuple as long as `like`."""
    return [pointer[index] for index in range(len(like))]


@traced
def added(start: Sequence[Reals], factor: Reals, values: Value) -> Value:
    return [each + factor * values[index] for index, each in enumerate(start)]


@traced
def scaled(factor: Reals, values: Sequence[Reals]) -> Value:
    return [factor * each for each in values]


@traced
def square(values: Sequence[Reals]) -> Reals:
    return dot(values, values)


@traced
def times(group: Group, left: Value, right: Value) -> Value:
    """Both are in the group, or zero."""
    return group.element(left).chained(group.element(right)).reals


@traced
def trace(group: Group, value: Value) -> Value:
    """The real and the imaginary part of tr / N."""
    return group.element(value).trace()


@traced
def product_trace(group: Group, link: Value, staple: Value) -> Value:
    return (group.element(link) * group.element(staple)).trace()


@traced
def gradient(group: Group, link: Value, staple: Value) -> Value:
    """Of Re tr(U S) / N, as U is turned from the left."""
    return (group.element(link) * group.element(staple)).gradient()


@traced
def restored(group: Group, value: Value) -> Value:
    return group.element(value).restored().reals


@traced
def _exponential(group: Group, momentum: Value) -> Value:
    return group.element.exponential(momentum).reals


@portable
def rotated(group: Group, link: Value, momentum: Value, step: float) -> Value:
    """exp(i step p T) U. A long step is halved until the series holds, and then squared."""
    length, halvings = square(momentum) * (step * step), 0
    while below(LARGEST_STEP**2, length) & below(length, 1e300):
        length, step, halvings = 0.25 * length, 0.5 * step, halvings + 1
    rotation = _exponential(group, scaled(step, momentum))
    for _ in range(halvings):
        rotation = restored(group, times(group, rotation, rotation))
    return restored(group, times(group, rotation, link))
