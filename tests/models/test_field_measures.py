"""Correlators, loops and the flow: against their definitions, and against known values."""

import math

import numpy as np
import pytest
from field_support import box, boxes, separations
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_agrees, bound_chain, references

import certmc as mc
from certmc.certification.fields.measures import fresh_measurements
from certmc.exact import gauge
from certmc.kernels.fields.winding import instanton
from certmc.models.fields import flow, loops

LOOPS, FLOW = ["wilson_loops", "polyakov_correlator"], ["flow", "topological_charge"]
GROUPS = pytest.mark.parametrize("group", ["u1", "su2", "su3"])


def measured(model, configuration=None, threads=1):
    chain = bound_chain(model, threads)
    if configuration is not None:
        chain.state.assign(model.values_of(configuration))
    with chain.team.assembled():
        chain.state.measure()  # nothing of one measurement may reach the next
        return model.observables.split(chain.state.measure())


def assert_as_defined(model):
    found, fresh = measured(model), fresh_measurements(model, model.start("hot", 0, 3))
    assert fresh
    assert {name: float(found[name]) for name in fresh} == pytest.approx(fresh, abs=1e-12)


@settings(max_examples=25)
@given(boxes(200) | st.just(box((1, 5, 1), False)), st.data())
def test_scalar_correlators_are_as_defined(lattice, data):
    *space, duration = lattice.shape
    keys = {"times": separations(data, 0, duration)} if data.draw(st.booleans()) else {}
    if space and data.draw(st.booleans()):
        keys["distances"] = separations(data, 0, min(space))
    assert_as_defined(mc.Phi4(lattice, m2=1, measure=["correlator", "propagator"], **keys))


@GROUPS
@settings(max_examples=15)
@given(boxes(400).filter(lambda each: len(each.shape) > 1), st.data())
def test_loops_are_as_defined(group, lattice, data):
    *space, duration = lattice.shape
    keys = {"distances": separations(data, 1, min(space)), "times": separations(data, 1, duration)}
    asked = LOOPS[: 1 + lattice.wraps[-1]]
    assert_as_defined(mc.Gauge(lattice, group=group, beta=1, measure=asked, **keys))


@GROUPS
@pytest.mark.parametrize("shape", [(9, 6), (2, 5, 7), (3, 4, 2, 5)])
def test_the_flow_is_as_defined(group, shape):
    asked = FLOW[: 1 + (len(shape) == 4)]
    model = mc.Gauge(box(shape), group=group, beta=1, measure=asked, flow_times=[0.07, 0.1])
    assert_as_defined(model)


@pytest.mark.parametrize(
    "model",
    [
        mc.Gauge(box((8, 6, 9, 8)), group="su3", beta=6, measure=LOOPS + FLOW, flow_times=0.08),
        mc.Phi4(box((128, 100)), m2=1, measure=["correlator", "propagator"], distances=[0, 3]),
    ],
)
def test_threads_change_no_bit(model):
    assert measured(model, threads=3) == measured(model)


def test_measuring_changes_no_draw_and_survives_a_failed_trajectory():
    bare = mc.Gauge(box((4, 4)), group="u1", beta=1)
    model = bare.replace(measure=[*LOOPS, "flow"])
    runs = [mc.sample(each, mc.HMC(steps=4), draws=20, warmup=0, seed=1) for each in (bare, model)]
    assert np.array_equal(*(each.history("plaquette") for each in runs))
    assert "very same draws" in mc.compare(*runs).notes[0]
    state = bound_chain(model).state
    before = state.measure()
    state.momenta.reals[:] = np.nan
    assert np.array_equal(state.measure(), before)


@references("free_scalar")
@pytest.mark.parametrize("kernel", [mc.HeatBath(repeat=4), mc.HMC(length=2.5)], ids=["bath", "hmc"])
def test_the_free_propagator(parameters, values, kernel):
    model = mc.Phi4(box((8, 8)), m2=parameters["m2"], measure=["propagator", "correlator"])
    ensemble = mc.sample(model, kernel, draws=10_000, seed=1)
    exact = np.array(values["propagator"])
    for x, t in np.ndindex(5, 5):
        assert_agrees(ensemble.estimate(f"propagator_{x}_{t}"), exact[x, t], 0.002)
    for t in range(5):
        assert_agrees(ensemble.estimate(f"correlator_{t}"), exact[:, t].sum(), 0.01)


@pytest.mark.parametrize(("group", "beta"), [("u1", 3), ("su2", 7), ("su3", 16)])
def test_loops_in_a_plane_obey_the_exact_area_law(group, beta):
    model = mc.Gauge(box((8, 4), (False, True)), group=group, beta=beta, measure=LOOPS)
    ensemble = mc.sample(model, mc.HeatBath(repeat=2), draws=4000, seed=1)
    drops, chances = gauge.lone_plaquette(model.colours, beta)
    plaquette = 1 - drops @ chances
    for distance in range(1, 5):
        exact = plaquette ** (4 * distance) / model.colours**2
        assert_agrees(ensemble.estimate(f"polyakov_correlator_{distance}"), exact, 0.006)
        for time in (1, 2):
            exact = plaquette ** (distance * time)
            assert_agrees(ensemble.estimate(f"wilson_{distance}_{time}"), exact, 0.004)


@pytest.mark.parametrize(("group", "charges"), [("u1", [1]), ("su2", [1, -1]), ("su3", [1, 1, -2])])
@pytest.mark.parametrize("fluxes", [(1, 1), (2, -1)])
def test_a_constant_flux_has_its_charge_and_does_not_flow(group, charges, fluxes):
    shape, time = (6, 8, 7, 6), 0.2
    angles = np.zeros((*shape, 4))
    angles[..., :2] = fluxes[0] * instanton(shape[:2])[:, :, None, None]
    angles[..., 2:] = fluxes[1] * instanton(shape[2:])
    links = np.exp(1j * np.multiply.outer(angles, charges))[..., None] * np.eye(len(charges))
    links = gauge.transformed(links, gauge.haar(np.random.default_rng(1), shape, len(charges)))
    model = mc.Gauge(box(shape), group=group, beta=1, measure=FLOW, flow_times=time)
    found = measured(model, links)

    phases = 2 * np.pi * np.outer(np.divide(fluxes, (6 * 8, 7 * 6)), charges)
    strengths = np.sin(phases) - (group != "u1") * np.sin(phases).mean(axis=1, keepdims=True)
    scale = time**2 * (0.5 if group == "u1" else 1)
    assert found["t2e_0.2"] == pytest.approx(scale * (strengths**2).sum(), rel=1e-10)
    assert found["t2e_plaquette_0.2"] == pytest.approx(2 * scale * (1 - np.cos(phases)).sum())
    assert found["q"] == pytest.approx(model.site_count * np.dot(*strengths) / (2 * np.pi) ** 2)
    assert found["q"] == pytest.approx(math.prod(fluxes) * np.dot(charges, charges), rel=0.05)


def test_a_weak_wave_flows_by_the_heat_equation():
    momentum, links = 2 * np.pi / 8, np.ones((8, 4, 2, 1, 1), complex)
    links[:, :, 1, 0, 0] = np.exp(1e-3j * np.cos(momentum * np.arange(8)))[:, None]
    found = measured(mc.Gauge(box((8, 4)), group="u1", beta=1, measure="flow", flow_times=1), links)
    rate = 4 * math.sin(momentum / 2) ** 2
    assert found["t2e_plaquette_1"] == pytest.approx(1e-6 * rate / 4 * math.exp(-2 * rate), 1e-5)


@GROUPS
def test_the_flow_is_of_third_order(group):
    model = mc.Gauge(box((4, 4, 4, 4)), group=group, beta=1, measure="flow", flow_times=0.32)
    ends = [measured(model.replace(flow_step=0.02 / 2**each))["t2e_0.32"] for each in range(3)]
    assert (ends[0] - ends[1]) / (ends[1] - ends[2]) == pytest.approx(8, rel=0.15)


@pytest.fixture(scope="module")
def flowed():
    keys = {"measure": "flow", "flow_times": [0.2, 0.6], "flow_reference": 0.1}
    return mc.sample(mc.Gauge(box((4,) * 4), group="su2", beta=2.2, **keys), draws=500, seed=1)


def test_t0_is_where_the_curve_crosses_and_has_the_curves_error(flowed):
    t0 = flowed.estimate("t0")
    again = flowed.model.replace(flow_times=[t0.mean - 0.01, t0.mean, t0.mean + 0.01])
    again = mc.sample(again, draws=500, seed=1)
    low, at, high = (again.estimate(f"t2e_{each:.15g}") for each in again.model.flow_times)
    assert abs(at.mean - 0.1) < 0.5 * at.error < 0.001
    assert t0.error == pytest.approx(at.error * 0.02 / (high.mean - low.mean), rel=0.1)
    assert not any("step" in name for name in flowed.summary()["observables"])


def test_t0_is_withheld_where_it_is_not_bracketed(flowed):
    t0 = mc.sample(flowed.model.replace(flow_reference=3), draws=20, warmup=0).estimate("t0")
    assert math.isnan(t0.mean)
    assert "does not cross 3" in t0.reason


@pytest.mark.parametrize(("beta", "side", "frozen"), [(4.0, 4, True), (2.0, 6, False)])
def test_a_frozen_charge_is_reported_though_its_noise_is_lively(beta, side, frozen):
    keys = {"measure": "topological_charge", "flow_times": 0.6, "flow_step": 0.1}
    model = mc.Gauge(box((side,) * 4), group="su2", beta=beta, **keys)
    ensemble = mc.sample(model, draws=200, warmup=50, chains=2, start="cold", seed=1)
    assert np.diff(ensemble.history("q")).all()
    for name in ("q2", "plaquette"):
        assert ("topology is frozen" in (ensemble.estimate(name).reason or "")) == frozen


def test_the_gates_catch_a_wrong_flow(monkeypatch):
    model = mc.Gauge(box((4, 4, 4, 4)), group="su2", beta=2, measure=FLOW)
    assert mc.certify(model).passed
    monkeypatch.setattr(flow, "_KEPT", (0.0, -17 / 9, -0.999))
    assert mc.certify(model).gates["measurement"].status == "fail"


def test_the_gates_catch_a_loop_that_does_not_close(monkeypatch):
    model, right = mc.Gauge(box((6, 6)), group="su2", beta=2, measure=LOOPS), loops.space_links
    assert mc.certify(model).passed
    monkeypatch.setattr(loops, "space_links", lambda slices, times: right(slices, [*times[1:], 0]))
    gates = mc.certify(model).gates
    assert gates["measurement"].status == gates["gauge_invariance"].status == "fail"
    assert "wilson_" in gates["gauge_invariance"].witness


@pytest.mark.parametrize(
    ("lattice", "keys", "message"),
    [
        (box((8,)), {"measure": "wilson_loops"}, "axis of space"),
        (box((8, 8), (True, False)), {"measure": "polyakov_correlator"}, "Make it periodic"),
        (box((8, 8), (True, False)), {"measure": "flow"}, "all periodic"),
        (box((8, 8)), {"measure": "topological_charge"}, "four axes"),
        (box((8, 8)), {"measure": "flow", "flow_reference": 0.1}, "four axes"),
        (box((8, 8)), {"measure": "propagator"}, "wilson_loops"),
        (box((8, 6, 8)), {"measure": LOOPS, "distances": [2, 6]}, "from 1 to 5"),
        (box((8, 8)), {"measure": LOOPS, "times": [0]}, "from 1 to 7"),
        (box((8, 8)), {"measure": LOOPS, "times": []}, "empty"),
        (box((8, 8)), {"measure": "polyakov_correlator", "times": [2]}, "no effect"),
        (box((8, 8)), {"flow_times": [1.0]}, "no effect"),
        (box((8, 8)), {"measure": "flow", "flow_step": 0.2}, "flow_step"),
        (box((8, 8)), {"measure": "flow", "flow_times": [1e300]}, "100,000 steps"),
        (box((8, 8)), {"measure": "flow", "flow_times": [0.3, 0.1 + 0.2]}, "all but equal"),
        (box((4,) * 4), {"measure": "flow", "flow_times": range(1, 2500)}, "fewer flow_times"),
        (box((40_000, 40_000)), {"measure": "wilson_loops"}, "limit is 4,096"),
        (box((128, 128)), {"measure": "wilson_loops"}, "limit is 4,096"),
    ],
)
def test_what_a_gauge_field_cannot_measure_is_refused(lattice, keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Gauge(lattice, group="u1", beta=1, **keys)


@pytest.mark.parametrize(
    ("shape", "keys", "message"),
    [
        ((16,) * 4, {"measure": "propagator"}, "6,561 values"),
        ((10**9,), {"measure": "correlator"}, "limit is 4,096"),
        ((2000,), {"measure": "propagator"}, "sides up to 1,024"),
        ((8,), {"measure": "propagator", "distances": [1]}, "Give times"),
        ((8, 8), {"measure": "correlator", "distances": [1]}, "no effect"),
    ],
)
def test_what_a_scalar_cannot_measure_is_refused(shape, keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Phi4(box(shape), m2=1, **keys)
