"""A tempering ladder as plain text."""

from typing import Any

from certmc.analysis.estimates import with_error

_COLUMNS = ("energy_per_site", "specific_heat")


def tempering_text(ladder: dict[str, Any]) -> str:
    first = ladder["rungs"][0]
    names = [name for name in first if name in _COLUMNS or name.endswith("binder")]
    rows = [[ladder["parameter"], *names, "swap with next"]]
    acceptances = [*ladder["swap_acceptance"], None]
    for value, found, accepted in zip(ladder["values"], ladder["rungs"], acceptances, strict=True):
        estimates = [_estimate(found[name]) for name in names]
        rows.append([f"{value:.6g}", *estimates, "" if accepted is None else f"{accepted:.3f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    trips = f"Round trips: {ladder['round_trips']:,}"
    if cost := ladder["cpu_seconds_per_round_trip"]:
        lines.append(f"{trips}, at {cost * 1e3:.3g} ms of CPU each, all replicas counted.")
    else:
        lines.append(f"{trips}. No replica crossed the ladder: add replicas, or take more draws.")
    if sectors := ladder["cold_sectors"]:
        visits = ", ".join(f"{name}: {share:.1%}" for name, share in sectors["visits"].items())
        lines.append(f"The cold replica changed sector {sectors['changes']:,} times ({visits}).")
    return "\n".join(lines)


def _estimate(found: dict[str, Any]) -> str:
    if found["reliable"]:
        return with_error(found["mean"], found["error"])
    return "unreliable" if found["mean"] is None else f"{found['mean']:.4g}(?)"
