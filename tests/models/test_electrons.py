import functools
import math

import numpy as np
import pytest
from electron_support import DIMER, falicov_kimball, staggered_m2
from hypothesis import assume, given
from hypothesis import strategies as st
from support import bound_chain, couplings, lattices, references

import certmc as mc
from certmc.exact.weights import measurements


@references("falicov_kimball")
def test_the_enumerated_falicov_kimball_model(parameters, values):
    exact = mc.Enumeration(falicov_kimball(parameters))
    squares = staggered_m2(exact.configurations)
    found = {name: exact[name] for name in ("n_f", "n_c", "energy_per_site")} | {
        "log_z": exact.log_z,
        "staggered_m2": exact.probabilities @ squares,
        "staggered_m4": exact.probabilities @ squares**2,
    }
    assert found == pytest.approx(values, abs=1e-9)


@references("double_exchange_dimer")
def test_the_dimer_by_quadrature_of_the_compiled_weight(parameters, values):
    model = mc.DoubleExchange(DIMER, **parameters)
    nodes, masses = np.polynomial.legendre.leggauss(80)
    halves, state, rows = (nodes + 1) / 2, bound_chain(model).state, []  # cos(theta / 2)
    cosines = 2 * halves**2 - 1
    for cosine in cosines:
        state.assign(np.array([0, 1, 0, 0, cosine, -math.sqrt(1 - cosine**2)]))
        rows.append(state.measure())
    measured = model.observables.split(np.array(rows))
    weights = masses * halves * np.exp(-2 * measured["free_energy"] / model.temperature)
    series = measured | {"s1_dot_s2": cosines, "s1_dot_s2_sq": cosines**2}
    found = {name: np.average(series[name], weights=weights) for name in values.keys() - {"log_z"}}
    assert found | {"log_z": math.log(weights.sum())} == pytest.approx(values, abs=1e-10)


@st.composite
def electron_models(draw):
    lattice = draw(lattices(40, 2))
    fields = {"temperature": draw(st.sampled_from([0.01, 0.2, 3.0])), "t": draw(couplings()) or 1}
    if lattice.double_bonds == "keep":
        fields["antiperiodic"] = [wraps and draw(st.booleans()) for wraps in lattice.wraps]
    first, second = draw(couplings()), 4 * draw(couplings())
    build = draw(
        st.sampled_from(
            [
                functools.partial(mc.FalicovKimball, u=second, mu_c=first),
                functools.partial(mc.DoubleExchange, hund=second, mu=first),
                functools.partial(mc.DoubleExchange, hund=math.inf, mu=first),
            ]
        )
    )
    try:
        return build(lattice, **fields)
    except mc.InputError:  # the lattice has no bonds
        assume(False)


@given(electron_models(), st.sampled_from(["hot", "cold"]))
def test_the_compiled_weight_is_lapacks_on_any_lattice(model, how):
    values, state = model.start(how, 0, 5), bound_chain(model.bare).state
    state.assign(values)
    assert state.measure() == pytest.approx(measurements(model, values[None])[0], abs=1e-11)


@pytest.mark.parametrize("flags", [(False, False), (True, False), (True, True)])
def test_aligned_spins_give_the_free_band(flags):
    lattice, spins = mc.square((5, 4)), np.tile([0.6, 0, -0.8], (20, 1))
    model = mc.DoubleExchange(lattice, beta=3, hund=math.inf, mu=0.3, antiperiodic=flags)
    x, y = (
        np.cos(2 * np.pi * (np.arange(length) + flag / 2) / length)
        for length, flag in zip((5, 4), flags, strict=True)
    )
    free = -np.logaddexp(0, 3 * (2 * np.add.outer(x, y) + 0.3)).sum() / 3
    assert mc.energy(model, spins) == pytest.approx(free, rel=1e-13)


def test_a_large_hund_tends_to_its_coarse_model_berry_phase_and_all():
    for hund, mu in ((2e5, -1e5 + 0.4), (-2e5, 1e5 + 0.4)):
        model = mc.DoubleExchange(mc.triangular((3, 3)), temperature=0.5, hund=hund, mu=mu)
        old, new = (model.start("hot", 0, key) for key in (1, 2))
        changes = mc.energy_changes(model, model.coarse, old, new)
        assert abs(changes.true) > 0.05
        assert changes.true == pytest.approx(changes.surrogate, abs=2e-4)


def test_the_specific_heat_is_the_second_derivative_of_log_z():
    def at(beta):
        return mc.Enumeration(mc.FalicovKimball(mc.chain(6), beta=beta, u=3, mu_c=0.7, mu_f=1.1))

    curvature = (at(2.001).log_z - 2 * at(2).log_z + at(1.999).log_z) / 0.001**2
    assert at(2)["specific_heat"] == pytest.approx(2**2 * curvature / 6, rel=1e-5)


@pytest.mark.parametrize("hund", [math.inf, None, "INF", "infinite"])
def test_infinite_hund_has_one_record(hund):
    assert mc.DoubleExchange(DIMER, beta=1, hund=hund, mu=0).record()["hund"] == "infinite"


def test_the_checkerboard_is_measured_where_there_is_one():
    def names(lattice, **fields):
        return mc.FalicovKimball(lattice, beta=1, u=1, **fields).observables.names

    assert names(mc.honeycomb((2, 2))) == names(mc.honeycomb((2, 2)), measure=["staggered"])
    assert "staggered_m2" in names(mc.honeycomb((2, 2)))
    assert "staggered_m2" not in names(mc.triangular((3, 3)))


@pytest.mark.parametrize(
    ("lattice", "fields", "message"),
    [
        (mc.chain(2_000_000_000), {}, "4,096 orbitals"),
        (mc.cubic((14, 14, 14)), {}, "4,096 orbitals"),
        (mc.square((2, 4)), {}, "t: .*double_bonds"),
        (DIMER, {"beta": 0}, "rounding swamps"),
        (DIMER, {"hund": 1e9}, "rounding swamps"),
        (DIMER, {"hund": -math.inf}, "hund"),
        (DIMER, {"antiperiodic": [True]}, "periodic one"),
        (mc.square((4, 4)), {"antiperiodic": [True]}, "each axis"),
    ],
)
def test_refusals(lattice, fields, message):
    with pytest.raises(mc.InputError, match=message):
        mc.DoubleExchange(lattice, **{"beta": 1, "hund": 4, "mu": 0} | fields)


def test_matrices_that_cannot_fit_are_refused_before_any_is_made():
    model = mc.DoubleExchange(mc.cubic((12, 12, 12)), beta=1, hund=4, mu=0)
    with pytest.raises(mc.InputError, match="fewer chains"):
        mc.sample(model, chains=4096)
