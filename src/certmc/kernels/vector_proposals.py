"""What each local kernel proposes for a vector spin, on lanes or on a single site.

`propose` fills in the batch's proposed spins. It returns the change in log weight, from the local
field, that the proposal itself did not follow. The single-ion term is left to the caller.
"""

from typing import NamedTuple

from certmc.compute.real_functions import logarithm
from certmc.compute.reals import Reals, below, root, where
from certmc.compute.routine import portable
from certmc.models.vector_fields import Batch, component, dot, field_change, set_component
from certmc.rng.continuous import Addresses, direction, direction_pairs, uniform_pair

_NO_FIELD = 1e-280  # a squared field below this may have lost digits to underflow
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
    """A draw from exp(beta h.S), by Wood's rejection method (1994), in a form without angles.

    A uniform direction u is boosted towards h, as light is by aberration, with the velocity
    v = 2 beta h / (m + sqrt(m^2 + 4 beta^2 h^2)), where m = n - 1. It is kept with probability
    (y exp(1 - y))^m, where y = 1 / (1 + v.u); on average that is above 0.65.
    """

    @staticmethod
    def propose(_conditional: "Conditional", batch: Batch, beta: float, at: Addresses) -> Reals:
        components, kept = batch.components, batch.proposed
        freedom, pairs = components - 1.0, direction_pairs(components)
        square = dot(batch, batch.fields, batch.fields) * (4.0 * beta * beta)
        inverse = 2.0 / (freedom + root(freedom * freedom + square))
        velocity = inverse * beta  # for each unit of field
        pending, index, along = (1 << at.size) - 1, 0, batch.like
        for each in range(components):
            set_component(kept, each, component(batch, batch.spins, each))
        while pending:
            spare = direction(at, index, components, batch.spare)
            projection = velocity * dot(batch, batch.fields, batch.spare)
            excess = projection / (1.0 + projection)  # 1 - y
            if components == 2:
                rejected = below(excess, logarithm(spare * (1.0 + projection)))
            else:
                log_chance = freedom * (excess - logarithm(1.0 + projection))
                rejected = below(log_chance, logarithm(uniform_pair(at, index + pairs)[0]))
            along = where(pending, projection, along)
            for each in range(components):
                drawn = component(batch, batch.spare, each)
                set_component(kept, each, where(pending, drawn, component(batch, kept, each)))
            pending &= rejected | below(projection, _ANTIPODE)
            index += pairs + 1
        contraction = root(freedom * inverse)  # sqrt(1 - v^2)
        pull = velocity * (1.0 + along / (1.0 + contraction))
        for each in range(components):
            towards = pull * component(batch, batch.fields, each)
            set_component(kept, each, contraction * component(batch, kept, each) + towards)
        normalise(batch)
        return batch.like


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
