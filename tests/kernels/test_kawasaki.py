"""Kawasaki exchange, and the sector that it samples."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from multistate_support import enumerable, multistate_models
from support import assert_agrees, ising_models

import certmc as mc
from certmc.certification import markov
from certmc.lattices.links import piece_leaders
from certmc.runner.sectors import with_sector

TEMPERATURES = st.sampled_from([0.1, 0.25]) | st.floats(0.1, 6.0)
ISING = mc.Ising(mc.square((4, 4)), temperature=3.5, j2=-0.2, plaquette=0.3, field=0.4)
POTTS = mc.Potts(mc.square((3, 3)), q=3, temperature=0.8)
BLUME_CAPEL = mc.BlumeCapel(mc.square((3, 3)), temperature=1.0, crystal_field=0.7)


def compositions(exact):
    return np.column_stack([(exact.states == each).sum(axis=1) for each in exact.model.levels])


@given(
    ising_models(6, 3, temperatures=TEMPERATURES)
    | multistate_models(enumerable, temperatures=TEMPERATURES)
)
def test_it_is_reversible_and_its_classes_are_the_sectors(model):
    assume(len(piece_leaders(model.lattice)) == 1)
    matrix, exact = mc.transition_matrix(model, mc.Kawasaki()), mc.Enumeration(model)
    assert np.abs(matrix.sum(axis=1) - 1).max() < 1e-12
    assert markov.stationarity_residuals(matrix, exact.probabilities).max() < 1e-12
    assert markov.balance_residuals(matrix, exact.probabilities).max() < 1e-12
    _, firsts, sectors = np.unique(compositions(exact), True, True, axis=0)
    assert (markov.communicating_classes(matrix) == firsts[sectors.ravel()]).all()


@given(ising_models(2000, 2) | multistate_models(lambda _: (2000, 2), counts=(2, 3, 10, 50)))
def test_it_is_certified_on_any_connected_lattice(model):
    assume(len(piece_leaders(model.lattice)) == 1)
    certificate = mc.certify(model, mc.Kawasaki())
    assert certificate.passed, certificate
    assert certificate.contracts[0].conserves


def test_a_fragment_without_nearest_bonds_is_still_covered():
    model = mc.Ising(mc.square((12, 12)), beta=0.4, j1=0, j3=1)
    assert mc.certify(model, mc.Kawasaki()).passed


@pytest.mark.parametrize(
    ("model", "keys", "composition"),
    [
        (ISING, {}, (8, 8)),
        (ISING, {"magnetisation": -0.3}, (6, 10)),
        (ISING.replace(lattice=mc.square((3, 5))), {}, (8, 7)),
        (POTTS, {}, (3, 3, 3)),
        (POTTS, {"fractions": [0.2, 0.5, 0.3]}, (2, 4, 3)),
        (BLUME_CAPEL, {"fractions": [5 / 9, 3 / 9, 1 / 9]}, (5, 3, 1)),
    ],
)
def test_all_chains_sample_one_sector(model, keys, composition):
    exact = mc.Enumeration(model)
    weights = exact.probabilities * (compositions(exact) == composition).all(axis=1)
    ensemble = mc.sample(model, mc.Kawasaki(repeat=4, **keys), draws=30_000, seed=1)
    energy = np.average(exact.measured["energy_per_site"], weights=weights)
    assert_agrees(ensemble.estimate("energy_per_site"), energy, 0.004)
    assert ensemble.history("m") == pytest.approx(np.average(exact.measured["m"], weights=weights))
    named = with_sector(ensemble.schedule, model).kernels[0]
    assert named.composition(model) == composition
    assert named.confined


def test_the_summary_names_the_sector_that_whole_sites_allow(tmp_path):
    mc.sample(ISING, mc.Kawasaki(magnetisation=0.3), draws=50, seed=1, out=tmp_path)
    summary = mc.sample(ISING, mc.Kawasaki(magnetisation=0.3), draws=99, out=tmp_path).summary()
    assert summary["schedule"] == "kawasaki(magnetisation=0.25)"
    assert summary["kernels"][0]["sector"] == {"values": [1, -1], "sites": [10, 6]}
    assert mc.load(tmp_path).summary()["kernels"] == summary["kernels"]


def test_starts_are_separated_within_the_sector():
    model = mc.Ising(mc.square((32, 32)), temperature=1.0)
    ensemble = mc.sample(model, mc.Kawasaki(), draws=40, warmup=0, seed=1)
    energies = ensemble.history("energy_per_site")[:, 0]
    assert (energies[::2] < -1.8).all()
    assert (energies[1::2] > -0.8).all()
    assert not ensemble.estimate("energy_per_site").reliable


@pytest.mark.parametrize("model", [ISING, POTTS], ids=lambda each: each.kind)
def test_with_another_kernel_it_samples_every_sector(model):
    ensemble = mc.sample(model, [mc.Kawasaki(), mc.Metropolis(repeat=4)], draws=20_000, seed=1)
    assert_agrees(ensemble.estimate("m2"), mc.Enumeration(model)["m2"], 0.004)
    assert ensemble.summary()["kernels"][0]["sector"] is None
    assert with_sector(ensemble.schedule, model) == ensemble.schedule


def test_it_follows_packed_sweeps():
    model = mc.Ising(mc.square((64, 64)), temperature=3.0)
    assert model.block_plan
    ensemble = mc.sample(model, [mc.Metropolis(), mc.Kawasaki()], chains=2, draws=600, seed=1)
    exact = mc.kaufman((64, 64), 1 / 3)["energy_per_site"]
    assert_agrees(ensemble.estimate("energy_per_site"), exact, 0.002)


def test_a_wrong_temperature_fails():
    class TooCold(mc.Kawasaki):
        def table(self, model):
            return super().table(model.replace(temperature=0.999 * model.temperature))

    for model in (ISING, POTTS):
        assert mc.certify(model, TooCold()).gates["stationarity"].status == "fail"


def test_a_given_start_must_lie_in_the_sector():
    start = [1] * 12 + [-1] * 4
    with pytest.raises(mc.InputError, match=r"as in kawasaki\(magnetisation=0.5\)"):
        mc.sample(ISING, mc.Kawasaki(), start=start, seed=1)
    ensemble = mc.sample(ISING, mc.Kawasaki(magnetisation=0.5), start=start, draws=20, seed=1)
    assert (ensemble.history("m") == 0.5).all()


@pytest.mark.parametrize(
    ("model", "kernels", "message"),
    [
        (ISING, [mc.Kawasaki(magnetisation=0), mc.HeatBath()], "another kernel"),
        (ISING, [mc.Kawasaki(magnetisation=0), mc.Kawasaki(magnetisation=0.5)], "different"),
        (ISING, mc.Kawasaki(fractions=[0.5, 0.5]), "give magnetisation"),
        (POTTS, mc.Kawasaki(magnetisation=0), "takes fractions"),
        (POTTS, mc.Kawasaki(fractions=[0.5, 0.5]), "3 numbers that sum to 1"),
        (POTTS, mc.Kawasaki(fractions=[0.5, 0.5, 0.5]), "3 numbers that sum to 1"),
        (mc.Ising(mc.graph([(0, 1), (2, 3)]), beta=1), mc.Kawasaki(), "2 separate pieces"),
        (mc.Ising(mc.honeycomb((1, 2), False), beta=1), mc.Kawasaki(), "2 separate pieces"),
        (mc.Ising(mc.chain(1, periodic=False), beta=1, j1=0), mc.Kawasaki(), "two sites"),
        (mc.Model(mc.chain(3), energy=np.sum, beta=1), mc.Kawasaki(), "applies to ising"),
    ],
)
def test_bad_input_is_explained(model, kernels, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(model, kernels, seed=1)


def test_every_replica_of_a_ladder_is_in_the_sector(tmp_path):
    kernel, ladder = mc.Kawasaki(fractions=[2 / 9, 4 / 9, 3 / 9]), {"values": [0.8, 1.2, 2.0]}
    first = mc.sample(POTTS, kernel, tempering=ladder, draws=200, seed=1, out=tmp_path)
    second = mc.sample(POTTS, kernel, tempering=ladder, draws=200, seed=2, start=tmp_path)
    for replica in (*first.replicas(), *second.replicas()):
        assert replica.history("m") == pytest.approx(-1 / 6)
        assert replica.history("m_max") == pytest.approx(1 / 6)


def test_the_summary_names_a_sector_that_was_not_given():
    model = mc.Ising(mc.square((5, 5)), temperature=3)
    assert (
        "magnetisation=0.04"
        in mc.sample(model, mc.Kawasaki(), draws=10, seed=1).summary()["schedule"]
    )
