import numpy as np
import pytest
from support import assert_agrees, bound_chain

import certmc as mc


def measured(model):
    state = bound_chain(model).state
    spins = model.configuration(state.read())
    return spins, dict(zip(model.observables.measured, state.measure(), strict=True))


@pytest.mark.parametrize("shape", [(12,), (6, 10), (4, 6, 6), (18, 18)])
def test_orders_are_fourier_amplitudes(shape):
    model = mc.Ising(mc.hypercubic(shape), beta=1, measure=["correlation_length"])
    spins, found = measured(model)
    found |= measured(model.replace(measure=["staggered"] + ["stripe"] * (len(shape) > 1)))[1]
    power, axes = np.abs(np.fft.fftn(spins)) ** 2 / spins.size, np.eye(len(shape), dtype=int)
    half = np.array(shape) // 2
    assert found["staggered_m2"] == pytest.approx(power[tuple(half)] / spins.size)
    assert found["structure_factor"] == pytest.approx(power.flat[0])
    longest = [power[tuple(axis)] for axis in axes[np.equal(shape, max(shape))]]
    assert found["structure_factor_min"] == pytest.approx(np.mean(longest))
    if len(shape) > 1:
        assert found["stripe_m2"] == pytest.approx(
            sum(power[tuple(each)] for each in axes * half) / spins.size
        )


@pytest.mark.parametrize(
    ("fields", "order", "power"),
    [
        ({}, [], 1),
        ({"j1": -1}, ["staggered"], 1),
        ({"disorder": {"distribution": "bimodal"}}, ["overlap"], 2),
    ],
)
def test_the_correlation_length_of_a_chain(fields, order, power):
    """Where correlations fall as t^r, the second-moment length is sqrt(t) / (1 - t)."""
    model = mc.Ising(mc.chain(16), beta=0.6, measure=["correlation_length", *order], **fields)
    found = mc.sample(model, draws=150_000, seed=1).estimate("correlation_length")
    t = np.tanh(0.6) ** power
    assert_agrees(found, np.sqrt(t) / (1 - t), 0.04)


def test_stripe_order_has_its_exact_value():
    model = mc.Ising(mc.square((4, 4)), temperature=1, j2=-0.6, measure=["stripe"])
    assert_agrees(
        mc.sample(model, draws=50_000, seed=1).estimate("stripe_m2"), 0.7111163877530919, 0.005
    )


@pytest.mark.parametrize(
    "lattice", [mc.square((4, 4)), mc.honeycomb((2, 3)), mc.graph([(0, 2), (2, 3), (3, 1)])]
)
def test_an_antiferromagnet_is_a_staggered_ferromagnet(lattice):
    exact = mc.Enumeration(mc.Ising(lattice, beta=0.45))
    ensemble = mc.sample(mc.Ising(lattice, beta=0.45, j1=-1, measure=["staggered"]), seed=1)
    assert_agrees(ensemble.estimate("staggered_binder"), exact["binder"], 0.01)


@pytest.mark.parametrize("side", [3, 16])
def test_the_overlap_of_a_ferromagnet(side):
    """For two independent copies, <q^2> is the mean square of the correlations."""
    model = mc.Ising(mc.square((side, side)), beta=0.35, measure=["overlap"])
    ensemble = mc.sample(model, save_every=1, draws=20_000, seed=1)
    spins = np.array(list(ensemble.configurations()))
    correlations = np.fft.ifft2((np.abs(np.fft.fft2(spins)) ** 2).mean(axis=0)).real / side**2
    found = ensemble.estimate("q2")
    assert found.error < 0.01 * found.mean
    assert found.mean == pytest.approx(np.mean(correlations**2), rel=0.03)


def test_a_users_observable_is_measured_and_recorded(tmp_path):
    def model(distance):
        def correlation(spins):
            return np.mean(spins * np.roll(spins, distance))

        return mc.Ising(mc.chain(40), beta=0.6, observe={"correlation": correlation})

    mc.sample(model(3), draws=3000, seed=1, out=tmp_path / "run")
    stored = mc.load(tmp_path / "run")
    assert_agrees(stored.estimate("correlation"), np.tanh(0.6) ** 3, 0.003)
    assert "np.roll" in stored.request["target"]["observe"]["correlation"]
    with pytest.raises(mc.InputError, match=r"observe\.correlation.*distance = 4"):
        mc.sample(model(4), draws=4000, seed=1, out=tmp_path / "run")


def test_a_users_observable_cannot_change_through_an_array(tmp_path):
    weights = np.arange(1.0, 9.0) ** 0.5
    model = mc.Ising(mc.chain(8), beta=0.6, observe={"weighted": lambda spins: weights @ spins})
    mc.sample(model, draws=20, seed=1, out=tmp_path / "run")
    weights *= 2
    with pytest.raises(mc.InputError, match="no longer gives"):
        mc.sample(model, draws=20, seed=1, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("lattice", "fields", "message"),
    [
        (mc.square((5, 4)), {"measure": ["staggered"]}, "two sublattices"),
        (mc.triangular((4, 4)), {"measure": ["stripe"]}, "needs a square"),
        (mc.chain(8, periodic=False), {"measure": ["correlation_length"]}, "periodic axis"),
        (mc.chain(8), {"observe": {"binder": np.mean}}, "already an observable"),
        (mc.chain(8), {"observe": {"a/b": np.mean}}, "letters, digits"),
    ],
)
def test_refusals(lattice, fields, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Ising(lattice, beta=1, **fields)
