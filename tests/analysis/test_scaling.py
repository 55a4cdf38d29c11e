import numpy as np
import pytest

from certmc.analysis.collapse import collapse
from certmc.analysis.crossings import Curve, crossings, remaining_drift, size_pairs
from certmc.analysis.resampling import REPLICATES, standard_error

NU = 0.8


def curve(rng, x, size, noise, shared=0.0, correction=0.0):
    """Like a Binder ratio, critical at 0. `shared` noise moves all its points together."""
    scaled = x * size ** (1 / NU)
    exact = (2 / 3) / (1 + np.exp(scaled - 1.5)) + correction / size

    def draw(rows):
        return noise * rng.normal(size=(rows, len(x))) + shared * rng.normal(size=(rows, 1))

    return Curve(x, exact + draw(1) + np.vstack([np.zeros(len(x)), draw(REPLICATES)]))


def test_a_crossing_s_statistical_error_is_calibrated():
    rng, x, pulls = np.random.default_rng(1), np.linspace(-0.03, 0.034, 7), []
    for _ in range(300):
        (found,) = crossings(curve(rng, x, 8, 1e-3), curve(rng, x, 16, 1e-3))
        assert found.error < 0.002
        pulls.append(found.position[0] / standard_error(found.position))
    assert 0.92 <= (np.abs(pulls) < 1.96).mean() <= 0.98


@pytest.mark.parametrize("count", [2, 3, 5, 9])
@pytest.mark.parametrize("step", [0.005, 0.02, 0.05, 0.2])
def test_the_error_covers_a_coarse_grid(count, step):
    rng, pulls = np.random.default_rng(2), []
    for _ in range(20):
        x = step * (np.arange(count) - rng.integers(count - 1) - rng.uniform(0.05, 0.95))
        (found,) = crossings(curve(rng, x, 8, 1e-8), curve(rng, x, 16, 1e-8))
        assert found.error < step
        pulls.append(found.position[0] / found.error)
    assert np.sqrt(np.mean(np.square(pulls))) < 1.2


def test_curves_that_only_merge_do_not_cross():
    rng, ordered = np.random.default_rng(3), np.linspace(-1, -0.02, 12)
    for _ in range(50):
        assert not crossings(curve(rng, ordered, 8, 1e-3), curve(rng, ordered, 16, 1e-3))


def test_the_drift_bounds_what_remains():
    rng, x = np.random.default_rng(4), np.linspace(-0.01, 0.02, 61)
    small, middle, large = (curve(rng, x, size, 1e-8, correction=-0.1) for size in (8, 16, 32))
    small, middle, large = (
        Curve(-x[::-1], each.values[:, ::-1]) for each in (small, middle, large)
    )
    (earlier,), (last,) = crossings(small, middle), crossings(middle, large)
    drift = remaining_drift((8, 16, 32), earlier.position[0], last.position[0])
    assert 10 * last.error < abs(last.position[0]) < drift < 3 * abs(last.position[0])


def test_sizes_pair_with_their_halves():
    assert size_pairs([32, 8, 12, 16, 24]) == [(8, 12), (8, 16), (12, 24), (16, 32)]
    assert size_pairs([8, 12, 16]) == [(8, 12), (12, 16)]


@pytest.mark.parametrize("shared", [0.0, 3e-3])
def test_the_collapse_is_calibrated_even_for_correlated_points(shared):
    rng, x, pulls, p_values = np.random.default_rng(5), np.linspace(-0.015, 0.015, 7), [], []
    errors = []
    for _ in range(150):
        fit = collapse({size: curve(rng, x, size, 1e-3, shared) for size in (8, 16, 32)}, 0.001)
        errors.append(standard_error(fit.nu))
        pulls += [(fit.nu[0] - NU) / standard_error(fit.nu)]
        pulls += [fit.critical[0] / standard_error(fit.critical)]
        p_values.append(fit.p_value)
    assert 0.92 <= (np.abs(pulls) < 1.96).mean() <= 0.98
    assert np.mean(errors) < 0.03
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.08)


def test_a_collapse_can_fail():
    rng, x = np.random.default_rng(6), np.linspace(-0.015, 0.015, 7)
    curves = {size: curve(rng, x, size, 1e-4) for size in (8, 16, 32)}
    curves[32].values[:, ::2] += 0.01
    assert collapse(curves, 0.0).p_value < 1e-6
    assert collapse({size: curve(rng, x[:2], size, 1e-4) for size in (8, 16)}, 0.0) is None
