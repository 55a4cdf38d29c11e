import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_agrees, bound_chain, couplings, lattices

import certmc as mc
from certmc.exact.vectors import open_chain
from certmc.exact.weights import measurements

SQUARE = mc.square((4, 6))


@st.composite
def vector_models(draw):
    """Each coupling that the drawn lattice has terms for, with a random value."""
    components = draw(st.sampled_from([2, 3, 9]))
    model = mc.Vector(draw(lattices(1500)), beta=0.8, components=components, j1=0.0)
    names = ("j1", "j2", "j3", "field", "single_ion", "anisotropy")
    options = [{name: draw(couplings()) or float(name == "j1")} for name in names]
    for option in options + [{"disorder": {"distribution": "gaussian"}}] * draw(st.booleans()):
        try:
            model = model.replace(**option)
        except mc.InputError:
            continue
    return model


@settings(max_examples=30)
@given(vector_models())
def test_on_any_lattice_the_fast_path_is_the_plain_one_and_measures_right(model):
    build = mc.Schedule((mc.Metropolis(step=1.0), mc.HeatBath())).resolve(model).builder(model)
    fast, plain = bound_chain(model), bound_chain(model, reference=True)
    old = fast.state.read().copy()
    bound = build(fast)
    bound.move.routine(), build(plain).move.routine()
    new = fast.state.read()
    assert new.tobytes() == plain.state.read().tobytes()
    assert fast.state.measure() == pytest.approx(measurements(model, new[None])[0], abs=1e-13)
    change = -0.8 * (mc.energy(model, new) - mc.energy(model, old))
    assert bound.components[0].perceive(old, new) == pytest.approx(change, abs=1e-10)


def test_the_energy_has_the_documented_signs():
    terms = {"j1": 2.0, "anisotropy": 0.5, "field": 0.3, "single_ion": 0.7}
    model = mc.Vector(mc.chain(2, periodic=False), beta=1, components=2, **terms)
    expected = -2 * (0.6 * 0.8 - 0.5 * 0.8 * 0.6) - 0.3 * (0.8 - 0.6) - 0.7 * (0.64 + 0.36)
    assert mc.energy(model, [[0.6, 0.8], [0.8, -0.6]]) == pytest.approx(expected, abs=1e-15)


def test_configurations_and_the_embedding_keep_their_axes():
    model = mc.Vector(mc.kagome((4, 5)), beta=1, components=3)
    state = bound_chain(model).state
    spins, embedded = model.configuration(state.read()), np.empty((3, model.site_count))
    assert spins.shape == (4, 5, 3, 3)
    assert model.values_of(spins).tobytes() == state.values.tobytes()
    state.embed(embedded.ctypes.data)
    assert (spins.reshape(-1, 3) == embedded.T).all()
    lengths = np.linalg.norm(model.values_of(spins.astype(np.float32)).reshape(-1, 3), axis=1)
    assert np.abs(lengths - 1).max() < 2e-14


def test_separated_starts_are_aligned_both_ways_and_random():
    model = mc.Vector(mc.square((30, 30)), beta=1, components=3, field=-0.1)
    means = [model.start("separated", chain, chain).reshape(-1, 3).mean(0) for chain in range(4)]
    assert [each.tolist() for each in means[:2]] == [[0, 0, -1], [0, 0, 1]]
    assert np.abs(means[2:]).max() < 0.1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "components is missing"),
        ({"components": 1}, "components: must be greater than or equal to 2"),
        ({"components": 3, "j1": 0, "anisotropy": 2}, "anisotropy multiplies the exchange"),
        ({"components": 3, "j1": 1e12}, "Raise the temperature"),
        ({"components": 3, "plaquette": 1}, "unknown key 'plaquette'"),
    ],
)
def test_a_bad_model_is_refused(fields, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Vector(SQUARE, beta=1, **fields)


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        (np.full((2, 4, 6), 0.5**0.5), r"\(4, 6, 2\), not \(2, 4, 6\)"),
        (np.ones((4, 6, 2)), "site 0 has length 1.41421"),
        (np.full((4, 6, 2), np.nan), "site 0 has length nan"),
        ("up", "an array of unit vectors"),
    ],
)
def test_a_bad_configuration_is_refused(configuration, message):
    with pytest.raises(mc.InputError, match=message):
        mc.energy(mc.Vector(SQUARE, beta=1, components=2), configuration)


def test_a_run_resumes_and_reloads_bit_for_bit(tmp_path):
    model = mc.Vector(SQUARE, beta=1, components=3, single_ion=0.2)
    options = {"seed": 5, "chains": 2, "warmup": 20, "save_every": 10}
    whole = mc.sample(model, draws=60, **options)
    mc.sample(model, draws=25, out=tmp_path / "run", **options)
    mc.sample(model, draws=60, out=tmp_path / "run", **options)
    loaded = mc.load(tmp_path / "run")
    assert (loaded.content, loaded.identity) == (whole.content, whole.identity)
    assert loaded.schedule.record() == whole.schedule.record()
    last = loaded.configurations()[1, -1]
    assert mc.energy(model, last) / 24 == pytest.approx(loaded.history("energy_per_site")[1, -1])


def test_the_staggered_order_of_an_antiferromagnet_is_that_of_its_ferromagnet():
    model = mc.Vector(SQUARE, beta=0.8, components=2)
    uniform = mc.sample(model, mc.Wolff(repeat=4), draws=10_000, seed=1).estimate("m2")
    other = model.replace(j1=-1.0, measure=["staggered"])
    staggered = mc.sample(other, mc.HeatBath(), draws=30_000, seed=2).estimate("staggered_m2")
    assert uniform.error < 0.002
    assert staggered.error < 0.002
    assert abs(uniform.mean - staggered.mean) < 4 * np.hypot(uniform.error, staggered.error)


def test_tempering_gives_every_rung_its_own_chain():
    tempering = {"parameter": "beta", "values": [1.0, 1.5, 2.0]}
    ensemble = mc.run(
        {
            "lattice": {"kind": "chain", "shape": [8], "periodic": False},
            "model": {"kind": "vector", "components": 2, "beta": 2.0},
            "kernel": [{"kind": "metropolis"}],
            "tempering": tempering,
            "run": {"draws": 15_000, "seed": 1},
        }
    )
    for rung, beta in zip(ensemble.replicas(), tempering["values"], strict=True):
        exact = open_chain(2, 8, beta)["energy_per_site"]
        assert_agrees(rung.estimate("energy_per_site"), exact, 0.002)
