"""Potts, clock and Blume-Capel models against independent results."""

import numpy as np
import pytest
from hypothesis import given
from multistate_support import multistate_models
from support import assert_agrees, bound_chain

import certmc as mc
from certmc.exact.weights import measurements

TORUS = mc.square((3, 3))
CRITICAL = mc.Potts(TORUS, q=3, temperature=0.994972861071817)
# By a separate enumeration, cross-checked against the Fortuin-Kasteleyn expansion.
LOG_Z = 19.688939731846784
REFERENCE = {
    "energy_per_site": -1.7421222146532296,
    "specific_heat": 1.1620003426197258,
    "m_max": 0.8711112404061099,
    "m2": 0.8110566548644147,
}
KERNELS = [
    *(
        kind(order=order, repeat=3)
        for kind in (mc.Metropolis, mc.HeatBath)
        for order in ("fixed", "palindromic", "random")
    ),
    mc.Wolff(repeat=3),
    mc.SwendsenWang(repeat=3),
    mc.SLMC(repeat=3),
    mc.SLMC(move="wolff", repeat=3),
    [mc.Kawasaki(), mc.HeatBath(repeat=3)],
    None,
]
MODELS = [
    mc.Potts(mc.square((12, 11)), q=5, temperature=0.9, field=0.1),
    mc.Clock(mc.square((12, 11)), q=6, temperature=1.2, j2=0.1),
    mc.BlumeCapel(mc.square((12, 11)), temperature=1.4, crystal_field=1.0),
]


def test_enumeration_gives_the_reference():
    exact = mc.Enumeration(CRITICAL)
    assert exact.log_z == pytest.approx(LOG_Z, abs=1e-10)
    assert {name: exact[name] for name in REFERENCE} == pytest.approx(REFERENCE, abs=1e-10)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_each_kernel_gives_the_reference(kernel):
    ensemble = mc.sample(CRITICAL, kernel, draws=40_000, save_every=0, seed=1)
    for name, value in REFERENCE.items():
        assert_agrees(ensemble.estimate(name), value, 0.01 * abs(value))


def test_two_and_four_values_are_ising_spins():
    shape = {"lattice": mc.square((2, 3), double_bonds="keep"), "temperature": 1.7}
    ising = mc.Enumeration(mc.Ising(**shape, j1=0.5, j2=-0.2, field=0.15))
    two_colours = mc.Enumeration(mc.Potts(**shape, q=2, j1=1.0, j2=-0.4, field=0.3))
    two_directions = mc.Enumeration(mc.Clock(**shape, q=2, j1=0.5, j2=-0.2, field=0.15))
    for exact in (two_colours, two_directions):
        assert exact.probabilities == pytest.approx(ising.probabilities, rel=1e-12)
        for name in ("specific_heat", "m", "abs_m", "m2", "binder", "susceptibility"):
            assert exact[name] == pytest.approx(ising[name], rel=1e-12)
        for kernel in (mc.HeatBath(), mc.Metropolis(), mc.Kawasaki()):
            matrices = (mc.transition_matrix(each.model, kernel) for each in (exact, ising))
            assert next(matrices) == pytest.approx(next(matrices), abs=1e-14)
    # Four directions are two independent Ising models, each with half the coupling.
    four = mc.Enumeration(mc.Clock(**shape, q=4, j1=1.0, j2=-0.4, field=0.3))
    assert four.log_z == pytest.approx(2 * ising.log_z, rel=1e-12)
    assert four["m2"] == pytest.approx(ising["m2"], rel=1e-12)


@pytest.mark.parametrize("kernel", [mc.HeatBath(repeat=8), None], ids=str)
@pytest.mark.parametrize(("kind", "q", "factor"), [(mc.Potts, 2, 2), (mc.Clock, 4, 2)])
def test_a_large_lattice_gives_the_ising_solution(kind, q, factor, kernel):
    lattice, beta = mc.square((16, 16)), 0.42
    exact = mc.kaufman((16, 16), beta)["energy_per_site"]
    ensemble = mc.sample(kind(lattice, q=q, beta=factor * beta), kernel, draws=6000, seed=1)
    energy = exact / 2 - 1 if kind is mc.Potts else exact
    assert_agrees(ensemble.estimate("energy_per_site"), energy, 0.003)


def test_blume_capel_is_the_same_energy_written_in_python():
    def energy(spins):
        bonds = sum((spins * np.roll(spins, 1, axis)).sum() for axis in range(2))
        return -0.8 * bonds + 1.1 * (spins**2).sum() - 0.2 * spins.sum()

    model = mc.BlumeCapel(TORUS, temperature=1.3, j1=0.8, crystal_field=1.1, field=0.2)
    own = mc.Enumeration(mc.Model(TORUS, values=(-1, 0, 1), energy=energy, temperature=1.3))
    assert mc.Enumeration(model).probabilities == pytest.approx(own.probabilities, rel=1e-12)
    ensemble = mc.sample(model, draws=50_000, seed=1)
    exact = {name: own[name] for name in ("energy_per_site", "m", "binder", "specific_heat")}
    for name, value in (exact | {"density": own.mean(lambda each: (each**2).mean())}).items():
        assert_agrees(ensemble.estimate(name), value, 0.004)
    stored = next(iter(ensemble.configurations()))
    assert mc.energy(model, stored) == pytest.approx(energy(stored))


def test_ten_colours_on_a_long_open_chain():
    """Its bonds are independent, so the energy is known."""
    model = mc.Potts(mc.chain(3001, periodic=False), q=10, beta=2.0)
    exact = -np.exp(2) / (np.exp(2) + 9) * 3000 / 3001
    for kernel in (mc.HeatBath(repeat=2), mc.Metropolis(repeat=4)):
        found = mc.sample(model, kernel, draws=800, seed=1).estimate("energy_per_site")
        assert_agrees(found, exact, 5e-4)


@given(multistate_models(lambda _: (1500, 1), counts=(2, 3, 7, 128)))
def test_a_state_measures_and_embeds_what_the_definitions_say(model):
    state = bound_chain(model).state
    measured = model.observables.split(state.measure())
    assert state.measure() == pytest.approx(measurements(model, state.read()[None])[0], abs=1e-12)
    vectors = np.empty((model.embedding_size, model.site_count))
    state.embed(vectors.ctypes.data)
    mean = vectors.mean(axis=1)
    assert mean @ mean == pytest.approx(model.observables.series("m2", measured), abs=1e-12)
    assert mean[0] == pytest.approx(measured["m"], abs=1e-12)


@pytest.mark.parametrize("model", MODELS, ids=lambda each: each.kind)
def test_exchanging_buffers_exchanges_states(model):
    first, second = (bound_chain(model).state for _ in range(2))
    second.assign(model.start("cold", 0, 0))
    before = first.measure().tolist(), second.measure().tolist()
    for mine, theirs in zip(first.buffers, second.buffers, strict=True):
        mine[:], theirs[:] = theirs.copy(), mine.copy()
    assert (second.measure().tolist(), first.measure().tolist()) == before
    assert before[0] != before[1]


@pytest.mark.parametrize("model", MODELS, ids=lambda each: each.kind)
def test_a_stored_run_resumes_loads_and_seeds_another(model, tmp_path):
    whole = mc.sample(model, draws=200, seed=1, threads=2)
    mc.sample(model, draws=70, seed=1, out=tmp_path / "run")
    mc.sample(model, draws=200, seed=1, out=tmp_path / "run")
    loaded = mc.load(tmp_path / "run")
    assert (loaded.content, loaded.model.record()) == (whole.content, model.record())
    assert "majority" not in loaded.summary()["observables"]
    last = list(loaded.configurations())[-1]
    assert mc.energy(model, last) / 132 == pytest.approx(loaded.history("energy_per_site")[-1, -1])
    assert mc.sample(model, draws=10, seed=2, start=tmp_path / "run").draws == 10


def test_separated_starts_expose_a_first_order_transition():
    lattice = mc.square((32, 32))
    potts = mc.Potts(lattice, q=20, beta=np.log(1 + np.sqrt(20)))
    blume_capel = mc.BlumeCapel(lattice, temperature=0.3, crystal_field=1.999)
    for model, name in ((potts, "m2"), (blume_capel, "density")):
        ensemble = mc.sample(model, mc.Metropolis(), chains=2, warmup=50, draws=200, seed=1)
        assert np.ptp(ensemble.history(name).mean(axis=1)) > 0.7
        assert not ensemble.estimate("energy_per_site").reliable
    starts = [MODELS[1].start("separated", chain, chain) for chain in range(4)]
    assert [np.unique(each).tolist() for each in starts[::2]] == [[0], [3]]


def test_a_run_file_with_further_observables():
    tables = {
        "lattice": {"kind": "square", "shape": [8, 8]},
        "model": {"kind": "potts", "q": 3, "beta": 0, "measure": ["staggered"]},
        "run": {"seed": 1, "draws": 3000},
    }
    ensemble = mc.run(tables)
    for name in ("m2", "staggered_m2"):
        assert_agrees(ensemble.estimate(name), 1 / 64, 3e-4)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: mc.Potts(TORUS, beta=1), "q is missing"),
        (lambda: mc.Potts(TORUS, beta=1, q=1), "greater than or equal to 2"),
        (lambda: mc.Clock(TORUS, beta=1, q=129), "less than or equal to 128"),
        (lambda: mc.Potts(TORUS, beta=1, q=2.5), "q: "),
        (lambda: mc.BlumeCapel(TORUS, beta=1, crystal=1), "crystal_field"),
        (lambda: mc.BlumeCapel(TORUS, beta=1, crystal_field=-1e20), "rounding would erase"),
        (lambda: mc.energy(CRITICAL, [3] * 9), r"values \(0, 1, 2\)"),
        (lambda: mc.sample(CRITICAL, mc.Metropolis(step=0.1)), "step is unused"),
        (lambda: mc.sample(CRITICAL, mc.SLMC(move="cumulative")), "swendsen_wang"),
    ],
)
def test_bad_input_is_explained(attempt, message):
    with pytest.raises(mc.InputError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("model", "ladder"),
    [
        (CRITICAL, {"range": [CRITICAL.temperature, 2.0], "replicas": 3}),
        (
            mc.BlumeCapel(TORUS, temperature=0.8, crystal_field=1.9),
            {"parameter": "crystal_field", "values": [1.6, 1.9, 2.2]},
        ),
    ],
)
def test_tempering_gives_every_rung_its_own_averages(model, ladder):
    ensemble = mc.sample(model, mc.HeatBath(), tempering=ladder, draws=30_000, seed=1)
    for replica in ensemble.replicas():
        assert_agrees(replica.estimate("m2"), mc.Enumeration(replica.model)["m2"], 0.01)


def test_chains_that_keep_to_one_colour_give_no_error_bar_for_m():
    model = mc.Potts(mc.square((16, 16)), q=3, temperature=0.8)
    stuck = mc.sample(model, mc.HeatBath(), start="cold", draws=2000, seed=1)
    assert "symmetry" in stuck.estimate("m").reason
    assert_agrees(mc.sample(model, draws=2000, seed=1).estimate("m"), 0.0, 0.02)
