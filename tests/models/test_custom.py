import itertools
import math

import numpy as np
import pytest
from support import assert_agrees

import certmc as mc

LATTICE = mc.square((3, 3))


def bonds(spins):
    return -sum((spins * np.roll(spins, 1, axis)).sum() for axis in (0, 1))


def blume_capel(spins):
    return bonds(spins) + 0.8 * (spins**2).sum() - 0.1 * spins.sum() + 0.02 * spins.sum() ** 2


def test_three_values_by_the_default_kernel():
    model = mc.Model(LATTICE, values=(-1, 0, 1), energy=blume_capel, temperature=1.8)
    ensemble, exact = mc.sample(model, draws=4000, seed=1, save_every=1), mc.Enumeration(model)
    assert_agrees(ensemble.estimate("energy_per_site"), exact["energy_per_site"], 0.01)
    assert_agrees(ensemble.estimate("m"), exact["m"], 0.02)

    def occupied(spins):
        return np.mean(spins**2)

    assert_agrees(ensemble.measure(occupied), exact.mean(occupied), 0.005)
    assert ensemble.surrogate["field"] == pytest.approx(0.1, abs=0.03)
    assert "stand-in" in ensemble.certificate.claim


@pytest.mark.parametrize("move", ["wolff", "restricted_wolff", "swendsen_wang", "cumulative"])
def test_a_hidden_nearest_neighbour_model_is_learned_exactly(move):
    model = mc.Model(LATTICE, energy=lambda spins: 0.7 * bonds(spins), beta=0.4)
    ensemble = mc.sample(model, mc.SLMC(move=move), draws=3000, warmup=100, seed=2)
    assert ensemble.surrogate["j1"] == pytest.approx(0.7)
    exact = mc.Enumeration(mc.Ising(LATTICE, beta=0.4, j1=0.7))
    assert_agrees(ensemble.estimate("energy_per_site"), exact["energy_per_site"], 0.02)


def test_every_evaluation_is_counted(tmp_path):
    calls = itertools.count()

    def counted(spins):
        next(calls)
        return bonds(spins)

    model = mc.Model(LATTICE, energy=counted, beta=0.3)
    ensemble = mc.sample(model, draws=200, warmup=20, chains=2, seed=3, out=tmp_path / "run")
    production = ensemble.summary()["kernels"][0]["true_evaluations"]
    warmup = ensemble.store.founding["warmup"]["true_evaluations"]
    certificate, starts, witnesses = ensemble.certificate.true_evaluations, 2, 4
    assert production <= 400
    assert certificate <= 10
    assert next(calls) == production + warmup + certificate + starts + witnesses
    assert mc.load(tmp_path / "run").content == ensemble.content


@pytest.mark.parametrize("forbidden", [math.inf, math.nan])
def test_a_non_finite_energy_is_a_counted_rejection(forbidden):
    def hard_core(filled):
        return forbidden if (filled * np.roll(filled, 1)).any() else -0.3 * filled.sum()

    model = mc.Model(mc.chain(6), values=(0, 1), energy=hard_core, beta=1)
    ensemble = mc.sample(model, mc.Metropolis(), draws=2000, warmup=20, seed=4, start=[0] * 6)
    assert ensemble.summary()["kernels"][0]["not_finite"] > 1000
    assert_agrees(ensemble.estimate("m"), mc.Enumeration(model)["m"], 0.003)
    with pytest.raises(mc.InputError, match="must be finite"):
        mc.sample(model, seed=4)


@pytest.mark.parametrize(("value", "message"), [(-math.inf, "-inf"), (None, "one real number")])
def test_an_impossible_energy_is_an_error(value, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(mc.Model(LATTICE, energy=lambda _: value, beta=1), seed=1)


def test_a_noisy_energy_fails_its_certificate():
    noise = np.random.default_rng(1)
    model = mc.Model(LATTICE, energy=lambda spins: bonds(spins) + 1e-6 * noise.normal(), beta=0.3)
    assert mc.certify(model, mc.Metropolis()).gates["determinism"].status == "fail"


def test_an_exception_reaches_the_caller_and_the_run_resumes(tmp_path):
    calls, failing = itertools.count(), [1500]

    def fragile(spins):
        if next(calls) in failing:
            raise RuntimeError("the solver diverged")
        return bonds(spins)

    model, options = (
        mc.Model(LATTICE, energy=fragile, beta=0.3),
        {"draws": 80, "warmup": 5, "seed": 5},
    )
    with pytest.raises(RuntimeError, match="diverged"):
        mc.sample(model, mc.Metropolis(), out=tmp_path / "run", **options)
    assert 0 < mc.load(tmp_path / "run").draws < 80
    resumed = mc.sample(model, mc.Metropolis(), out=tmp_path / "run", **options)
    assert resumed.content == mc.sample(model, mc.Metropolis(), **options).content


def test_a_changed_parameter_cannot_extend_an_ensemble(tmp_path):
    def sample(coupling, draws):
        model = mc.Model(LATTICE, energy=lambda spins: coupling * bonds(spins), beta=0.3)
        return mc.sample(model, mc.HeatBath(), draws=draws, warmup=2, seed=1, out=tmp_path / "run")

    sample(1.0, 10)
    with pytest.raises(mc.InputError, match=r"coupling = 1\.001"):
        sample(1.001, 20)
    assert sample(1.0, 20).draws == 20
