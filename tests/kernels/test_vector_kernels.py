import numpy as np
import pytest
from scipy import stats
from support import bound_chain

import certmc as mc
from certmc.exact.vectors import bond_law

SQUARE = mc.square((6, 6))


@pytest.mark.parametrize("components", [2, 3, 6])
@pytest.mark.parametrize("stiffness", [0.0, 0.007, 0.009, 1.5, -40.0, 1e8])
def test_one_heat_bath_sweep_of_free_spins_draws_the_exact_law(components, stiffness):
    """The weak fields lie on either side of the change of method for three components."""
    model = mc.Vector(mc.chain(200_000), beta=1, components=components, j1=0, field=stiffness)
    chain = bound_chain(model)
    mc.Schedule.of(mc.HeatBath()).resolve(model).builder(model)(chain).move.routine()
    spins = model.configuration(chain.state.read())
    drawn = ((spins - np.eye(components)[-1] * (np.sign(stiffness) or 1)) ** 2).sum(axis=1) / 2
    drops, probabilities = bond_law(components, abs(stiffness))
    for rate in np.array([0.1, 1, 10]) / (probabilities @ drops):
        values = np.exp(-rate * drawn)
        assert abs(values.mean() - probabilities @ np.exp(-rate * drops)) < 4.5 * stats.sem(values)
        assert stats.sem(values) < 1e-3
    assert abs(spins[:, 0].mean()) < 4.5 * stats.sem(spins[:, 0])


def test_any_thread_count_gives_the_same_bits():
    model = mc.Vector(mc.square((97, 96)), beta=1, components=3, field=0.1)
    kernels = [mc.Metropolis(), mc.HeatBath(), mc.Overrelax(), mc.SwendsenWang()]
    options = {"draws": 6, "warmup": 4, "chains": 1, "seed": 1}
    one, two = (mc.sample(model, kernels, threads=count, **options) for count in (1, 2))
    assert one.content == two.content
    assert one.last_configurations().tobytes() == two.last_configurations().tobytes()


@pytest.mark.parametrize("beta", [1.5, 1e3])
def test_the_step_is_tuned_unless_it_is_given(beta):
    model = mc.Vector(SQUARE, beta=beta, components=3)
    options = {"draws": 200, "seed": 1, "start": "cold", "warmup": 400}
    tuned, given = (
        mc.sample(model, kernel, **options).summary()["kernels"][0]
        for kernel in (mc.Metropolis(), mc.Metropolis(step=0.001))
    )
    assert tuned["acceptance"] == pytest.approx(0.4, abs=0.05)
    assert given["step"] == 0.001
    assert given["acceptance"] > 0.9


def test_a_scale_damps_every_acceptance():
    model, kernel = mc.Vector(SQUARE, beta=0, components=2), mc.Metropolis(scale=0.5)
    work = mc.sample(model, kernel, draws=1000, seed=1).summary()["kernels"][0]
    assert work["acceptance"] == pytest.approx(0.5, abs=0.006)


def test_a_million_reflections_keep_the_length():
    model = mc.Vector(mc.chain(5), beta=1, components=3)
    chain = bound_chain(model)
    for kernel in (mc.Overrelax(repeat=200_000), mc.Wolff(repeat=500_000)):
        mc.Schedule.of(kernel).resolve(model).builder(model)(chain).move.routine()
        lengths = np.linalg.norm(model.configuration(chain.state.read()), axis=1)
        assert np.abs(lengths - 1).max() < 4e-15


def test_clusters_and_sweeps_agree_on_a_frustrated_periodic_lattice():
    disorder = {"distribution": "gaussian", "mean": 1.0}
    terms = {"j2": -0.3, "anisotropy": 1.3, "single_ion": -0.2, "field": 0.1, "disorder": disorder}
    model = mc.Vector(mc.triangular((5, 6)), beta=0.5, components=3, **terms)
    light = mc.Metropolis(scale=0.2)
    schedules = None, [mc.Wolff(repeat=10), light], [mc.SwendsenWang(), light], [mc.SLMC(), light]
    first, *others = (mc.sample(model, each, draws=12_000, seed=1) for each in schedules)
    for other in others:
        for name in ("energy_per_site", "m2", "m"):
            ours, theirs = first.estimate(name), other.estimate(name)
            error = np.hypot(ours.error, theirs.error)
            assert error < 0.006
            assert abs(ours.mean - theirs.mean) < 4 * error


def test_the_default_has_clusters_only_without_frustration():
    def kinds(lattice, **terms):
        model = mc.Vector(lattice, beta=1, components=2, **terms)
        return [each.kind for each in mc.sample(model, draws=1, warmup=4, seed=1).schedule.kernels]

    assert kinds(SQUARE, j1=-1) == ["heat_bath", "overrelax", "swendsen_wang"]
    assert kinds(mc.triangular((6, 6)), j1=-1) == ["heat_bath", "overrelax"]
    assert kinds(SQUARE, j1=0, single_ion=1) == ["heat_bath", "metropolis"]


def test_what_does_not_apply_is_refused():
    with pytest.raises(mc.InputError, match=r"overrelax reflects continuous.*Use metropolis"):
        mc.sample(mc.Ising(SQUARE, beta=1), mc.Overrelax())
    with pytest.raises(mc.InputError, match='Use order = "fixed"'):
        mc.sample(mc.Vector(SQUARE, beta=1, components=2), mc.HeatBath(order="random"))
