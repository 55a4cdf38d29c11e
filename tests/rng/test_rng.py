import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certmc.compute.routine import Pointer, routine
from certmc.rng.draws import POSITION, Source, bernoulli
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.philox import philox
from certmc.rng.stream import stream, uniform_integers


class Words(NamedTuple):
    words: Pointer


class Events(NamedTuple):
    source: Source
    out: Pointer


@routine
def encipher(data: Words) -> float:
    data.words[0], data.words[1] = philox(data.words[0], data.words[1], data.words[2])
    return 0.0


@routine
def draw_events(data: Events, count: int, chance: float) -> float:
    for index in range(count):
        data.out[index] = bernoulli(data.source, chance)
    return 0.0


def output(low, high, key):
    words = np.array([low, high, key % 2**64], np.uint64)
    encipher.bind(Words(words))()
    return words[:2].tolist()


def events(key, address, chance, count=1):
    data = Events(stream(key, address), np.zeros(count, np.int8))
    draw_events.bind(data)(count, chance)
    return data.out


def uniform(key, address, digits=200):
    """The uniform at an address, straight from its documented definition."""
    planes = [each for pair in range(digits // 2) for each in output(address // 64, pair, key)]
    return sum(
        Fraction(plane >> address % 64 & 1, 2 << digit) for digit, plane in enumerate(planes)
    )


@pytest.mark.parametrize(
    ("counter_and_key", "expected"),
    [
        ("0 0 0 0 0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_gives_the_published_vectors(counter_and_key, expected):
    def joined(text):
        return np.array([int(each, 16) for each in text.split()], "<u4").view("<u8").tolist()

    assert output(*joined(counter_and_key)) == joined(expected)


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**61))
def test_a_draw_resolves_every_digit_of_its_chance(key, address):
    """Neighbouring doubles on either side of the uniform give opposite events."""
    value = uniform(key, address)
    for rare, sign in ((value, 1), (1 - value, -1)):
        nearest = float(rare)
        below, above = math.nextafter(nearest, 0), math.nextafter(nearest, 1)
        assert events(key, address, sign * above)[0] == (sign > 0)
        assert events(key, address, sign * below)[0] == (sign < 0)


def test_a_tiny_chance_is_realised_to_its_last_digits():
    rare = np.flatnonzero(events(5, 0, 2.0**-20, 20_000_000))
    assert 5 < len(rare) < 40
    for address in rare[:3].tolist():
        value = float(uniform(5, address))
        assert events(5, address, value * (1 + 1e-12))[0]
        assert not events(5, address, value * (1 - 1e-12))[0]


def test_zero_never_fires_and_one_always_does():
    assert not events(1, 0, 0.0, 200_000).any()
    assert events(1, 0, -0.0, 200_000).all()


@pytest.mark.parametrize(("chance", "probability"), [(0.3, 0.3), (-0.3, 0.7), (1e-4, 1e-4)])
def test_frequencies(chance, probability):
    count = 20_000_000
    error = math.sqrt(probability * (1 - probability) / count)
    assert error < 0.03 * probability
    assert abs(events(2, 0, chance, count).mean() - probability) < 4 * error


@pytest.mark.parametrize("count", [2, 3, 7])
def test_integers_are_uniform(count):
    tallies = np.bincount(uniform_integers(stream(3), count, 1_000_000))
    assert len(tallies) == count
    assert np.abs(tallies - 1e6 / count).max() < 4 * math.sqrt(1e6 / count)


def test_a_count_near_the_limit_has_no_bias():
    """Without rejection, a third of these values would come up half as often again as the rest."""
    source = stream(4)
    draws = np.array([source.choose(3 << 29) for _ in range(30_000)]).astype(int)
    assert np.abs(np.bincount(draws % 3) - 10_000).max() < 4 * 82
    assert source.cursor[POSITION] > 3 * 30_000


def test_no_two_streams_or_distant_addresses_coincide():
    keys = [
        derive_key(seed, purpose, chain, point)
        for seed in (0, 1, 2**32, 2**32 + 1)
        for purpose in Purpose
        for chain in (0, 1, 11)
        for point in ("", "1")
    ]
    places = [(key, 0) for key in keys] + [(keys[0], 1 << power) for power in (9, 32, 38, 61)]
    assert len({events(*place, 0.5, 128).tobytes() for place in places}) == len(places)
