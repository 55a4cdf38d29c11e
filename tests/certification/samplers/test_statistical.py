import math
import re

import numpy as np
import pytest
import scipy.stats

import certmc as mc
from certmc.certification.samplers.quadrature import Quadrature


def metropolis(log_density, width=1.5):
    def step(x, rng):
        new = x + width * rng.standard_normal(np.shape(x) or None)
        return new if -rng.standard_exponential() < log_density(new) - log_density(x) else x

    return step


def gaussian(temperature=1.0, width=1.5):
    return metropolis(lambda x: -x * x / (2 * temperature), width)


def normal(rng):
    return rng.standard_normal()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("temperature", [1.1, 1 / 1.1])
def test_a_tenth_in_temperature_is_caught_with_no_statistic_given(temperature, seed):
    certificate = mc.certify(gaussian(temperature), draw=normal, seed=seed)
    assert re.search("the (spread|size) of x", certificate.gates["stationarity"].witness)
    assert certificate.p_value < 1e-6


def test_a_right_kernel_passes_once_a_small_bias_could_not_hide():
    certificate = mc.certify(gaussian(), draw=normal, seed=1)
    assert certificate.passed
    assert not certificate.proved
    assert certificate.resolution <= 0.06
    assert certificate.steps < 400_000


def test_false_alarms_keep_to_their_level():
    def exact(x, rng):
        return 0.8 * x + 0.6 * rng.standard_normal()

    values = np.array(
        [mc.certify(exact, draw=normal, seed=seed, max_steps=1500).p_value for seed in range(60)]
    )
    assert all((values < level).mean() <= level for level in (0.5, 0.05))
    loose = mc.certify(gaussian(1.2), draw=normal, false_alarm=0.05)
    assert 1e-6 < loose.p_value < 0.05  # it stopped as soon as it could


def test_a_seed_fixes_the_result_unless_the_step_has_a_source_of_its_own():
    first, second, third = (
        mc.certify(gaussian(2), draw=normal, seed=seed).p_value for seed in (1, 1, 2)
    )
    assert first == second != third
    hidden = mc.certify(lambda x, rng: np.random.randn(), draw=normal, max_steps=500)
    assert "the global np.random" in str(hidden)


def unit_vector(rng):
    vector = rng.standard_normal(3)
    return vector / math.sqrt(vector @ vector)


def scaling(x, rng, jacobian):
    new = x * math.exp(rng.uniform(-1, 1))
    return new if rng.random() < math.exp(x - new) * (new / x) ** jacobian else x


def gibbs(state, rng, together):
    old = state["a"]
    state["a"] = 0.8 * state["b"] + 0.6 * rng.standard_normal()
    state["b"] = 0.8 * (old if together else state["a"]) + 0.6 * rng.standard_normal()


def correlated(rng):
    a = rng.standard_normal()
    return {"a": a, "b": 0.8 * a + 0.6 * rng.standard_normal()}


def births(points, rng, offset):
    if rng.random() < 0.5:
        return [*points, rng.random()] if rng.random() < 3 / (len(points) + offset) else points
    if rng.random() < len(points) / 3:
        del points[rng.integers(len(points))]
    return points


def one_of_many(rng, scale):
    x = rng.standard_normal(40)
    x[23] *= scale
    return x


# The draw, the step for a setting, the right setting and a wrong one.
CASES = {
    "odd": (normal, lambda x, rng, shift: rng.normal(shift), 0, 0.2),
    "tail": (normal, lambda x, rng, cut: min(max(rng.normal(), -cut), cut), 99, 2.2),
    "heavy tails": (lambda rng: rng.standard_cauchy(), lambda x, rng, f: rng.standard_t(f), 1, 1.3),
    "jacobian": (lambda rng: rng.exponential(), scaling, 1, 0.7),
    "joint": (correlated, gibbs, False, True),
    "constraint": (unit_vector, lambda x, rng, length: length * unit_vector(rng), 1, 1.0001),
    "one of many": (lambda rng: one_of_many(rng, 1), lambda x, rng, s: one_of_many(rng, s), 1, 1.2),
    "tiny units": (
        lambda rng: rng.normal(0, 1e-20),
        lambda x, rng, s: rng.normal(0, s),
        1e-20,
        1.2e-20,
    ),
    "complex": (
        lambda rng: np.exp(6j * rng.random()),
        lambda z, rng, a: np.exp(1j * a * rng.random()),
        6,
        5.5,
    ),
    "varying length": (lambda rng: rng.random(rng.poisson(3)).tolist(), births, 1, 0.01),
    "not finite": (
        normal,
        lambda x, rng, p: math.nan if rng.random() < p else rng.normal(),
        0,
        1e-3,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_battery_sees_each_kind_of_fault(name):
    draw, step, *settings = CASES[name]
    right, wrong = (
        mc.certify(lambda x, rng, each=each: step(x, rng, each), draw=draw, max_steps=20_000)
        for each in settings
    )
    assert right.passed, right
    assert wrong.gates["stationarity"].status == "fail"


def test_the_log_density_and_observables_join_the_battery():
    def skewed(x, rng):  # every usual statistic is right
        return (math.floor(1000 * rng.random()) + rng.random() ** 2) / 1000

    options = {"draw": lambda rng: rng.random(), "max_steps": 4000}
    assert mc.certify(skewed, **options).passed
    assert "digits" in str(
        mc.certify(skewed, observables={"digits": lambda x: 1000 * x % 1}, **options)
    )
    wall = mc.certify(
        lambda x, rng: 1.002 * rng.random(),
        log_weight=lambda x: 0 if x < 1 else -math.inf,
        **options,
    )
    assert "has no weight" in str(wall)


def two_modes(rng):
    return rng.normal(30 + 20 * (rng.random() < 0.3))


def log_two_modes(x):
    return np.logaddexp(math.log(0.7) - (x - 30) ** 2 / 2, math.log(0.3) - (x - 50) ** 2 / 2)


@pytest.mark.parametrize(
    ("step", "draw"),
    [
        (lambda x, rng: x, normal),
        (lambda x, rng: -x, normal),
        (lambda x, rng: math.copysign(rng.normal(), x), normal),
        (metropolis(log_two_modes, 1.0), two_modes),
    ],
)
def test_an_invariant_step_that_does_not_explore_fails_coverage(step, draw):
    gates = mc.certify(step, draw=draw, max_steps=8000).gates
    assert (gates["stationarity"].status, gates["coverage"].status) == ("pass", "fail")
    assert mc.certify(step, draw=draw, max_steps=2000, coverage=False).passed


def test_a_step_too_small_to_judge_does_not_pass():
    certificate = mc.certify(gaussian(2, width=0.01), draw=normal, max_steps=8000, coverage=False)
    assert "moves too little" in str(certificate)
    assert not certificate.passed


def banana(x):
    return -(x[0] ** 2) / 2 - (x[1] - x[0] ** 2 / 2) ** 2 / 2


def test_quadrature_draws_from_the_density():
    rng = np.random.default_rng(1)
    draw = Quadrature(lambda x: 2 * math.log(x) - x, (0, 30))
    assert scipy.stats.kstest([draw(rng) for _ in range(20_000)], "gamma", (3,)).pvalue > 1e-3
    draw = Quadrature(lambda x: banana(x) - x[2] ** 2 / 2, [(-5.5, 5.5), (-5, 18), (-5, 5)])
    x, y, z = np.array([draw(rng) for _ in range(10_000)]).T
    assert scipy.stats.kstest(np.concatenate([x, y - x**2 / 2, z]), "norm").pvalue > 1e-3


def test_quadrature_stands_in_for_a_draw():
    options = {"log_weight": banana, "bounds": [(-6, 6), (-6, 22)], "max_steps": 25_000}
    assert mc.certify(metropolis(banana), **options).passed
    assert not mc.certify(metropolis(lambda x: 0.7 * banana(x)), **options).passed


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((-2, 2), "beyond the bounds"),
        ((-1e6, 1e6 + 300), "too sharp"),
        ((2, -2), "finite and rising"),
        ([(0, 1)] * 4, "three dimensions"),
        (8, "low, high"),
    ],
)
def test_bounds_that_cannot_serve_are_refused(bounds, message):
    with pytest.raises(mc.InputError, match=message):
        mc.certify(gaussian(), log_weight=lambda x: -x * x / 2, bounds=bounds)


def test_an_independent_kernel_from_separated_starts():
    options = {
        "reference": lambda x, rng: two_modes(rng),
        "starts": [30.0, 50.0],
        "max_steps": 20_000,
    }
    assert mc.certify(metropolis(log_two_modes, 15), **options).passed
    hotter = mc.certify(metropolis(lambda x: 0.4 * log_two_modes(x), 15), **options)
    assert hotter.gates["stationarity"].status == "fail"
    assert mc.certify(metropolis(log_two_modes, 1), **options).gates["coverage"].status == "fail"
    stuck = metropolis(log_two_modes, 1)
    assert "reference's own chains" in str(mc.certify(stuck, **options | {"reference": stuck}))
    with pytest.raises(mc.InputError, match="two or more states"):
        mc.certify(stuck, reference=stuck, starts=[1.0, 1.0])


def test_a_step_that_returns_more_than_the_state_is_told_so():
    with pytest.raises(mc.InputError, match="the next state alone"):
        mc.certify(lambda x, rng: (rng.normal(), True), draw=normal)
