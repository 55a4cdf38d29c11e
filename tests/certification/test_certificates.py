import numpy as np
import pytest
from hypothesis import given
from support import RING, ising_models

import certmc as mc
from certmc import defects
from certmc.certification import markov
from certmc.kernels import block_update, embedded
from certmc.lattices import stencil
from certmc.models import blocks, spin_state

J1_J2 = mc.Ising(RING, beta=1, j2=0.2)
LARGE = mc.Ising(mc.square((40, 40)), temperature=2.493, plaquette=0.2)


def failed(certificate):
    assert not certificate.passed
    return {name for name, gate in certificate.gates.items() if gate.status == "fail"}


@given(ising_models(3000))
def test_the_default_schedule_of_any_model_passes(model):
    certificate = mc.certify(model, warmup=16)
    assert certificate.passed, certificate


@pytest.mark.parametrize(
    ("model", "kernel", "gate"),
    [
        (J1_J2, defects.Uncorrected(move="wolff", surrogate={"j1": 1.25}), "stationarity"),
        (LARGE, defects.Uncorrected(surrogate={"j1": 1.1}), "stationarity"),
        (LARGE, defects.WrongTemperature(order="random"), "detailed_balance"),
        (J1_J2.replace(beta=4), defects.WrongTemperature(factor=2), "stationarity"),
        (J1_J2, defects.WrongTemperature(factor=1 + 1e-10), "stationarity"),
        (mc.Ising(RING, beta=0.4), defects.MissingBond(), "stationarity"),
        (mc.Ising(mc.chain(100), beta=0.4), defects.MissingBond(), "local_change"),
        (J1_J2.replace(field=0.3), defects.NaiveWolff(), "stationarity"),
        (mc.Ising(mc.square((20, 20)), beta=0.3, j3=-0.1), defects.NaiveWolff(), "stationarity"),
        (LARGE, defects.ReusedDraws(), "addresses"),
        (mc.Ising(RING, beta=0.4), defects.UnscaledMetropolis(), "coverage"),
        (mc.Ising(RING, beta=0), defects.UnscaledMetropolis(order="random"), "coverage"),
        (mc.Ising(RING, beta=0), mc.Wolff(), "aperiodicity"),
    ],
)
def test_each_defect_fails_its_gate(model, kernel, gate):
    certificate = mc.certify(model, kernel)
    assert gate in failed(certificate)
    assert certificate.gates[gate].witness
    assert certificate.gates[gate].cause


def test_a_defect_is_found_in_a_schedule_and_through_a_stand_in():
    bug = defects.Uncorrected(move="wolff", surrogate={"j1": 0.5})
    assert "stationarity" in failed(mc.certify(LARGE, [mc.HeatBath(repeat=1000), bug]))
    opaque = mc.Model(mc.square((6, 6)), energy=lambda spins: spins.sum(), beta=0.5)
    assert "stationarity" in failed(mc.certify(opaque, bug))


def test_a_global_flip_is_stationary_and_covers_nothing():
    certificate = mc.certify(J1_J2, defects.GlobalFlip())
    assert certificate.gates["stationarity"].status == "pass"
    assert failed(certificate) == {"coverage"}
    assert mc.certify(J1_J2, [defects.GlobalFlip(), mc.HeatBath()]).passed


def test_coverage_is_judged_within_a_declared_sector():
    class FlipEnergyShell(defects.GlobalFlip):
        def contract(self, model):
            return super().contract(model).replace(conserves=("energy_per_site",))

    pair = mc.Ising(mc.chain(2, periodic=False), beta=1)
    assert mc.certify(pair, defects.GlobalFlip()).gates["coverage"].status == "fail"
    assert mc.certify(pair, FlipEnergyShell()).gates["coverage"].status == "pass"


def test_coverage_is_not_reported_when_invariance_fails():
    assert mc.certify(J1_J2, defects.WrongTemperature()).gates["coverage"].status == "not checked"


def test_a_fault_in_the_packed_path_is_found(monkeypatch):
    right = block_update.tabulate_cases

    def wrong(plan, weights, unit, rule):
        return right(plan, [1.05 * each for each in weights], unit, rule)

    monkeypatch.setattr(block_update, "tabulate_cases", wrong)
    assert failed(mc.certify(LARGE, mc.Metropolis())) == {"fast_path"}


def test_a_fault_in_measuring_is_found(monkeypatch):
    right = spin_state._BlockProbe
    monkeypatch.setattr(
        spin_state, "_BlockProbe", lambda *fields: right(*fields[:-1], fields[-1] * 1.000001)
    )
    assert failed(mc.certify(LARGE, mc.Metropolis())) == {"measurement"}


def test_two_colours_on_an_odd_torus_are_found(monkeypatch):
    right = stencil._axis
    monkeypatch.setattr(
        stencil, "_axis", lambda *given: (axis := right(*given))._replace(classes=axis.examples % 2)
    )
    odd = mc.Ising(mc.square((41, 43)), beta=0.4)
    assert "colouring" in failed(mc.certify(odd, mc.Metropolis()))


@pytest.mark.parametrize(
    "model",
    [
        mc.Potts(mc.square((20, 20)), q=3, beta=1),
        mc.Vector(mc.square((20, 20)), components=2, beta=1),
    ],
)
def test_an_embedded_bond_that_is_missing_at_full_size_is_found(model, monkeypatch):
    right = embedded.site_bonds

    def without_the_seam(*given):
        bonds = right(*given)
        return bonds._replace(strengths=bonds.strengths * (abs(bonds.words) < 700))

    monkeypatch.setattr(embedded, "site_bonds", without_the_seam)
    assert "local_change" in failed(mc.certify(model, mc.Wolff()))


def test_a_failure_samples_nothing(tmp_path):
    with pytest.raises(mc.CertificateError, match="stationarity failed") as caught:
        mc.sample(J1_J2, defects.WrongTemperature(), out=tmp_path / "run")
    assert not caught.value.certificate.passed
    assert not list(tmp_path.iterdir())


def test_fragments_hold_every_kind_of_term():
    term = {"offsets": [[0, 0], [3, 1], [1, 4]], "coupling": 0.1}
    model = LARGE.replace(j2=-0.2, j3=0.1, field=0.1, terms=[term])
    held = {
        family.name
        for system in model.small_systems(6).models
        for (family, _), terms in zip(system.interactions, system.stencil.terms, strict=True)
        if len(terms.owners)
    }
    assert held == {"j1", "j2", "j3", "plaquette", "field", "terms.0"}


def test_the_claim_says_what_was_and_was_not_checked():
    assert "identities checked on the 40x40 square" in mc.certify(LARGE, mc.HeatBath()).claim
    assert "underflow" in mc.certify(LARGE.replace(temperature=1e-4), mc.HeatBath()).claim
    wide = {"offsets": [[0, each] for each in range(12)], "coupling": 0.1}
    claim = mc.certify(LARGE.replace(terms=[wide]), mc.HeatBath()).claim
    assert "too large to enumerate: terms.0" in claim
    huge = mc.Ising(mc.square((2048, 1024)), beta=0.4)
    assert "slab" in mc.certify(huge, mc.Metropolis(), threads=2).claim


def test_a_model_past_the_packed_limits_is_sampled_site_by_site(monkeypatch):
    monkeypatch.setattr(blocks, "CASE_LIMIT", 4)
    model = LARGE.replace(j2=0.1)
    assert model.block_plan is None
    assert mc.certify(model, mc.Metropolis()).passed


def test_periods_and_classes():
    cycle = np.roll(np.eye(6), 1, axis=1)
    assert markov.period(cycle) == 6
    assert markov.period((cycle + cycle.T) / 2) == 2
    assert markov.communicating_classes(cycle @ cycle).tolist() == [0, 1] * 3
    assert markov.communicating_classes(np.triu(np.ones((3, 3)))).tolist() == [0, 1, 2]
