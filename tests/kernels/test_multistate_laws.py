"""The laws of every kernel, on Potts, clock and Blume-Capel models."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multistate_support import enumerable, multistate_models
from support import bound_chain

import certmc as mc
from certmc.certification import markov
from certmc.kernels import multistate
from certmc.kernels.conditionals import Tabulated
from certmc.kernels.windowed import Windowed

ORDERS = ("fixed", "palindromic", "random")
LOCAL = {
    f"{kind.__name__} {order}": kind(order=order)
    for kind in (mc.Metropolis, mc.HeatBath)
    for order in ORDERS
}
CLUSTERS = {
    "wolff": mc.Wolff(repeat=2),
    "swendsen_wang": mc.SwendsenWang(),
    "slmc wolff": mc.SLMC(move="wolff", surrogate={"j1": 0.7}),
    "slmc swendsen_wang": mc.SLMC(move="swendsen_wang", surrogate={"j1": -0.4}),
}
KERNELS = LOCAL | CLUSTERS
TEMPERATURES = st.sampled_from([0.1, 0.25]) | st.floats(0.1, 6.0)
POTTS = mc.Potts(mc.square((24, 24)), q=3, temperature=1.0)


def failed(certificate):
    assert not certificate.passed
    return {name for name, gate in certificate.gates.items() if gate.status == "fail"}


@pytest.mark.parametrize("name", KERNELS)
@settings(max_examples=25)
@given(model=multistate_models(enumerable, temperatures=TEMPERATURES))
def test_each_kernel(name, model):
    kernel = mc.Schedule.of(KERNELS[name]).resolve(model).kernels[0]
    matrix, law = mc.transition_matrix(model, kernel), mc.Enumeration(model).probabilities
    assert matrix.min() >= 0
    assert np.abs(matrix.sum(axis=1) - 1).max() < 1e-12
    assert markov.stationarity_residuals(matrix, law).max() < 1e-12
    if kernel.contract(model).reversible:
        assert markov.balance_residuals(matrix, law).max() < 1e-12
    if name in LOCAL or model.kind != "blume_capel":
        assert not markov.communicating_classes(matrix).any()
    if name in LOCAL:
        assert markov.period(matrix) == 1


@pytest.mark.parametrize("q", [2, 7, 8, 9, 100, 128])
def test_the_heat_bath_draws_the_exact_conditional(q):
    model = mc.Clock(mc.chain(1, periodic=False), q=q, j1=0, field=3.0, temperature=0.1)
    law = mc.Enumeration(model).probabilities
    assert law.min() < 1e-20
    assert np.abs(mc.transition_matrix(model, mc.HeatBath()) / law - 1).max() < 1e-12


@pytest.mark.parametrize("name", [*KERNELS, "kawasaki"])
def test_a_stream_samples_the_matrix_that_the_tape_finds(name):
    model = mc.Clock(mc.chain(2, periodic=False), q=5, beta=0.6, field=0.4)
    kernels = [KERNELS[name]] if name in KERNELS else [mc.Kawasaki(), mc.Metropolis(scale=0.3)]
    ensemble = mc.sample(model, kernels, chains=1, draws=200_000, warmup=0, save_every=1, seed=1)
    states = np.array(list(ensemble.configurations())) @ np.array([1, 5])
    tallies = np.bincount(25 * states[:-1] + states[1:], minlength=625).reshape(25, 25)
    expected = mc.transition_matrix(model, kernels) * tallies.sum(axis=1, keepdims=True)
    assert tallies.sum(axis=1).min() > 2000
    assert not tallies[expected == 0].any()
    assert (np.abs(tallies - expected) <= 4.5 * np.sqrt(expected) + 3).all()


@settings(max_examples=100)
@given(
    multistate_models(lambda _: (20_000, 100), counts=(2, 3, 3, 4, 10, 33)),
    st.sampled_from([mc.HeatBath, mc.HeatBath, mc.Metropolis]),
    st.sampled_from(ORDERS[:2]),
)
def test_fast_and_threaded_sweeps_give_the_values_of_the_enumerated_one(model, local, order):
    build = mc.Schedule.of(local(order=order)).resolve(model).kernels[0].builder(model)
    fast, reference = bound_chain(model, threads=3), bound_chain(model, reference=True)
    moves = [build(fast), build(reference)]
    with fast.team.assembled():
        for move in 2 * moves:
            move.routine()
    assert (fast.state.read() == reference.state.read()).all()
    assert (moves[0].counts == moves[1].counts).all()
    assert fast.state.measure() == pytest.approx(reference.state.measure(), abs=1e-12)


@pytest.mark.parametrize(
    ("model", "path"),
    [
        (POTTS.replace(q=10), Windowed),
        (POTTS.replace(lattice=mc.cubic((7, 9, 11), [True, False, True])), Windowed),
        (POTTS.replace(disorder={"distribution": "bimodal"}), Tabulated),
        (POTTS.replace(q=40), type(None)),
    ],
)
def test_each_fast_path_is_taken_and_certified(model, path):
    assert type(multistate.MultistateHeatBath().choosers(model.pair_table(1), model).fast()) is path
    assert mc.certify(model, mc.HeatBath(), threads=2).passed


@settings(max_examples=25)
@given(multistate_models(lambda _: (2000, 1), counts=(2, 3, 6, 20, 21, 100)))
def test_the_default_schedule_of_any_model_passes(model):
    certificate = mc.certify(model)
    assert certificate.passed, certificate


def test_the_claim_says_with_how_many_values_bonds_were_enumerated():
    claims = {q: mc.certify(POTTS.replace(q=q), mc.HeatBath()).claim for q in (3, 10, 100)}
    assert claims[3].count("sites") == 1
    assert "sites 552, 575 of the 24x24 square with 10 values; " in claims[10]
    assert "sites 0 of the 24x24 square with 100 values; " in claims[100]
    assert "with 3 values, with the frozen couplings" in claims[100]
    assert claims[100].endswith("identities checked on the 24x24 square with 100 values")


@pytest.mark.parametrize("name", CLUSTERS)
def test_clusters_alone_cannot_move_empty_sites(name):
    model = mc.BlumeCapel(POTTS.lattice, temperature=1.0, crystal_field=0.5)
    assert failed(mc.certify(model, CLUSTERS[name])) == {"coverage"}
    assert failed(mc.certify(model, [CLUSTERS[name], mc.Kawasaki()])) == {"coverage"}
    assert mc.certify(model, [CLUSTERS[name], mc.Metropolis()]).passed


class IsingBonds(multistate.MultistateHeatBath):
    """Weighs a bond as 2 delta - 1, which is the Ising convention."""

    def pair_table(self, model):
        right = super().pair_table(model)
        return right._replace(pairs=2 * right.pairs - 1)


class SkipsAColour(multistate.MultistateMetropolis):
    """Never proposes the last of a site's other values."""

    def choosers(self, table, model):
        right = super().choosers(table, model)
        return right._replace(enumerated=right.enumerated._replace(others=len(model.levels) - 2))


@pytest.mark.parametrize("q", [3, 10, 100])
@pytest.mark.parametrize("defect", [IsingBonds(), SkipsAColour(order="random")], ids=repr)
def test_a_defect_fails_at_any_q(defect, q):
    assert "stationarity" in failed(mc.certify(POTTS.replace(q=q), defect))


def test_a_fault_in_the_tabulated_chances_is_found(monkeypatch):
    right = multistate.tabulate

    def wrong(table, q):
        return right(table._replace(weights=1.05 * table.weights), q)

    monkeypatch.setattr(multistate, "tabulate", wrong)
    assert failed(mc.certify(POTTS, mc.HeatBath())) == {"fast_path"}
