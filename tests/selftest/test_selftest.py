import functools

import pytest
from command_line import certmc

import certmc as mc
from certmc.selftest import outcome, references
from certmc.selftest.catalogue import DEFECTS
from certmc.selftest.sensitivity import Defect, measure

RING = references.RING


def hotter(size):
    return mc.certify(RING, mc.defects.WrongTemperature(factor=1 - size))


def test_every_reference_agrees_and_every_defect_is_detected():
    found = certmc("selftest", "--json")
    assert found["passed"]
    assert len({each["system"] for each in found["references"]}) == 3
    rows = {each["name"].partition(":")[0]: each for each in found["defects"]}
    for name in ("action sign", "jacobian", "solver", "reversibility", "support", "boundary"):
        assert rows[name]["undetected"] < rows[name]["smallest"] <= 2 * rows[name]["undetected"]
        assert rows[name]["smallest"] < 0.05
    assert all(each["detected"] and each["smallest"] > 0 for each in found["defects"])
    assert "reversal" in rows["solver"]["blind"]
    assert "stationarity" in rows["jacobian"]["also_failed"]
    assert len({each.name for each in DEFECTS}) == len(found["defects"])


def test_the_smallest_size_is_where_the_gate_begins_to_fail():
    found = measure(Defect("hotter", "stationarity", hotter, "error in beta"))
    assert not hotter(found.smallest).passed
    assert hotter(found.undetected).passed
    assert 1e-13 < found.smallest < 1e-11


@pytest.mark.parametrize(
    ("defect", "problem"),
    [
        (Defect("hotter", "addresses", hotter), "hotter: addresses did not fail"),
        (Defect("hotter", "stationarity", lambda size: hotter(0.5)), "without the defect"),
    ],
)
def test_a_gate_that_does_not_respond_to_the_defect_alone_exits_3(defect, problem, monkeypatch):
    monkeypatch.setattr(outcome, "DEFECTS", [defect])
    monkeypatch.setattr(outcome, "LADDER", [references.ring])
    text = certmc("selftest", code=3)
    assert problem in text
    assert "MISSED" in text


@pytest.mark.parametrize(
    ("rung", "name", "wrong"),
    [
        (references.ring, "Metropolis", lambda **keys: mc.defects.WrongSign(share=1e-6, **keys)),
        (references.gaussian, "HMC", mc.field_defects.MissingHalfKick),
        (references.two_sites, "HMC", functools.partial(mc.HMC, steps=2, length=0.01)),
    ],
)
def test_each_reference_can_fail(rung, name, wrong, monkeypatch):
    monkeypatch.setattr(mc, name, wrong)
    monkeypatch.setattr(references, "_DRAWS", 4000)
    failed = [each.name for each in rung() if not each.passed]
    assert failed
    assert not any("metropolis" in each for each in failed)
