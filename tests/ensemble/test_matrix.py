import json
from pathlib import Path

import numpy as np
import pytest
from command_line import certmc
from support import RING

import certmc as mc
from certmc.ensemble.matrix import matrix_of
from certmc.report.matrix import matrix_text

SQUARE = mc.square((6, 6))
ISING = mc.Ising(SQUARE, beta=0.4)


def kernels_of(ensemble):
    return ensemble.summary()["matrix"]["performance"]["kernels"]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (ISING, {"kernel": [mc.Metropolis(), mc.Wolff(), mc.Wolff()], "schedule": "random"}),
        (ISING.replace(measure=["overlap"]), {"tempering": {"range": [2.0, 3.0], "replicas": 3}}),
        (mc.Potts(SQUARE, q=3, beta=0.8), {}),
        (mc.Vector(SQUARE, components=3, beta=1), {}),
        (mc.Phi4(SQUARE, m2=-1, lam=6), {"kernel": mc.HMC()}),
        (mc.Gauge(SQUARE, group="u1", beta=1), {}),
    ],
    ids=["ising", "tempering", "potts", "vector", "hmc", "gauge"],
)
def test_every_column_has_a_claim_and_a_value_within_its_threshold(model, options):
    summary = mc.sample(model, draws=1000, warmup=100, seed=1, **options).summary()
    matrix = json.loads(json.dumps(summary["matrix"], allow_nan=False))
    assert "Performance, on 36 sites" in matrix_text(matrix)
    kernels = matrix.pop("performance")["kernels"]
    assert len(matrix) == 7
    for column in matrix.values():
        assert column["claims"]
        assert column["gates"]
        assert all(each["value"] <= each["threshold"] for each in column["gates"].values())
    ran = {name for name, gate in summary["certificate"]["gates"].items() if "value" in gate}
    assert {name for column in matrix.values() for name in column["gates"]} == ran
    assert sum(each["work_share"] for each in kernels) == pytest.approx(1)
    assert all(each["cpu_seconds"] is not None for each in kernels)
    for own, counted in zip(kernels, summary["kernels"], strict=False):
        assert own["acceptance"] == counted["acceptance"]
        assert len(own["acceptance_by_region"]) >= 3


@pytest.mark.parametrize("thin", [1, 3])
def test_acceptance_by_region_is_the_exact_one(thin):
    model = mc.Ising(RING, beta=0.3, j2=0.3)
    kernel = mc.SLMC(move="wolff", surrogate={"j1": 0.6})
    exact = mc.Enumeration(model)
    leaving = 1 - mc.transition_matrix(model, kernel).diagonal()
    energies, law = exact.measured["energy_per_site"], exact.probabilities
    (found,) = kernels_of(mc.sample(model, kernel, draws=16_000, thin=thin, seed=1))[:1]
    assert len(found["acceptance_by_region"]) >= 3
    for region in found["acceptance_by_region"]:
        inside = (energies > region["low"] - 1e-9) & (energies < region["high"] + 1e-9)
        expected = np.average(leaving[inside], weights=law[inside])
        error = np.sqrt(0.25 / region["proposals"])
        assert error < 0.03
        assert region["acceptance"] == pytest.approx(expected, abs=4 * error)


def test_regions_do_not_depend_on_interruptions(tmp_path):
    options = {"kernel": mc.Metropolis(), "seed": 1, "warmup": 10, "thin": 2}
    for draws in (1, 2049, 5000):
        resumed = mc.sample(ISING, out=tmp_path / "run", draws=draws, **options)
    regions = kernels_of(resumed)[0]["acceptance_by_region"]
    assert regions == kernels_of(mc.sample(ISING, draws=5000, **options))[0]["acceptance_by_region"]
    assert regions[0]["acceptance"] < regions[-1]["acceptance"] / 2


def test_each_kernel_is_charged_its_own_time():
    kernels = [mc.Metropolis(repeat=300), mc.Metropolis()]
    dear, cheap = kernels_of(mc.sample(ISING, kernels, draws=300, warmup=0, seed=1))
    assert dear["cpu_seconds"] > cheap["cpu_seconds"]


def test_performance_is_withheld_unless_the_certificate_passed():
    ensemble = mc.sample(ISING, mc.HeatBath(), draws=20, seed=1)
    summary = ensemble.summary()
    failed = mc.certify(ISING, mc.defects.WrongTemperature())
    ensemble.store.founding["certificate"] = failed.record()
    matrix = matrix_of(ensemble, summary, ensemble.restart())
    assert matrix["performance"] is None
    assert matrix["correction"]["gates"]["stationarity"]["status"] == "fail"
    assert "Performance" not in matrix_text(matrix)


def test_an_ensemble_of_the_first_release_has_all_but_times_and_regions():
    (kernel, *_) = kernels_of(mc.load(Path(__file__).parent / "released/1/glass"))
    assert kernel["work_share"] > 0
    assert kernel["cpu_seconds"] is kernel["acceptance_by_region"] is None


def test_the_command_prints_it_when_asked(tmp_path):
    mc.sample(ISING, mc.Metropolis(), out=tmp_path / "run", draws=200, seed=1)
    assert "Acceptance of metropolis" in certmc("analyze", str(tmp_path / "run"), "--matrix")
    assert "Acceptance of" not in certmc("analyze", str(tmp_path / "run"))
