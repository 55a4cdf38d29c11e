"""A certificate, and the gates that it is made of."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from certmc.errors import CertmcError
from certmc.kernels.base import Contract
from certmc.spec import Spec

Stage = Literal["invariance", "coverage"]


class Gate(Spec):
    stage: Stage
    status: Literal["pass", "fail", "not checked"]
    checks: str
    mandatory: bool = False
    value: float | None = None  # the worst found
    threshold: float | None = None
    ran_on: tuple[str, ...] = ()
    witness: str | None = None
    cause: str | None = None  # the likely one, of a failure; or why the gate was not checked


class Finding(Spec):
    """One measurement for a gate."""

    gate: str
    value: float
    ran_on: str
    witness: str


class Check(Spec):
    """A gate before it has run."""

    stage: Stage
    threshold: float
    checks: str
    likely_cause: str
    mandatory: bool = False
    if_unused: str = "nothing in this run needs it"

    def judge(self, findings: Iterable[Finding]) -> Gate:
        found = list(findings)
        common: dict[str, Any] = {
            "stage": self.stage,
            "checks": self.checks,
            "mandatory": self.mandatory,
        }
        if not found:
            return Gate(status="not checked", cause=self.if_unused, **common)
        worst = max(found, key=lambda finding: finding.value)
        ran_on = tuple(dict.fromkeys(finding.ran_on for finding in found))
        gate = Gate(
            status="pass", value=worst.value, threshold=self.threshold, ran_on=ran_on, **common
        )
        if worst.value <= self.threshold:
            return gate
        witness = f"{worst.witness}; on {worst.ran_on}"
        return gate.replace(status="fail", witness=witness, cause=self.likely_cause)


def judge(checks: Mapping[str, Check], findings: Sequence[Finding]) -> dict[str, Gate]:
    """The gates in order: invariance, and only if that holds, coverage."""
    gates: dict[str, Gate] = {}
    for name, check in sorted(checks.items(), key=lambda item: item[1].stage == "coverage"):
        broken = any(gate.status == "fail" for gate in gates.values() if gate.stage == "invariance")
        if check.stage == "coverage" and broken:
            gates[name] = check.replace(if_unused="invariance failed first").judge([])
        else:
            gates[name] = check.judge(each for each in findings if each.gate == name)
    return gates


def finding(gate: str, value: float, ran_on: str, witness: str) -> Finding:
    """A finding in which NaN and infinity count as very large."""
    return Finding(
        gate=gate, value=value if value < 1e300 else 1e300, ran_on=ran_on, witness=witness
    )


class Certificate(Spec):
    """`passed` means that the mandatory gates ran, and that no gate failed."""

    claim: str
    gates: dict[str, Gate]
    contracts: tuple[Contract, ...]
    spectral_gap: float | None = None  # the smallest, over the enumerated systems; never gated
    true_evaluations: int = 0

    @property
    def passed(self) -> bool:
        return not self.problems

    @property
    def problems(self) -> list[str]:
        failed = [
            f"{name} failed: {gate.witness}. Likely cause: {gate.cause}"
            for name, gate in self.gates.items()
            if gate.status == "fail"
        ]
        return failed or [
            f"{name} was not checked: {gate.cause}"
            for name, gate in self.gates.items()
            if gate.mandatory and gate.status == "not checked"
        ]

    def record(self) -> dict[str, Any]:
        return {"passed": self.passed} | super().record()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Certificate":
        return cls(**{key: value for key, value in record.items() if key != "passed"})

    def __str__(self) -> str:
        verdict = f"Certificate passed: {self.claim}" if self.passed else "Certificate FAILED"
        return "\n".join([verdict, *self.problems])

    __repr__ = __str__


class CertificateError(CertmcError):
    """The kernel failed its certificate, so nothing was sampled."""

    exit_code = 3

    def __init__(self, certificate: Certificate) -> None:
        super().__init__(f"nothing was sampled, because {certificate.problems[0]}")
        self.certificate = certificate

    def __reduce__(self) -> tuple[type, tuple[Certificate]]:
        return type(self), (self.certificate,)
