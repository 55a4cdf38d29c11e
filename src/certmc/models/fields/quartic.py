"""The action of a real scalar with a quartic potential, as a theory."""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import Reals, read, zero_lanes
from certmc.compute.routine import Pointer, portable
from certmc.lattices.tiling import Hops, neighbour
from certmc.models.fields.groups import Value


class Quartic(NamedTuple):
    """S = sum over sites of phi^2 (stiffness / 2 + lam phi^2 / 24) - hopping sum over links."""

    axes: tuple[int, ...]  # zeros; their number is part of the type, so that the loop unrolls
    hops: Hops  # forwards and backwards along each axis
    hopping: float
    stiffnesses: Pointer  # m2 plus the number of links, by tile and lane
    stride: int  # between tiles' stiffnesses; zero where all are alike
    lam: float

    @staticmethod
    def blank(_theory: "Quartic") -> Value:
        return (zero_lanes(WIDTH),)

    @staticmethod
    def at_rest(_theory: "Quartic") -> Value:
        return (zero_lanes(WIDTH),)

    @staticmethod
    def variables_of(_theory: "Quartic") -> int:
        return 1

    @staticmethod
    def surroundings(theory: "Quartic", field: Pointer, tile: int, _variable: int) -> Value:
        """The pull of the neighbours, and the stiffness."""
        return _surroundings(theory, field, tile)

    @staticmethod
    def local_weight(theory: "Quartic", value: Value, around: Value) -> Reals:
        return value[0] * around[0] - _potential(theory, value[0], around[1])

    @staticmethod
    def force(theory: "Quartic", value: Value, around: Value) -> Value:
        phi = value[0]
        return (around[0] - phi * (around[1] + theory.lam / 6 * (phi * phi)),)

    @staticmethod
    def moved(_theory: "Quartic", value: Value, momentum: Value, step: float) -> Value:
        return (value[0] + step * momentum[0],)

    @staticmethod
    def sums(theory: "Quartic", field: Pointer, tile: int) -> Value:
        """The action, the field and its square."""
        phi = read(field, tile * WIDTH, zero_lanes(WIDTH))
        pull, stiffness = _surroundings(theory, field, tile)
        return _potential(theory, phi, stiffness) - 0.5 * phi * pull, phi, phi * phi


@portable
def _potential(theory: Quartic, phi: Reals, stiffness: Reals) -> Reals:
    square = phi * phi
    return square * (0.5 * stiffness + theory.lam / 24 * square)


@portable
def _surroundings(theory: Quartic, field: Pointer, tile: int) -> Value:
    like, count = zero_lanes(WIDTH), 2 * len(theory.axes)
    total = _value_at(theory, field, tile * count)
    for hop in range(1, count):
        total += _value_at(theory, field, tile * count + hop)
    return theory.hopping * total, read(theory.stiffnesses, tile * theory.stride, like)


@portable
def _value_at(theory: Quartic, field: Pointer, hop: int) -> Reals:
    place = neighbour(theory.hops, hop, field, WIDTH, 1, scratch(WIDTH, np.float64))
    return read(place, 0, zero_lanes(WIDTH))
