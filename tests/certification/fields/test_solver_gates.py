import pytest
from field_support import with_fermions

import certmc as mc
from certmc import fermion_defects as defects


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        (
            with_fermions((5, 6), flavours=3),
            mc.HMC(steps=3, hasenbusch=[0.2, 0.6], substeps=[1, 1]),
        ),
        (with_fermions((6, 6), periodic=[False, True], flavours=4), mc.HMC(steps=4)),
        (with_fermions((4, 2, 2, 4), "su2", 2.2, 0.15), mc.HMC(steps=6, hasenbusch=0.5)),
        (with_fermions((2, 2, 4, 4), "su3", 5.3, 0.12, 1), mc.HMC(steps=6)),
    ],
    ids=["odd", "open", "su2", "su3"],
)
def test_the_action_and_the_force_are_those_of_the_direct_determinant(model, kernel):
    certificate = mc.certify(model, kernel, seed=1)
    assert certificate.passed, certificate
    assert certificate.gates["determinant"].value < 1e-7


def test_near_zero_modes_raise_no_false_alarm():
    for seed in range(6):
        gates = mc.certify(with_fermions((8, 8), kappa=0.4), mc.HMC(steps=30), seed=seed).gates
        assert gates["force"].status == "pass"


@pytest.mark.parametrize(
    ("flavours", "kernel", "failing", "blind"),
    [
        (2, defects.LooseEndpoint(), {"tolerance_stability", "determinant"}, {"reversal"}),
        (2, defects.LooseEndpoint(residual=1e-8), {"true_residual"}, {"determinant"}),
        (2, mc.HMC(tolerance=0.02), {"tolerance_stability", "determinant"}, {"true_residual"}),
        (2, defects.StaleSolution(), {"solver_history", "tolerance_stability"}, set()),
        (2, defects.WarmStart(), {"reversal", "solver_history"}, {"tolerance_stability"}),
        (1, defects.IntervalExcursion(), {"rational_interval"}, {"reversal"}),
        (1, mc.HMC(rational={"error": 0.01}), {"rational_error", "determinant"}, {"force"}),
        (2, defects.MissingFlavours(), {"determinant", "stationarity"}, {"force"}),
        (2, mc.HMC(max_iterations=10), {"convergence"}, set()),
    ],
)
def test_each_defect_fails_its_gates(flavours, kernel, failing, blind):
    model = with_fermions((8, 8), flavours=flavours)
    gates = mc.certify(model, kernel.replace(steps=4), seed=1).gates
    assert {name: gates[name].status for name in failing} == dict.fromkeys(failing, "fail")
    assert {name: gates[name].status for name in blind} == dict.fromkeys(blind, "pass")
