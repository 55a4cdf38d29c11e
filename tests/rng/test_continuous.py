from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from certmc.compute.reals import write, zero_lanes
from certmc.compute.routine import Pointer, routine
from certmc.rng.continuous import Addresses, normal_pair, uniform_directions, uniform_pair
from certmc.rng.draws import Source, bernoulli, claim, integer
from certmc.rng.ledger import Ledger
from certmc.rng.stream import stream

COUNT = 1 << 16


class Draws(NamedTuple):
    source: Source
    out: Pointer


@routine
def draw_pairs(draws: Draws, normal_index: int) -> float:
    first = claim(draws.source, COUNT)
    for index in range(0, COUNT, 8):
        at = Addresses(draws.source, first + index, 8, zero_lanes(8))
        values = uniform_pair(at, 3) + normal_pair(at, normal_index)
        for row in range(4):
            write(draws.out, row * COUNT + index, values[row])
    return 0.0


@routine
def draw_events(draws: Draws) -> float:
    for index in range(COUNT):
        draws.out[index] = bernoulli(draws.source, 0.3) + 2 * integer(draws.source, 7)
    return 0.0


def plain_philox(words, key):
    """Philox4x32-10 in Python's integers."""
    for step in range(10):
        k0, k1 = ((key >> s) + step * w for s, w in ((0, 0x9E3779B9), (32, 0xBB67AE85)))
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        mixed = second >> 32 ^ words[1] ^ k0, second, first >> 32 ^ words[3] ^ k1, first
        words = [each % 2**32 for each in mixed]
    return words[0] | words[1] << 32, words[2] | words[3] << 32


def test_a_real_uniform_is_the_documented_function_of_its_address():
    key, start = 0x123456789ABCDEF, 5 << 40
    draws = Draws(stream(key, start), np.empty((4, COUNT)))
    draw_pairs.bind(draws)(4)
    for place in (0, 13, COUNT - 1):
        halves = plain_philox([place, start >> 32, 3, 1 << 31], key)
        assert draws.out[:2, place].tolist() == [((each >> 12) + 0.5) / 2**52 for each in halves]


def test_uniforms_and_normals_have_their_laws_and_are_uncorrelated():
    draws = Draws(stream(1), np.empty((4, COUNT)))
    draw_pairs.bind(draws)(4)
    for row, law in zip(draws.out, ("uniform", "uniform", "norm", "norm"), strict=True):
        assert stats.kstest(row, law).pvalue > 1e-4
    shifted = np.concatenate([draws.out[:, 1:], draws.out[:, :-1]])
    assert np.abs(np.corrcoef(shifted) - np.eye(8)).max() < 4.5 / COUNT**0.5


@pytest.mark.parametrize("components", [2, 3, 4, 5, 9])
def test_directions_are_uniform_on_the_sphere(components):
    vectors = uniform_directions(stream(2), COUNT, components)
    assert np.abs(np.linalg.norm(vectors, axis=1) - 1).max() < 4e-15
    law = stats.beta((components - 1) / 2, (components - 1) / 2, loc=-1, scale=2)
    for axis in (*np.eye(components)[[0, -1]], np.full(components, components**-0.5)):
        assert stats.kstest(vectors @ axis, law.cdf).pvalue > 1e-4


def test_a_ledger_samples_as_the_stream_does():
    ledger = Ledger(3)
    plain, watched = (Draws(each, np.empty(COUNT)) for each in (stream(3), ledger.source))
    draw_events.bind(plain)(), draw_events.bind(watched)()
    assert (plain.out == watched.out).all()
    assert (len(ledger), ledger.reused(), ledger.unclaimed()) == (4 * COUNT, 0, 0)


@pytest.mark.parametrize(("normal_index", "reused"), [(4, 0), (3, COUNT)])
def test_a_ledger_finds_a_pair_that_is_taken_twice(normal_index, reused):
    ledger = Ledger(3)
    draw_pairs.bind(Draws(ledger.source, np.empty((4, COUNT))))(normal_index)
    assert ledger.reused() == reused
