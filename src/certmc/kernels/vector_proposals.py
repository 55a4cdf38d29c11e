"""What each local kernel proposes for a vector spin, on lanes or on a single site.

`propose` fills in the batch's proposed spins. It returns the change in log weight, from the local
field, that the proposal itself did not follow. The single-ion term is left to the caller.
"""

from typing import NamedTuple

from certmc.compute.real_functions import circle, logarithm
from certmc.compute.reals import Reals, below, root, where
from certmc.compute.routine import portable
from certmc.models.vector_fields import Batch, component, dot, field_change, set_component
from certmc.rng.continuous import Addresses, direction, direction_pairs, uniform_pair

_NO_FIELD = 1e-280  # a squared field below this may have lost digits to underflow
_WEAK_FIELD = 2.0**-14  # (beta h)^2; below it, a remainder modulo 2 would lose too many digits
_EVEN_ROUNDER = 3.0 * 2.0**52  # adding it rounds to an even number
_ANTIPODE = -1.0 + 2.0**-50  # rounding could take v.u to -1, where the chance is zero


@portable
def _rescale(batch: Batch, scale: Reals) -> None:
    for index in range(batch.components):
        set_component(batch.proposed, index, component(batch, batch.proposed, index) * scale)


@portable
def normalise(batch: Batch) -> None:
    _rescale(batch, 1.0 / root(dot(batch, batch.proposed, batch.proposed)))


class Step(NamedTuple):
    """The direction of S + size * u, with u uniform on the sphere.

    Its density depends only on the angle between the old spin and the new, so it is symmetric.
    """

    size: float

    @staticmethod
    def propose(step: "Step", batch: Batch, beta: float, at: Addresses) -> Reals:
        direction(at, 0, batch.components, batch.proposed)
        for index in range(batch.components):
            shift = step.size * component(batch, batch.proposed, index)
            set_component(batch.proposed, index, component(batch, batch.spins, index) + shift)
        normalise(batch)
        return beta * field_change(batch)


class Conditional(NamedTuple):
    """A draw from exp(beta h.S), the von Mises-Fisher law."""

    @staticmethod
    def propose(_conditional: "Conditional", batch: Batch, beta: float, at: Addresses) -> Reals:
        square = dot(batch, batch.fields, batch.fields) * (beta * beta)
        pending = (1 << at.size) - 1
        if batch.components == 3:
            _by_inversion(batch, beta, square, at)
            pending &= below(square, _WEAK_FIELD)
        else:
            for index in range(batch.components):
                set_component(batch.proposed, index, batch.like + 1.0)  # for idle lanes
        if pending:
            _by_rejection(batch, beta, square, at, pending)
        normalise(batch)
        return batch.like


@portable
def _by_inversion(batch: Batch, beta: float, square: Reals, at: Addresses) -> None:
    """For three components, 1 - cos is an exponential cut off at 2: any exponential, modulo 2."""
    first, second = uniform_pair(at, 0)
    inverse = 1.0 / root(square)
    drop = -logarithm(first) * inverse
    drop -= (drop + _EVEN_ROUNDER) - _EVEN_ROUNDER
    drop = where(below(drop, 0.0), drop + 2.0, drop)
    radius = root(drop * (2.0 - drop))
    cosine, sine = circle(second - 0.5)
    # A reflection takes the nearer pole to the field's direction, and the draw with it.
    x = component(batch, batch.fields, 0) * (beta * inverse)
    y = component(batch, batch.fields, 1) * (beta * inverse)
    z = component(batch, batch.fields, 2) * (beta * inverse)
    pole = where(below(z, 0.0), batch.like - 1.0, 1.0)
    across = radius * (cosine * x + sine * y)
    along = (1.0 - drop) - across / (1.0 + pole * z)
    set_component(batch.proposed, 0, radius * cosine + along * x)
    set_component(batch.proposed, 1, radius * sine + along * y)
    set_component(batch.proposed, 2, (1.0 - drop) * z - pole * across)


@portable
def _by_rejection(batch: Batch, beta: float, square: Reals, at: Addresses, lanes: int) -> None:
    """Wood's method (1994), in a form without angles. `square` is (beta h)^2.

    A uniform direction u is boosted towards h, as light is by aberration, with the velocity
    v = 2 beta h / (m + sqrt(m^2 + 4 square)), where m = n - 1. It is kept with probability
    (y exp(1 - y))^m, where y = 1 / (1 + v.u); on average that is above 0.65.
    """
    components, kept = batch.components, batch.proposed
    freedom, pairs = components - 1.0, direction_pairs(components)
    inverse = 2.0 / (freedom + root(freedom * freedom + 4.0 * square))
    velocity = inverse * beta  # for each unit of field
    pending, index = lanes, 1
    while pending:
        spare = direction(at, index, components, batch.spare)
        for each in range(components):
            drawn = component(batch, batch.spare, each)
            set_component(kept, each, where(pending, drawn, component(batch, kept, each)))
        projection = velocity * dot(batch, batch.fields, batch.spare)
        excess = projection / (1.0 + projection)  # 1 - y
        if components == 2:
            rejected = below(excess, logarithm(spare * (1.0 + projection)))
        else:
            log_chance = freedom * (excess - logarithm(1.0 + projection))
            rejected = below(log_chance, logarithm(uniform_pair(at, index + pairs)[0]))
        pending &= rejected | below(projection, _ANTIPODE)
        index += pairs + 1
    contraction = root(freedom * inverse)  # sqrt(1 - v^2)
    pull = velocity * (1.0 + velocity * dot(batch, batch.fields, kept) / (1.0 + contraction))
    for each in range(components):
        drawn, towards = component(batch, kept, each), pull * component(batch, batch.fields, each)
        set_component(kept, each, where(lanes, contraction * drawn + towards, drawn))


class Reflection(NamedTuple):
    """Half a turn about the local field. A spin that has no field is reversed."""

    @staticmethod
    def propose(_reflection: "Reflection", batch: Batch, _beta: float, _at: Addresses) -> Reals:
        square = dot(batch, batch.fields, batch.fields)
        along = 2.0 * dot(batch, batch.spins, batch.fields) / square
        along = where(below(_NO_FIELD, square), along, 0.0)
        for index in range(batch.components):
            towards = along * component(batch, batch.fields, index)
            set_component(batch.proposed, index, towards - component(batch, batch.spins, index))
        # One step of Newton's method stops rounding errors in the length from adding up.
        _rescale(batch, 1.5 - 0.5 * dot(batch, batch.proposed, batch.proposed))
        return batch.like
