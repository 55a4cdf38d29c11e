import numpy as np
import pytest
from support import RING, assert_agrees

import certmc as mc
from certmc.certification import markov
from certmc.certification.certifier import certify_schedule
from certmc.certification.ladders import swap_matrix
from certmc.kernels import exchange
from certmc.models.ladder import Ladder

GLASS = mc.Ising(
    mc.square((4, 4)), temperature=0.6, disorder={"distribution": "bimodal", "seed": 3}
)
LADDER = {"range": [0.6, 2.5], "replicas": 6}
SWEEP = mc.Schedule.of(mc.HeatBath(order="fixed"))


def test_the_probability_of_one_swap():
    pair = Ladder.of(mc.Ising(RING, beta=1), "beta", [1.0, 0.5])
    matrix = swap_matrix(pair, exchange.LadderSchedule((SWEEP,) * 2))[0]
    aligned, split = 0b0000, 0b0011  # energies -4 and 0
    assert matrix[aligned | split << 4, split | aligned << 4] == pytest.approx(0.135335, abs=1e-6)


@pytest.mark.parametrize("parameter", ["beta", "field", "j1"])
def test_even_and_odd_swaps_are_stationary_and_not_reversible(parameter):
    model = mc.Ising(mc.chain(2, periodic=False), beta=0.8, field=0.3)
    ladder = Ladder.of(model, parameter, [0.0, 0.4, 0.9, 1.1])
    matrix, log_weights, _ = swap_matrix(ladder, exchange.LadderSchedule((SWEEP,) * 4))
    assert markov.stationarity_residuals(matrix, np.exp(log_weights)).max() < 1e-12
    assert markov.balance_residuals(matrix, np.exp(log_weights)).max() > 0.1


def failed_gates(schedule):
    ladder = Ladder.of(mc.Ising(mc.square((16, 16)), beta=0.4), "beta", [0.3, 0.4])
    gates = certify_schedule(ladder, schedule((SWEEP,) * 2), 1, 1).gates
    return {name for name, gate in gates.items() if gate.status == "fail"}


def test_a_swap_that_omits_one_factor_fails():
    assert not failed_gates(exchange.LadderSchedule)
    assert failed_gates(mc.defects.OneSidedSwaps) == {"swap_balance", "swap_identity"}


def test_a_swap_that_leaves_a_cache_behind_fails(monkeypatch):
    right = mc.Ising.own_state

    def forgetful(model, team, reference):
        state = right(model, team, reference)
        state.buffers = state.buffers[:1]
        return state

    monkeypatch.setattr(mc.Ising, "own_state", forgetful)
    assert failed_gates(exchange.LadderSchedule) == {"swap_identity"}


@pytest.mark.parametrize("kernel", [None, mc.HeatBath(), mc.Wolff(repeat=3), mc.SLMC()])
def test_every_rung_of_a_glass_is_right(kernel):
    ensemble = mc.sample(
        GLASS.replace(measure=["overlap"]), kernel, tempering=LADDER, draws=20_000, seed=1
    )
    for replica in ensemble.replicas():
        exact = mc.Enumeration(replica.model)
        spins = exact.configurations.reshape(-1, 16)
        correlations = (spins.T * exact.probabilities) @ spins
        assert_agrees(replica.estimate("energy_per_site"), exact["energy_per_site"], 0.004)
        assert_agrees(replica.estimate("q2"), np.mean(correlations**2), 0.01)


def test_a_parameter_other_than_the_temperature():
    model = mc.Ising(mc.square((4, 4)), temperature=2, field=0.1)
    tempering = {"parameter": "plaquette", "values": [-0.4, 0, 0.3]}
    ensemble = mc.sample(model, tempering=tempering, draws=10_000, seed=1)
    assert [each.model.plaquette for each in ensemble.replicas()] == tempering["values"]
    for replica in ensemble.replicas():
        assert_agrees(replica.estimate("m"), mc.Enumeration(replica.model)["m"], 0.01)


def test_a_python_energy_is_tempered_with_no_further_evaluations():
    def energy(spins):
        return -2.0 * (spins * np.roll(spins, 1)).sum() - 0.3 * spins.sum()

    model = mc.Model(mc.chain(6), energy=energy, beta=1)
    tempering = {"parameter": "beta", "range": [0.1, 1], "replicas": 4}
    ensemble = mc.sample(model, mc.HeatBath(), tempering=tempering, draws=2500, warmup=200, seed=1)
    assert_agrees(ensemble.estimate("m"), mc.Enumeration(model)["m"], 0.02)


def test_the_ladder_is_tuned_then_reported():
    model = mc.Ising(mc.square((16, 16)), temperature=2.0)
    tempering = {"range": [1.5, 3.5], "replicas": 10}
    report = mc.sample(model, mc.Metropolis(repeat=4), tempering=tempering, seed=1).summary()[
        "tempering"
    ]
    assert report["values"][report["reported"]] == 2.0
    assert (report["values"][0], report["values"][-1]) == (1.5, 3.5)
    evenly = {"values": np.geomspace(1.5, 3.5, 10)}
    untuned = mc.sample(
        model.replace(temperature=1.5), mc.Metropolis(repeat=4), tempering=evenly, seed=1
    )
    assert min(report["swap_acceptance"]) > 1.2 * min(
        untuned.summary()["tempering"]["swap_acceptance"]
    )
    assert report["round_trips"] > 100
    assert report["cold_sectors"]["changes"] > 100
    assert report["cold_sectors"]["visits"]["m > 0"] == pytest.approx(0.5, abs=0.1)


def test_round_trips_when_every_swap_is_accepted():
    """Each replica then moves two rungs a pass, so one arrives back in each pass."""
    free = mc.Ising(mc.chain(4), temperature=1, j1=0)
    ensemble = mc.sample(free, tempering={"values": [1, 2, 3, 4, 5]}, draws=1000, chains=1, seed=1)
    assert 990 < ensemble.summary()["tempering"]["round_trips"] <= 1000


def test_extending_equals_an_unbroken_run(tmp_path):
    model = mc.Ising(
        mc.cubic((6, 6, 6)), temperature=1, disorder=GLASS.disorder, measure=["overlap"]
    )
    options = {"tempering": LADDER, "seed": 1, "warmup": 50, "save_every": 20, "chains": 2}
    for draws in (70, 200):
        mc.sample(model, draws=draws, out=tmp_path / "run", **options)
    stored, whole = mc.load(tmp_path / "run"), mc.sample(model, draws=200, threads=2, **options)
    assert (stored.identity, stored.content) == (whole.identity, whole.content)
    assert (
        stored.summary()["tempering"]["round_trips"] == whole.summary()["tempering"]["round_trips"]
    )
    hot = stored.replicas()[-1]
    assert (
        mc.energy(model, hot.configurations()[1, -1]) == 216 * hot.history("energy_per_site")[1, -1]
    )
    with pytest.raises(mc.InputError, match=r"tempering\.replicas"):
        mc.sample(model, out=tmp_path / "run", **options | {"tempering": LADDER | {"replicas": 7}})
    following = mc.sample(
        model, mc.Metropolis(scale=1e-12), draws=1, warmup=0, chains=2, start=tmp_path / "run"
    )
    assert (following.last_configurations() == stored.last_configurations()).all()


@pytest.mark.parametrize(
    ("tempering", "message"),
    [
        ({"parameter": "temprature", "range": [1, 2]}, "Did you mean 'temperature'"),
        ({"range": [1, 2]}, "is not on the ladder"),
        ({"range": [0, 2]}, "temperature: must be"),
        ({"range": [0.6, 0.6]}, "must all differ"),
        ({}, "give either range"),
        ({"parameter": "j3", "range": [0, 1]}, "double_bonds"),
    ],
)
def test_bad_ladders(tempering, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(GLASS, tempering=tempering)


def test_the_reported_rung_is_the_model_and_values_keep_their_order():
    model, values = mc.Ising(mc.square((4, 4)), temperature=3), [0.3, 0.0, -0.3]
    ensemble = mc.sample(
        model, tempering={"parameter": "field", "values": values}, draws=10, seed=1
    )
    assert ensemble.model.field == 0
    assert [each.model.field for each in ensemble.replicas()] == values


def test_a_ladder_that_no_replica_crosses_is_not_trusted():
    model = mc.Ising(mc.square((16, 16)), temperature=1.5, field=0.002)
    ensemble = mc.sample(
        model, mc.Metropolis(), tempering={"values": [1.5, 1.55, 4]}, start="cold", seed=1
    )
    assert "round trips" in ensemble.estimate("m").reason


def test_swaps_among_stuck_replicas_do_not_pass_for_mixing():
    model = mc.Ising(
        mc.cubic((6, 6, 6)),
        temperature=0.6,
        disorder={"distribution": "bimodal"},
        measure=["overlap"],
    )
    wide = mc.sample(
        model, tempering={"range": [0.6, 1.8], "replicas": 10}, draws=15_000, chains=2, seed=1
    )
    exact, narrow = wide.estimate("q2"), {"values": np.geomspace(0.6, 0.9, 8)}
    assert exact.error < 0.01
    for seed in range(6):
        found = mc.sample(model, mc.Metropolis(), tempering=narrow, draws=2000, seed=seed).estimate(
            "q2"
        )
        assert not abs(found.mean - exact.mean) > 4 * np.hypot(found.error, exact.error)


def test_a_stuck_overlap_is_not_trusted():
    ordered = mc.Ising(mc.square((16, 16)), temperature=1.8, measure=["overlap"])
    for chains in (1, 2, 4):
        assert (
            not mc.sample(ordered, mc.Metropolis(), chains=chains, draws=3000, seed=6)
            .estimate("q")
            .reliable
        )
    frozen = mc.Ising(
        mc.cubic((6, 6, 6)), temperature=0.2, disorder=GLASS.disorder, measure=["overlap"]
    )
    assert (
        not mc.sample(frozen, mc.Metropolis(), chains=1, warmup=2000, seed=1)
        .estimate("q2")
        .reliable
    )
