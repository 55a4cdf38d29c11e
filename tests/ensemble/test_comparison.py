import numpy as np
import pytest
from scipy.signal import lfilter

import certmc as mc
from certmc.analysis.comparison import differences
from certmc.ensemble.store import Memory

MODEL = mc.Ising(mc.square((8, 8)), temperature=2.4)


def failed(comparison):
    return {each["aspect"] for each in comparison.tests if each["status"] == "differ"}


def test_two_right_kernels_agree_closely():
    first = mc.sample(MODEL, mc.Wolff(), seed=1)
    same_target = mc.Ising(MODEL.lattice, beta=1 / 2.4, measure=["staggered"])
    comparison = mc.compare(first, mc.sample(same_target, mc.HeatBath(repeat=10), seed=2))
    assert comparison.agree
    assert {each["aspect"] for each in comparison.tests} >= {
        "energy",
        "symmetry",
        "tails",
        "sectors",
    }
    assert comparison.tests[0]["error"] < 0.006
    assert "very same draws" in mc.compare(first, first).notes[0]


def test_a_kernel_at_the_wrong_temperature_disagrees():
    right = mc.sample(MODEL, seed=1)
    warm = mc.sample(MODEL.replace(temperature=2.43), seed=2)
    assert isinstance(warm.store, Memory)
    comparison = mc.compare(right, mc.Ensemble(warm.store, MODEL))
    assert comparison.verdict == "disagree"
    assert "energy" in failed(comparison)


def test_a_stuck_sector_disagrees_though_the_energy_is_right():
    cold = mc.Ising(mc.square((16, 16)), temperature=1.8)
    stuck = mc.sample(cold, mc.Metropolis(), seed=1, start="cold", draws=3000)
    found = failed(mc.compare(stuck, mc.sample(cold, mc.Wolff(), seed=2, draws=3000)))
    assert found >= {"symmetry", "sectors"}
    assert "energy" not in found


def test_short_runs_are_inconclusive():
    pair = (mc.sample(MODEL, mc.Metropolis(), seed=seed, draws=20) for seed in (1, 2))
    comparison = mc.compare(*pair)
    assert comparison.verdict == "inconclusive"
    assert not comparison


def test_different_targets_and_bad_arguments_are_refused():
    first, other = (mc.sample(each, seed=1, draws=20) for each in (MODEL, MODEL.replace(j2=0.1)))
    with pytest.raises(mc.InputError, match=r"j2 is 0\.0 in the first and 0\.1"):
        mc.compare(first, other)
    with pytest.raises(mc.InputError, match="between 0 and 1"):
        mc.compare(first, first, 5.0)
    with pytest.raises(mc.InputError, match="expected an ensemble"):
        mc.compare(first, MODEL)


def correlated(rng, rho, draws):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(2, draws + 300)))[:, 300:]


def test_each_test_keeps_its_false_alarm_rate():
    rng, p_values = np.random.default_rng(1), []
    for _ in range(300):
        pair = correlated(rng, 0.9, 1500), correlated(rng, 0.0, 500)
        p_values += [each.p_value for each in differences("x", pair, True, True)]
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.07
    assert np.mean(np.less(p_values, 0.002)) < 0.005


def test_missing_tails_are_found_when_the_mean_is_right():
    rng = np.random.default_rng(2)
    pair = correlated(rng, 0.5, 5000), correlated(rng, 0.5, 5000).clip(-1.5, 1.5)
    found = [each.aspect for each in differences("x", pair, False, True) if each.p_value < 1e-4]
    assert found == ["tails", "tails"]
