"""Faults that published codes have shipped, each with the right value."""

import numpy as np
import pytest
from support import RING, assert_agrees

import certmc as mc
from certmc.certification import markov
from certmc.certification.matrices import enumerate_schedule

SPINS = mc.Enumeration(mc.Ising(RING, beta=1)).configurations
BOND = (SPINS * np.roll(SPINS, 1, axis=1)).mean(axis=1)
EVERY_KERNEL = [
    mc.Metropolis(),
    mc.HeatBath(),
    mc.Wolff(),
    mc.SwendsenWang(),
    *(mc.SLMC(move=move) for move in ("wolff", "restricted_wolff", "swendsen_wang", "cumulative")),
]


def test_the_default_sweep_is_ergodic_and_the_textbook_one_is_not():
    model = mc.Ising(RING, beta=0.4)
    law = mc.stationary_law(mc.transition_matrix(model, mc.Metropolis()))
    assert law @ BOND == pytest.approx(0.426, abs=5e-4)
    textbook = mc.transition_matrix(model, mc.defects.UnscaledMetropolis())
    assert markov.stationarity_residuals(textbook, law).max() < 1e-14
    assert markov.communicating_classes(textbook).any()


def test_a_long_chain_by_metropolis():
    ensemble = mc.sample(
        mc.Ising(mc.chain(64), temperature=1), mc.Metropolis(), draws=200_000, seed=1
    )
    assert_agrees(ensemble.estimate("energy_per_site"), -0.76159, 1e-3)


@pytest.mark.parametrize("order", ["fixed", "palindromic", "random"])
def test_metropolis_is_aperiodic_at_infinite_temperature(order):
    matrix = mc.transition_matrix(mc.Ising(RING, beta=0), mc.Metropolis(order=order))
    assert not markov.communicating_classes(matrix).any()
    assert markov.period(matrix) == 1


@pytest.mark.parametrize("kernel", [mc.Wolff(), mc.Wolff(repeat=3), None])
def test_wolff_takes_a_fixed_number_of_clusters(kernel):
    ensemble = mc.sample(mc.Ising(mc.square((3, 3)), beta=0.4), kernel, draws=100_000, seed=1)
    assert_agrees(ensemble.estimate("energy_per_site"), -13.159102 / 9, 0.003)


def test_only_a_reversible_sweep_could_propose_for_a_surrogate():
    model = mc.Ising(RING, beta=0.4)
    law = mc.Enumeration(model).probabilities
    for order, reversible in (("fixed", False), ("palindromic", True), ("random", True)):
        kernel = mc.HeatBath(order=order)
        residual = markov.balance_residuals(mc.transition_matrix(model, kernel), law).max()
        assert kernel.contract(model).reversible == reversible
        assert residual < 1e-14 if reversible else residual > 1e-3


def test_surrogate_swendsen_wang_is_stationary_but_not_reversible():
    model, kernel = mc.Ising(RING, beta=1, j2=0.2), mc.SLMC(surrogate={"j1": 1.25})
    matrix, law = mc.transition_matrix(model, kernel), mc.Enumeration(model).probabilities
    assert markov.stationarity_residuals(matrix, law).max() < 1e-14
    assert markov.balance_residuals(matrix, law).max() > 1e-3
    assert not kernel.resolve(model).contract(model).reversible


@pytest.mark.parametrize("kernel", EVERY_KERNEL, ids=lambda kernel: kernel.label())
@pytest.mark.parametrize(
    ("model", "name", "exact"),
    [
        (mc.Ising(RING, beta=1, j2=0.2, field=0.3), "m", 0.809),
        (mc.Ising(mc.chain(3), beta=0.4), "energy_per_site", -0.497047),
        (mc.Ising(RING, beta=0.5, j1=-1), "energy_per_site", -0.536344),
    ],
    ids=["a field", "an odd ring", "a negative coupling"],
)
def test_fields_odd_sides_and_signs(model, name, exact, kernel):
    assert mc.Enumeration(model)[name] == pytest.approx(exact, abs=5e-4)
    ensemble = mc.sample(model, kernel, draws=50_000, thin=2, seed=1)
    assert_agrees(ensemble.estimate(name), mc.Enumeration(model)[name], 0.01)


def test_packed_sweeps_keep_the_sign_of_the_coupling():
    model = mc.Ising(mc.square((32, 32)), beta=0.35, j1=-1)
    assert model.block_plan
    found = mc.sample(model, mc.Metropolis(), draws=50_000, seed=1).estimate("energy_per_site")
    assert_agrees(found, mc.kaufman((32, 32), 0.35)["energy_per_site"], 5e-4)


def test_separated_starts_expose_a_frozen_self_learning_wolff():
    model = mc.Ising(mc.square((160, 160)), temperature=2.493, plaquette=0.2)
    kernel = mc.SLMC(move="wolff", surrogate={"j1": 1.107})
    ensemble = mc.sample(model, kernel, draws=300, warmup=100, seed=1)
    assert not any(each["reliable"] for each in ensemble.summary()["observables"].values())
    assert mc.SLMC().resolve(model).move == "swendsen_wang"


def test_a_reused_draw_is_exact_to_a_naive_tape_and_biased_in_fact(monkeypatch):
    model, kernel = mc.Ising(RING, beta=0.4), mc.defects.ReusedDraws()
    fresh = enumerate_schedule(model, mc.Schedule.of(kernel), 10**6).whole
    assert mc.stationary_law(fresh) @ BOND == pytest.approx(0.426, abs=5e-4)
    assert mc.certify(model, kernel).gates["addresses"].status == "fail"
    harmless = mc.certify(model, mc.HeatBath())
    monkeypatch.setattr("certmc.runner.driver.certify_schedule", lambda *_: harmless)
    biased = mc.sample(model, kernel, draws=20_000, seed=1).estimate("energy_per_site")
    assert biased.error < 0.005
    assert -biased.mean > 0.55
