"""A certificate by topic: what the kernels claim, beside the gates that tested it."""

from collections.abc import Callable, Sequence
from typing import Any

from certmc.certification.certificate import Certificate
from certmc.kernels.base import Contract

# For each column, what a contract says of it, and its gates. Any other gate is among the tests.
_COLUMNS: dict[str, tuple[Callable[[Contract], str], str]] = {
    "target": (
        lambda contract: f"{contract.target}, over {contract.reference_measure}",
        "measurement local_change determinism unit_length unitarity gauge_invariance "
        "support bounds",
    ),
    "proposal": (
        lambda contract: f"{contract.proposal}; {contract.schedule}",
        "addresses row_sums colouring conditional_law",
    ),
    "correction": (
        lambda contract: "; ".join([contract.correction, *contract.failure_branches]),
        "stationarity swap_identity determinant factorisation",
    ),
    "geometry": (
        lambda contract: (
            f"{contract.geometry}; the kernel is "
            + ("reversible" if contract.reversible else "only stationary")
        ),
        "detailed_balance swap_balance reversal jacobian involution energy_conservation "
        "action_conservation",
    ),
    "numerics": (
        lambda contract: contract.numerics,
        "fast_path force order true_residual convergence tolerance_stability solver_history "
        "rational_error rational_interval",
    ),
    "coverage": (
        lambda contract: "; it conserves ".join([contract.coverage, *contract.conserves]),
        "coverage aperiodicity",
    ),
}


def by_column(certificate: Certificate, labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """`labels` name the contracts. A column with no gate of its own rests on stationarity."""
    ran = {name: gate for name, gate in certificate.gates.items() if gate.status != "not checked"}
    contracts = list(zip(labels, certificate.contracts, strict=False))

    def column(claims: dict[str, str], names: list[str]) -> dict[str, Any]:
        keys = {"status", "value", "threshold"}
        return {
            "claims": claims,
            "gates": {
                name: certificate.gates[name].model_dump(include=keys)
                for name in names or {"stationarity"} & ran.keys()
            },
            "measured": {},
        }

    columns = {
        name: column(
            {label: claim(contract) for label, contract in contracts},
            [each for each in gates.split() if each in ran],
        )
        for name, (claim, gates) in _COLUMNS.items()
    }
    placed = {name for each in columns.values() for name in each["gates"]} - {"stationarity"}
    others = [name for name in ran if name not in placed]
    return columns | {"tests": column({"all": certificate.claim}, others)}
