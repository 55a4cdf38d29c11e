import numpy as np
import pytest

import certmc as mc
from certmc.surrogates.fitting import least_squares


def plaquette_model(side):
    return mc.Ising(mc.square((side, side)), temperature=2.493, plaquette=0.2)


def test_least_squares_recovers_couplings_and_keeps_the_guess_where_data_are_silent():
    features = np.random.default_rng(1).normal(size=(50, 3)) * [1, 100, 0] + 0.1
    fitted = least_squares(np.array([0, 0, 0.3]), features, 5 - features @ [1.5, -0.2, 9.0])
    assert fitted == pytest.approx([1.5, -0.2, 0.3])


@pytest.mark.parametrize("move", ["swendsen_wang", "wolff"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_published_coupling_of_the_plaquette_model(move, seed):
    summary = mc.sample(plaquette_model(40), mc.SLMC(move=move), draws=10, seed=seed).summary()
    assert summary["surrogate_least_squares"]["j1"] == pytest.approx(1.107, abs=0.005)
    assert 1.10 < summary["surrogate"]["j1"] < 1.13


def test_three_shells():
    summary = mc.sample(plaquette_model(40), mc.SLMC(shells=3), draws=10, seed=1).summary()
    fitted = list(summary["surrogate_least_squares"].values())
    assert fitted == pytest.approx([1.246, -0.090, -0.011], abs=0.01)


def test_a_surrogate_from_a_smaller_lattice(tmp_path):
    small = mc.sample(plaquette_model(12), mc.SLMC(), draws=10, seed=1, out=tmp_path / "small")
    for given in (small.surrogate, tmp_path / "small"):
        large = mc.sample(plaquette_model(24), mc.SLMC(surrogate=given), draws=10, seed=1)
        assert large.surrogate == small.surrogate
        assert large.store.founding["warmup"]["learning_draws"] == 0
