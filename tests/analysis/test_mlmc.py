import math

import numpy as np
import pytest
from posterior_problems import growth

import certmc as mc


def power_law(beta):
    """Mean 1 in the limit, with alpha = 1."""

    def sampler(level, count, rng):
        shared, own = rng.normal(size=(2, count))
        fine, coarse = (
            shared + 1 - 2.0**-k + own * 2 ** (-beta * k / 2) for k in (level, level - 1)
        )
        return fine, coarse

    return sampler


def test_the_requested_error_is_met_and_not_wasted():
    found = [mc.mlmc(growth, 0.03, seed=seed) for seed in range(40)]
    assert all(each.reliable and each.error <= 0.03 for each in found)
    assert 0.012 < math.sqrt(np.mean([(each.mean - math.e) ** 2 for each in found])) < 0.03
    assert np.median([each.alpha for each in found]) == pytest.approx(1, abs=0.25)
    assert np.median([each.beta for each in found]) == pytest.approx(1, abs=0.25)
    assert found[0].gamma == pytest.approx(1)
    assert mc.mlmc(growth, 0.03, seed=0) == found[0]


@pytest.mark.parametrize(("beta", "gamma", "exponent"), [(3, 1, 2), (1, 2, 3)])
def test_the_cost_grows_as_predicted(beta, gamma, exponent):
    # So small that the pilot samples do not count; and many, as the cost jumps with each level.
    errors = np.geomspace(0.03, 0.004, 10)
    found = [
        mc.mlmc(
            power_law(beta), error, cost=lambda level: 2.0 ** (gamma * level), pilot=10, seed=seed
        )
        for seed, error in enumerate(errors)
    ]
    fine = found[-1]
    assert abs(fine.mean - 1) < 3 * fine.error
    assert fine.cost_exponent == pytest.approx(exponent, abs=0.2)
    slope = np.polyfit(np.log(errors), np.log([each.cost for each in found]), 1)[0]
    assert -slope == pytest.approx(exponent, abs=0.3)
    shares = [each.samples * math.sqrt(each.cost / each.variance) for each in fine.levels[:4]]
    assert max(shares) < 1.5 * min(shares)


def test_levels_that_do_not_telescope_or_converge_are_unreliable():
    def uncoupled(level, count, rng):
        return growth(level, count, rng, coarse_rate=1 + 0.5**level)

    assert "one distribution" in mc.mlmc(uncoupled, 0.02, seed=1).reason
    short = mc.mlmc(growth, 0.02, seed=1, max_level=2)
    assert "raise max_level" in repr(short)
    assert math.isnan(short.error)


@pytest.mark.parametrize(
    ("sampler", "error", "message"),
    [
        (growth, 0, "error: must be greater"),
        (growth, 1e-9, "past max_cost"),
        (lambda level, count, rng: 1.0, 0.1, r"must return \(fine, coarse\)"),
        (lambda level, count, rng: (np.full(count, np.nan),) * 2, 0.1, "not finite"),
    ],
)
def test_a_mistake_is_named(sampler, error, message):
    with pytest.raises(mc.InputError, match=message):
        mc.mlmc(sampler, error, seed=1)


def test_the_error_is_met_where_coarse_levels_converge_faster_than_fine_ones():
    def squared_decay(level, count, rng):
        """Euler steps of dx = -2 x dt + 0.7 dW. Differences fall by 4 at first, then by 2."""

        def follow(noise):
            x = np.ones(count)
            for each in noise.T:
                x = x - 2 * x / noise.shape[1] + 0.7 * each
            return x * x

        steps = 2 ** (level + 1)
        noise = rng.normal(0, steps**-0.5, (count, steps))
        return follow(noise), follow(noise[:, ::2] + noise[:, 1::2])

    exact = np.exp(-4) + 0.49 / 4 * (1 - np.exp(-4))
    misses = [mc.mlmc(squared_decay, 0.003, seed=seed).mean - exact for seed in range(100)]
    assert np.sqrt(np.mean(np.square(misses))) < 0.003
