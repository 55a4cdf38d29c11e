import math

import numpy as np
import pytest
from support import RING, assert_agrees, references

import certmc as mc


def ring(parameters):
    true = mc.Ising(RING, beta=parameters["beta"], j1=parameters["j1"], j2=parameters["j2"])
    return true, mc.Ising(RING, beta=parameters["beta"], j1=parameters["j_eff"])


def number(spins):
    return sum(1 << site for site, spin in enumerate(spins) if spin < 0)


@references("slmc_move")
def test_one_stated_move(parameters, values):
    (true, cheap), old, new = ring(parameters), parameters["old"], parameters["new"]
    wolff, changes = (
        mc.transition_matrix(cheap, mc.Wolff()),
        mc.energy_changes(true, cheap, old, new),
    )
    forward, reverse = wolff[number(old), number(new)], wolff[number(new), number(old)]
    found = {
        "h_true": [mc.energy(true, old), mc.energy(true, new)],
        "h_eff": [mc.energy(cheap, old), mc.energy(cheap, new)],
        "delta_h_true": changes.true,
        "delta_h_eff": changes.surrogate,
        "acceptance": mc.acceptance(true, cheap, old=old, new=new),
        "reverse_acceptance": mc.acceptance(true, cheap, old=new, new=old),
        "target_ratio": math.exp(-parameters["beta"] * changes.true),
        "proposal_ratio": forward / reverse,
        "wolff_forward": forward,
        "wolff_reverse": reverse,
    }
    for name, value in values.items():
        assert found[name] == pytest.approx(value, rel=1e-10, abs=1e-15), name


@references("slmc_ring_kernel")
def test_the_whole_kernel(parameters, values):
    (true, cheap), fields = (
        ring(parameters),
        {"move": "wolff", "surrogate": {"j1": parameters["j_eff"]}},
    )
    matrix, proposal = (
        mc.transition_matrix(true, mc.SLMC(**fields)),
        mc.transition_matrix(cheap, mc.Wolff()),
    )
    law, energies = mc.stationary_law(matrix), mc.Enumeration(true).energies
    wrong = mc.stationary_law(mc.transition_matrix(true, mc.defects.Uncorrected(**fields)))
    sizes = np.bitwise_count(np.arange(16)[:, None] ^ np.arange(16))
    partial = (sizes > 0) & (sizes < 4)
    centred = energies - law @ energies
    summed = np.linalg.solve(np.eye(16) - matrix + law, centred)
    found = {
        "mean_acceptance": 1 - law @ matrix.diagonal(),
        "global_flip_fraction": law @ (proposal * (sizes == 4)).sum(1),
        "acceptance_without_global_flips": (law @ (matrix * partial)).sum()
        / (law @ (proposal * partial)).sum(),
        "mean_proposed_cluster_size": law @ (proposal * sizes).sum(1),
        "mean_flipped_spins": law @ (matrix * sizes).sum(1),
        "stationary": law,
        "energy_per_site": law @ energies / 4,
        "check2_bug_stationary": wrong,
        "check2_bug_energy_per_site": wrong @ energies / 4,
        "check2_bug_total_variation": np.abs(wrong - law).sum() / 2,
    }
    for name in values.keys() - {"tau_int_energy"}:
        assert found[name] == pytest.approx(values[name], rel=1e-10, abs=0), name
    # This solve loses as many digits as the chain is slow.
    tau = (law * centred) @ summed / (law @ centred**2) - 0.5
    assert tau == pytest.approx(values["tau_int_energy"], rel=max(1e-10, 1e-15 * tau))
    doubled = mc.Ising(RING, beta=1, j1=1 + parameters["j_eff"], j2=0.2)
    assert wrong == pytest.approx(mc.Enumeration(doubled).probabilities, rel=1e-12, abs=0)


@references("slmc_ring_kernel")
def test_a_run_counts_and_diagnoses_what_the_matrix_predicts(parameters, values):
    kernel = mc.SLMC(move="wolff", surrogate={"j1": parameters["j_eff"]})
    ensemble = mc.sample(ring(parameters)[0], kernel, draws=500_000, warmup=1000, seed=1)
    counted, energy = ensemble.summary()["kernels"][0], ensemble.estimate("energy_per_site")
    if parameters["j_eff"] == 5:
        assert not energy.reliable
        assert counted["diagnosis"]["verdict"] == "over-confident"
        return
    assert_agrees(energy, values["energy_per_site"], 0.002)
    assert energy.tau_int == pytest.approx(values["tau_int_energy"], rel=0.1)
    assert counted["acceptance"] == pytest.approx(values["mean_acceptance"], abs=0.005)
    assert counted["global_flip_fraction"] == pytest.approx(
        values["global_flip_fraction"], abs=0.005
    )
    assert counted["mean_move_size"] == pytest.approx(
        values["mean_proposed_cluster_size"], abs=0.01
    )


@pytest.mark.parametrize("move", ["wolff", "swendsen_wang"])
def test_an_exact_surrogate_gives_the_plain_kernel(move):
    model, plain = (
        mc.Ising(RING, beta=1),
        {"wolff": mc.Wolff, "swendsen_wang": mc.SwendsenWang}[move],
    )
    learned = mc.transition_matrix(model, mc.SLMC(move=move, surrogate={"j1": 1.0}))
    assert (learned == mc.transition_matrix(model, plain())).all()


def test_many_cumulative_steps_are_enumerated_as_a_few_are(monkeypatch):
    model = mc.Ising(RING, beta=0.7, j2=0.3, field=0.1)
    kernel = mc.SLMC(move="cumulative", steps=3, surrogate={"j1": 1.2})
    direct = mc.transition_matrix(model, kernel)
    monkeypatch.setattr("certmc.kernels.random_sites._PLAYED_STEPS", 2)
    assert mc.transition_matrix(model, kernel) == pytest.approx(direct, abs=1e-14)


def test_trivial_moves_are_diagnosed():
    model = mc.Ising(mc.square((16, 16)), temperature=2.6, plaquette=0.1)
    kernel = mc.SLMC(move="cumulative", steps=1, surrogate={"j1": 1.05})
    summary = mc.sample(model, kernel, draws=200_000, seed=1).summary()
    assert summary["kernels"][0]["diagnosis"]["verdict"] == "trivial"


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (mc.Wolff(), 'miss plaquette. Use kind = "slmc" with move = "wolff"'),
        (mc.SwendsenWang(), 'move = "swendsen_wang"'),
        (mc.SLMC(move="wolff", radius=3), "radius is unused"),
        (mc.SLMC(surrogate={"j1": 1}, shells=2), "shells is unused"),
        (mc.SLMC(move="wolff", surrogate={"field": 1}), "cannot follow field"),
    ],
)
def test_refusals(kernel, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(mc.Ising(mc.square((4, 4)), beta=0.3, plaquette=0.2), kernel)
