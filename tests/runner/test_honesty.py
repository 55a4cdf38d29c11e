"""Runs whose numbers could be wrong must say so."""

import os
import pickle
import signal

import numpy as np
import pytest
from support import assert_agrees

import certmc as mc
from certmc.runner.production import Production


@pytest.mark.parametrize("seed", range(6))
def test_a_phase_that_only_warm_up_saw_is_not_forgotten(seed):
    model = mc.Ising(mc.square((4, 4)), temperature=1.3, field=0.15)
    assert not mc.sample(model, mc.Metropolis(), seed=seed).estimate("m").reliable


def test_the_default_schedule_crosses_between_phases_despite_frustration():
    model = mc.Ising(mc.square((4, 4)), temperature=1.2, field=0.15, j2=-0.05)
    assert_agrees(mc.sample(model, seed=1).estimate("m"), mc.Enumeration(model)["m"], 0.003)


@pytest.mark.parametrize("chains", [1, 2])
def test_a_broken_symmetry_is_not_a_mean(chains):
    model = mc.Ising(mc.square((16, 16)), temperature=1.8)
    ensemble = mc.sample(model, mc.Metropolis(), chains=chains, seed=1)
    assert not ensemble.estimate("m").reliable
    assert ensemble.estimate("abs_m").reliable


def test_in_a_field_an_unmixed_sign_spoils_everything():
    model = mc.Ising(mc.square((16, 16)), temperature=1.8, field=0.004)
    assert not mc.sample(model, mc.Metropolis(), seed=1).estimate("energy_per_site").reliable


def test_a_variance_that_lives_in_rare_states_is_covered_or_withheld():
    model = mc.Ising(mc.square((4, 4)), temperature=1.5)
    exact = mc.Enumeration(model)["susceptibility"]
    found = [
        mc.sample(model, draws=300, warmup=20, seed=seed).estimate("susceptibility")
        for seed in range(40)
    ]
    assert sum(abs(each.mean - exact) > 3 * each.error for each in found) <= 1
    assert_agrees(
        mc.sample(model, draws=50_000, seed=1).estimate("susceptibility"), exact, 0.05 * exact
    )


def test_a_variance_lost_to_rounding_is_withheld():
    model = mc.Model(mc.chain(8), energy=lambda spins: 1e9 - spins[1:] @ spins[:-1], beta=0.5)
    assert not mc.sample(model, mc.HeatBath(), draws=500, seed=1).estimate("specific_heat").reliable


def test_sums_over_a_configuration_do_not_overflow():
    ensemble = mc.sample(mc.Ising(mc.square((16, 16)), temperature=2), draws=400, seed=1)
    assert all(each.ravel() @ each.ravel() == 256 for each in ensemble.configurations()[0, :])


def test_a_copy_has_none_of_the_old_tables():
    model = mc.Ising(mc.chain(8), beta=1)
    assert mc.energy(model.model_copy(update={"j1": 0.5}), [1] * 8) == -4


def test_a_parameter_that_only_rare_states_feel_cannot_change_unseen(tmp_path):
    def sample(strength):
        def energy(spins):
            return strength * (spins[3] == spins[4] == 0 == spins[0]) - spins[1:] @ spins[:-1]

        model = mc.Model(mc.chain(8), values=(-1, 0, 1), energy=energy, beta=1)
        return mc.sample(model, mc.Metropolis(), draws=10, warmup=1, seed=1, out=tmp_path / "run")

    sample(0)
    with pytest.raises(mc.InputError, match="strength = -5"):
        sample(-5)


def test_a_constrained_energy_is_checked_on_the_stored_states(tmp_path):
    def sample(potentials):
        def energy(filled):
            return np.inf if (filled * np.roll(filled, 1)).any() else potentials @ filled

        model = mc.Model(mc.chain(20), values=(0, 1), energy=energy, beta=1)
        return mc.sample(
            model, mc.Metropolis(), draws=10, warmup=5, seed=1, start=[0] * 20, out=tmp_path / "run"
        )

    sample(np.ones(20))
    with pytest.raises(mc.InputError, match="no longer gives"):
        sample(-np.ones(20))


def test_a_signal_as_the_run_ends_is_not_lost(monkeypatch):
    right = Production.run

    def interrupted(*arguments):
        right(*arguments)
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(Production, "run", interrupted)
    with pytest.raises(mc.StoppedError, match="SIGTERM"):
        mc.sample(mc.Ising(mc.chain(8), beta=1), draws=10)


def test_a_failed_certificate_crosses_between_processes():
    error = mc.CertificateError(mc.certify(mc.Ising(mc.chain(4), beta=0), mc.Wolff()))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_self_learning_refuses_no_lattice():
    model = mc.Model(mc.square((np.int64(2), 2)), energy=lambda spins: spins.prod(), beta=0.5)
    assert_agrees(
        mc.sample(model, draws=3000, seed=1).estimate("energy_per_site"), -np.tanh(0.5) / 4, 0.005
    )


def test_reflections_that_keep_an_aligned_start_fail_coverage():
    model = mc.Vector(mc.square((6, 6)), components=3, anisotropy=1.5, temperature=1.5)
    assert mc.certify(model, [mc.Overrelax(), mc.Wolff()]).gates["coverage"].status == "fail"


@pytest.mark.parametrize(
    "model",
    [
        mc.BlumeCapel(mc.square((3, 3)), crystal_field=0.5, temperature=2),
        mc.Vector(mc.square((3, 3)), components=3, anisotropy=0.5, temperature=1),
    ],
)
def test_self_learning_with_no_move_is_valid_where_clusters_alone_are_not(model):
    kernels = mc.sample(model, mc.SLMC(), draws=10, seed=1).summary()["kernels"]
    assert [each["kind"] for each in kernels] == ["slmc", "heat_bath"]


def test_one_long_excitation_is_one_event():
    series = np.zeros((4, 20_000))
    for chain in range(4):
        series[chain, 4000 + 3000 * chain :][:40] = 1
    assert not mc.estimate(series).reliable


def scan(kind, model, shapes, temperatures, seed=1):
    axes = {"lattice.shape": shapes, "model.temperature": temperatures}
    tables = {"lattice": {"kind": kind}, "model": model, "scan": axes}
    return mc.run(tables | {"run": {"seed": seed, "draws": 2000}})


@pytest.mark.parametrize(
    ("kind", "model", "shapes", "temperatures", "reason"),
    [
        ("chain", {"kind": "ising"}, [[16], [32], [64]], [0.3, 0.64, 0.98, 1.32], "one dimension"),
        (
            "square",
            {"kind": "vector", "components": 2},
            [[4, 4], [8, 8], [16, 16]],
            [0.8, 0.9, 1.0, 1.1],
            "Kosterlitz",
        ),
        (
            "square",
            {"kind": "clock", "q": 6},
            [[4, 4], [8, 8], [16, 16]],
            [0.8, 0.9, 1.0, 1.1],
            "Kosterlitz",
        ),
    ],
)
def test_a_crossing_that_is_no_critical_point_gets_no_error_bar(
    kind, model, shapes, temperatures, reason
):
    campaign = scan(kind, model, shapes, temperatures, seed=7)
    assert reason in campaign.critical().reason
    assert campaign.scaling()[0]["collapse"] is None


def test_an_antiferromagnet_is_told_what_to_measure():
    campaign = scan("square", {"kind": "ising", "j1": -1}, [[4, 4], [8, 8]], [2.0, 2.3, 2.6])
    assert any("staggered" in note for note in campaign.scaling()[0]["notes"])
