"""Right answers, at the promised price."""

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import posterior_problems as problems
import pytest

import certmc as mc
from certmc.kernels.posteriors.exploration import Exploration

DATA = Path(
    os.environ.get("CERTMC_POSTERIORS", Path(__file__).parents[4] / "shared/data/posteriors")
)


def check(problem, ensemble, fewest):
    """Means and standard deviations agree, with errors that are small enough to matter."""
    found = problems.judge(problem, ensemble)
    assert found.reliable
    assert found.mean_miss < 4
    assert found.sd_miss < 4
    assert min(ensemble.estimate(name).ess for name in ensemble.model.labels) > fewest


@pytest.mark.parametrize(
    ("problem", "budget", "fewest"),
    [
        (problems.skewed(5), 2000, 1000),
        (problems.skewed(4, decades=12, condition=1000), 2000, 800),
        (problems.student(3, 8), 2000, 900),
        (problems.walled(declared=True), 2000, 900),
        (problems.walled(declared=False), 2000, 700),
        (problems.ripple(), 4000, 1500),
    ],
    ids=["skewed", "badly scaled", "heavy", "bounded", "walled", "curved"],
)
def test_the_default_is_right_and_nearly_independent(problem, budget, fewest):
    check(problem, mc.sample(problem.posterior, max_evaluations=budget, seed=1), fewest)


def test_five_hundred_evaluations_are_worth_a_hundred():
    problem = problems.skewed(5)
    ensemble = mc.sample(problem.posterior, max_evaluations=500, seed=1)
    for name, mean in zip(ensemble.model.labels, problem.mean, strict=True):
        found = ensemble.estimate(name)
        assert found.ess > 100
        assert abs(found.mean - mean) < 4 * found.error


@pytest.mark.skipif(not DATA.exists(), reason="the lynx-hare data are not here")
@pytest.mark.parametrize("forward", [False, True])
def test_lynx_hare(forward):
    problem = problems.lynx_hare(DATA, forward)
    check(problem, mc.sample(problem.posterior, max_evaluations=4000, seed=1), 1800)


@pytest.mark.parametrize(
    ("kernel", "budget", "fewest"),
    [
        (mc.HMC(), 2000, 700),
        (mc.SLMC(surrogate="network"), 2000, 900),
        (mc.DRAM(), 30_000, 1000),
        (mc.DRAM(stages=1), 30_000, 1200),
    ],
    ids=["hmc", "network", "dram", "adaptive Metropolis"],
)
def test_each_kernel_is_right(kernel, budget, fewest):
    problem = problems.skewed(3)
    check(problem, mc.sample(problem.posterior, kernel, max_evaluations=budget, seed=2), fewest)


def test_an_emulator_finds_a_linear_model_and_stores_its_outputs():
    rng = np.random.default_rng(0)
    design, data = rng.normal(size=(40, 3)), rng.normal(size=40)
    covariance = 0.25 * 0.6 ** np.abs(np.subtract.outer(range(40), range(40)))
    posterior = mc.Posterior(
        prior=lambda x: -x @ x / 2,
        forward=lambda x: design @ x,
        data=data,
        noise=covariance,
        start=[1, 1, 1],
    )
    ensemble = mc.sample(posterior, max_evaluations=1500, seed=1)
    spread = np.linalg.inv(np.eye(3) + design.T @ np.linalg.solve(covariance, design))
    mean = spread @ design.T @ np.linalg.solve(covariance, data)
    check(problems.Problem(posterior, mean, np.sqrt(np.diag(spread))), ensemble, 800)
    assert ensemble.summary()["kernels"][0]["surrogate"] == "emulator"
    assert ensemble.history("outputs") == pytest.approx(ensemble.history("x") @ design.T)
    sharp = mc.controlled_means(ensemble)["x[0]"]  # though the two chains hardly ever part
    assert abs(sharp.mean - mean[0]) < 4 * sharp.error < 2.5 * ensemble.estimate("x[0]").error
    high = ensemble.quantile("x[0]", 0.95)
    assert abs(high.mean - mean[0] - 1.64485 * spread[0, 0] ** 0.5) < 4 * high.error
    assert high.error < 0.1 * spread[0, 0] ** 0.5


def test_cheap_models_carry_what_a_surrogate_cannot_learn():
    def rough(tilt, depth):
        return lambda x: -x @ x / 2 + depth * np.cos(9 * x).sum() + tilt * x[0]

    posterior = mc.Posterior(
        rough(0, 0.7), start=np.zeros(3), cheap=[rough(2, 0.45), rough(-0.5, 0.7)]
    )
    ensemble = mc.sample(posterior, max_evaluations=1200, seed=1)
    check(problems.Problem(posterior, np.zeros(3), np.ones(3)), ensemble, 450)
    (kernel,) = ensemble.summary()["kernels"]
    assert kernel["cheap_models_used"] == [0, 1]
    assert kernel["acceptance"] > 0.9


@pytest.mark.parametrize("outside", [-np.inf, -1e30])
def test_a_flat_prior_between_undeclared_walls_is_learned(outside):
    posterior = mc.Posterior(
        lambda x: -(x[1] ** 2) / 2 if abs(x[0]) < 1 else outside, start=[0.5, 1]
    )
    ensemble = mc.sample(posterior, max_evaluations=1500, seed=1)
    check(problems.Problem(posterior, np.zeros(2), np.sqrt([1 / 3, 1])), ensemble, 600)


def test_a_start_near_each_mode_gives_their_weights():
    def two(x):
        return np.logaddexp(-(x - 8) @ (x - 8) / 2, math.log(3) - (x + 8) @ (x + 8) / 2)

    ensemble = mc.sample(mc.Posterior(two, start=[[7, 7], [-9, -6]]), max_evaluations=3000, seed=1)
    share = mc.estimate(1.0 * (ensemble.history("x[0]") > 0))
    assert abs(share.mean - 0.25) < 4 * share.error < 0.1


def spoil(monkeypatch, change):
    right = Exploration.run

    def run(self):
        learned = right(self)
        self.acceptance = 0.0
        return change(learned)

    monkeypatch.setattr(Exploration, "run", run)


def test_a_surrogate_that_does_not_pay_is_dropped(monkeypatch):
    def displaced(learned):
        old = learned.surrogate
        far = replace(old.regression.frame, centre=old.regression.frame.centre + 30)
        mixture = replace(old.mixture, means=old.mixture.means + 30)
        return replace(
            learned,
            surrogate=replace(old, mixture=mixture, regression=replace(old.regression, frame=far)),
        )

    spoil(monkeypatch, displaced)
    problem = problems.skewed(2)
    ensemble = mc.sample(problem.posterior, max_evaluations=12_000, seed=1)
    assert ensemble.summary()["kernels"][0]["surrogate_dropped"]
    check(problem, ensemble, 500)


def test_the_tails_stay_covered_when_the_surrogate_is_far_too_narrow(monkeypatch):
    def narrowed(learned):
        regression = learned.surrogate.regression.flattened(5.0)
        return replace(learned, surrogate=replace(learned.surrogate, regression=regression))

    spoil(monkeypatch, narrowed)
    problem = problems.skewed(2)
    check(problem, mc.sample(problem.posterior, max_evaluations=12_000, seed=1), 500)


def test_a_tail_that_no_surrogate_reaches_withholds_what_it_would_bias():
    heavy = mc.sample(problems.heavy_product(3, 2.5).posterior, max_evaluations=4000, seed=1)
    assert not any(heavy.sd(name).reliable for name in heavy.model.labels)
    cauchy = mc.Posterior(lambda x: -np.log1p(x * x).sum(), start=[3, 1])
    assert not mc.sample(cauchy, max_evaluations=4000, seed=1).estimate("x[0]").reliable


def test_a_chain_that_sticks_in_a_tail_is_not_trusted():
    problem = problems.skewed(2)
    (good,) = mc.sample(problem.posterior, max_evaluations=1000, seed=1).schedule.kernels
    old = good.learned.surrogate
    light = replace(old, regression=old.regression.flattened(3.0), floor=1e-9)
    unsafe = good.replace(learned=replace(good.learned, surrogate=light, walk_chance=0.0))
    summary = mc.sample(problem.posterior, unsafe, max_evaluations=5000, seed=1).summary()
    assert summary["posterior"]["longest_rejection_run"] > 50
    assert not any(each["reliable"] for each in summary["observables"].values())


@pytest.mark.parametrize("kernel", [None, mc.HMC()], ids=["slmc", "hmc"])
def test_the_control_variate_is_right_and_sharper(kernel):
    problem = problems.skewed(3)
    ensemble = mc.sample(problem.posterior, kernel, max_evaluations=3000, seed=1)
    for (name, found), mean in zip(
        mc.controlled_means(ensemble).items(), problem.mean, strict=True
    ):
        assert abs(found.mean - mean) < 4 * found.error
        assert found.error < 0.6 * ensemble.estimate(name).error
    square = mc.controlled_means(ensemble, {"square": lambda x: x[0] ** 2}, ratio=5)["square"]
    assert abs(square.mean - problem.mean[0] ** 2 - problem.sd[0] ** 2) < 4 * square.error
