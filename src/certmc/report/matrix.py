"""A run's matrix as plain text."""

from collections.abc import Iterator

from certmc.columns import aligned, number
from certmc.ensemble.store import Record

_TITLES = {
    "target": "Target and support",
    "proposal": "Proposal",
    "correction": "Exact correction",
    "geometry": "Reversibility and Jacobian",
    "numerics": "Solver or approximation",
    "coverage": "Coverage and slow mode",
    "tests": "Exact and bias tests",
}


def matrix_text(matrix: Record) -> str:
    lines = []
    for key, title in _TITLES.items():
        lines += [title, *(f"  {line}" for line in _column(matrix[key])), ""]
    if performance := matrix["performance"]:
        lines += [f"Performance, on {performance['sites']:,} sites"]
        lines += [f"  {line}" for line in _performance(performance)]
    return "\n".join(lines)


def _column(column: Record) -> list[str]:
    claims = column["claims"]
    shared = set(claims.values())
    lines = [*shared] if len(shared) == 1 else [f"{name}: {each}" for name, each in claims.items()]
    rows = [
        (
            name,
            number(each["value"], ".3g"),
            "" if each["threshold"] is None else f"limit {each['threshold']:.3g}",
            each.get("status", ""),
        )
        for name, each in (column["gates"] | column["measured"]).items()
    ]
    return [*lines, *(f"  {line}" for line in aligned(rows))]


def _performance(performance: Record) -> Iterator[str]:
    kernels = performance["kernels"]
    rows = [("kernel", "acceptance", "work", "CPU, s", "us each", "of")]
    rows += [
        (
            each["kernel"],
            number(each["acceptance"], ".3f"),
            number(each["work_share"], ".0%"),
            number(each["cpu_seconds"], ".3g"),
            number(each["cpu_seconds_per_unit"] and 1e6 * each["cpu_seconds_per_unit"], ".4g"),
            each["unit"],
        )
        for each in kernels
    ]
    rows += [("in all, with measuring", "", "", f"{performance['cpu_seconds']:.3g}", "", "")]
    yield from aligned(rows)
    for kernel in kernels:
        regions = kernel["acceptance_by_region"] or []
        if any(each["acceptance"] != 1 for each in regions):
            yield f"Acceptance of {kernel['kernel']}, by {performance['regions_of']}"
            table = [
                (
                    f"  {each['low']:.6g} to {each['high']:.6g}",
                    number(each["acceptance"], ".3f"),
                    f"of {each['proposals']:,}",
                )
                for each in regions
            ]
            yield from aligned(table)
