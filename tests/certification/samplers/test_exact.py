import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sampler_zoo import RING, WEIGHTS, ZOO, on_line, self_learning, surrogate_energy, true_energy

import certmc as mc


def certify(step, states, log_weight, **options):
    return mc.certify(step, states=states, log_weight=log_weight, **options)


def metropolis(weights, factor=1.0):
    def step(x, rng):
        new = rng.integers(len(weights))
        ratio = weights[new] / weights[x]
        return new if rng.random() < (ratio * factor if ratio < 1 else 1) else x

    return step, range(len(weights)), lambda x: math.log(weights[x])


@pytest.mark.parametrize("name", ZOO)
def test_each_style_passes_when_right_and_fails_when_wrong(name):
    make, method, gate = ZOO[name]
    right, wrong = certify(*make(False)), certify(*make(True))
    assert right.passed, right
    assert (right.method, right.proved) == (method, method == "exact")
    assert ("not proved" in right.claim) == (method == "numerical")
    assert not wrong.passed
    assert wrong.gates[gate].status == "fail"


def test_the_uncorrected_surrogate_has_its_law_named():
    certificate = certify(*self_learning(True), observables={"H_eff": surrogate_energy})
    law = np.exp([-true_energy(each) - surrogate_energy(each) for each in RING])
    law /= law.sum()
    assert certificate.stationary_law == pytest.approx(law, rel=1e-12)
    assert "the target times exp(-1 H_eff)" in str(certificate)
    assert certificate.biases["H_eff"].chain == pytest.approx(law @ [*map(surrogate_energy, RING)])
    assert "the flow from [" in certificate.gates["stationarity"].witness
    assert certificate.gates["coverage"].status == "not checked"


@given(st.lists(st.floats(-12, 12), min_size=2, max_size=5, unique_by=round))
def test_an_error_of_one_in_a_billion_is_caught_on_any_target(logs):
    weights = np.exp([*logs, 13.0])
    assert certify(*metropolis(weights)).proved
    assert not certify(*metropolis(weights, 1 + 1e-9)).passed


def test_a_wrong_flow_across_a_bottleneck_is_caught():
    def step(x, rng):
        return 1 - x if rng.random() < (1e-14, 2e-14)[x] else x

    certificate = certify(step, (0, 1), lambda x: 0.0)
    assert certificate.stationary_law == pytest.approx([2 / 3, 1 / 3])
    assert certificate.gates["stationarity"].status == "fail"


@pytest.mark.parametrize(
    ("gap", "factor", "passed"), [(20, 1, True), (20, 1.0001, False), (32, 2, False)]
)
def test_a_cold_heat_bath_is_allowed_its_own_rounding_and_no_more(gap, factor, passed):
    def step(x, rng):
        return int(rng.random() < 1 / (1 + math.exp(-factor * gap)))

    certificate = certify(step, (0, 1), lambda x: gap * x)
    assert certificate.passed == passed
    assert not passed or "to within" in certificate.claim


def test_a_rejection_loop_reports_what_it_left():
    assert 0 < certify(*ZOO["redrawn_until_different"][0](False)).unexplored < 1e-16


@pytest.mark.parametrize("attempts", [3, 10, 25])
def test_a_loop_that_gives_up_is_not_summed_as_one_that_does_not(attempts):
    def step(x, rng):
        for _ in range(attempts):
            if (new := rng.integers(6)) < 3:
                return new
        return 0

    try:
        assert not certify(step, range(3), lambda x: 0.0, max_paths=20_000).passed
    except mc.InputError as error:
        assert "draw=" in str(error)


def test_reversibility_and_coverage_are_judged_as_asked():
    lifted = ZOO["lifted_walker"][0](False)
    assert certify(*lifted, reversible=True).gates["detailed_balance"].status == "fail"
    assert certify(*metropolis(WEIGHTS), reversible=True).gates["detailed_balance"].status == "pass"
    flip = (lambda spins, rng: -spins), RING, lambda spins: -true_energy(spins)
    assert certify(*flip).gates["coverage"].status == "fail"
    assert (
        "invariance alone"
        in mc.assert_certified(flip[0], states=RING, log_weight=flip[2], coverage=False).claim
    )
    cycle = certify(lambda x, rng: (x + 1) % 3, range(3), lambda x: 0)
    assert cycle.gates["aperiodicity"].value == 3


def test_states_without_weight_may_be_listed_but_not_entered():
    def log_weight(x):
        return -math.inf if x == 1 else 0.0

    certificate = certify(lambda x, rng: 2 * rng.integers(2), range(3), log_weight)
    assert certificate.proved
    assert certificate.stationary_law == (0.5, 0, 0.5)
    entering = certify(lambda x, rng: rng.integers(3), range(3), log_weight)
    assert "returned 1, which has no weight" in entering.gates["support"].witness


def test_a_larger_space_has_its_law_found():
    size = 1100

    def step(x, rng):
        new = (x + 2 * rng.integers(2) - 1) % size
        return new if rng.random() < 0.9 * min(1, math.exp(0.002 * (x - new))) else x

    certificate = certify(step, range(size), lambda x: -0.001 * x)
    assert "the target at 2 times its beta" in str(certificate)


@pytest.mark.parametrize(
    ("step", "states"),
    [
        (lambda x, rng: x, iter(int, 1)),
        (lambda x, rng: int(rng.integers(2, size=60).sum() % 5), range(5)),
        (lambda x, rng: np.random.default_rng(rng.integers(2**32)).integers(5), range(5)),
        (lambda x, rng: int(rng.random() * 2**40) % 5, range(5)),
    ],
)
def test_too_much_is_refused_after_few_calls(step, states):
    calls = []
    with pytest.raises(mc.InputError, match=r"statistically: mc.certify\(step, draw="):
        certify(lambda x, rng: calls.append(x) or step(x, rng), states, lambda x: 0.0)
    assert len(calls) < 20_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say what the step should sample"),
        ({"states": range(5)}, "needs log_weight="),
        ({"states": range(5), "logweight": abs}, "Did you mean 'log_weight'"),
        ({"states": [1, 1.0], "log_weight": abs}, "listed twice"),
        ({"states": [], "log_weight": abs}, "none with any weight"),
        ({"states": 5, "log_weight": abs}, "must list every state"),
        ({"states": [0, 1], "log_weight": [0, 1]}, "log_weight must be a function"),
        ({"states": [0, 1], "log_weight": lambda x: math.nan}, "log_weight is nan at 0"),
        ({"states": [0, 1], "log_weight": lambda x: [x, x]}, "must return one number"),
        ({"states": [0, 900], "log_weight": abs}, "higher temperature"),
        ({"states": [0, 1], "log_weight": abs, "max_steps": 100}, "has no use beside states="),
        ({"draw": lambda: 0}, r"draw must be a function of \(rng\)"),
        ({"draw": lambda rng: 0.5}, "Take its randomness from rng"),
        ({"draw": lambda rng: "a"}, "made of numbers"),
        ({"draw": lambda rng: rng.random(), "false_alarm": 2}, "false_alarm"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(mc.InputError, match=message):
        mc.certify(lambda x, rng: x, **options)


def test_a_step_with_further_arguments_is_told_to_bind_them():
    with pytest.raises(mc.InputError, match="Bind any other arguments"):
        certify(*on_line(lambda x, beta, rng: x))


def test_the_assertion_and_the_three_forms():
    step, states, log_weight = ZOO["math_log"][0](False)
    certificate = mc.assert_certified(step, states=states, log_weight=log_weight)
    with pytest.raises(AssertionError, match="a proof was asked for"):
        mc.assert_certified(step, states=states, log_weight=log_weight, proved=True)
    with pytest.raises(
        AssertionError, match=r"(?s)stationarity failed.*gate +status.*converges to"
    ):
        mc.assert_certified(step, states=states, log_weight=lambda spins: 0.0)
    document = json.loads(certificate.to_json())
    assert (document["passed"], document["proved"], document["method"]) == (
        True,
        False,
        "numerical",
    )
    failed = certify(step, states, lambda spins: 0.0)
    assert certificate
    assert not failed
    assert failed._repr_html_().count("<tr") == len(failed.gates) + 1
    assert "&lt;log_weight&gt;" in failed._repr_html_()
