"""The reflection a -> r - a (mod q) of a site's value, for cluster moves."""

from typing import NamedTuple

from certmc.compute.intrinsics import offset
from certmc.compute.routine import Pointer, portable
from certmc.rng.draws import Source, integer

ANY_AXIS = -1


class ValueMirror(NamedTuple):
    values: Pointer
    q: int
    pairs: Pointer  # (value, value)
    singles: Pointer  # log weights, by value
    axis: int  # the one r that keeps the pair terms, or ANY_AXIS
    images: Pointer  # of each value, under the reflection now chosen

    @staticmethod
    def choose(mirror: "ValueMirror", source: Source, seed: int) -> None:
        axis = _drawn_axis(mirror, source, seed) if mirror.axis == ANY_AXIS else mirror.axis
        for value in range(mirror.q):
            mirror.images[value] = axis - value + mirror.q * (value > axis)

    @staticmethod
    def pair(mirror: "ValueMirror", site: int, other: int) -> float:
        return float(mirror.pairs[mirror.values[other] * mirror.q + mirror.values[site]])

    @staticmethod
    def gap(mirror: "ValueMirror", site: int, other: int) -> float:
        terms, value = offset(mirror.pairs, mirror.values[other] * mirror.q), mirror.values[site]
        return float(terms[value] - terms[mirror.images[value]])

    @staticmethod
    def own_change(mirror: "ValueMirror", site: int) -> float:
        value = mirror.values[site]
        return float(mirror.singles[mirror.images[value]] - mirror.singles[value])

    @staticmethod
    def reflect(mirror: "ValueMirror", site: int) -> None:
        mirror.values[site] = mirror.images[mirror.values[site]]


@portable
def _drawn_axis(mirror: ValueMirror, source: Source, seed: int) -> int:
    """An axis that moves the seed to any other value alike, or that fixes as few as can be."""
    q = mirror.q
    if seed >= 0:
        return int((2 * mirror.values[seed] + 1 + integer(source, q - 1)) % q)
    return integer(source, q) if q % 2 else 2 * integer(source, q // 2) + 1
