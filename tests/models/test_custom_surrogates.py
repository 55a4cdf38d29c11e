"""A user's energy on unit vectors, and a user's own features."""

import itertools

import numpy as np
import pytest
from support import assert_agrees

import certmc as mc
from certmc.exact.vectors import open_chain

RING, OPEN = mc.chain(6), mc.chain(5, periodic=False)


def triples(spins):
    return float(spins[:-2] @ (spins[1:-1] * spins[2:]))


def products(spins):
    return (spins[1:] * spins[:-1]).sum(axis=1)


def biquadratic(spins):
    return float(products(spins) @ products(spins))


@pytest.mark.parametrize(("components", "kernel"), [(2, mc.Metropolis()), (5, None)])
def test_an_open_chain_of_vectors(components, kernel):
    model = mc.Model(OPEN, components=components, energy=lambda s: -products(s).sum(), beta=2)
    ensemble, exact = mc.sample(model, kernel, draws=2500, seed=1), open_chain(components, 5, 2)
    assert_agrees(ensemble.estimate("energy_per_site"), exact["energy_per_site"], 0.004)
    assert_agrees(ensemble.estimate("m2"), exact["m2"], 0.006)
    assert "stand-in" in ensemble.certificate.claim
    if not kernel:
        assert ensemble.surrogate == pytest.approx({"j1": 1, "field": 0, "quadratic": 0}, abs=1e-8)


def test_a_feature_of_vectors_is_learned_and_followed(tmp_path):
    model = mc.Model(
        OPEN,
        components=3,
        beta=1.5,
        energy=lambda spins: -2 * biquadratic(spins) - 0.5 * products(spins).sum(),
        features={"Nematic": biquadratic},
    )
    kernel = mc.SLMC(steps=20, local_share=0)
    ensemble = mc.sample(model, kernel, draws=1000, seed=1, out=tmp_path / "run")
    assert mc.load(tmp_path / "run").surrogate["nematic"] == pytest.approx(2)
    assert ensemble.summary()["surrogate_least_squares"]["nematic"] == pytest.approx(2)
    assert ensemble.summary()["kernels"][0]["acceptance"] > 0.999
    cosines, masses = np.polynomial.legendre.leggauss(40)
    bond = -2 * cosines**2 - 0.5 * cosines
    exact = np.average(bond, weights=masses * np.exp(-1.5 * bond)) * 4 / 5
    assert_agrees(ensemble.estimate("energy_per_site"), exact, 0.012)


def test_a_feature_of_finite_values_saves_evaluations_and_each_is_counted():
    calls = itertools.count()

    def energy(spins):
        next(calls)
        return -1.2 * triples(spins) + 0.05 * spins[0] * spins[3]

    model, costs = mc.Model(RING, values=(-1, 0, 1), energy=energy, beta=1.5), []
    exact = mc.Enumeration(model)["energy_per_site"]
    for features in ({}, {"triples": triples}):
        before = next(calls)
        ensemble = mc.sample(model.replace(features=features), mc.SLMC(steps=60), draws=800, seed=1)
        assert ensemble.summary()["true_evaluations"]["total"] == next(calls) - before - 1
        costs.append(ensemble.estimate("energy_per_site").tau_int)
    assert_agrees(ensemble.estimate("energy_per_site"), exact, 0.01)
    assert ensemble.surrogate["triples"] == pytest.approx(1.2, abs=0.02)
    assert costs[0] > 2 * costs[1]


def test_a_wrong_feature_leaves_the_law_exact():
    features = {"triples": triples, "ends": lambda spins: spins[0] * spins[-1]}
    model = mc.Model(mc.chain(4), energy=lambda s: s[0] - s[1] * s[2], beta=0.7, features=features)
    kernel = mc.SLMC(steps=3, surrogate={"j1": 0.2, "triples": 0.8, "ends": -0.5})
    law = mc.stationary_law(mc.transition_matrix(model, kernel))
    assert law == pytest.approx(mc.Enumeration(model).probabilities, rel=1e-11)


def test_a_noisy_feature_fails_the_certificate():
    noise = np.random.default_rng(1)
    model = mc.Model(RING, energy=triples, beta=1, features={"noise": lambda _: noise.normal()})
    certificate = mc.certify(model, mc.SLMC(steps=2, surrogate={"noise": 1}))
    assert certificate.gates["determinism"].status == "fail"


def test_a_function_that_scribbles_on_its_argument_harms_nothing():
    def scribbling(spins):
        energy = -products(spins).sum()
        spins[:] = 7
        return energy

    model = mc.Model(OPEN, components=2, energy=scribbling, beta=1)
    ensemble = mc.sample(model, mc.Metropolis(step=1), draws=5, warmup=0, seed=1)
    assert np.linalg.norm(ensemble.last_configurations(), axis=-1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("fields", "kernel", "message"),
    [
        ({"values": (0, 1), "components": 3}, None, "Remove one"),
        ({"features": {"J1": triples}}, None, "built-in coupling"),
        ({"features": {"bad": lambda _: np.nan}}, None, "feature bad returned nan"),
        ({"features": {"triples": triples}}, mc.SLMC(surrogate={"triple": 1}), "mean 'triples'"),
    ],
)
def test_refusals(fields, kernel, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(mc.Model(RING, energy=triples, beta=1, **fields), kernel, seed=1)
