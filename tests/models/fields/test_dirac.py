"""The compiled operator and its solver, against dense matrices."""

import numpy as np
import pytest
from field_support import with_fermions
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bound_chain, references

import certmc as mc
from certmc.exact import gauge, wilson_dirac
from certmc.models.fields.fermions import solver
from certmc.models.fields.fermions.dirac import Dirac


@references("schwinger")
def test_the_free_determinant(parameters, values):
    links = np.ones((*parameters["shape"], 2, 1, 1), complex)
    found = wilson_dirac.log_determinant(links, (True, True), parameters["kappa"])
    assert 2 * found == pytest.approx(values["free_field_log_det_sq"], abs=1e-12)


@pytest.mark.parametrize("dimension", [2, 4])
def test_the_gammas_anticommute(dimension):
    gammas = np.array(wilson_dirac.gammas(dimension))
    products = gammas[:, None] @ gammas
    expected = 2 * np.multiply.outer(np.eye(dimension + 1), np.eye(dimension))
    assert (products + products.swapaxes(0, 1) == expected).all()


@pytest.mark.parametrize(("shape", "colours"), [((4, 6), 1), ((3, 4), 3), ((2, 2, 2, 4), 2)])
def test_the_determinant_is_real_gauge_invariant_and_that_of_the_even_sites(shape, colours):
    rng, wraps = np.random.default_rng(1), [True] * len(shape)
    links = gauge.haar(rng, (*shape, len(shape)), colours)
    sign, size = np.linalg.slogdet(wilson_dirac.matrix(links, wraps, 0.12))
    assert sign == pytest.approx(1, abs=1e-12) and abs(size) > 1e-4
    turned = gauge.transformed(links, gauge.haar(rng, shape, colours))
    reduced = wilson_dirac.hermitian_matrix(turned, wraps, 0.12)[0]
    assert np.abs(reduced - gauge.dagger(reduced)).max() < 1e-14
    assert np.linalg.slogdet(reduced)[1] == pytest.approx(size, abs=1e-12)


class Problem:
    def __init__(self, model, shifts=(0.0, 0.01, 3.0), most_iterations=2000):
        state, self.model, self.shifts = bound_chain(model).state, model, np.array(shifts)
        self.links = model.configuration(state.read())
        self.dirac = dirac = Dirac(state, model.group, model.fermions.kappa)
        dirac.load()
        self.source, self.counts = dirac.vectors(1), np.zeros(4, np.int64)
        busy = self.source.reshape(-1, 8)[:, : dirac.cosets.lanes]
        busy[:] = np.random.default_rng(1).normal(size=busy.shape)
        self.solver = solver.Solver.of(dirac, len(shifts), most_iterations, self.counts)

    def run(self, tolerance, method=solver.solve):
        system = solver.System(self.solver, self.shifts, len(self.shifts), tolerance)
        return method(system)(self.source.ctypes.data)

    def largest_residual(self):
        source, found = self.dirac.spinors(self.source), []
        operator = self.links, self.model.wraps, self.model.fermions.kappa
        for shift, x in zip(
            self.shifts, map(self.dirac.spinors, self.solver.solutions), strict=True
        ):
            twice = wilson_dirac.hermitian(*operator, wilson_dirac.hermitian(*operator, x))
            found.append(np.linalg.norm(twice + shift * x - source) / np.linalg.norm(source))
        return max(found)


@st.composite
def models(draw):
    group, axes = draw(st.sampled_from([("u1", 2), ("su2", 2), ("su2", 4), ("su3", 4)]))
    sides = st.sampled_from([2, 4, 6, 3, 10, 22] if axes == 2 else [2, 2, 2, 4, 6, 3])
    shape = draw(st.lists(sides, min_size=axes, max_size=axes))
    periodic = draw(st.lists(st.sampled_from([True, True, False]), min_size=axes, max_size=axes))
    return with_fermions(shape, group, kappa=draw(st.floats(0.01, 0.55 / axes)), periodic=periodic)


@settings(max_examples=16)
@given(models())
def test_every_shift_is_solved_and_the_true_residual_is_reported(model):
    problem = Problem(model)
    reported = problem.run(1e-9)
    assert reported <= 1e-9
    assert problem.largest_residual() == pytest.approx(reported, rel=1e-3, abs=1e-14)


def test_a_wrong_solution_is_seen_and_put_right():
    problem = Problem(with_fermions((8, 8)))
    problem.run(1e-10, solver.iterate.bind)
    problem.solver.solutions[1, 0] += 1e-3  # which the recursive residual knows nothing of
    assert problem.largest_residual() > 1e-5
    assert problem.run(1e-10, solver.refine.bind) <= 1e-10
    assert problem.largest_residual() <= 1e-10


@pytest.mark.parametrize("fault", ["iterations", "nan"])
def test_a_solve_that_fails_says_so(fault):
    problem = Problem(with_fermions((8, 8)), most_iterations=5 if fault == "iterations" else 500)
    problem.source[0, 0] = np.nan if fault == "nan" else 1.0
    assert np.isnan(problem.run(1e-10))
    assert problem.counts[solver.FAILURES] == 1
    assert problem.counts[solver.ITERATIONS] <= 5


@pytest.mark.parametrize(
    ("shape", "kappa", "flavours", "message"),
    [
        ((4, 4), 0.26, 1, "sign of det D.*only up to kappa = 1 / \\(2 d\\) = 0.25"),
        ((2, 2, 2, 2), 0.13, 3, "sign of det D.*0.125"),
        ((4, 4, 4), 0.1, 2, "two or four axes"),
        ((4, 4), 0.2, 0, "no flavours are unused"),
        ((4, 4), 0.0, 2, "kappa"),
        ((4, 4), 0.2, 1.5, "flavours"),
    ],
)
def test_fermions_that_cannot_be_sampled_are_refused(shape, kappa, flavours, message):
    with pytest.raises(mc.InputError, match=message):
        with_fermions(shape, kappa=kappa, flavours=flavours)


@pytest.mark.parametrize(
    ("shape", "group"), [((6, 8), "u1"), ((4, 5), "u1"), ((2, 2, 2, 4), "su2")]
)
def test_the_pion_correlator_is_that_of_the_direct_inverse(shape, group):
    model = with_fermions(shape, group, kappa=0.5 / len(shape), measure="pion")
    state = bound_chain(model).state
    links, size = model.configuration(state.read()), len(shape) * model.colours
    columns = np.linalg.inv(wilson_dirac.matrix(links, model.wraps, 0.5 / len(shape)))[:, :size]
    direct = (np.abs(columns) ** 2).reshape(-1, shape[-1], size * size).sum(axis=(0, 2))
    measured = model.observables.split(state.measure())
    for time in range(shape[-1] // 2 + 1):
        assert measured[f"pion_{time}"] == pytest.approx((direct[time] + direct[-time]) / 2, 1e-10)


def test_a_valence_pion_at_strong_coupling_has_the_known_mass():
    """At beta = 0 and small kappa, a pion is two fermions that hop together along time."""
    model = with_fermions((4, 8), beta=0.0, kappa=0.01, flavours=0, measure="pion")
    ensemble = mc.sample(model, draws=500, seed=1)
    assert ensemble.summary()["kernels"][0]["kind"] == "heat_bath"
    assert ensemble.estimate("pion_mass_2").mean == pytest.approx(-2 * np.log(2 * 0.01), abs=0.005)
