"""Ways in which ordinary code transforms, leaks, reuses or bypasses a uniform."""

import copy
import functools
import itertools
import math
import pickle
import random
import types

import numba
import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import certmc as mc

P = 0.3
compiled_less = numba.njit(lambda a, b: a < b)


def law_of(draw, size=2, **options):
    """The certificate of a step that ignores its state, and draws the next one."""
    return mc.certify(
        lambda x, rng: int(draw(rng)), states=range(size), log_weight=lambda x: 0.0, **options
    )


def swallowing(rng):
    try:
        return float.__lt__(rng.random(), P)
    except Exception:
        return False


def in_place(rng):
    values = rng.random(2)
    values *= 2
    values -= 1
    return values[1] < 2 * P - 1


def into_a_buffer(rng):
    buffer = np.zeros(2)
    rng.random(out=buffer)
    return buffer[1] < P


EXACT = {
    "reflected": (lambda rng: np.float64(P) > rng.random(), P),
    "used twice": (lambda rng: (u := rng.random()) < 0.5 and u > 0.2, P),
    "copied": (lambda rng: (u := rng.random()) < 0.5 and copy.deepcopy([u])[0] > 0.2, P),
    "inverted bool": (lambda rng: -1 - ~(rng.random() < P), P),
    "inverted NumPy bool": (lambda rng: ~(rng.random() < np.float64(P)), 1 - P),
    "added NumPy bools": (lambda rng: (rng.random(1) < P)[0] + (rng.random(1) < P)[0], 0.51),
    "absolute": (lambda rng: abs(rng.uniform(-1, 3)) < 0.6, P),
    "squared": (lambda rng: rng.uniform(-1, 3) ** 2 < 0.36, P),
    "reciprocal": (lambda rng: 1 / -(rng.random() - 0.5) > 1 / P, P),
    "as an exponent": (lambda rng: 0.5 ** rng.random() > 0.5**P, P),
    "log of a negative": (lambda rng: np.sqrt(rng.uniform(-1, 1)) < np.sqrt(0.6), P),
    "log1p": (lambda rng: -np.log1p(-rng.random()) < 1, 1 - math.exp(-1)),
    "absorbed": (lambda rng: rng.random() + 2.0**50 < 2.0**50 + P, 0.125),
    "single precision": (lambda rng: rng.random() < np.float32(0.5), 0.5 - 2**-26),
    "against NaN": (lambda rng: not rng.random() > math.nan and rng.random() < P, P),
    "equality": (lambda rng: rng.random() == 0.5 or rng.random() < P, P),
    "truth": (lambda rng: bool(rng.random()) and rng.random() < P, P),
    "truncated towards 0": (lambda rng: int(rng.uniform(-1, 3)) == 0, 0.5),
    "rounded digits": (lambda rng: round(rng.random(), 1) <= 0.2, 0.25),
    "floor division": (lambda rng: rng.random() // 0.7, P),
    "min": (lambda rng: min(rng.random(), 0.5) < P, P),
    "astype": (lambda rng: (rng.random(2) + P).astype(int)[0], P),
    "in place": (in_place, P),
    "broadcast": (lambda rng: (np.array([0.1, 0.4]) < rng.random()).sum() == 1, P),
    "array of them": (lambda rng: np.log(np.array([rng.random()]))[0] < math.log(P), P),
    "searchsorted": (lambda rng: np.searchsorted([0.7], rng.random()), P),
    "isinstance": (lambda rng: isinstance(u := rng.random(), float) and u < P, P),
    "normal": (lambda rng: rng.normal(1, 2) < 0, scipy.special.ndtr(-0.5)),
    "exponential": (lambda rng: rng.exponential([1, 2])[1] > 1, math.exp(-0.5)),
    "geometric": (lambda rng: rng.geometric(0.5) % 2, 2 / 3),
    "without replacement": (
        lambda rng: rng.choice(3, 2, False, [0.5, 0.3, 0.2])[1] == 0,
        0.3 / 1.4 + 0.125,
    ),
    "rows": (lambda rng: rng.choice([[0, 1], [1, 0]], p=[P, 1 - P])[1], P),
    "multinomial": (lambda rng: rng.multinomial(2, [0.5, 0.5])[0] == 2, 0.25),
    "permuted": (lambda rng: rng.permuted([[0, 1], [0, 1]], axis=1)[:, 0].all(), 0.25),
    "array bounds": (lambda rng: rng.integers([1, 0], [3, 2]).sum() == 3, 0.25),
    "scipy": (lambda rng: scipy.stats.bernoulli.rvs(P, random_state=rng), P),
    "default_rng": (lambda rng: np.random.default_rng(rng).random() < P, P),
}
NUMERICAL = {
    "float": (lambda rng: float(rng.random()) < P, P),
    "narrow window": (lambda rng: 0.5 < float(rng.random()) < 0.53, 0.03),
    "rare": (lambda rng: math.log(rng.random()) < -200, math.exp(-200)),
    "after a comparison": (lambda rng: (u := rng.random()) < 0.5 and math.sqrt(u) > 0.2**0.5, P),
    "not monotone": (lambda rng: np.sin(4 * np.pi * rng.random()) > 0.5, 1 / 3),
    "with itself": (lambda rng: (u := rng.random()) * (1 - u) > 0.16, 0.6),
    "a corner": (lambda rng: np.all(rng.random(2).astype(float) > 0.99), 1e-4),
    "searched together": (lambda rng: np.searchsorted([0.7], rng.random(2)).all(), P * P),
    "the larger of two": (lambda rng: max(rng.random(), rng.random()) < P, P * P),
    "as text": (lambda rng: f"{rng.random():.3f}" < "0.300", 0.2995),
    "pickled": (lambda rng: pickle.loads(pickle.dumps(rng.random())) < P, P),
    "special function": (lambda rng: scipy.special.logit(rng.random()) < 0, 0.5),
    "compiled": (lambda rng: compiled_less(rng.random(), P), P),
    "exact type": (lambda rng: type(u := rng.random()) is float and u < P, P),
    "swallowed error": (swallowing, P),
    "into a buffer": (into_a_buffer, P),
    "looping": (
        lambda rng: next(u for u in iter(lambda: float(rng.random()), 2) if u < 0.5) < 0.1,
        0.2,
    ),
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", [*EXACT, *NUMERICAL])
def test_the_chance_is_found_and_labelled(name):
    draw, chance = (EXACT | NUMERICAL)[name]
    certificate = law_of(draw)
    assert certificate.stationary_law[1] == pytest.approx(chance, rel=1e-12, abs=0)
    assert certificate.method == ("exact" if name in EXACT else "numerical")


_OPERATIONS = [
    np.negative, np.abs, np.exp, np.tanh, np.square, np.floor,
    lambda u: 3 * u, lambda u: u - 0.7, lambda u: 0.4 - u, lambda u: u % 0.37,
    lambda u: np.maximum(u, 0.2), lambda u: u**3, lambda u: u / -1.3,
]  # fmt: skip


@given(st.lists(st.sampled_from(_OPERATIONS), max_size=4), st.floats(-1, 1))
def test_any_chain_of_operations_agrees_with_a_fine_grid(operations, threshold):
    def below(u):
        return functools.reduce(lambda value, each: each(value), operations, u) < threshold

    grid = (np.arange(200_000) + 0.5) / 200_000
    certificate = law_of(lambda rng: below(rng.random()))
    assert certificate.method == "exact"
    assert certificate.stationary_law[1] == pytest.approx(below(grid).mean(), abs=2e-4)


def hiding(rng):
    try:
        return rng.gamma(2.0) < 1
    except:  # noqa: E722
        return rng.integers(2)


@pytest.mark.parametrize(
    ("draw", "named"),
    [
        (lambda rng: rng.random() < rng.random(), "two random numbers"),
        (lambda rng: rng.random(2).sum() < 1, "two random numbers"),
        (lambda rng: rng.random(2).sum() > 1.999 or rng.integers(2), "two random numbers"),
        (lambda rng: rng.random(2).prod() < 1e-6 or rng.integers(2), "two random numbers"),
        (lambda rng: np.argsort(rng.random(2))[0], "two random numbers"),
        (lambda rng: float(rng.random()) < float(rng.random()), "plain float"),
        (lambda rng: rng.random() < float(rng.random()), "plain float"),
        (lambda rng: rng.binomial(1, rng.random()), "plain float"),
        (lambda rng: hash(rng.random()) // 1024 % 2, "plain float"),
        (lambda rng: rng.beta(2, 2) < 0.5, "rng.beta, in <lambda> at test_no_false_proof.py"),
        (hiding, "rng.gamma"),
        (lambda rng: rng.random(dtype=np.float32) < 0.5, "single-precision"),
        (lambda rng: rng.spawn(1)[0].integers(2), "rng.spawn"),
        (lambda rng: copy.deepcopy(rng).integers(2), "a copy of the generator"),
        (lambda rng: rng.bit_generator.random_raw() % 2, "raw bits"),
        (lambda rng: np.random.Generator.integers(rng, 2), "without calling its methods"),
        (lambda rng: rng.integers(2) * (type(rng) is not np.random.Generator), "NumPy's own"),
    ],
)
def test_what_cannot_be_enumerated_is_named_and_never_passes(draw, named):
    certificate = law_of(draw)
    assert not certificate.passed
    assert certificate.gates["stationarity"].status == "not checked"
    assert named in str(certificate)
    assert "draw=" in str(certificate)


OWN = np.random.default_rng(1)
LEGACY = np.random.RandomState(1)
compiled_uniform = numba.njit(lambda: np.random.random())


@pytest.mark.parametrize("chance", [0.5, 1e-12])
@pytest.mark.parametrize(
    ("source", "named"),
    [
        (lambda: np.random.rand(), "the global np.random"),
        (lambda: random.random(), "the global random module"),
        (lambda: scipy.stats.uniform.rvs(), "the global np.random"),
        (lambda: OWN.random(), "`OWN`"),
        (LEGACY.rand, "the generator `source`"),
        (lambda: np.random.default_rng().random(), "unseeded generator"),
        (lambda: random.Random().random(), "unseeded generator"),
        (lambda: compiled_uniform(), "inside a Numba function"),
    ],
)
def test_a_hidden_source_is_named_however_rarely_it_acts(source, named, chance):
    certificate = law_of(lambda rng: source() < chance or rng.integers(2))
    assert named in certificate.gates["randomness"].witness


def test_a_generator_that_the_first_call_makes_is_a_hidden_source():
    made = {}

    def draw(rng):
        if not made:
            made["own"] = np.random.default_rng(1)
        return made["own"].random() < 1e-12 or rng.integers(2)

    assert "`made['own']`" in law_of(draw).gates["randomness"].witness


def cycling():
    sites = itertools.cycle([0, 1])
    return lambda x, rng: (next(sites) + rng.integers(2)) % 2


def annealing():
    settings = types.SimpleNamespace(calls=0)

    def step(x, rng):
        settings.calls += 1
        return int(rng.random() < (0.5 if settings.calls < 10**8 else 0.6))

    return step


def adapting():
    def step(x, rng, history=[]):  # noqa: B006
        history.append(x)
        return int(rng.random() < (0.5 if len(history) < 10**8 else np.mean(history)))

    return step


def counting_in_an_array():
    calls = np.zeros(1)

    def step(x, rng):
        calls[0] += 1
        return int(rng.random() < (0.5 if calls[0] < 10**8 else 0.6))

    return step


def counting_by_iterator():
    calls = itertools.count()
    return lambda x, rng: int(rng.random() < (0.5 if next(calls) < 10**8 else 0.6))


def drawing_ahead():
    stock = [0.5]

    def step(x, rng):
        stock.append(rng.random())
        return int(stock.pop(0) < 0.5)

    return step


def prefetching():
    stock = []

    def step(x, rng):
        if not stock:
            stock.extend(rng.random(100))
        return int(stock.pop() < 0.5)

    return step


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (cycling, "different ways"),
        (annealing, "`settings.calls`"),
        (adapting, "`history`"),
        (counting_in_an_array, "`calls`"),
        (counting_by_iterator, "`calls`"),
        (prefetching, "`stock`"),
        (drawing_ahead, "an earlier call drew"),
    ],
)
def test_memory_is_named_even_if_it_has_not_yet_acted(make, named):
    certificate = mc.certify(make(), states=range(2), log_weight=lambda x: 0.0)
    assert named in certificate.gates["memory"].witness


def test_a_result_that_shares_its_array_with_the_next_proposal_is_caught():
    buffer = np.zeros(1, int)

    def step(state, rng):
        buffer[:] = 1 - state
        return buffer if rng.random() < 0.5 else state

    certificate = mc.certify(step, states=np.array([[0], [1]]), log_weight=lambda x: 0.0)
    assert "reuses the array that it returned" in certificate.gates["memory"].witness


class Simulation:
    """A sampler that owns its state and its generator, and caches its energy."""

    def __init__(self, forgets):
        self.spins, self.rng, self.energy, self.forgets = None, np.random.default_rng(), 0, forgets

    def step(self, state, rng):
        if state is not self.spins:
            self.energy = sum(state)
        self.spins, self.rng = state, rng
        self.update(self.rng.integers(2))
        return self.spins

    def update(self, site):
        new = self.spins.copy()
        new[site] ^= 1
        if self.rng.random() < 0.9 * min(1, math.exp(self.energy - sum(new))):
            self.spins, self.energy = new, self.energy if self.forgets else sum(new)


def test_an_object_that_is_handed_its_state_and_generator_is_judged_on_its_merits():
    options = {
        "states": np.array([[0, 0], [0, 1], [1, 0], [1, 1]]),
        "log_weight": lambda x: -sum(x),
    }
    assert mc.certify(Simulation(False).step, **options).proved
    assert mc.certify(Simulation(True).step, **options).gates["memory"].status == "fail"


def test_a_compiled_step_is_sent_to_the_statistical_route():
    step = numba.njit(lambda x, rng: rng.integers(0, 2))
    assert "raw bits" in str(mc.certify(step, states=range(2), log_weight=lambda x: 0.0))
    assert mc.certify(step, draw=lambda rng: rng.integers(2), max_steps=4000).passed


def test_harmless_memory_passes_and_is_left_as_it_was():
    notes, table = {"accepted": 0, "last": None}, {}

    def step(x, rng):
        notes["last"] = int(rng.integers(2))
        notes["accepted"] += notes["last"] != x
        notes["rate"] = notes["accepted"] / 1000
        return table.setdefault(notes["last"], notes["last"])

    assert mc.certify(step, states=range(2), log_weight=lambda x: 0.0).proved
    assert [type(each) for each in notes.values()] == [int, int, float]


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (lambda x, rng: x + (rng.random() < 1e-30), "returned 2, which is not among"),
        (lambda x, rng: x + rng.random(), "which is not among"),
        (lambda x, rng: (x, True), "True), which is not among"),
        (lambda x, rng: 1 - x if rng.integers(2) else None, "returned None"),
        (lambda x, rng: [0, 1][x + (rng.random() < 1e-9)], "raised IndexError"),
        (lambda x, rng: rng.choice(2, p=[0.5, 0.6]), "raised ValueError"),
    ],
)
def test_a_step_that_leaves_the_states_is_named(step, named):
    certificate = mc.certify(step, states=range(2), log_weight=lambda x: 0.0)
    assert named in certificate.gates["support"].witness
