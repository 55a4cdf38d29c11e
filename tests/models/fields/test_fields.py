import numpy as np
import pytest
import scipy.linalg
from field_support import GROUPS, boxes, gauge_models, scalar_models
from hypothesis import given
from hypothesis import strategies as st
from support import bound_chain

import certmc as mc
from certmc.certification.fields.dynamics import Bench
from certmc.certification.fields.references import reference_of
from certmc.exact import gauge
from certmc.lattices.tiling import Tiling
from certmc.models.fields import motion


@given(boxes(5000))
def test_tiles_hold_each_site_once_and_neighbours_never_share_a_colour(lattice):
    tiling = Tiling(lattice.shape, lattice.wraps)
    assert sorted(tiling.sites[tiling.sites >= 0]) == list(range(lattice.site_count))
    assert (tiling.sites.ravel()[tiling.places].ravel() == np.arange(lattice.site_count)).all()
    colours = tiling.colours[tiling.places // 8]
    for axis, wraps in enumerate(lattice.wraps):
        line = np.moveaxis(colours, axis, 0)
        assert np.diff(line, axis=0).all() and (not wraps or (line[0] != line[-1]).all())


@pytest.mark.parametrize("shape", [(6,) * 4, (12,) * 4, (16, 16, 16, 8), (10, 14, 6), (64, 64)])
def test_even_sides_leave_no_lane_idle(shape):
    assert (Tiling(shape, (True,) * len(shape)).sites >= 0).all()


@given(gauge_models() | scalar_models())
def test_measurements_equal_plain_numpy(model):
    state = bound_chain(model).state
    fresh = reference_of(model).measurements(state.read())
    assert state.measure() == pytest.approx([fresh[each] for each in model.observables.measured])


@given(gauge_models())
def test_the_force_is_the_projection_of_the_staples(model):
    bench, values = Bench(model, 1), model.start("hot", 0, 5)
    bench.place(values)
    motion.kick(bench.state, model.theory, bench.state.field, bench.state.momenta)(1.0)
    links, basis = model.configuration(values), gauge.generators(model.colours)
    staples = [gauge.staples(links, model.wraps, mu) for mu in range(model.dimension)]
    products = links @ np.stack(staples, axis=-3)
    expected = -model.beta / model.colours * np.einsum("aij,...ji->...a", basis, products).imag
    assert bench.read()[1] == pytest.approx(expected.ravel(), abs=1e-12)


@given(st.sampled_from(list(GROUPS.values())), st.floats(-6, 3), st.integers(0, 99))
def test_a_drift_is_the_matrix_exponential(group, power, seed):
    model = mc.Gauge(mc.square((3, 5)), group=group, beta=1)
    bench, values, step = Bench(model, 1), model.start("hot", 0, seed), 10**power
    momenta = np.random.default_rng(seed).normal(size=(3, 5, 2, model.site_shape[2]))
    bench.place(values, momenta.ravel())
    motion.drift(bench.state, model.theory, bench.state.field, bench.state.momenta)(step)
    turns = scipy.linalg.expm(1j * step * np.tensordot(momenta, gauge.generators(model.colours), 1))
    error = model.configuration(bench.read()[0]) - turns @ model.configuration(values)
    assert np.abs(error).max() < 1e-14 * max(1, 4 * step)


@pytest.mark.parametrize("colours", GROUPS)
def test_a_hot_start_has_haars_moments(colours):
    model = mc.Gauge(mc.square((100, 100)), group=GROUPS[colours], beta=1)
    traces = colours * gauge.trace(model.configuration(model.start("hot", 0, 1)))
    expected = {1: (0, 1, 0), 2: (0, 1, 0), 3: (0, 1, 1)}[colours]
    moments = traces.mean(), (abs(traces) ** 2).mean(), (traces**3).mean()
    assert moments == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("group", GROUPS.values())
def test_given_links_are_kept_mended_or_refused(group):
    model = mc.Gauge(mc.square((3, 4)), group=group, beta=1)
    values = model.start("hot", 0, 1)
    links = model.configuration(values.copy())
    assert (model.values_of(links) == values).all()
    mended = model.configuration(model.values_of(links.astype(np.complex64)))
    assert np.abs(mended - links).max() < 1e-6
    assert np.abs(mended @ gauge.dagger(mended) - np.eye(model.colours)).max() < 1e-14
    for factor in (0, 1.01, np.nan, *[1j] * (group != "u1")):
        spoilt = links.copy()
        spoilt[1, 1, 0] *= factor
        with pytest.raises(mc.InputError, match=r"link 10 is .* away from the group"):
            model.values_of(spoilt)


def test_a_side_of_two_has_one_link_or_two():
    phi, actions = np.array([1.0, 3.0]), []
    for lattice in (mc.chain(2, double_bonds=each) for each in ("merge", "keep")):
        state = bound_chain(mc.Phi4(lattice, m2=1)).state
        state.assign(phi)
        actions.append(state.measure()[0])
    assert actions == [7, 9]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.Phi4(mc.chain(2), m2=1), "double_bonds"),
        (lambda: mc.Phi4(mc.chain(8), m2=-1), "cannot be normalised"),
        (lambda: mc.Phi4(mc.chain(8), m2=0), "cannot be normalised"),
        (lambda: mc.Phi4(mc.chain(8), m2=1, lam=-1), "greater than or equal to 0"),
        (lambda: mc.Phi4(mc.chain(8), m2=-1, lam=1e-9), "Raise m2 or lam"),
        (lambda: mc.Phi4(mc.triangular((4, 4)), m2=1), "hypercubic"),
        (lambda: mc.Phi4(mc.hypercubic((4,) * 5), m2=1), "up to 4 axes"),
        (lambda: mc.Gauge(mc.square((4, 1)), group="u1", beta=1), "two sites or more"),
        (lambda: mc.Gauge(mc.square((4, 4)), group="su4", beta=1), "'u1', 'su2' or 'su3'"),
        (lambda: mc.Gauge(mc.square((4, 4)), group="u1", temperature=1), "unknown key"),
        (lambda: mc.sample(mc.Gauge(mc.hypercubic((200,) * 4), group="su3", beta=6)), "GiB"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(mc.InputError, match=message):
        build()


def test_groups_may_be_written_as_in_print():
    assert mc.Gauge(mc.square((4, 4)), group="SU(3)", beta=1).group == "su3"
