import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import certmc as mc
from certmc.analysis.convergence import rank_r_hats
from certmc.analysis.estimates import derive, with_error


def autoregressive(rng, rho, shape):
    """Stationary from the first draw, with mean 0 and variance 1."""
    noise = rng.normal(size=shape)
    noise[..., 1:] *= math.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise)


def weak_slow_mode(rng):
    return 0.99 * rng.normal(size=(4, 20_000)) + 0.14 * autoregressive(rng, 0.99, (4, 20_000))


PROCESSES = {
    "independent": lambda rng: rng.normal(size=1000),
    "correlated": lambda rng: autoregressive(rng, 0.8, (4, 2000)),
    "slow and short": lambda rng: autoregressive(rng, 0.95, (4, 2000)),
    "antithetic": lambda rng: autoregressive(rng, -0.9, (2, 2000)),
    "skewed": lambda rng: autoregressive(rng, 0.7, (4, 2000)) ** 2 - 1,
    "weak slow mode": weak_slow_mode,
}


@pytest.mark.parametrize("name", PROCESSES)
def test_intervals_cover(name):
    rng = np.random.default_rng(1)
    found = [mc.estimate(PROCESSES[name](rng)) for _ in range(600)]
    trusted = [each for each in found if each.reliable]
    assert len(trusted) > 0.97 * len(found)
    assert 0.92 < np.mean([abs(each.mean) < 1.96 * each.error for each in trusted]) < 0.98


@pytest.mark.parametrize(
    ("rho", "draws"), [(0.8, 100_000), (0.8, 600_000), (0, 50_000), (-0.5, 50_000)]
)
def test_tau_int(rho, draws):
    found = mc.estimate(autoregressive(np.random.default_rng(2), rho, (4, draws)))
    tau = (1 + rho) / (1 - rho) / 2
    assert found.tau_int == pytest.approx(tau, rel=0.05)
    assert found.ess == pytest.approx(4 * draws / (2 * tau), rel=0.05)


def unreliable_cases():
    rng = np.random.default_rng(3)
    noise = rng.normal(size=(4, 2000))
    yield np.full((4, 1000), 0.1), "never changed"
    yield np.repeat([[1.0], [2.0]], 1000, axis=1), "disagree"
    yield np.vstack([noise[:3], np.zeros(2000)]), "disagree"
    yield noise + np.array([[0], [0], [0], [0.5]]), "disagree"
    yield np.append(noise[0, :100], np.zeros(900)), "stopped changing"
    yield noise + 6 * np.exp(-np.arange(2000) / 15), "not in equilibrium"
    yield noise.cumsum(axis=1), "disagree|independent samples|equilibrium"
    yield np.isin(np.arange(10_000), [1000, 6000, 9000]), "rare"
    yield np.arange(1000) % 2, "periodic"
    yield noise[:, :5], "only 5 draws"
    yield [], "only 0 draws"
    yield np.append(noise[0], math.nan), "not finite"


@pytest.mark.parametrize(("series", "reason"), list(unreliable_cases()))
def test_an_untrustworthy_series_gets_a_reason_and_no_error_bar(series, reason):
    found = mc.estimate(series)
    assert not found.reliable
    assert any(each in found.reason for each in reason.split("|")), found.reason
    assert found.record()["error"] is found.record()["ess"] is None
    assert "unreliable" in str(found)


@given(st.floats(-1e3, 1e3), st.integers(-200, 200))
def test_errors_follow_shifts_and_scales(shift, power):
    series = autoregressive(np.random.default_rng(4), 0.5, (2, 500))
    moved = mc.estimate((series + shift) * 10.0**power)
    assert moved.error == pytest.approx(mc.estimate(series).error * 10.0**power, rel=1e-6, abs=0)


def test_derived_errors_agree_with_pyerrors():
    import pyerrors

    series = 3 + autoregressive(np.random.default_rng(5), 0.8, (4, 20_000))
    ours = derive(lambda a, b: b / a**2, [mc.estimate(series), mc.estimate(series**2)])
    names = [f"run|r{chain}" for chain in range(4)]
    theirs = pyerrors.Obs(list(series**2), names) / pyerrors.Obs(list(series), names) ** 2
    theirs.gamma_method()
    assert ours.mean == pytest.approx(theirs.value)
    assert ours.error == pytest.approx(theirs.dvalue, rel=0.04)


def test_r_hat_agrees_with_arviz():
    from arviz_stats.base import array_stats

    rng = np.random.default_rng(6)
    for series in (rng.normal(size=(3, 400)) * [[1], [1], [2]], rng.poisson([[2], [3]], (2, 400))):
        assert max(rank_r_hats(series)) == pytest.approx(array_stats.rhat(series), rel=1e-9)


@pytest.mark.parametrize(
    ("mean", "error", "text"),
    [
        (0.61034, 0.00213, "0.6103(21)"),
        (-17.492, 0.38, "-17.49(38)"),
        (1.0, 0.0996, "1.00(10)"),
        (12.34, 2.5, "12.3(2.5)"),
        (1234.5, 56.0, "1234(56)"),
        (123456.0, 780.0, "1.2346(78)e+5"),
        (3.21e-12, 4.5e-14, "3.210(45)e-12"),
    ],
)
def test_notation(mean, error, text):
    assert with_error(mean, error) == text


@pytest.mark.parametrize("series", [np.zeros((2, 2, 20)), ["a"] * 20, [[1, 2], [3]], [1j] * 20])
def test_bad_series(series):
    with pytest.raises(mc.InputError):
        mc.estimate(series)


@pytest.mark.parametrize(
    ("acceptance", "tau_int", "move_size", "verdict"),
    [
        (0.85, 5, None, "healthy"),
        (0.10, 30, None, "over-confident"),
        (0.99, 200, None, "trivial"),
        (0.94, 5e6, 0.97, "over-confident"),
        (0.9, None, 0.1, "undetermined"),
    ],
)
def test_diagnosis(acceptance, tau_int, move_size, verdict):
    assert mc.diagnose(acceptance, tau_int, move_size).verdict == verdict
