import numpy as np
import pytest
from field_support import gauge_models, leaning, scalar_models
from hypothesis import given, settings
from hypothesis import strategies as st

import certmc as mc
from certmc import field_defects as defects
from certmc.exact import gauge
from certmc.kernels.fields.order import Order
from certmc.lattices.tiling import Tiling

SCALAR = mc.Phi4(mc.square((6, 9)), m2=-1, lam=6)
LINKS = mc.Gauge(mc.hypercubic((4, 3, 4, 2)), group="su3", beta=5.7)
CIRCLES = mc.Gauge(mc.square((6, 5)), group="u1", beta=2)
LEAPFROG = {"steps": 10, "integrator": "leapfrog"}


def failed(model, kernel):
    gates = mc.certify(model, kernel).gates
    return {name for name, gate in gates.items() if gate.status == "fail"}


@settings(max_examples=25)
@given(
    gauge_models(200) | scalar_models(400),
    st.sampled_from(["leapfrog", "omelyan2", "omelyan4"]),
    st.integers(0, 2**32),
)
def test_right_kernels_pass(model, integrator, seed):
    kernels = [mc.HeatBath(), mc.Overrelax(), mc.Metropolis(step=0.5)]
    kernels += [mc.HMC(steps=6, length=0.6, integrator=integrator)]
    kernels += [mc.Wolff(), mc.SwendsenWang()] * (model.kind == "phi4")
    certificate = mc.certify(model, kernels, seed=seed)
    assert certificate.passed, certificate
    for name in ("force", "reversal", "jacobian", "order", "involution", "stationarity"):
        assert certificate.gates[name].status == "pass"


@pytest.mark.parametrize(
    ("model", "kernel", "gates"),
    [
        (SCALAR, defects.WrongTest(steps=2, integrator="leapfrog"), {"stationarity"}),
        (SCALAR, defects.WrongTest(steps=2, integrator="leapfrog", factor=0), {"stationarity"}),
        (SCALAR, defects.MissingHalfKick(**LEAPFROG), {"reversal", "order"}),
        (LINKS, defects.MissingHalfKick(fraction=1e-5, **LEAPFROG), {"reversal"}),
        (SCALAR, defects.DroppedJacobian(**LEAPFROG), {"jacobian"}),
        (SCALAR, defects.DroppedJacobian(excess=1e-5, **LEAPFROG), {"jacobian"}),
        (SCALAR, defects.WrongForce(**LEAPFROG), {"force"}),
        (LINKS, defects.WrongForce(**LEAPFROG), {"force"}),
        (LINKS, defects.WrongAction(factor=1 + 1e-8, **LEAPFROG), {"local_change"}),
        (LINKS, defects.WrongOrder(steps=5, integrator="omelyan4"), {"order"}),
        (SCALAR, defects.MissingBoundary(), {"force"}),
        (LINKS, defects.WrongBeta(), {"force", "conditional_law", "closed_form", "stationarity"}),
        (CIRCLES, defects.WrongBeta(factor=1.2), {"conditional_law"}),
        (LINKS, defects.MissingStaples(), {"action_conservation"}),
        (LINKS, defects.Swollen(), {"unitarity", "involution"}),
        (SCALAR, mc.MetropolisHastings(proposal=defects.dropped_ratio), {"stationarity"}),
        (SCALAR, mc.MetropolisHastings(proposal=defects.one_sector), {"coverage"}),
        (SCALAR.replace(m2=-9), mc.MetropolisHastings(proposal=defects.one_sector), {"coverage"}),
        (SCALAR, [mc.Overrelax(), mc.Wolff()], {"coverage"}),
        (LINKS, mc.Overrelax(), {"coverage"}),
        (CIRCLES, mc.Winding(), {"coverage"}),
        (SCALAR, mc.HMC(steps=4000, length=400), {"reversal"}),
    ],
)
def test_each_defect_fails_its_gates(model, kernel, gates):
    assert gates <= failed(model, kernel)


def test_two_colours_of_slices_on_an_odd_side_are_caught(monkeypatch):
    monkeypatch.setattr(Tiling, "colouring", lambda self, axes: np.arange(self.tiles) % 2)
    assert "colouring" in failed(mc.Phi4(mc.square((5, 16)), m2=1), mc.HeatBath())


@pytest.mark.parametrize("model", [SCALAR, CIRCLES])
def test_palindromic_sweeps_retrace_their_order(model):
    there = Order.of(model)
    back = there.reversed()
    visit = [back.items[slice(*back.bounds[list(stage)])] for stage in back.stages]
    assert (np.concatenate(visit) == there.items[::-1]).all()
    assert not failed(model, mc.HeatBath(order="palindromic"))


def test_a_proposal_with_its_ratio_passes():
    assert not failed(SCALAR, mc.MetropolisHastings(proposal=leaning))


def test_a_proposal_for_links_passes():
    def turn(links, rng):
        angles = rng.normal(0.3, 1.0, len(links))
        return links * np.exp(1j * angles)[:, None, None], -0.6 * angles

    assert not failed(CIRCLES, mc.MetropolisHastings(proposal=turn))


def test_hidden_randomness_is_caught():
    hidden = np.random.default_rng(1)
    kernel = mc.MetropolisHastings(proposal=lambda values, _: leaning(values, hidden))
    assert failed(SCALAR, kernel) == {"fast_path"}


def test_an_open_line_of_links_is_not_gauge_invariant():
    class Unclosed(mc.Gauge):
        def own_probes(self, state):
            opened = self.resized(self.lattice.shape, self.wraps)
            opened.theory.hops.entries[:, 0] = np.arange(opened.tiling.tiles)
            return mc.Gauge.own_probes(opened, state)

        def resized(self, shape, wraps):
            return mc.Gauge(mc.hypercubic(shape, wraps), group=self.group, beta=self.beta)

    model = Unclosed(LINKS.lattice, group="su3", beta=5.7)
    assert {"gauge_invariance", "measurement"} <= failed(model, mc.HeatBath())


@pytest.mark.parametrize("colours", [1, 2, 3])
def test_exact_draws_of_a_small_torus(colours):
    exact = {1: (1.0, 0.5051965397675837), 2: (2.0, 0.4461449704511224), 3: (0.0, 0.0)}[colours]
    links = gauge.small_torus_draws(np.random.default_rng(1), 5000, (2, 2), colours, exact[0])
    plaquettes = gauge.plaquette_traces(links, (True, True)).real.mean(axis=1)
    assert plaquettes.mean() == pytest.approx(exact[1], abs=4 * plaquettes.std() / 70)
