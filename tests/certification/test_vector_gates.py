import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import certmc as mc
from certmc import vector_defects as defects
from certmc.certification import betting
from certmc.exact.vector_draws import ExactDraws
from certmc.exact.weights import measurements

CUBIC = mc.cubic((6, 5, 4))
GRAPH = mc.graph([(0, 1, 1.0), (1, 2, -0.5), (0, 2, 2.0), (2, 3, 0.3), (4, 5, 1.0)], sites=7)
EVERY_KERNEL = [
    mc.Metropolis(order="palindromic"),
    mc.HeatBath(),
    mc.Overrelax(),
    mc.Wolff(),
    mc.SwendsenWang(),
]


def vector(lattice=CUBIC, beta=0.7, components=3, **terms):
    return mc.Vector(lattice, beta=beta, components=components, **terms)


def failed(certificate):
    return {name for name, gate in certificate.gates.items() if gate.status == "fail"}


@pytest.mark.parametrize(
    "model",
    [
        vector(beta=0),
        vector(beta=1e8, components=2),
        vector(components=1024, beta=200),
        vector(mc.triangular((6, 6)), beta=300, j1=-1, field=1.0),
        vector(mc.square((7, 7)), components=2, j2=-0.6, anisotropy=-2.0, single_ion=-1.0),
        vector(beta=20, anisotropy=0.0, disorder={"distribution": "diluted"}),
        vector(GRAPH, field=-0.4, single_ion=3.0),
        vector(mc.chain(1, periodic=False), j1=0, field=1.0),
    ],
    ids=mc.Vector.describe,
)
def test_right_kernels_pass(model):
    certificate = mc.certify(model, EVERY_KERNEL, warmup=40)
    assert certificate.passed, certificate
    assert certificate.gates["jacobian"].status == "pass"


@pytest.mark.parametrize("beta", [0.05, 0.7, 1e5])
@pytest.mark.parametrize("components", [2, 3])
def test_a_temperature_that_is_10_percent_off_or_a_biased_proposal_fails(components, beta):
    model = vector(beta=beta, components=components)
    for kernel in (
        defects.WrongTemperature(factor=1.1),
        defects.WrongTemperature(factor=0.9),
        defects.WrongClusterTemperature(),
        defects.BiasedProposal(step=min(2, beta**-0.5)),
    ):
        gates = mc.certify(model, kernel).gates
        assert gates["stationarity"].status == "fail", kernel
        assert gates["coverage"].status == "not checked"


def test_the_closed_form_has_power_at_the_model_s_own_low_temperature():
    gate = mc.certify(vector(beta=1e6), defects.WrongTemperature(factor=1.2)).gates["closed_form"]
    assert gate.status == "fail"


@pytest.mark.parametrize(
    ("kernel", "gates"),
    [
        (defects.WrongMirror(), {"stationarity"}),
        (defects.WrongAxis(), {"energy_conservation", "local_change", "stationarity"}),
        (defects.StretchedReflection(), {"involution", "jacobian", "energy_conservation"}),
        (defects.ReusedDraws(), {"addresses"}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_defect_fails_its_gates(kernel, gates):
    certificate = mc.certify(vector(anisotropy=0.6), [kernel, mc.HeatBath()])
    assert failed(certificate) >= gates


@pytest.mark.parametrize(
    ("terms", "kernel"),
    [
        ({}, mc.Overrelax()),
        ({"single_ion": 0.5}, mc.Overrelax()),
        ({"anisotropy": 0.5}, [mc.Wolff(), mc.SwendsenWang()]),
    ],
)
def test_a_schedule_that_conserves_something_fails_coverage_alone(terms, kernel):
    assert failed(mc.certify(vector(**terms), kernel)) == {"coverage"}


def test_overrelaxation_alone_exits_3(tmp_path):
    (tmp_path / "xy.toml").write_text(
        '[lattice]\nkind = "square"\nshape = [4, 4]\n'
        '[model]\nkind = "vector"\ncomponents = 2\ntemperature = 1.0\n'
        '[[kernel]]\nkind = "overrelax"\n'
    )
    command = [sys.executable, "-m", "certmc", "run", str(tmp_path / "xy.toml")]
    done = subprocess.run([*command, "--out", str(tmp_path / "xy")], capture_output=True, text=True)
    assert done.returncode == 3
    assert "coverage" in done.stdout + done.stderr


def test_the_claim_says_what_was_not_checked_as_asked():
    claim = mc.certify(vector(mc.triangular((6, 6)), beta=100, components=30, j1=-1)).claim
    assert "colder exact draws are too rare" in claim
    assert "with 6 components" in claim


def test_exact_draws_agree_with_weighted_uniform_ones():
    terms = {"j1": -1.0, "anisotropy": 0.6, "field": 0.5, "single_ion": 0.4}
    model, rng = vector(mc.chain(3), beta=0.9, **terms), np.random.default_rng(1)
    drawn = measurements(model, ExactDraws(model).draw(rng, 50_000))
    uniform = measurements(model, stats.uniform_direction(3).rvs((400_000, 3), rng).reshape(-1, 9))
    weights = np.exp(-0.9 * 3 * uniform[:, :1])
    weights /= weights.sum()
    means = (weights * uniform).sum(axis=0)
    errors = np.hypot(stats.sem(drawn), np.linalg.norm(weights * (uniform - means), axis=0))
    assert (errors < 0.002).all()
    assert (np.abs(drawn.mean(axis=0) - means) < 4 * errors).all()


@pytest.mark.parametrize("rare", [0.5, 0.01])
def test_the_betting_test_keeps_its_level_on_skewed_values(rare):

    values = (np.random.default_rng(1).random((4000, 200)) < rare) - rare
    evidence = [betting.Evidence("gate", each, 1, "", "") for each in betting.log_wealths(values)]
    alarms = [betting.findings([each])[0].value > 1 for each in evidence]
    assert np.mean(alarms) < 0.1
    assert betting.log_wealths(values.reshape(1, -1) * 0.9 + 0.005)[0] > 15
