import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certmc as mc
from certmc.models.posteriors.bounds import Bounds


def normal(x):
    return -x @ x / 2


FORWARD = {"log_density": None, "forward": lambda x: x, "data": [1, 2], "noise": 1}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"start": None}, "start is missing"),
        ({"start": []}, "from 1 to 256 parameters"),
        ({"start": np.zeros(300)}, "from 1 to 256 parameters"),
        ({"start": [0, np.nan]}, "must be finite"),
        ({"start": "middle"}, "array of real numbers"),
        ({"log_density": None}, "give log_density"),
        ({"log_density": 3.0}, "log_density: must be callable"),
        ({"prior": normal}, "whole posterior"),
        ({"names": ["a"]}, "names has 1 entries"),
        ({"names": ["a", "a"]}, "is taken"),
        ({"names": ["a", "log_density"]}, "is taken"),
        ({"names": ["a", "b/c"]}, "letters, digits"),
        ({"bounds": [(0, 1), (0, 1)]}, r"x\[0\] = 0. It must lie strictly between"),
        ({"bounds": [(1, -1), None]}, "strictly between"),
        ({"bounds": (-1, 1)}, "pair for each parameter"),
        ({"names": ["mass", "spin"], "bounds": {"mas": (-1, 1)}}, "Did you mean 'mass'"),
        ({"bound": [None, None]}, "Did you mean 'bounds'"),
        (FORWARD | {"noise": None}, "Missing: noise"),
        (FORWARD | {"noise": [1, 2, 3]}, "noise has shape"),
        (FORWARD | {"noise": -1}, "must be positive"),
        (FORWARD | {"noise": [[1, 2], [2, 1]]}, "positive definite"),
    ],
)
def test_a_mistake_in_the_model_is_named(keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Posterior(**{"log_density": normal, "start": [0, 0]} | keys)


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (None, {"max_evaluations": 20}, "at least 51"),
        (None, {"max_evaluations": 200, "warmup": 500}, "Raise max_evaluations"),
        (None, {"tempering": {"range": [1, 2], "replicas": 4}}, "temper"),
        (None, {"evaluations": [[1, 2]]}, "the 2 parameters, then the log density"),
        (None, {"evaluations": "nowhere.csv"}, "cannot read"),
        (mc.SLMC(surrogate="emulator"), {}, "needs a posterior with forward"),
        (mc.SLMC(move="wolff"), {}, "move: must be"),
        (mc.Metropolis(), {}, "does not apply"),
    ],
)
def test_a_mistake_in_the_run_is_named(kernel, options, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(mc.Posterior(normal, start=[0, 0]), kernel, **options)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [(mc.DRAM(), {}), (mc.SLMC(surrogate="network"), {}), (None, {"max_evaluations": 100})],
)
def test_a_lattice_refuses_what_is_for_posteriors(kernel, options):
    with pytest.raises(mc.InputError, match="posterior"):
        mc.sample(mc.Ising(mc.chain(6), beta=1), kernel, **options)


def test_one_parameter_with_outputs_of_its_own():
    posterior = mc.Posterior(
        lambda x: (-x[0], [2 * x[0]]), start=1, bounds=[(0, np.inf)], outputs=1
    )
    ensemble = mc.sample(posterior, draws=500, seed=1)
    assert ensemble.history("x").shape == (4, 500, 1)
    assert np.array_equal(ensemble.history("outputs"), 2 * ensemble.history("x"))
    median = ensemble.quantile("x[0]", 0.5)
    assert abs(median.mean - np.log(2)) < 4 * median.error < 0.15
    assert ensemble.configurations()[0, 0] == pytest.approx(ensemble.history("x")[0, 99])


@given(
    st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.lists(st.floats(-8, 8), min_size=4, max_size=4)
)
def test_bounds_are_undone_by_their_free_coordinates(low, width, free):
    bounds = Bounds([(low, None), (None, low), (low, low + width), (None, None)])
    parameters = bounds.parameters(np.array(free))[0]
    assert bounds.hold(parameters)
    assert bounds.free(parameters) == pytest.approx(free, abs=1e-5)
