"""Self-learning HMC."""

import pytest
from field_support import with_fermions
from support import assert_agrees, bound_chain, references

import certmc as mc
from certmc.exact import gauge
from certmc.kernels.fields.fermions.learned import LearnedFermionHMC
from certmc.models.fields import paths
from certmc.models.fields.totals import totals


@references("schwinger")
@pytest.mark.parametrize(("follow", "evaluations"), [("loops", 1), ("mass", 2)])
def test_the_schwinger_model(parameters, values, follow, evaluations):
    model = with_fermions(parameters["shape"], beta=parameters["beta"], kappa=parameters["kappa"])
    ensemble = mc.sample(model, mc.SLMC(move="hmc", follow=follow), draws=5000, seed=1)
    assert_agrees(ensemble.estimate("plaquette"), values["plaquette"], 0.006)
    counted = ensemble.summary()["kernels"][0]
    assert counted["acceptance"] > 0.6
    assert counted["true_evaluations"] == evaluations * counted["proposals"]


def test_a_poor_surrogate_costs_time_and_not_the_answer():
    model = with_fermions((2, 2), beta=1.0, kappa=0.25)
    kernel = mc.SLMC(surrogate={"plaquette": -0.5, "winding": 0.3}, steps=4)
    ensemble = mc.sample(model, kernel, draws=10_000, seed=1)
    assert ensemble.summary()["kernels"][0]["acceptance"] < 0.6
    assert_agrees(ensemble.estimate("plaquette"), 0.6042904458800756, 0.006)


def test_heavy_fermions_teach_it_the_hopping_expansion():
    """Each flavour adds 8 kappa^4 to beta, and -/+ 2 (2 kappa)^L to a line of L sites."""
    model = with_fermions((4, 4), kappa=0.03)
    learned = mc.sample(model, mc.SLMC(), draws=1, warmup=100, seed=1).surrogate
    line = 2 * 2 * (2 * 0.03) ** 4
    assert learned["plaquette"] == pytest.approx(2 * 8 * 0.03**4, rel=0.05)
    assert learned["polyakov"] == pytest.approx(line, rel=0.05)
    assert learned["winding"] == pytest.approx(-line, rel=0.05)


def test_the_loops_are_those_that_their_names_say():
    model = mc.Gauge(mc.hypercubic((3, 4, 5)), group="su2", beta=1)
    state = bound_chain(model).state
    links, sites = model.configuration(state.read()), model.site_count

    def total(name):
        return totals(state, paths.Paths.of(model.theory, model.tiling, {name: -1.0})).routine()

    assert total("plaquette") == pytest.approx(
        gauge.plaquette_traces(links, model.wraps).real.sum()
    )
    assert total("polyakov") == pytest.approx(gauge.polyakov_lines(links).real.sum())
    counts = [len(paths.loops_of(name, model.tiling)) for name in paths.SHAPES]
    # At a site in three dimensions, times the links of each.
    assert counts == [3 * 4, 6 * 6, 3 * 8, 12 * 6, 4 * 6]
    state.assign(model.start("cold", 0, 0))
    assert total("chair") == pytest.approx(12 * sites)


class Undecided(LearnedFermionHMC):
    """Tests the surrogate's action in place of the true one."""

    def terms(self, model, chain, tally):
        return self.bound(model, chain, tally, False)


def test_leaving_out_the_true_action_fails_the_certificate():
    wrong = Undecided(surrogate={"plaquette": 0.05}, steps=4)
    gates = mc.certify(with_fermions((4, 4), kappa=0.25), wrong, seed=1).gates
    assert {gates[name].status for name in ("determinant", "local_change", "stationarity")} == {
        "fail"
    }


@pytest.mark.parametrize(
    ("model", "surrogate"),
    [
        (
            with_fermions((2, 2, 2, 4), "su2", kappa=0.1, flavours=1),
            dict.fromkeys(paths.SHAPES, 0.01),
        ),
        (with_fermions((5, 4), periodic=[False, True]), {"square": 0.1, "polyakov": -0.2}),
        (with_fermions((6, 6), flavours=3), {"mass": 0.2, "rectangle": 0.01}),
        (mc.Phi4(mc.square((4, 4)), m2=1, lam=1), None),
    ],
    ids=["su2", "open", "rational", "scalar"],
)
def test_other_models_pass(model, surrogate):
    certificate = mc.certify(model, mc.SLMC(surrogate=surrogate, steps=3), seed=1)
    assert certificate.passed, certificate


def test_resuming_changes_no_bit_and_no_count_and_a_surrogate_can_be_borrowed(tmp_path):
    model, options = with_fermions((4, 4)), {"chains": 2, "warmup": 20, "seed": 1}
    whole = mc.sample(model, mc.SLMC(), draws=30, **options)
    for draws in (11, 30):
        mc.sample(model, mc.SLMC(), draws=draws, out=tmp_path / "run", **options)
    resumed = mc.load(tmp_path / "run")
    assert resumed.content == whole.content
    assert resumed.summary()["kernels"] == whole.summary()["kernels"]
    borrowing = mc.sample(model, mc.SLMC(surrogate=tmp_path / "run"), draws=5, **options)
    assert borrowing.surrogate == whole.surrogate


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (with_fermions((4, 4)), {"move": "wolff"}, 'the move of slmc is "hmc"'),
        (with_fermions((4, 4)), {"surrogate": {"plaquete": 1}}, "Did you mean 'plaquette'"),
        (with_fermions((4, 4)), {"surrogate": {"chair": 1}}, "unknown coupling 'chair'"),
        (with_fermions((4, 4)), {"surrogate": {"mass": 0}}, "must be positive"),
        (with_fermions((4, 4)), {"surrogate": {"mass": 1}, "follow": "loops"}, "Remove follow"),
        (with_fermions((4, 4)), {"tolerance": 1e-9}, "tolerance is unused unless"),
        (with_fermions((64, 64)), {"follow": "loops"}, "order 4,096, and the limit is 2,048"),
        (mc.Ising(mc.square((4, 4)), beta=0.3), {"move": "hmc"}, "needs a continuous field"),
        (mc.Ising(mc.square((4, 4)), beta=0.3), {"length": 2}, "length is unused"),
    ],
)
def test_refusals(model, keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(model, mc.SLMC(**keys))
