import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import assert_agrees, ising_models

import certmc as mc
from certmc.models.shells import Disorder


def test_distributions():
    def factors(**fields):
        return Disorder(**fields).factors(200_000)

    assert set(factors(distribution="bimodal")) == {-1, 1}
    assert factors(distribution="bimodal", fraction=0.1).mean() == pytest.approx(0.8, abs=0.006)
    assert factors(distribution="diluted", fraction=0.3).mean() == pytest.approx(0.7, abs=0.005)
    normal = factors(distribution="gaussian", mean=0.5)
    assert (normal.mean(), normal.std()) == pytest.approx((0.5, 1), abs=0.01)
    samples = [
        factors(distribution="gaussian", seed=seed, sample=each)
        for seed in (0, 1)
        for each in (0, 1)
    ]
    assert np.abs(np.corrcoef(samples) - np.eye(4)).max() < 0.01


@given(ising_models(4000, 200), st.sampled_from(["bimodal", "bimodal", "gaussian", "diluted"]))
def test_every_path_sees_the_same_disorder(model, distribution):
    assume(model.lattice.double_bonds != "merge")
    disordered = model.replace(disorder={"distribution": distribution})
    certificate = mc.certify(disordered, [mc.Metropolis(), mc.SLMC(surrogate={"j1": 0.5})])
    assert certificate.passed, certificate
    if distribution == "bimodal":
        assert bool(disordered.block_plan) == bool(model.block_plan)


def test_a_chain_of_random_bonds():
    """On an open chain each bond is independent, whatever its strength."""
    disorder = Disorder(distribution="gaussian", seed=5)
    model = mc.Ising(mc.chain(200, periodic=False), beta=0.8, j1=1.2, disorder=disorder)
    couplings = 1.2 * disorder.factors(200)[:-1]
    exact = -(couplings * np.tanh(0.8 * couplings)).sum() / 200
    assert_agrees(mc.sample(model, draws=20_000, seed=1).estimate("energy_per_site"), exact, 1e-3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"disorder": {"distribution": "gaussian", "fraction": 0.1}}, "fraction does not apply"),
        ({"disorder": {"distribution": "bimodal"}, "j1": 0}, "multiplies j1"),
        ({"terms": [{"sites": [0], "coupling": 1e18}]}, "rounding would erase"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Ising(mc.square((4, 4)), beta=1, **fields)
