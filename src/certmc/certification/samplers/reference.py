"""Where no exact draw exists: chains from separated starts, against an independent kernel's."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from certmc.analysis.comparison import Difference, differences
from certmc.analysis.convergence import rank_r_hats
from certmc.certification.certificate import Check, Finding, finding, judge
from certmc.certification.samplers.battery import Battery, Reader
from certmc.certification.samplers.player import Step
from certmc.certification.samplers.result import SamplerCertificate
from certmc.certification.samplers.states import fresh, key
from certmc.certification.samplers.statistical import advanced, affordable_steps
from certmc.errors import InputError

_KEPT_VALUES, _MOST_KEPT, _FEWEST_KEPT = 1 << 22, 20_000, 200
_MIXED, _APART = 1.05, 1.2  # R-hat


def certify(
    step: Step,
    reference: Step,
    starts: Sequence[Any],
    checks: Mapping[str, Check],
    functions: Mapping[str, Callable[[Any], float]],
    rng: np.random.Generator,
    max_steps: int | None,
) -> SamplerCertificate:
    if len({key(each) for each in starts}) < 2:
        raise InputError("starts needs two or more states, far apart, such as one in each mode")
    reader, kernels = Reader(starts, functions), (step, reference)
    budget = (
        max_steps
        or min(affordable_steps(each, starts[0], reader.size, rng) for each in kernels) // 2
    )
    length = max(budget // len(starts), 2 * _FEWEST_KEPT)
    kept = int(
        np.clip(_KEPT_VALUES // (len(starts) * (3 * reader.size + 64)), _FEWEST_KEPT, _MOST_KEPT)
    )
    own, other = (_chains(each, starts, reader, length, kept, rng) for each in kernels)
    if not np.isfinite(other).all():
        raise InputError("the reference gave a state that is not finite, or that has no weight")
    battery, source = Battery(reader, other), f"{len(starts)} separated starts"
    first, second = (
        battery(np.nan_to_num(each).clip(-1e100, 1e100)).reshape(
            len(battery.names), len(starts), -1
        )
        for each in (own, other)
    )
    tests = [
        next(differences(name, (a, b), False, False))
        for name, a, b in zip(battery.names, first, second, strict=True)
    ]
    worst, findings = min(tests, key=lambda each: each.p_value), []
    p_value = min(1.0, len(tests) * worst.p_value) * np.isfinite(own).all()
    bulk = np.flatnonzero(battery.bulk)
    (apart, name), (unmixed, slowest) = (
        max(
            ((rank_r_hats(each[row])[0], battery.names[row]) for row in bulk),
            default=(math.inf, "x"),
        )
        for each in (first, second)
    )
    checks = dict(checks)
    checks["coverage"] = checks["coverage"].replace(
        threshold=_APART, checks="the largest R-hat between chains from separated starts"
    )
    if unmixed > _MIXED:
        why = (
            f"the reference's own chains disagree on {slowest} (R-hat {unmixed:.3g}). "
            "Raise max_steps, or give a reference that mixes faster"
        )
        checks["stationarity"] = checks["stationarity"].replace(if_unused=why)
    else:
        findings.append(_disagreement(worst, float(p_value), source))
        if checks["coverage"].mandatory:
            findings.append(finding("coverage", apart, source, f"the chains disagree on {name}"))
    threshold = checks["stationarity"].threshold
    errors = [tests[row].error / second[row].std() for row in bulk]
    resolution = (math.sqrt(2 * math.log(len(tests) * 10**threshold)) + 2) * max(errors, default=0)
    return SamplerCertificate(
        claim=f"agrees with the reference in {len(tests)} statistics, over {length:,} steps from "
        f"each of {source} (a statistical test: false alarms near {10**-threshold:.2g}; a bias "
        f"under about {resolution:.2g} standard deviations can pass, as can one that both share)",
        gates=judge(checks, findings),
        method="statistical",
        steps=length * len(starts),
        p_value=float(p_value),
        resolution=resolution,
    )


def _chains(
    step: Step,
    starts: Sequence[Any],
    reader: Reader,
    length: int,
    kept: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The first quarter of each chain is warm-up."""
    rows, thin = [], math.ceil(0.75 * length / kept)
    for start in starts:
        state = fresh(start)
        for number in range(length):
            state = advanced(step, state, rng)
            if number >= length // 4 and number % thin == 0:
                rows.append(reader(state))
    return reader.table(rows)


def _disagreement(test: Difference, p_value: float, source: str) -> Finding:
    gap = (test.means[0] - test.means[1]) / (test.error or 1)
    witness = f"the {test.statistic} differs from the reference's by {gap:+.3g} standard errors"
    return finding("stationarity", abs(math.log10(max(p_value, 1e-300))), source, witness)
