from typing import NamedTuple

import numpy as np
import pytest

from certmc.compute.real_functions import circle, logarithm
from certmc.compute.reals import below, read, root, total, where, write, zero_lanes
from certmc.compute.routine import Pointer, portable, routine

COUNT = 1 << 14


class Table(NamedTuple):
    positives: Pointer
    turns: Pointer
    out: Pointer


@portable
def evaluate(table, index, like):
    positive, turns = read(table.positives, index, like), read(table.turns, index, like)
    cosine, sine = circle(turns)
    write(table.out, index, logarithm(positive))
    write(table.out, COUNT + index, cosine)
    write(table.out, 2 * COUNT + index, sine)
    write(table.out, 3 * COUNT + index, where(below(turns, 0), -root(positive), 2 / positive))
    return total(turns)


@routine
def singly(table: Table) -> float:
    result = 0.0
    for index in range(COUNT):
        result += evaluate(table, index, 0.0)
    return result


@routine
def in_lanes(table: Table) -> float:
    result = 0.0
    for index in range(0, COUNT, 16):
        result += evaluate(table, index, zero_lanes(16))
    return result


def test_lanes_and_floats_get_the_same_bits_and_the_stated_accuracy():
    rng = np.random.default_rng(1)
    positives = np.exp(rng.normal(size=COUNT) * 10.0 ** rng.uniform(-12, 2, COUNT))
    positives[:5] = 1.0, 2.0**-53, 0.5**0.5, 2**0.5, 2.3e-308
    turns = np.append([-0.5, -0.25, 0.0, 0.25, 0.5], rng.uniform(-0.5, 0.5, COUNT - 5))
    one, many = (Table(positives, turns, np.empty((4, COUNT))) for _ in range(2))
    assert singly.bind(one)() == pytest.approx(turns.sum(), abs=1e-10)
    assert in_lanes.bind(many)() == pytest.approx(turns.sum(), abs=1e-10)
    assert one.out.tobytes() == many.out.tobytes()
    exact = np.log(positives)
    assert (np.abs(one.out[0] - exact) <= 4 * np.spacing(np.abs(exact))).all()
    assert np.abs(one.out[1] + 1j * one.out[2] - np.exp(2j * np.pi * turns)).max() < 2e-15
    assert (one.out[3] == np.where(turns < 0, -np.sqrt(positives), 2 / positives)).all()
