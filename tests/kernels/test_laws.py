"""One suite of laws, for every kernel and schedule."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import RING, bound_chain, couplings, ising_models

import certmc as mc
from certmc.certification import markov
from certmc.certification.matrices import Enumerator
from certmc.kernels.bonds import row_bonds, site_bonds
from certmc.kernels.forest import earliest_sites
from certmc.rng.tape import Fault

ORDERS = ("fixed", "palindromic", "random")
# Each takes a surrogate coupling, which need have nothing to do with the model.
KERNELS = {
    **{
        f"metropolis {order}": lambda _, order=order: mc.Metropolis(order=order) for order in ORDERS
    },
    **{f"heat_bath {order}": lambda _, order=order: mc.HeatBath(order=order) for order in ORDERS},
    "wolff": lambda _: mc.Wolff(repeat=2),
    "swendsen_wang": lambda _: mc.SwendsenWang(),
    "slmc wolff": lambda j1: mc.SLMC(move="wolff", surrogate={"j1": j1}),
    "slmc restricted": lambda j1: mc.SLMC(move="restricted_wolff", radius=1, surrogate={"j1": j1}),
    "slmc swendsen_wang": lambda j1: mc.SLMC(move="swendsen_wang", surrogate={"j1": j1}),
    "slmc cumulative": lambda j1: mc.SLMC(steps=3, surrogate={"j1": j1, "field": 0.2}),
    "slmc cumulative, long": lambda j1: mc.SLMC(move="cumulative", steps=40, surrogate={"j1": j1}),
}
NEED_BONDS = ("wolff", "swendsen_wang")
TEMPERATURES = st.sampled_from([0.1, 0.25]) | st.floats(0.1, 6.0)


def assert_lawful(model, schedule):
    schedule = mc.Schedule.of(schedule).resolve(model)
    matrix, law = mc.transition_matrix(model, schedule), mc.Enumeration(model).probabilities
    assert matrix.min() >= 0
    assert np.abs(matrix.sum(axis=1) - 1).max() < 1e-12
    assert markov.stationarity_residuals(matrix, law).max() < 1e-12
    assert not markov.communicating_classes(matrix).any()
    assert markov.period(matrix) == 1
    if len(schedule.kernels) == 1 and schedule.kernels[0].contract(model).reversible:
        assert markov.balance_residuals(matrix, law).max() < 1e-12


@pytest.mark.parametrize("name", KERNELS)
@given(data=st.data())
def test_each_kernel(name, data):
    models = ising_models(6, 3, bonds_only=name in NEED_BONDS, temperatures=TEMPERATURES)
    assert_lawful(data.draw(models), KERNELS[name](data.draw(couplings())))


@pytest.mark.parametrize("name", [each for each in KERNELS if each.startswith("slmc")])
def test_a_surrogate_that_leaves_no_residual(name):
    assert_lawful(mc.Ising(mc.chain(5), beta=0.6, j1=-0.8), KERNELS[name](-0.8))


@given(
    ising_models(6, 3, bonds_only=True, temperatures=TEMPERATURES),
    st.lists(st.sampled_from(list(KERNELS)), min_size=2, max_size=3),
    st.sampled_from(["ordered", "random"]),
    couplings(),
)
def test_each_schedule(model, names, order, j1):
    assert_lawful(model, mc.Schedule([KERNELS[name](j1) for name in names], order))


@pytest.mark.parametrize("name", [each for each in KERNELS if each.startswith("slmc")])
@pytest.mark.parametrize("values", [(0, 1), (-1, 0, 1), (0.5, 2.0, 2.25)])
def test_a_python_energy(name, values):
    def energy(spins):
        return 0.4 * spins[0] * spins[1] ** 2 - 0.7 * spins[1] * spins[2] + 0.2 * spins.prod()

    model, kernel = (
        mc.Model(mc.chain(3), values=values, energy=energy, beta=0.8),
        KERNELS[name](0.4),
    )
    if len(values) > 2 and "cumulative" not in name:
        with pytest.raises(mc.InputError, match="cumulative"):
            mc.transition_matrix(model, kernel)
        kernel = mc.Metropolis()
    assert_lawful(model, kernel)


@pytest.mark.parametrize("name", ["metropolis fixed", "wolff", "slmc swendsen_wang"])
def test_a_whole_torus_with_odd_sides(name):
    assert_lawful(mc.Ising(mc.square((3, 3)), beta=0.4, field=0.1), KERNELS[name](0.8))


@pytest.mark.parametrize("order", ["ordered", "random"])
def test_the_compiled_schedule_is_the_product_of_its_parts(order):
    model = mc.Ising(mc.chain(3), beta=0.4, field=0.2)
    schedule = mc.Schedule([mc.HeatBath(), mc.Wolff(repeat=2)], order).resolve(model)
    enumerator = Enumerator(model, 10**8)
    played = enumerator.played(schedule.builder(model)(enumerator.chain).move.routine)
    assert enumerator.fault == Fault.NONE
    assert played == pytest.approx(mc.transition_matrix(model, schedule), abs=1e-14)


@pytest.mark.parametrize("name", KERNELS)
def test_a_stream_samples_the_matrix_that_the_tape_finds(name):
    model = mc.Ising(RING, beta=0.35, j2=-0.4, field=0.2)
    kernel = KERNELS[name](0.7)
    ensemble = mc.sample(model, kernel, chains=1, draws=400_000, warmup=0, save_every=1, seed=1)
    states = (np.array(list(ensemble.configurations())) < 0) @ (1 << np.arange(4))
    tallies = np.bincount(16 * states[:-1] + states[1:], minlength=256).reshape(16, 16)
    expected = mc.transition_matrix(model, kernel) * tallies.sum(axis=1, keepdims=True)
    assert tallies.sum(axis=1).min() > 2000
    assert not tallies[expected == 0].any()
    assert (np.abs(tallies - expected) <= 4.5 * np.sqrt(expected) + 3).all()


@settings(max_examples=120)
@given(
    ising_models(40_000, 300),
    st.sampled_from([mc.Metropolis, mc.HeatBath]),
    st.sampled_from(ORDERS[:2]),
)
def test_fast_sweeps_give_the_spins_of_the_enumerated_one(model, local, order):
    build = local(order=order).builder(model)
    fast, reference = bound_chain(model, threads=2), bound_chain(model, reference=True)
    moves = [build(fast), build(reference)]
    with fast.team.assembled():
        for _ in range(3):
            for move in moves:
                move.routine()
    assert (fast.state.read() == reference.state.read()).all()
    assert (moves[0].counts == moves[1].counts).all()


@given(ising_models(60_000, 25_000, bonds_only=True), st.integers(2, 4))
def test_clusters_do_not_depend_on_the_strips(model, threads):
    build = mc.SwendsenWang().builder(model)
    chains = bound_chain(model, threads), bound_chain(model, reference=True)
    moves = list(map(build, chains))
    with chains[0].team.assembled():
        for move in 3 * moves:
            move.routine()
    assert (chains[0].state.read() == chains[1].state.read()).all()
    assert (moves[0].counts == moves[1].counts).all()


@pytest.mark.parametrize("kernel", [mc.Wolff(repeat=20), mc.SwendsenWang(), mc.Metropolis()])
def test_a_hub_with_thousands_of_bonds(kernel):
    """On a star, the bonds are independent, so the energy is known."""
    model = mc.Ising(mc.graph([(1500, leaf) for leaf in range(3001) if leaf != 1500]), beta=0.3)
    found = mc.sample(model, kernel, draws=1500, seed=1).estimate("energy_per_site")
    assert found.error < 1e-3
    assert abs(found.mean + np.tanh(0.3) * 3000 / 3001) < 4 * found.error


def test_the_seam_of_a_lattice_past_two_to_the_thirty_sites_is_known():
    model = mc.Ising(mc.square((32770, 32770)), beta=0.4)
    bonds = row_bonds(site_bonds(model, model.interactions))
    assert earliest_sites(bonds)[[0, 1, 2, -1]].tolist() == [0, 0, 32770, 0]
