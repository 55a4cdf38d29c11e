"""Summaries as plain text."""

from typing import Any

from certmc.analysis.estimates import with_error
from certmc.columns import aligned, number
from certmc.report.posteriors import posterior_facts, posterior_text
from certmc.report.tempering import tempering_text


def summary_text(summary: dict[str, Any]) -> str:
    every = summary["save_every"]
    kept = f"a configuration every {every:,} draws" if every else "no configurations"
    facts = [
        ("Model", summary["model"]),
        ("Schedule", summary["schedule"]),
        ("Certificate", f"passed: {summary['certificate']['claim']}"),
        (
            "Run",
            f"{summary['chains']} x {summary['draws']:,} draws"
            f"{'' if summary['complete'] else ' so far'}"
            f" after {summary['warmup']:,} of warm-up, seed {summary['seed']}, {kept}",
        ),
    ]
    if posterior := summary.get("posterior"):
        facts += posterior_facts(posterior)
    elif not summary["separated_starts"]:
        caution = "The chains did not start apart, so a phase that they are stuck in cannot show."
        facts.append(("Caution", caution))
    if fit := summary["surrogate_least_squares"]:
        facts.append(
            (
                "Surrogate",
                f"{_couplings(summary['surrogate'])}; least squares gave {_couplings(fit)}",
            )
        )
    for kernel in summary["kernels"]:
        line = f"acceptance {number(kernel['acceptance'], '.3f')}"
        if kernel["not_finite"]:
            what = "values" if posterior else "energies"
            line += f", {kernel['not_finite']:,} non-finite {what} rejected"
        if outliers := kernel.get("reversal_outliers"):
            line += (
                f", {outliers:,} of {kernel['reversal_checks']:,} reversals missed (shorten length)"
            )
        if diagnosis := kernel.get("diagnosis"):
            line += f"; {diagnosis['verdict']}. {diagnosis['advice']}"
        facts.append((kernel["kind"], line))
    if (spent := summary["true_evaluations"])["total"]:
        parts = ", ".join(f"{name} {count:,}" for name, count in spent.items() if name != "total")
        facts.append(("Evaluations", f"{spent['total']:,} of the true weight: {parts}"))
    if (slowest := summary["slowest"]) and (cost := slowest["cpu_seconds_per_independent_sample"]):
        facts.append(
            ("Slowest", f"{slowest['name']}, at {cost * 1e3:.3g} ms of CPU an independent sample")
        )
    facts.append(
        ("Ensemble", f"{summary['path'] or 'in memory'}, identity {summary['identity'][:16]}")
    )

    rows = [("observable", "estimate", "tau_int", "ESS", "")]
    for name, found in summary["observables"].items():
        value = estimate_text(found)
        note = "" if found["reliable"] else f"UNRELIABLE: {found['reason']}"
        rows.append(
            (name, value, number(found["tau_int"], ".3g"), number(found["ess"], ",.0f"), note)
        )
    ladder = ["", tempering_text(summary["tempering"])] if "tempering" in summary else []
    spreads = ["", posterior_text(posterior, estimate_text)] if posterior else []
    return "\n".join([*aligned(facts), "", *aligned(rows), *spreads, *ladder])


def estimate_text(found: dict[str, Any]) -> str:
    if found["reliable"]:
        return with_error(found["mean"], found["error"])
    return f"{number(found['mean'], '.5g')}(?)"


def _couplings(couplings: dict[str, float]) -> str:
    return ", ".join(f"{name}={value:.5g}" for name, value in couplings.items())
