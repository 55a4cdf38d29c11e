"""A posterior's part of a summary, as plain text."""

from collections.abc import Callable
from typing import Any

from certmc.columns import aligned, number

_COLUMNS = {"mean": "mean", "sd": "sd", "q05": "5%", "q50": "median", "q95": "95%"}


def posterior_facts(posterior: dict[str, Any]) -> list[tuple[str, str]]:
    failures = [
        f"{count:,} {name.replace('_', ' ')}"
        for name, count in posterior["outcomes"].items()
        if count and name != "finite"
    ]
    longest = f"at most {posterior['longest_rejection_run']:,} in a row"
    caution = "A mode that no start leads to, and that lies far from the others, cannot show."
    return [("Rejections", "; ".join([longest, *failures])), ("Caution", caution)]


def posterior_text(posterior: dict[str, Any], show: Callable[[dict[str, Any]], str]) -> str:
    rows = [("parameter", *_COLUMNS.values(), "tail ESS")]
    for name, found in posterior["parameters"].items():
        cells = (show(found[key]) for key in _COLUMNS)
        rows.append((name, *cells, number(found["tail_ess"], ",.0f")))
    return "\n".join(aligned(rows))
