"""Every vector kernel against results that were computed independently."""

import numpy as np
import pytest
from support import assert_agrees

import certmc as mc
from certmc.exact.vectors import open_chain

NAMES = "bond_correlation", "end_to_end_correlation", "energy_per_site", "specific_heat", "m2"
# The open chain of 8 sites with j1 = 1, by (components, beta), from Bessel functions.
CHAINS = {
    (2, 1.0): (0.4463899658965345, 0.0035318395599104615, -0.3905912201594677,
               0.31005277839406176, 0.2811379598409949),
    (3, 1.0): (0.31303528549933124, 0.00029454595261572947, -0.27390587481191486,
               0.2414460466544785, 0.21819280770439237),
    (2, 2.0): (0.6977746579640081, 0.08053902128396769, -0.6105528257185071,
               0.5747811920242263, 0.476885349040004),
    (3, 2.0): (0.5373147207275479, 0.012930078847399698, -0.4701503806366044,
               0.6089235955667524, 0.33743446272202227),
}  # fmt: skip
SCHEDULES = {
    "metropolis": mc.Metropolis(repeat=3),
    "heat_bath": mc.HeatBath(),
    "overrelax": [mc.Overrelax(repeat=2), mc.Metropolis()],
    "wolff": mc.Wolff(repeat=6),
    "swendsen_wang": mc.SwendsenWang(repeat=2),
    "slmc": mc.SLMC(move="swendsen_wang", surrogate={"j1": 0.8}, repeat=2),
    "default": None,
}
OPEN = mc.chain(8, periodic=False)


@pytest.mark.parametrize(("components", "beta"), CHAINS)
def test_the_closed_forms_are_the_references(components, beta):
    expected = dict(zip(NAMES, CHAINS[components, beta], strict=True))
    assert open_chain(components, 8, beta) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("components", [2, 3, 10, 1024])
def test_the_closed_forms_reach_both_limits(components):
    hot, cold = (open_chain(components, 2, beta) for beta in (1e-3, 1e9))
    assert hot["bond_correlation"] == pytest.approx(1e-3 / components, rel=1e-6)
    assert cold["specific_heat"] == pytest.approx((components - 1) / 4, rel=1e-6)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(("components", "beta"), CHAINS)
def test_every_kernel_gives_the_open_chain(components, beta, schedule):
    model = mc.Vector(OPEN, beta=beta, components=components)
    ensemble = mc.sample(model, SCHEDULES[schedule], draws=30_000, seed=1, save_every=1)
    exact = dict(zip(NAMES, CHAINS[components, beta], strict=True))
    for name, error in {"energy_per_site": 0.0015, "specific_heat": 0.008, "m2": 0.002}.items():
        assert_agrees(ensemble.estimate(name), exact[name], error)
    spins = np.array(list(ensemble.configurations())).reshape(4, -1, 8, components)
    for name, other in (("bond_correlation", 1), ("end_to_end_correlation", 7)):
        products = (spins[:, :, 0] * spins[:, :, other]).sum(axis=-1)
        assert_agrees(mc.estimate(products), exact[name], 0.005)


@pytest.mark.parametrize("schedule", ["metropolis", "heat_bath", "wolff"])
@pytest.mark.parametrize(("components", "beta", "j1"), [(4, 3, -1), (7, 5, 1), (40, 30, 1)])
def test_any_number_of_components_gives_its_chain(components, beta, j1, schedule):
    model = mc.Vector(OPEN, beta=beta, components=components, j1=j1)
    ensemble = mc.sample(model, SCHEDULES[schedule], draws=12_000, chains=2, seed=1)
    exact = open_chain(components, 8, beta, j1)
    assert_agrees(ensemble.estimate("energy_per_site"), exact["energy_per_site"], 0.0025)


def two_sites_by_quadrature(model):
    """Means for two Heisenberg spins; the integral over their relative azimuth is a trapezoid's."""
    nodes, weights = np.polynomial.legendre.leggauss(60)
    first, second, azimuth = np.meshgrid(nodes, nodes, np.arange(60) * np.pi / 30, indexing="ij")
    planar = np.sqrt((1 - first**2) * (1 - second**2)) * np.cos(azimuth)
    energy = -model.j1 * (planar + model.anisotropy * first * second)
    energy -= model.field * (first + second) + model.single_ion * (first**2 + second**2)
    law = np.exp(-model.beta * energy) * np.multiply.outer(weights, weights)[..., None]
    m = (first + second) / 2
    m2 = (1 + planar + first * second) / 2
    values = {"energy_per_site": energy / 2, "m": m, "m2": m2, "planar_m2": m2 - m**2}
    return {name: (law * each).sum() / law.sum() for name, each in values.items()}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    "terms",
    [{"field": 0.5, "single_ion": 0.8}, {"j1": -1.0, "anisotropy": 0.4, "field": -0.7}],
    ids=["single ion", "xxz"],
)
def test_every_kernel_follows_field_and_anisotropy(terms, schedule):
    model = mc.Vector(mc.chain(2, periodic=False), beta=1.5, components=3, **terms)
    kernels = SCHEDULES[schedule]
    if "anisotropy" in terms and schedule in ("wolff", "swendsen_wang", "slmc"):
        kernels = [kernels, mc.Metropolis()]
    ensemble = mc.sample(model, kernels, draws=20_000, thin=3, seed=1)
    for name, exact in two_sites_by_quadrature(model).items():
        assert_agrees(ensemble.estimate(name), exact, 0.004)
