import math
from fractions import Fraction

import numpy as np
import pytest
from support import assert_agrees, references

import certmc as mc
from certmc.certification.fields.dynamics import Trajectories
from certmc.certification.statistical_level import mapping
from certmc.kernels.acceptance import METROPOLIS, acceptance_chances
from certmc.kernels.fields.integrators import DRIFT, SCHEMES, Program

GAUSSIAN = mc.Phi4(mc.chain(1, periodic=False), m2=1.0)


def gaussian_trajectories(kernel):
    return Trajectories(GAUSSIAN, kernel.resolve(GAUSSIAN), 1)


@references("leapfrog_gaussian")
def test_the_leapfrog_fixture_is_exact(parameters, values):
    paths = gaussian_trajectories(mc.HMC(steps=1, integrator="leapfrog"))
    q, p, step = (float(Fraction(parameters[each])) for each in ("q", "p", "step"))
    flow = paths.bench.flow(paths.parts.integrate, 1, step)
    assert np.ravel(flow(np.array([q]), p)).tolist() == [Fraction(values[each]) for each in "qp"]
    matrix = np.hstack([flow(np.ones(1), 0.0), flow(np.zeros(1), 1.0)])
    assert matrix.tolist() == [list(map(Fraction, row)) for row in values["matrix"]]
    assert matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0] == 1
    assert (change := paths.change(np.array([q]), p, 1, step)) == Fraction(1, 128)
    assert acceptance_chances(np.array([-change]), METROPOLIS)[0] == pytest.approx(
        values["acceptance"], abs=1e-15
    )


@references("leapfrog_gaussian")
def test_a_run_records_the_fixtures_means(parameters, values):
    kernel = mc.HMC(steps=1, length=0.5, integrator="leapfrog", jitter=0)
    ensemble = mc.sample(GAUSSIAN, kernel, draws=200_000, seed=1)
    assert_agrees(ensemble.estimate("dH"), values["equilibrium_mean_delta_h"], 3e-5)
    assert_agrees(ensemble.estimate("exp_minus_dH"), 1.0, 3e-5)
    work = ensemble.summary()["kernels"][0]
    assert work["acceptance"] == pytest.approx(values["equilibrium_acceptance"], abs=5e-4)
    assert work["force_evaluations"] == 2 * (work["proposals"] + work["reversal_checks"])
    assert work["reversal_checks"] > 10_000 and work["reversal_outliers"] == 0


def _drifts(kernel, steps, step):
    """E f(q') - E f(q) for several f, by integrating the transition over the plane of (q, p).

    dH is a quadratic form, so the acceptance is smooth between the rays on which it vanishes.
    """
    paths = gaussian_trajectories(kernel)
    flow = paths.bench.flow(paths.parts.integrate, steps, step)
    matrix = np.hstack([flow(np.ones(1), 0.0), flow(np.zeros(1), 1.0)])
    (a, b), (_, c) = matrix.T @ matrix - np.eye(2)
    rays = np.sort(np.arctan(np.roots([c, 2 * b, a]).real))
    edges = np.array([*rays, *(rays + math.pi), rays[0] + 2 * math.pi])
    nodes, weights = np.polynomial.legendre.leggauss(60)
    drifts = np.zeros(5)
    for low, width in zip(edges[:-1], np.diff(edges), strict=True):
        for angle, share in zip(low + width * (nodes + 1) / 2, width * weights / 2, strict=True):
            radii = 5 * (nodes + 1)
            points = np.outer(radii, [math.cos(angle), math.sin(angle)])
            changes, ends = np.transpose(
                [
                    (paths.change(q[None], p, steps, step), paths.bench.read()[0][0])
                    for q, p in points
                ]
            )
            chances = acceptance_chances(-changes * paths.parts.strictness, METROPOLIS)
            density = share * 5 * weights * radii * np.exp(-(radii**2) / 2) / (2 * math.pi)
            after, before = (
                np.array([q, q**2, q**4, np.cos(q + 1), np.exp(-q * q)])
                for q in (ends, points[:, 0])
            )
            drifts += (after - before) @ (density * np.where(np.signbit(chances), 1, chances))
    return np.abs(drifts).max()


@pytest.mark.parametrize(("name", "steps", "step"), [("leapfrog", 1, 0.5), ("omelyan2", 3, 1.7)])
def test_the_integrated_transition_keeps_the_gaussian(name, steps, step):
    assert _drifts(mc.HMC(steps=steps, integrator=name), steps, step) < 1e-10


@pytest.mark.parametrize(
    "wrong", [mc.field_defects.WrongTest(factor=0.9), mc.field_defects.MissingHalfKick()]
)
def test_a_wrong_transition_does_not(wrong):
    assert _drifts(wrong.replace(steps=1, integrator="leapfrog"), 1, 0.5) > 1e-4


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("substeps", [(), (1,), (3, 2)])
def test_programs_are_symmetric_and_last_one_step(name, substeps):
    opening, body, joint, closing = Program.of(SCHEMES[name], substeps)
    whole = [*opening, *body, *joint, *body, *closing]
    for level in (DRIFT, *range(len(substeps) + 1)):
        shares = [share for each, share in whole if each == level]
        assert sum(shares) == pytest.approx(2)
        assert shares == pytest.approx(shares[::-1])


def test_a_random_length_breaks_a_resonance():
    """With a length of 2 pi, every trajectory of a unit Gaussian returns to its start."""
    fixed = mc.HMC(steps=40, length=2 * math.pi, integrator="omelyan4", jitter=0)
    starts = np.ones((2000, 1))
    assert mapping(GAUSSIAN, fixed.builder(GAUSSIAN), 1)(starts).std() < 1e-5
    assert mapping(GAUSSIAN, fixed.replace(jitter=0.5).builder(GAUSSIAN), 1)(starts).std() > 0.95


def test_tuning_freezes_what_was_left_open_and_nothing_else():
    model = mc.Phi4(mc.square((48, 48)), m2=-4, lam=27)
    tuned = mc.sample(model, mc.HMC(length=2, integrator="leapfrog"), draws=300, seed=1)
    kernel = tuned.summary()["kernels"][0]
    assert (kernel["length"], kernel["integrator"]) == (2, "leapfrog")
    assert 0.7 < kernel["acceptance"] < 0.92
    given = mc.sample(model, mc.HMC(steps=99), draws=10, warmup=5, seed=1)
    assert given.summary()["kernels"][0]["steps"] == 99


def test_a_cold_start_on_a_large_lattice_gets_going():
    """There, a step that suits equilibrium gives a dH of some tens."""
    model = mc.Gauge(mc.square((96, 96)), group="su2", beta=8)
    kernel = mc.HMC(steps=40, integrator="leapfrog")
    ensemble = mc.sample(model, kernel, chains=1, start="cold", warmup=5, draws=20, seed=1)
    assert ensemble.summary()["kernels"][0]["acceptance"] > 0.4
    assert ensemble.history("plaquette") == pytest.approx(0.8192, abs=0.01)


def test_trajectories_that_blow_up_are_rejected_and_counted():
    model = mc.Phi4(mc.chain(3), m2=-1, lam=30)
    kernel = mc.HMC(steps=8, length=4, integrator="leapfrog")
    ensemble = mc.sample(model, [kernel, mc.HeatBath()], draws=20_000, seed=1)
    assert ensemble.summary()["kernels"][0]["not_finite"] == np.isinf(ensemble.history("dH")).sum()
    assert np.isinf(ensemble.history("dH")).any()
    assert mc.compare(ensemble, mc.sample(model, draws=20_000, seed=2)).agree


def test_two_kernels_in_random_order_keep_their_own_series():
    kernels = [mc.HMC(steps=12), mc.HMC(steps=5, integrator="leapfrog")]
    model = mc.Phi4(mc.square((4, 4)), m2=1)
    ensemble = mc.sample(model, kernels, schedule="random", draws=5000, seed=1)
    assert np.isnan(ensemble.history("dH")).mean() == pytest.approx(0.25, abs=0.02)
    assert ensemble.estimate("dH_2").mean > 100 * abs(ensemble.estimate("dH").mean)
    assert_agrees(ensemble.estimate("exp_minus_dH_2"), 1.0, 0.01)


@pytest.mark.parametrize(
    ("model", "kernel", "message"),
    [
        (mc.Ising(mc.chain(4), beta=1), mc.HMC(), "continuous fields"),
        (GAUSSIAN, mc.HMC(substeps=[2, 2]), "at most 2 time scale"),
        (GAUSSIAN, mc.HMC(length=1e6), "Shorten it"),
        (GAUSSIAN, mc.Winding(), "periodic square lattice"),
        (GAUSSIAN, mc.HeatBath(order="random"), "swept by colour"),
        (GAUSSIAN, mc.Kawasaki(), "applies to ising"),
        (mc.Gauge(mc.square((4, 4)), group="su2", beta=1), mc.Wolff(), "does not apply"),
    ],
)
def test_kernels_refuse_what_they_cannot_serve(model, kernel, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(model, kernel)
