import json

import numpy as np
import pytest
from electron_support import DIMER, falicov_kimball, staggered_m2
from support import assert_agrees, references

import certmc as mc
from certmc.compute.routine import from_python
from certmc.exact import electrons

KERNELS = pytest.mark.parametrize("kernel", [mc.Metropolis(), None], ids=["plain", "learning"])
SQUARE = mc.square((4, 4))
MAGNET = mc.DoubleExchange(mc.square((4, 2), (True, False)), temperature=0.08, hund=24, mu=-12)


@KERNELS
@references("falicov_kimball")
def test_falicov_kimball(parameters, values, kernel):
    ensemble = mc.sample(falicov_kimball(parameters), kernel, draws=20_000, seed=1)
    for name in ("n_f", "n_c", "energy_per_site", "staggered_m2"):
        assert_agrees(ensemble.estimate(name), values[name], 0.003)
    assert_agrees(ensemble.estimate("staggered_m4"), values["staggered_m4"], 0.003)


@KERNELS
@references("double_exchange_dimer")
def test_double_exchange(parameters, values, kernel):
    ensemble = mc.sample(mc.DoubleExchange(DIMER, **parameters), kernel, draws=25_000, seed=1)
    assert_agrees(ensemble.estimate("energy_per_site"), values["energy_per_site"], 0.001)
    if parameters["hund"]:
        assert_agrees(ensemble.estimate("electrons_per_site"), values["electrons_per_site"], 0.001)
    else:  # the levels come in pairs about mu
        assert ensemble.history("electrons_per_site") == pytest.approx(values["electrons_per_site"])
    assert_agrees(ensemble.derived(lambda m2: 2 * m2 - 1, "m2"), values["s1_dot_s2"], 0.003)
    square = ensemble.derived(lambda m2, m4: 4 * m4 - 4 * m2 + 1, "m2", "m4")
    assert_agrees(square, values["s1_dot_s2_sq"], 0.003)


def test_one_level_and_two_agree_with_local_updates_where_there_are_loops():
    local = mc.sample(MAGNET, mc.Metropolis(), draws=4000, seed=1)
    for screens in (0, 3):
        learned = mc.sample(MAGNET, mc.SLMC(screens=screens), draws=4000, seed=2)
        assert ("coarse" in learned.surrogate) == bool(screens)
        assert mc.compare(local, learned).verdict == "agree"
        assert learned.estimate("abs_m").error < 0.002
    wrong = mc.sample(MAGNET.replace(temperature=0.085), mc.SLMC(screens=3), draws=4000, seed=2)
    assert local.estimate("abs_m").mean - wrong.estimate("abs_m").mean > 0.01


def test_the_default_learns_a_strong_magnet_well_and_lends_its_surrogate(tmp_path):
    model = mc.DoubleExchange(mc.square((4, 4)), temperature=0.08, hund=16, mu=-8)
    first = mc.sample(model, draws=500, seed=1, out=tmp_path / "run")
    assert first.surrogate["j1"] > 0.03
    assert first.surrogate["coarse"] == pytest.approx(0.9, abs=0.2)
    assert first.estimate("abs_m").tau_int < 1.5
    warmer = model.replace(temperature=0.09)
    second = mc.sample(warmer, mc.SLMC(surrogate=tmp_path / "run"), draws=20, warmup=20, seed=1)
    assert second.surrogate == mc.load(tmp_path / "run").surrogate == first.surrogate


@pytest.mark.parametrize(
    "kernel",
    [
        mc.HeatBath(order="palindromic"),
        mc.Metropolis(order="random"),
        mc.SLMC(move="wolff", surrogate={"j1": -0.1}),
        mc.SLMC(move="swendsen_wang", surrogate={"j1": -0.1, "j2": 0.05}),
        mc.SLMC(steps=50, surrogate={"j1": -0.1, "j4": 0.1, "field": 0.2}),
    ],
)
def test_every_kernel_keeps_the_exact_law_on_a_weighted_graph(kernel):
    edges = [(0, 1, 1.0), (1, 2, -0.7), (2, 3, 1.2), (3, 4, 0.5), (4, 5, 1.0), (3, 5, 0.8)]
    model = mc.FalicovKimball(mc.graph(edges), temperature=0.3, u=3, mu_c=1, mu_f=1.4)
    law = mc.stationary_law(mc.transition_matrix(model, kernel))
    assert law == pytest.approx(mc.Enumeration(model).probabilities, rel=1e-10)


@pytest.mark.parametrize("j1", [-0.3, -0.15, -0.1, 0.0, 0.1])
@pytest.mark.parametrize("start", ["cold", "separated"])
def test_a_poor_surrogate_gives_no_confident_number(j1, start):
    """About -0.06 is right. With these seeds, the first three look calm from a cold start."""
    model, kernel = (
        mc.FalicovKimball(SQUARE, temperature=0.12, u=4),
        mc.SLMC(surrogate={"j1": j1}, steps=200),
    )
    seed = {-0.3: 0, -0.15: 2}.get(j1, 3)
    ensemble = mc.sample(model, kernel, draws=2000, warmup=200, start=start, seed=seed)
    assert not any(each["reliable"] for each in ensemble.summary()["observables"].values())


def test_nor_does_a_poor_surrogate_of_vectors():
    kernel = mc.SLMC(surrogate={"j1": 0.45}, steps=40)
    summary = mc.sample(MAGNET, kernel, draws=4000, warmup=100, start="cold", seed=1).summary()
    assert summary["kernels"][0]["effective_acceptance"] < 0.2
    assert summary["kernels"][0]["diagnosis"]["verdict"] == "over-confident"
    assert not any(each["reliable"] for each in summary["observables"].values())


def test_symmetric_states_that_differ_by_rounding_are_not_taken_for_stuck_chains():
    model = mc.FalicovKimball(SQUARE, temperature=0.12, u=4)
    ensemble, exact = mc.sample(model, mc.Metropolis(), draws=3000, seed=1), mc.Enumeration(model)
    assert_agrees(ensemble.estimate("energy_per_site"), exact["energy_per_site"], 0.001)


def test_local_updates_find_what_a_surrogate_never_proposes():
    model = mc.FalicovKimball(mc.chain(4), temperature=0.5, u=4)
    kernel = mc.SLMC(surrogate={"field": 400}, steps=8)
    assert mc.certify(model, kernel).passed
    assert mc.certify(model, kernel.replace(local_share=0)).gates["coverage"].status == "fail"


@pytest.mark.parametrize("model", [mc.FalicovKimball(SQUARE, temperature=0.25, u=4), MAGNET])
def test_resuming_and_threads_change_no_bit(model, tmp_path):
    model = model.replace(observe={"corner": lambda values: values.ravel()[0]})
    kernel = mc.SLMC(screens=2 if model.kind == "double_exchange" else None)
    options = {"warmup": 20, "seed": 3, "save_every": 7}
    whole = mc.sample(model, kernel, draws=90, threads=2, **options)
    mc.sample(model, kernel, draws=31, out=tmp_path / "run", **options)
    resumed = mc.sample(model, kernel, draws=90, out=tmp_path / "run", **options)
    assert resumed.content == whole.content == mc.load(tmp_path / "run").content
    assert (resumed.last_configurations() == whole.last_configurations()).all()
    assert resumed.summary()["true_evaluations"] == whole.summary()["true_evaluations"]


@pytest.mark.parametrize("tempering", [None, {"range": [0.25, 0.5], "replicas": 3}])
def test_every_diagonalisation_of_the_whole_lattice_is_counted(tempering, monkeypatch):
    calls, right, sums = [], mc.FalicovKimball.opaque_part, electrons._sums

    def counting(model, state):
        opaque = right(model, state)

        def evaluate(address):
            calls.append(1)
            return opaque.evaluate(address)

        whole = from_python(evaluate, state.faults, (int,))
        return opaque if model.lattice.subset else opaque._replace(evaluate=whole)

    def counting_sums(model, states):
        calls.append(0 if model.lattice.subset else len(states))
        return sums(model, states)

    monkeypatch.setattr(mc.FalicovKimball, "opaque_part", counting)
    monkeypatch.setattr(electrons, "_sums", counting_sums)
    model = mc.FalicovKimball(SQUARE, temperature=0.25, u=4)
    ensemble = mc.sample(model, draws=50, warmup=10, seed=1, tempering=tempering)
    spent = ensemble.summary()["true_evaluations"]
    assert min(spent.values()) > 0
    assert spent["total"] == sum(calls)


def test_tempering_weighs_each_state_afresh_and_reweighting_is_refused():
    model = mc.FalicovKimball(mc.square((2, 4), double_bonds="keep"), temperature=0.15, u=4)
    ensemble = mc.sample(model, draws=10_000, seed=1, tempering={"values": [0.15, 0.3, 1.0]})
    for replica in ensemble.replicas():
        exact = mc.Enumeration(replica.model)
        assert_agrees(replica.estimate("energy_per_site"), exact["energy_per_site"], 0.003)
        assert_agrees(replica.estimate("staggered_m2"), exact.mean(staggered_m2), 0.006)
    with pytest.raises(mc.InputError, match="cannot be reweighted"):
        mc.reweight(ensemble, "n_c", temperature=0.2)


def test_a_scan_finds_the_checkerboards_crossing_without_reweighting():
    campaign = mc.run(
        {
            "lattice": {"kind": "square"},
            "model": {"kind": "falicov_kimball", "u": 4},
            "run": {"seed": 1, "draws": 600},
            "scan": {
                "lattice.shape": [[6, 6], [8, 8]],
                "model.temperature": [0.12, 0.14, 0.17],
            },
        }
    )
    (analysis,) = campaign.summary()["scaling"]
    assert analysis["observable"] == "staggered_binder"
    assert [each["method"] for each in analysis["crossings"]] == ["interpolation"]


def test_a_scan_reaches_infinite_hund(tmp_path):
    tables = {
        "lattice": {"kind": "chain", "shape": [2], "periodic": False},
        "model": {"kind": "double_exchange", "temperature": 0.2, "mu": 0},
        "kernel": {"kind": "metropolis", "step": 2},
        "run": {"seed": 1, "draws": 20, "warmup": 0},
        "scan": {"model.hund": [2.0, np.inf]},
    }
    json.dumps(mc.run(tables, out=tmp_path / "scan").summary(), allow_nan=False)
    assert [each.model.hund for each in mc.load(tmp_path / "scan")] == [2, "infinite"]


def test_a_model_with_nothing_to_learn():
    model = mc.DoubleExchange(mc.chain(1, periodic=False), beta=1, hund=2, mu=0, t=0)
    assert abs(mc.sample(model, draws=2000, seed=1).estimate("m").mean) < 0.03


@pytest.mark.parametrize(
    ("model", "kernel", "message"),
    [
        (MAGNET, mc.Wolff(), "does not apply"),
        (MAGNET, mc.HeatBath(), "does not apply"),
        (MAGNET, mc.SLMC(move="wolff"), "cumulative"),
        (MAGNET, mc.SLMC(shells=12), "no sites so far apart"),
        (MAGNET, mc.SLMC(surrogate={"plaquette": 1}), "no plaquette"),
        (MAGNET, mc.SLMC(surrogate={"j1": 1}, screens=2), "go together"),
        (MAGNET, mc.SLMC(surrogate={"coarse": 1}, screens=0), "go together"),
        (MAGNET.replace(hund=np.inf), mc.SLMC(screens=2), "finite hund"),
        (mc.FalicovKimball(SQUARE, beta=1, u=1), mc.SwendsenWang(), 'kind = "slmc"'),
        (mc.Ising(SQUARE, beta=1), mc.SLMC(local_share=0.1), "add a metropolis"),
    ],
)
def test_refusals(model, kernel, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(model, kernel)
