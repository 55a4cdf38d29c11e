"""Campaigns and comparisons as plain text."""

from collections.abc import Iterator, Sequence

from certmc.analysis.estimates import with_error
from certmc.columns import aligned
from certmc.ensemble.campaign_folder import AVERAGES, RESULTS
from certmc.ensemble.comparison import Comparison
from certmc.ensemble.points import grouped, label, short_names, value_text
from certmc.ensemble.store import Record
from certmc.report.text import estimate_text

_MOST_ROWS, _MOST_NOTES = 200, 6
_SYMBOLS = {"model.temperature": "Tc", "model.beta": "beta_c"}


def campaign_text(summary: Record) -> str:
    lines = aligned(list(_facts(summary)))
    if averages := summary["averages"]:
        lines += ["", "Averages over disorder", *_results(averages)]
    elif summary["table"]:
        lines += ["", *_results(summary["table"])]
    for analysis in summary["scaling"]:
        lines += ["", *_scaling(analysis)]
    for rows in grouped(summary["extrapolations"], lambda row: [row["parameter"], row["where"]]):
        lines += ["", *_extrapolations(rows)]
    return "\n".join(lines)


def comparison_text(comparison: Comparison) -> str:
    lines = []
    for tests in grouped(comparison.tests, lambda each: each["target"]):
        rows = [("aspect", "statistic", "A", "B", "A - B", "p", "")]
        for test in tests:
            (first, second), error = test["means"], test["error"]
            gap = with_error(first - second, error) if error else "0"
            numbers = f"{first:.6g}", f"{second:.6g}", gap, f"{test['p_value']:.2g}"
            status = test["status"] if test["status"] == "agree" else test["status"].upper()
            rows.append((test["aspect"], test["statistic"], *numbers, status))
        lines += [tests[0]["target"], *aligned(rows), ""]
    return "\n".join([*lines, *_few(comparison.notes), str(comparison)])


def _facts(summary: Record) -> Iterator[tuple[str, str]]:
    points, requested = summary["points"], summary["requested_points"]
    count = (
        f"{len(points):,}"
        if summary["complete"]
        else f"UNFINISHED, {len(points):,} of {requested:,}"
    )
    yield "Scan", f"{count} points over {', '.join(summary['keys'])}"
    if points:
        first, draws = points[0], sorted({each["draws"] for each in points})
        others = len({each["schedule"] for each in points}) > 1
        yield "First point", first["model"]
        yield "Schedule", first["schedule"] + "; it differs at other points" * others
        yield "Certificates", "passed at every sampled point"
        span = f"{draws[0]:,}" + f" to {draws[-1]:,}" * (len(draws) > 1)
        cost = f"{summary['seconds']:.3g} s of sampling"
        yield "Run", f"{span} draws a chain, seed {summary['seed']}, {cost}"
    if trips := [each["tempering"]["round_trips"] for each in points if "tempering" in each]:
        advice = "; add replicas, or take more draws" * (min(trips) == 0)
        yield "Tempering", f"{min(trips):,} to {max(trips):,} round trips at a point{advice}"
    tables = f"{RESULTS} and {AVERAGES}" if summary["averages"] else RESULTS
    yield "Campaign", f"{summary['path']}, with {tables}" if summary["path"] else "in memory"


def _results(rows: Sequence[Record]) -> list[str]:
    """The tidy rows side by side: a line for each point, and a column for each observable."""
    keys = list(rows[0])[: list(rows[0]).index("observable")]
    names = list(dict.fromkeys(row["observable"] for row in rows))
    counts = ["samples"] if "samples" in rows[0] else []
    table = [(*short_names(keys).values(), *counts, *names)]
    doubts = []
    for point in grouped(rows, lambda row: [row.get(key) for key in keys]):
        values = {key: point[0].get(key) for key in keys}
        cells = {row["observable"]: estimate_text(row) for row in point}
        shown = [_value(each) for each in (*values.values(), *(point[0][key] for key in counts))]
        table.append((*shown, *(cells.get(name, "") for name in names)))
        for alike in grouped([row for row in point if row["reason"]], lambda row: row["reason"]):
            which = ", ".join(row["observable"] for row in alike)
            place = f" at {label(values)}" if values else ""
            doubts.append(f"(?) UNRELIABLE{place}: {which}: {alike[0]['reason']}")
    if kept := max(row.get("unreliable_samples", 0) * row["reliable"] for row in rows):
        doubts.insert(0, f"An average with an error bar includes up to {kept} unreliable samples")
    hidden = len(table) - 1 - _MOST_ROWS
    more = [f"... and {hidden:,} more rows, in the CSV file and in --json"] * (hidden > 0)
    return [*aligned(table[: _MOST_ROWS + 1]), *more, *_few(doubts)]


def _value(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else value_text(value)


def _scaling(analysis: Record) -> list[str]:
    parameter, name = analysis["parameter"], analysis["observable"]
    word = parameter.removeprefix("model.")
    symbol = _SYMBOLS.get(parameter, f"critical {word}")
    ratio = name if name.endswith("binder") else f"{name}/L"
    lines = [f"Crossings of {ratio}" + f", at {label(analysis['where'])}" * bool(analysis["where"])]
    rows = [
        (
            "{}, {}".format(*each["sizes"]),
            estimate_text(each["position"]),
            estimate_text(each["height"]),
            each["method"],
        )
        for each in analysis["crossings"]
    ]
    lines += aligned([("L", word, ratio, "by"), *rows]) if rows else []
    lines += _few(analysis["notes"])
    if fit := analysis["collapse"]:
        doubt = fit["nu"].get("reason")
        lines += [
            f"Collapse of L = {', '.join(map(str, fit['sizes']))}: {symbol} "
            f"{estimate_text(fit['critical'])}, nu {estimate_text(fit['nu'])}; "
            + (f"UNRELIABLE: {doubt}" if doubt else "errors are statistical only"),
            f"  chi^2 {fit['chi_squared']:.1f} for {fit['expected']:.1f} expected, "
            f"p = {fit['p_value']:.2g}, on {fit['points']} points",
        ]
    critical = analysis["critical"]
    if not critical["reliable"]:
        value = (
            "is unknown:"
            if critical["mean"] is None
            else f"= {estimate_text(critical)}  UNRELIABLE:"
        )
        return [*lines, f"{symbol} {value} {critical['reason']}"]
    parts = {"statistical": "statistics", "drift": "finite-size drift"}
    if critical["interpolation"] > critical["error"] / 10:
        parts["interpolation"] = "interpolation"
    budget = ", ".join(f"{critical[key]:.2g} from {source}" for key, source in parts.items())
    return [*lines, f"{symbol} = {estimate_text(critical)}  (error: {budget})"]


def _extrapolations(found: Sequence[Record]) -> list[str]:
    where, rows = found[0]["where"], [("observable", "estimate", "shift at the loosest", "")]
    for each in found:
        shift = with_error(each["shift"], each["shift_error"]) if "shift" in each else "-"
        note = "" if each["reliable"] else f"UNRELIABLE: {each['reason']}"
        rows.append((each["observable"], estimate_text(each), shift, note))
    title = f"At {found[0]['parameter']} = 0" + f", and {label(where)}" * bool(where)
    return [title, *aligned(rows)]


def _few(notes: Sequence[str]) -> list[str]:
    hidden = len(notes) - _MOST_NOTES
    return [
        *notes[:_MOST_NOTES],
        *[f"... and {hidden:,} more such notes, in --json"] * (hidden > 0),
    ]
