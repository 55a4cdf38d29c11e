"""Momenta, and the two half moves of molecular dynamics, for flat and group-valued fields alike."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, prefetch
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.reals import write_all, zero_lanes
from certmc.compute.routine import Pointer, Routine, portable, routine
from certmc.lattices.tiling import EVERY_LANE
from certmc.models.fields.groups import Value, added, loaded, scaled, square
from certmc.models.fields.state import CHUNK, FieldState, Tiled
from certmc.models.fields.theory import at_rest, blank, force, moved, surroundings, variables_of
from certmc.models.fields.totals import totals


class _Motion(NamedTuple):
    theory: Any
    field: Tiled
    momenta: Pointer
    kept: float
    step: Pointer


@portable
def place_of(reals: Pointer, like: Value, index: int) -> Pointer:
    """Of a variable, counted over all tiles, in a field of values as long as `like`."""
    return offset(reals, index * len(like) * WIDTH)


@routine
def _kick(data: _Motion, first: int, end: int, _base: int) -> float:
    theory, field, step = data.theory, data.field, data.step[0]
    variables = variables_of(theory)
    for tile in range(first * CHUNK, min(end * CHUNK, field.tiles)):
        for variable in range(variables):
            around = surroundings(theory, field.reals, tile, variable)
            own = place_of(field.reals, blank(theory), tile * variables + variable)
            pull = force(theory, loaded(blank(theory), own), around)
            momentum = place_of(data.momenta, pull, tile * variables + variable)
            for line in range(len(pull) * (len(pull) > 3)):  # the next tile's, amid so many streams
                prefetch(offset(momentum, (variables * len(pull) + line) * WIDTH))
            new = added(scaled(data.kept, loaded(pull, momentum)), step, pull)
            write_all(momentum, field.masks[tile], new)
    return 0.0


@routine
def _drift(data: _Motion, first: int, end: int, _base: int) -> float:
    """Idle lanes have no momentum, and so stay as they are."""
    theory, field, step = data.theory, data.field, data.step[0]
    variables = variables_of(theory)
    for index in range(first * CHUNK * variables, min(end * CHUNK, field.tiles) * variables):
        own = place_of(field.reals, blank(theory), index)
        momentum = loaded(at_rest(theory), place_of(data.momenta, at_rest(theory), index))
        write_all(own, EVERY_LANE, moved(theory, loaded(blank(theory), own), momentum, step))
    return 0.0


def kick(
    state: FieldState, theory: Any, field: Tiled, momenta: Tiled, kept: float = 1.0
) -> Routine:
    """A routine of a step: momenta become `kept` times themselves, plus step times the force."""
    data = _Motion(theory, field, momenta.reals, kept, aligned_zeros(1, np.float64))
    return state.launcher(_kick.bind(data), data.step)


def drift(state: FieldState, theory: Any, field: Tiled, momenta: Tiled) -> Routine:
    """A routine of a step, for which the field follows the momenta."""
    data = _Motion(theory, field, momenta.reals, 1.0, aligned_zeros(1, np.float64))
    return state.launcher(_drift.bind(data), data.step)


class _Kinetic(NamedTuple):
    size: int  # real numbers at a site

    @staticmethod
    def sums(kinetic: "_Kinetic", momenta: Pointer, tile: int) -> Value:
        total = like = zero_lanes(WIDTH)
        for index in range(tile * kinetic.size, (tile + 1) * kinetic.size):
            total += square(loaded((like,), offset(momenta, index * WIDTH)))
        return (0.5 * total,)


def kinetic_energy(state: FieldState) -> Routine:
    variables, _, generators = state.site_shape
    return totals(state, _Kinetic(variables * generators), state.momenta).routine
