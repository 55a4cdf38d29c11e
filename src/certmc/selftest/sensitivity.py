"""How small an injected defect can be, and still fail the gate that was named for it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from certmc.certification.certificate import Certificate
from certmc.spec import Spec

_PRECISION = 2.0  # the factor within which the smallest size is found


class Defect(NamedTuple):
    name: str
    gate: str  # that must fail
    certify: Callable[[float], Certificate]  # with a defect of this size; at 0 there is none
    size: str | None = None  # what that measures; None, if the defect is all or nothing
    sizes: tuple[float, float] = (1e-17, 1.0)  # to search between


class Sensitivity(Spec):
    name: str
    gate: str
    detected: bool  # at its full size, while the same kernel without it passes
    smallest: float | None  # that was detected
    undetected: float | None  # the largest size that was tried and missed
    size: str
    threshold: float | None  # the gate's
    also_failed: tuple[str, ...]  # at the full size
    blind: tuple[str, ...]  # gates that passed even then
    problem: str | None = None


def measure(defect: Defect) -> Sensitivity:
    def fails(certificate: Certificate) -> bool:
        return certificate.gates[defect.gate].status == "fail"

    missed, smallest = None, defect.sizes[1]
    control, full = defect.certify(0.0), defect.certify(smallest)
    problem = None if fails(full) else f"{defect.gate} did not fail"
    if not control.passed:
        problem = f"without the defect, {control.problems[0]}"
    while defect.size and not problem and smallest > _PRECISION * (missed or defect.sizes[0]):
        size = float(f"{math.sqrt(smallest * (missed or defect.sizes[0])):.2g}")
        missed, smallest = (missed, size) if fails(defect.certify(size)) else (size, smallest)
    others = {name: gate.status for name, gate in full.gates.items() if name != defect.gate}
    return Sensitivity(
        name=defect.name,
        gate=defect.gate,
        detected=not problem,
        smallest=None if problem else smallest,
        undetected=missed,
        size=defect.size or "all or nothing",
        threshold=control.gates[defect.gate].threshold,
        also_failed=tuple(name for name, status in others.items() if status == "fail"),
        blind=tuple(name for name, status in others.items() if status == "pass"),
        problem=problem,
    )
