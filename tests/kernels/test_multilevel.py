"""The multilevel estimator: against its definition, the direct estimate and exact results."""

import itertools

import numpy as np
import pytest
from field_support import box, boxes, separations
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_agrees, bound_chain

import certmc as mc
from certmc.certification.fields.factorisation import inner_samples
from certmc.exact import correlations, gauge, multilevel
from certmc.kernels.compose import collectors
from certmc.kernels.fields import two_link

LOOPS = ["wilson_loops", "polyakov_correlator"]
PLANE = mc.Gauge(box((6, 6), (False, True)), group="su2", beta=4)
SMALL = mc.Gauge(box((4, 4, 4, 4)), group="su2", beta=2.3, measure=LOOPS)


def plaquette_of(model):
    drops, chances = gauge.lone_plaquette(model.colours, model.beta)
    return 1 - drops @ chances


@pytest.mark.parametrize("group", ["u1", "su2", "su3"])
@settings(max_examples=12)
@given(
    boxes(400).filter(lambda each: len(each.shape) > 1), st.sampled_from([1, 3, 16, 35]), st.data()
)
def test_estimates_are_the_products_of_mean_tensors(group, lattice, samples, data):
    *space, duration = lattice.shape
    keys = {"distances": separations(data, 1, min(space)), "times": range(1, duration)}
    model = mc.Gauge(lattice, group=group, beta=2, measure=LOOPS[: 1 + lattice.wraps[-1]], **keys)
    thickness = data.draw(st.integers(1, min(3, duration - 1)))
    kernel = mc.Multilevel(samples=samples, thickness=thickness).resolve(model)
    links, records = inner_samples(model.bare, kernel, model.start("hot", 0, 1), 2)
    boundaries, distances, polyakov, times = kernel.layout(model)
    found = [
        multilevel.estimates(links, model.wraps, boundaries, each, times) for each in distances
    ]
    fresh = [pair for pair, _ in found] * polyakov + [each for _, row in found for each in row]
    assert list(records.values()) == pytest.approx(fresh, abs=1e-13)


def test_an_estimate_is_the_mean_over_every_patchwork_of_its_samples():
    model = mc.Gauge(box((3, 4, 5)), group="su3", beta=5)
    kernel = mc.Multilevel(measure=LOOPS, distances=2, times=4, samples=3).resolve(model)
    samples, records = inner_samples(model, kernel, model.start("hot", 0, 1), 2)
    slabs, found = np.split(samples, [2, 4], axis=-4), []
    for choice in itertools.product(range(3), repeat=3):
        links = np.concatenate([slab[at] for slab, at in zip(slabs, choice, strict=True)], axis=-4)
        found.append(correlations.polyakov_correlator(links, model.wraps, 2))
    assert records["multilevel_polyakov_correlator_2"] == pytest.approx(np.mean(found), abs=1e-14)


@pytest.mark.parametrize(
    ("group", "beta", "samples", "thickness"),
    [
        ("u1", 1.5, 5, 2),
        ("u1", 1.5, 20, 4),
        ("su2", 4, 1, 1),
        ("su2", 4, 5, 2),
        ("su2", 4, 20, 3),
        ("su2", 4, 20, 4),
        ("su3", 10, 5, 3),
    ],
)
def test_it_gives_the_exact_area_law(group, beta, samples, thickness):
    model = PLANE.replace(group=group, beta=beta)
    keys = {"measure": LOOPS, "distances": [1, 2], "times": thickness, "refresh": 2, "overrelax": 1}
    kernel = mc.Multilevel(samples=samples, thickness=thickness, **keys)
    ensemble = mc.sample(model, kernel, draws=1000, warmup=20, seed=1)
    for distance in (1, 2):
        area = plaquette_of(model) ** distance
        pair = ensemble.estimate(f"multilevel_polyakov_correlator_{distance}")
        assert_agrees(pair, area**6 / model.colours**2, 0.006 / samples**0.5)
        loop = ensemble.estimate(f"multilevel_wilson_{distance}_{thickness}")
        assert_agrees(loop, area**thickness, 0.004)


@pytest.mark.parametrize(("samples", "thickness"), [(2, 1), (8, 2)])
def test_it_agrees_with_the_direct_estimate_and_counts_every_update(samples, thickness):
    kernel = mc.Multilevel(samples=samples, thickness=thickness, refresh=3, overrelax=1)
    ensemble = mc.sample(SMALL, kernel, draws=1000, warmup=20, chains=2, seed=1)
    names = [each for each in ensemble.observables.names if each.startswith("multilevel_")]
    assert len(names) == 2 + 4 // thickness
    for name in names:
        gap = ensemble.history(name) - ensemble.history(name.removeprefix("multilevel_"))
        assert_agrees(mc.estimate(gap), 0, 0.002)
    (counted,) = ensemble.summary()["kernels"]
    assert counted["inner_samples"] == 2000 * samples
    assert counted["proposals"] == 2000 * 2 * 256 * (3 * 4 + samples * (4 - 3 / thickness))


def test_it_resolves_what_the_direct_estimate_cannot():
    model = PLANE.replace(lattice=box((6, 8), (False, True)), measure="polyakov_correlator")
    ensemble = mc.sample(model, mc.Multilevel(), draws=300, warmup=5, seed=1)
    exact = plaquette_of(model) ** 16 / 4
    assert_agrees(ensemble.estimate("multilevel_polyakov_correlator_2"), exact, exact / 5)
    assert ensemble.estimate("polyakov_correlator_2").error > 5 * exact


@pytest.mark.parametrize("name", ["LeakyBoundaries", "MisplacedBoundaries"])
def test_a_broken_factorisation_is_biased_and_is_caught(name):
    model = PLANE.replace(beta=8)
    kernel = getattr(mc.field_defects, name)(measure="wilson_loops", distances=1, times=4)
    for each in (model, SMALL):
        gates = mc.certify(each.replace(lattice=box((*each.lattice.shape[:-1], 6))), kernel).gates
        assert (gates["stationarity"].status, gates["factorisation"].status) == ("pass", "fail")
    move = kernel.resolve(model).builder(model)(bound_chain(model))
    series = [(move.routine(), collectors(move)[0]())[1] for _ in range(100)]
    assert np.mean(series) < 0.5 * plaquette_of(model) ** 4


def test_a_wrong_product_is_caught(monkeypatch):
    assert mc.certify(SMALL, mc.Multilevel()).passed
    right = two_link.pair_counts
    monkeypatch.setattr(two_link, "pair_counts", lambda *each: [n + 1 for n in right(*each)])
    assert mc.certify(SMALL, mc.Multilevel()).gates["multilevel_estimate"].status == "fail"


def test_threads_change_no_bit():
    model, found = SMALL.replace(lattice=box((8, 7, 6, 8)), group="su3"), []
    for threads in (1, 3):
        chain = bound_chain(model, threads)
        move = mc.Multilevel(samples=2, refresh=1).resolve(model).builder(model)(chain)
        with chain.team.assembled():
            move.routine()
        found.append([each() for each in collectors(move)])
    assert found[0] == found[1]


def test_it_resumes_bit_for_bit_and_keeps_topology_moving(tmp_path):
    model, kernel = mc.Gauge(box((6, 6)), group="u1", beta=2), mc.Multilevel(samples=20)
    whole = mc.sample(model, kernel, draws=12, seed=1)
    for draws in (5, 12):
        mc.sample(model, kernel, draws=draws, seed=1, out=tmp_path)
    stored = mc.load(tmp_path)
    assert stored.content == whole.content
    assert stored.history("multilevel_polyakov_correlator_3").all()
    assert stored.schedule.kernels[-1].kind == "winding"


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (mc.Phi4(box((8, 8)), m2=1), {}, "gauge field"),
        (PLANE.replace(lattice=box((8,))), {}, "axis of space"),
        (PLANE.replace(lattice=box((6, 6), False)), {"measure": LOOPS}, "Make it periodic"),
        (PLANE, {"thickness": 6}, "thinner"),
        (PLANE, {"repeat": 2}, "more draws"),
        (PLANE.replace(fermions={"kappa": 0.1, "flavours": 2}), {}, "local action"),
        (PLANE, {"distances": [6]}, "from 1 to 5"),
        (PLANE, {"times": [2, 3]}, "multiples of the thickness, 2"),
        (PLANE, {"measure": "polyakov_correlator", "times": [2]}, "no effect"),
        (SMALL.replace(lattice=box((160,) * 4), measure=()), {}, "two-link operators would take"),
    ],
)
def test_what_it_cannot_serve_is_refused(model, keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Multilevel(**keys).resolve(model)
