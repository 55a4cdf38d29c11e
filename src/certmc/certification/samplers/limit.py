"""The law that an enumerated chain does converge to, in words and in the user's observables."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from certmc.certification import markov
from certmc.certification.samplers.result import Bias
from certmc.certification.samplers.states import Space

_SHOWN_STATES = 4
_EXACT_FIT = 1e-8


class Limit(NamedTuple):
    law: np.ndarray
    start: int | None  # the state that it is reached from, if that matters


def limit_of(matrix: np.ndarray, target: np.ndarray) -> Limit:
    """Of several classes that the chain never leaves, the one with the likeliest state counts."""
    classes = markov.communicating_classes(matrix)
    leaves = ((matrix > 0) & (classes[:, None] != classes)).any(axis=1)
    trapped = ~np.isin(classes, classes[leaves])
    start = int(np.argmax(target * trapped))
    inside, law = classes == classes[start], np.zeros(len(matrix))
    law[inside] = markov.stationary_law(matrix[np.ix_(inside, inside)])
    return Limit(law, start if (trapped != inside).any() else None)


def biases(space: Space, law: np.ndarray, values: Mapping[str, np.ndarray]) -> dict[str, Bias]:
    return {
        name: Bias(target=float(space.law @ each), chain=float(law @ each))
        for name, each in values.items()
    }


def described(space: Space, limit: Limit, values: Mapping[str, np.ndarray]) -> Iterator[str]:
    law, target = limit.law, space.law
    start = "" if limit.start is None else f" From {space.show(limit.start)},".lstrip()
    yield (
        f"{f'{start} the' if start else 'The'} chain converges to {_formula(space, law, values)}, "
        f"at a total variation distance of {abs(law - target).sum() / 2:.3g}:"
    )
    digits = int(np.clip(3 - np.log10(abs(law / target - 1).max() + 1e-16), 4, 16))
    order = np.argsort(-abs(law - target).round(15), kind="stable")
    for state in order[:_SHOWN_STATES]:
        chances = f"{law[state]:.{digits}g}, not {target[state]:.{digits}g}"
        yield f"  P({space.show(state)}) = {chances}"
    for name, bias in biases(space, law, values).items():
        means = f"{bias.chain:.{digits}g}, not {bias.target:.{digits}g}"
        if abs(bias.chain - bias.target) <= 1e-13 * abs(values[name]).max():
            yield f"  <{name}> has no bias"
        else:
            yield f"  <{name}> = {means}: a bias of {bias.chain - bias.target:+.3g}"


def _formula(space: Space, law: np.ndarray, values: Mapping[str, np.ndarray]) -> str:
    """The law as the target, tilted by one or two of the observables, if it is exactly that."""
    kept = law > 0
    where = "" if kept.all() else f" on {kept.sum():,} of the {len(law):,} states"
    tilt = np.log(law[kept] / space.law[kept])
    if np.ptp(tilt) < 1e-12:
        return f"the target{where}"
    for count in (1, 2):
        for names in itertools.combinations(values, count):
            columns = np.column_stack([*(values[name][kept] for name in names), np.ones(len(tilt))])
            fit = np.linalg.lstsq(columns, tilt)[0]
            spare = len(np.unique(columns.round(9), axis=0)) > count + 1  # else anything would fit
            if spare and abs(columns @ fit - tilt).max() < _EXACT_FIT * np.ptp(tilt) + 1e-14:
                if names == ("log_weight",):
                    return f"the target at {1 + fit[0]:.10g} times its beta{where}"
                terms = " ".join(f"{c:+.6g} {name}" for c, name in zip(fit, names, strict=False))
                return f"the target times exp({terms.lstrip('+')}){where}"
    return f"the law in .stationary_law{where} (observables= may give it a formula)"
