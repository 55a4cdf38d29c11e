"""Fields against results that were computed independently."""

import numpy as np
import pytest
from field_support import GROUPS, PAIR, leaning
from support import assert_agrees, references

import certmc as mc
from certmc.exact import gauge, phi4

KERNELS = {"heat_bath": [mc.HeatBath(), mc.Overrelax()], "hmc": [mc.HMC()]}
each_kernel = pytest.mark.parametrize("name", KERNELS)


@references("phi4_two_site")
def test_quadrature_on_two_sites(parameters, values):
    m2, lam, cuts = parameters["m2"], parameters["lam"], parameters["cuts"]
    for name, function in _pair_observables(m2, lam, cuts).items():
        found = phi4.two_site_mean(function, m2, lam, cuts)
        assert found == pytest.approx(_pair_values(values)[name], abs=1e-10)


def _pair_observables(m2, lam, cuts):
    return {
        "phi1": lambda a, b: a,
        "phi1_sq": lambda a, b: a * a,
        "phi1_phi2": lambda a, b: a * b,
        "phi1_4": lambda a, b: a**4,
        "action": lambda a, b: (
            (a - b) ** 2 / 2 + m2 * (a * a + b * b) / 2 + lam * (a**4 + b**4) / 24
        ),
        "near_tail": lambda a, b: 1.0 * (abs(a) > cuts[0]),
        "far_tail": lambda a, b: 1.0 * (abs(a) > cuts[1]),
    }


def _pair_values(values):
    return values | {"phi1": 0.0, "near_tail": values["tail"][0], "far_tail": values["tail"][1]}


def _stored(ensemble):
    """Every configuration, as (chain, draw, ...)."""
    stored = np.array(list(ensemble.configurations()))
    return stored.reshape(ensemble.chains, -1, *stored.shape[1:])


@references("phi4_two_site")
@pytest.mark.parametrize(
    "kernel",
    [mc.Metropolis(), mc.HMC(), mc.HeatBath(), [mc.HMC(substeps=2), mc.Wolff()]],
    ids=["walk", "hmc", "heat_bath", "nested"],
)
def test_two_sites(parameters, values, kernel):
    model = mc.Phi4(PAIR, m2=parameters["m2"], lam=parameters["lam"])
    ensemble = mc.sample(model, kernel, draws=50_000, thin=4, save_every=1, seed=1)
    first, second = np.moveaxis(_stored(ensemble), -1, 0)
    for name, function in _pair_observables(model.m2, model.lam, parameters["cuts"]).items():
        exact = _pair_values(values)[name]
        largest = 0.25 * exact if name == "far_tail" else 0.015 * max(exact, 0.3)
        assert_agrees(mc.estimate(function(first, second)), exact, largest)
    assert_agrees(ensemble.estimate("action"), values["action"], 0.005)


def test_an_asymmetric_proposal_with_its_ratio():
    model, kernel = mc.Phi4(mc.square((8, 8)), m2=1.0), mc.MetropolisHastings(proposal=leaning)
    ensemble = mc.sample(model, kernel, draws=4000, seed=1)
    assert_agrees(ensemble.estimate("phi"), 0.0, 0.01)
    assert_agrees(ensemble.estimate("action"), 32.0, 0.2)


@references("free_scalar")
@each_kernel
def test_the_free_field(parameters, values, name):
    model = mc.Phi4(mc.square(parameters["shape"]), m2=parameters["m2"])
    ensemble = mc.sample(model, KERNELS[name], draws=10_000, thin=4, save_every=1, seed=1)
    for observable in ("phi_sq", "chi", "action"):
        assert_agrees(ensemble.estimate(observable), values[observable], 0.02 * values[observable])
    propagator = np.fft.ifft2(abs(np.fft.fft2(_stored(ensemble))) ** 2).real / model.site_count
    for x, y in zip(*np.triu_indices(5), strict=True):
        assert_agrees(mc.estimate(propagator[..., x, y]), values["propagator"][x][y], 0.001)


@references("gauge_plaquette")
@each_kernel
def test_plaquettes_on_the_torus(parameters, values, name):
    group, shape = GROUPS[parameters["colours"]], parameters["shape"]
    model = mc.Gauge(mc.square(shape), group=group, beta=parameters["beta"])
    kernels = KERNELS[name] + [mc.Winding()] * (group == "u1")
    ensemble = mc.sample(model, kernels, draws=32_000 // shape[0], seed=1)
    assert_agrees(ensemble.estimate("plaquette"), values["plaquette"], 0.002)
    if name == "hmc":
        assert_agrees(ensemble.estimate("exp_minus_dH"), 1.0, 0.01)
    drops, probabilities = gauge.lone_plaquette(model.colours, model.beta)
    assert 1 - drops @ probabilities == pytest.approx(values["plaquette_infinite_volume"])


@references("u1_topology")
@pytest.mark.parametrize("kernels", [None, [mc.HMC(), mc.Winding()]], ids=["default", "hmc"])
def test_topology(parameters, values, kernels):
    model = mc.Gauge(mc.square(parameters["shape"]), group="u1", beta=parameters["beta"])
    ensemble = mc.sample(model, kernels, draws=20_000, seed=1)
    for name in ("q2", "chi_top"):
        assert_agrees(ensemble.estimate(name), values[name], 0.025 * values[name])
    for charge, probability in enumerate(values["p_q_0_1_2"]):
        assert_agrees(mc.estimate(1.0 * (ensemble.history("q") == charge)), probability, 0.006)


@pytest.mark.parametrize(
    ("group", "beta", "side", "plaquette", "error"),
    [("su3", 5.7, 4, 0.55978, 0.00016), ("su3", 6.0, 4, 0.59675, 0.00008)],
)
@each_kernel
def test_plaquettes_in_four_dimensions(group, beta, side, plaquette, error, name):
    """The values are from Bonati's code. `benchmarks/plaquettes.py` has the larger lattices."""
    model = mc.Gauge(mc.hypercubic((side,) * 4), group=group, beta=beta)
    draws = {"heat_bath": 1500, "hmc": 2000}[name]
    ensemble = mc.sample(model, KERNELS[name], chains=2, warmup=200, draws=draws, seed=1)
    found = mc.estimate(ensemble.history("plaquette"))
    assert found.reliable and found.error < 0.001
    assert abs(found.mean - plaquette) < 4 * np.hypot(found.error, error)


@pytest.mark.parametrize("group", GROUPS.values())
@pytest.mark.parametrize("beta", [0.0, 0.4, 3000.0])
def test_an_open_plane_at_extreme_couplings(group, beta):
    model = mc.Gauge(mc.square((7, 9), periodic=False), group=group, beta=beta)
    drops, probabilities = gauge.lone_plaquette(model.colours, beta)
    found = mc.sample(model, draws=3000, seed=1).estimate("plaquette")
    assert_agrees(found, 1 - drops @ probabilities, 0.003 * drops @ probabilities)
