import time

import numpy as np
import pytest
from scipy.signal import lfilter
from support import assert_agrees

import certmc as mc
from certmc.analysis.resampling import block_count, bootstrap_weights, jackknife, standard_error
from certmc.analysis.reweighting import MultiHistogram, Run, overlapping

SPREAD = 10.0


def gaussian_run(rng, beta, draws=4000, rho=0.0, offset=0.0):
    """A Gaussian density of states has the mean energy -beta SPREAD^2."""
    noise = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=draws + 200))[200:]
    energy, tau_int = SPREAD * (noise + offset) - beta * SPREAD**2, (1 + rho) / (1 - rho) / 2
    weights = bootstrap_weights(block_count(draws, tau_int), int(rng.integers(2**32)))
    return Run(beta, energy, {"energy": energy, "wave": np.sin(energy / 4)}, tau_int, weights)


def test_it_agrees_with_pymbar():
    pymbar, rng = pytest.importorskip("pymbar"), np.random.default_rng(1)
    runs = [gaussian_run(rng, *each) for each in [(0.3, 3000), (0.45, 5000), (0.6, 2000)]]
    energy, betas = np.concatenate([run.energy for run in runs]), np.array([0.25, 0.37, 0.6])
    oracle = pymbar.MBAR(np.outer([0.3, 0.45, 0.6], energy), [3000, 5000, 2000])
    for name, ours in MultiHistogram(runs).means(betas).items():
        series = np.concatenate([run.series[name] for run in runs])
        theirs = oracle.compute_expectations(series, np.outer(betas, energy))
        assert (abs(ours[0] - theirs["mu"]) < 0.01 * theirs["sigma"]).all()
        assert standard_error(ours) == pytest.approx(theirs["sigma"], rel=0.3)


def test_errors_respect_autocorrelation():
    rng, betas, pulls = np.random.default_rng(2), np.array([0.22, 0.4, 0.5]), []
    for _ in range(150):
        histogram = MultiHistogram([gaussian_run(rng, beta, 6000, 0.8) for beta in (0.3, 0.5)])
        assert histogram.fault is None
        found = histogram.means(betas)["energy"]
        assert standard_error(found).max() < SPREAD / 5
        pulls.append((found[0] + betas * SPREAD**2) / standard_error(found))
    assert 0.92 <= (np.abs(pulls) < 1.96).mean() <= 0.98


def test_millions_of_continuous_energies_take_seconds():
    rng = np.random.default_rng(3)
    runs = [gaussian_run(rng, beta, 400_000) for beta in np.linspace(0.1, 0.8, 6)]
    began = time.process_time()
    histogram = MultiHistogram(*overlapping(runs))
    found = histogram.means(grid := histogram.grid())["energy"]
    assert time.process_time() - began < 5
    assert standard_error(found).max() < SPREAD / 100
    assert (abs(found[0] + grid * SPREAD**2) < 4.5 * standard_error(found)).all()


def test_a_gap_splits_the_runs_and_a_contradiction_is_a_fault():
    rng = np.random.default_rng(4)
    groups = overlapping([gaussian_run(rng, beta) for beta in (1.0, 0.1, 0.3)])
    assert [[run.beta for run in group] for group in groups] == [[0.1, 0.3], [1.0]]
    histogram = MultiHistogram(groups[0])
    assert [histogram.supports(beta) for beta in (0.2, 0.4, 0.5)] == [True, True, False]
    lagging = [gaussian_run(rng, 0.3), gaussian_run(rng, 0.4, offset=0.3)]
    assert "not in equilibrium" in MultiHistogram(lagging).fault


def test_the_jackknife_removes_the_bias_of_a_variance():
    values = np.random.default_rng(5).normal(size=8)
    found, _ = jackknife(lambda square, mean: square - mean**2, [values**2, values])
    assert found == pytest.approx(values.var(ddof=1))
    assert jackknife(float, [values])[1] == pytest.approx(values.std(ddof=1) / np.sqrt(8))


def sampled(temperature, side=16, **options):
    model = mc.Ising(mc.square((side, side)), temperature=temperature)
    return mc.sample(model, **{"seed": 1, "draws": 5000} | options)


def test_it_gives_kaufman_s_values_between_and_beyond_the_runs():
    ensembles, temperatures = [sampled(each) for each in (2.2, 2.35, 2.5)], [2.13, 2.27, 2.43, 2.6]
    for name, largest_error in [("energy_per_site", 0.004), ("specific_heat", 0.03)]:
        found = mc.reweight(ensembles, name, temperature=temperatures)
        for estimate, temperature in zip(found, temperatures, strict=True):
            assert_agrees(estimate, mc.kaufman((16, 16), 1 / temperature)[name], largest_error)
    with pytest.raises(mc.InputError, match=r"do not reach temperature 3\.5; they cover 2\.\d+ to"):
        mc.reweight(ensembles, "binder", temperature=3.5)


def test_a_ladder_gives_the_enumerated_values():
    tables = {
        "lattice": {"kind": "square", "shape": [4, 4]},
        "model": {"kind": "ising", "field": 0.1},
        "tempering": {"values": [2.0, 2.6, 3.4]},
        "run": {"seed": 1},
    }
    ensemble = mc.run(tables)
    exact = mc.Enumeration(mc.Ising(mc.square((4, 4)), beta=0.34, field=0.1))
    for name in ("m", "binder", "susceptibility"):
        assert_agrees(mc.reweight(ensemble, name, beta=0.34), exact[name], 0.01)


def test_an_unreliable_ensemble_is_never_used_silently(caplog):
    good, short = sampled(2.3), sampled(2.32, draws=8)
    found = mc.reweight([good, short], "binder", temperature=2.31)
    assert found == mc.reweight(good, "binder", temperature=2.31)
    assert "Left out of the reweighting: Ising model, j1=1, T=2.32" in caplog.text
    with pytest.raises(mc.InputError, match="no ensemble is reliable"):
        mc.reweight(short, "binder", temperature=2.31)


def test_bad_requests_are_refused():
    ensemble = sampled(2.3, draws=500)
    for source, name, target, message in [
        ([ensemble, sampled(2.3, 8, draws=500)], "m2", {"beta": 0.4}, "more than temperature"),
        (ensemble, "bindr", {"beta": 0.4}, "Did you mean 'binder'"),
        (ensemble, "m2", {}, "exactly one"),
        (ensemble, "m2", {"temperature": 0}, "positive number"),
        (ensemble, "m2", {"beta": "warm"}, "positive number"),
        ([], "m2", {"beta": 0.4}, "takes an ensemble"),
    ]:
        with pytest.raises(mc.InputError, match=message):
            mc.reweight(source, name, **target)
