import numpy as np
import pytest
from field_support import PAIR, leaning
from support import assert_agrees

import certmc as mc
from certmc.exact.phi4 import two_site_mean

SCALAR = mc.Phi4(mc.square((126, 131)), m2=-4, lam=27)
RUNS = {
    "scalar": (SCALAR, [mc.HeatBath(), mc.Overrelax(), mc.SwendsenWang(), mc.HMC(), mc.Wolff()]),
    "proposal": (SCALAR, mc.MetropolisHastings(proposal=leaning)),
    "u1": (mc.Gauge(mc.square((70, 91)), group="u1", beta=3), None),
    "su3": (
        mc.Gauge(mc.hypercubic((9, 8, 8, 8)), group="su3", beta=6),
        [mc.HeatBath(), mc.Overrelax(), mc.HMC(steps=3, length=0.1)],
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_threads_and_resuming_change_no_bit(name, tmp_path):
    options = {"chains": 1, "warmup": 2, "seed": 1, "save_every": 2}
    whole = mc.sample(*RUNS[name], draws=6, **options)
    mc.sample(*RUNS[name], draws=3, out=tmp_path / "run", threads=2, **options)
    mc.sample(*RUNS[name], draws=6, out=tmp_path / "run", threads=2, **options)
    resumed = mc.load(tmp_path / "run")
    assert resumed.content == whole.content
    assert (resumed.configurations()[-1] == whole.configurations()[-1]).all()
    assert resumed.summary()["kernels"] == whole.summary()["kernels"]


@pytest.mark.parametrize("start", ["cold", "separated"])
def test_frozen_topology_is_said_to_be(start):
    model = mc.Gauge(mc.square((16, 16)), group="u1", beta=14)
    frozen = mc.sample(model, mc.HeatBath(), draws=1000, warmup=300, start=start, seed=1)
    for name in ("q2", "plaquette"):
        assert "topology is frozen" in frozen.estimate(name).reason
    assert mc.sample(model, draws=4000, start=start, seed=1).estimate("q2").reliable


def test_sectors_that_do_not_matter_are_no_cause_for_doubt():
    model = mc.Gauge(mc.square((4, 4)), group="u1", beta=30)
    assert mc.sample(model, draws=2000, seed=1).estimate("plaquette").reliable


def test_a_chain_that_keeps_to_one_well_is_not_trusted():
    model = mc.Phi4(mc.square((12, 12)), m2=-4, lam=6)
    stuck = mc.sample(model, mc.HMC(), draws=2000, start="cold", seed=1)
    assert not stuck.estimate("phi").reliable
    assert_agrees(mc.sample(model, draws=2000, seed=1).estimate("phi"), 0.0, 0.03)


def test_the_default_schedule_mixes_in_deep_wells():
    ensemble = mc.sample(mc.Phi4(PAIR, m2=-40, lam=6), draws=3000, seed=1)
    assert_agrees(ensemble.estimate("phi_sq"), two_site_mean(lambda a, b: a * a, -40, 6), 0.03)


def test_reweighting_in_beta_and_comparing():
    model = mc.Gauge(mc.square((4, 4)), group="su2", beta=2.1)
    near = mc.sample(model, draws=10_000, seed=1)
    assert_agrees(mc.reweight(near, "plaquette", beta=2.0), 0.4331280030208368, 0.001)
    assert mc.compare(near, mc.sample(model, mc.HMC(), draws=10_000, seed=2)).agree
    with pytest.raises(mc.InputError, match="different targets: beta"):
        mc.compare(near, mc.sample(model.replace(beta=2.0), draws=200, seed=2))


@pytest.mark.parametrize("group", ["u1", "su2", "su3"])
def test_starting_from_an_array_of_links(group):
    model, still = mc.Gauge(mc.square((3, 4)), group=group, beta=1), mc.HMC(steps=1, length=1e-9)
    links = model.configuration(model.start("hot", 0, 5))
    ensemble = mc.sample(model, still, start=links, warmup=0, draws=1, seed=1)
    assert ensemble.last_configurations()[0] == pytest.approx(links, abs=1e-7)


def test_observing_links():
    def corner(links):
        return abs(links[0, 0, 0, 0, 0]) ** 2

    model = mc.Gauge(mc.square((3, 3)), group="su3", beta=4, observe={"corner": corner})
    assert_agrees(mc.sample(model, draws=2000, seed=1).estimate("corner"), 1 / 3, 0.005)


def test_a_run_file_names_a_proposal(tmp_path):
    source = "def walk(values, rng):\n    return values + rng.normal(size=values.shape), 0.0\n"
    (tmp_path / "moves.py").write_text(source)
    (tmp_path / "run.toml").write_text(
        'lattice = {kind = "square", shape = [4, 4]}\nmodel = {kind = "phi4", m2 = 1}\n'
        'kernel = {kind = "metropolis_hastings", proposal = "moves.py:walk"}\n'
        "run = {seed = 1, draws = 1000, warmup = 50}\n"
    )
    assert_agrees(mc.run(tmp_path / "run.toml", tmp_path / "out").estimate("action"), 8.0, 0.2)
    (tmp_path / "moves.py").write_text(source.replace("size=", "scale=2, size="))
    with pytest.raises(mc.InputError, match="different run"):
        mc.run(tmp_path / "run.toml", tmp_path / "out")


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (lambda values, rng: (values + rng.normal(), 0.0), "moves all values alike"),
        (lambda values, rng: values + rng.normal(size=values.shape), "must return new values"),
        (lambda values, rng: (values[:2], 0.0), "must return new values"),
        (lambda values, rng: (values, np.inf), r"\+inf"),
    ],
)
def test_bad_proposals_are_named(proposal, message):
    with pytest.raises(mc.InputError, match=message):
        mc.sample(SCALAR, mc.MetropolisHastings(proposal=proposal))


def test_a_proposal_of_nan_is_rejected_and_counted():
    def patchy(values, rng):
        new, ratios = leaning(values, rng)
        return np.where(rng.random(len(new)) < 0.25, np.nan, new), ratios

    model = mc.Phi4(mc.square((4, 4)), m2=1)
    ensemble = mc.sample(
        model, mc.MetropolisHastings(proposal=patchy), draws=1500, warmup=50, seed=1
    )
    work = ensemble.summary()["kernels"][0]
    assert work["not_finite"] / work["proposals"] == pytest.approx(0.25, abs=0.01)
    assert_agrees(ensemble.estimate("action"), 8.0, 0.2)
