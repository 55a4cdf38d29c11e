import numpy as np
import pytest
from scipy import signal, stats

from certmc.analysis.tails import quantile, stays, tail_index


def test_a_quantile_of_a_correlated_series_has_an_honest_error():
    noise = np.random.default_rng(1).normal(0, 0.6, (150, 2, 2100))
    found = [quantile(each, 0.9) for each in signal.lfilter([1], [1, -0.8], noise)[..., 100:]]
    misses = [(each.mean - stats.norm.ppf(0.9)) / each.error for each in found if each.reliable]
    assert len(misses) > 140
    assert np.std(misses) == pytest.approx(1, abs=0.15)


def test_the_tail_index_tells_a_power_law_from_a_gaussian():
    rng = np.random.default_rng(1)
    assert tail_index(rng.standard_t(2, 50_000)) == pytest.approx(2, abs=0.2)
    assert tail_index(rng.normal(size=50_000)) > 6
    assert tail_index(rng.integers(3, size=50_000)) == tail_index(np.empty((4, 0))) == np.inf


def test_a_stay_ends_with_its_chain():
    assert stays(np.array([[1, 1, 2], [2, 2, 2]])[..., None]).tolist() == [2, 1, 3]
