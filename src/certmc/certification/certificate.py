"""A certificate, and the gates that it is made of."""

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from certmc.columns import aligned, number
from certmc.errors import CertmcError
from certmc.kernels.base import Contract
from certmc.spec import Spec

Stage = Literal["invariance", "coverage"]
_LEFT = 'style="text-align:left"'
_SHADES = {"pass": "#2a24", "fail": "#e335", "not checked": "none"}  # they suit dark themes too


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
        skipped: dict[str | None, list[str]] = {}
        for name, gate in self.gates.items():
            if gate.mandatory and gate.status == "not checked":
                skipped.setdefault(gate.cause, []).append(name)
        return failed or [
            f"{', '.join(names)} {'were' if names[1:] else 'was'} not checked: {cause}"
            for cause, names in skipped.items()
        ]

    def record(self) -> dict[str, Any]:
        return {"passed": self.passed} | super().record()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Certificate":
        return cls(**{key: value for key, value in record.items() if key != "passed"})

    def __bool__(self) -> bool:
        """So that `assert certificate` cannot pass by mistake."""
        return self.passed

    def rows(self) -> list[tuple[str, ...]]:
        """The gates as a table of text, with its header."""
        rows: list[tuple[str, ...]] = [
            (
                name,
                gate.status,
                number(gate.value, ".2g"),
                number(gate.threshold, "g"),
                (gate.cause or "") if gate.status == "not checked" else gate.checks,
            )
            for name, gate in self.gates.items()
        ]
        return [("gate", "status", "value", "limit", "what"), *rows]

    def table(self) -> str:
        """Every gate, and then the verdict, for a terminal."""
        gap = self.passed and self.spectral_gap
        performance = [f"Smallest spectral gap of one pass: {gap:.3g}"] if gap else []
        return "\n".join([*aligned(self.rows()), "", str(self), *performance])

    def to_json(self) -> str:
        return json.dumps(self.record(), indent=2, allow_nan=False)

    def _repr_html_(self) -> str:
        """For notebooks."""
        header, *rows = self.rows()
        lines = ["<tr>" + "".join(f"<th {_LEFT}>{cell}</th>" for cell in header) + "</tr>"]
        for row in rows:
            cells = "".join(f"<td {_LEFT}>{html.escape(cell)}</td>" for cell in row)
            lines.append(f'<tr style="background:{_SHADES[row[1]]}">{cells}</tr>')
        verdict = f'<pre style="white-space:pre-wrap">{html.escape(str(self))}</pre>'
        return f"{verdict}<table>{''.join(lines)}</table>"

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
