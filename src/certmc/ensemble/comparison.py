"""Whether two ensembles of one target agree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from certmc.analysis.comparison import FEWEST_DRAWS, Difference, differences, sector_differences
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.points import flatten, grouped
from certmc.ensemble.readings import ENERGY, beta_of, distinct_replicas, physics
from certmc.ensemble.store import Record
from certmc.errors import InputError

FALSE_ALARM = 1e-3


@dataclass(frozen=True)
class Comparison:
    """It is `inconclusive` if no test failed, but an ensemble is too short to have shown much."""

    verdict: Literal["agree", "disagree", "inconclusive"]
    false_alarm: float  # the chance that two right ensembles disagree, over all the tests
    tests: list[Record]
    notes: list[str]

    @property
    def agree(self) -> bool:
        return self.verdict == "agree"

    def __bool__(self) -> bool:
        return self.agree

    def record(self) -> Record:
        return {"agree": self.agree} | vars(self)

    def __repr__(self) -> str:
        rate = f"at a false-alarm rate of {self.false_alarm:g}"
        failed = [each["aspect"] for each in self.tests if each["status"] == "differ"]
        if failed:
            return f"The ensembles DISAGREE on {', '.join(dict.fromkeys(failed))}, {rate}."
        if not self.agree:
            return "INCONCLUSIVE: no test failed, but the draws are too few to trust. Take more."
        resolved = sum(each["status"] == "agree" for each in self.tests)
        return f"The ensembles agree in {resolved} of {len(self.tests)} tests, {rate}."


def compare(
    first: Iterable[Ensemble], second: Iterable[Ensemble], false_alarm: float
) -> Comparison:
    """Pair the replicas of `first` with those of `second` that have the same target."""
    if not isinstance(false_alarm, float) or not 0 < false_alarm < 1:
        raise InputError(f"the false-alarm rate must lie between 0 and 1, not {false_alarm!r}")
    pairs, notes = _pairs(first, second)
    found: list[tuple[str, Difference, bool]] = []
    mixed = True
    while pairs:  # so that each pair's draws are freed
        pair = pairs.pop(0)
        target = pair[0].model.describe()
        if min(each.draws for each in pair) < FEWEST_DRAWS:
            raise InputError(f"a comparison needs {FEWEST_DRAWS} draws a chain. Take more")
        measured = pair[0].model.observables.measured[0]
        if np.array_equal(pair[0].history(measured), pair[1].history(measured)):
            notes.append(f"A and B hold the very same draws, so they cannot differ: {target}")
        found += [(target, *each) for each in _differences(pair)]
        for side, replica in zip("AB", pair, strict=True):
            guides = [(name, replica.estimate(name)) for name in replica.model.observables.guides]
            slow = [f"{name}: {guide.reason}" for name, guide in guides if guide.unmixed]
            notes += [f"{side} is unreliable for the {target}. {each}" for each in slow[:1]]
            mixed &= not slow
    tests = []
    for target, difference, resolved in found:
        differ = difference.p_value < false_alarm / len(found)
        status = "differ" if differ else "agree" if resolved else "unresolved"
        record = difference._asdict() | {"means": list(difference.means), "status": status}
        tests.append({"target": target} | record)
    if any(each["status"] == "differ" for each in tests):
        return Comparison("disagree", false_alarm, tests, notes)
    return Comparison("agree" if mixed else "inconclusive", false_alarm, tests, notes)


def _differences(pair: tuple[Ensemble, Ensemble]) -> Iterator[tuple[Difference, bool]]:
    """Each test, and whether both runs were long enough for it."""
    ours, theirs = (each.model.observables for each in pair)
    for name in (*ours.measured, *ours.per_draw):
        if name in ours.names and name in theirs.names:
            histories = pair[0].history(name), pair[1].history(name)
            resolved = not any(each.estimate(name).unmixed for each in pair)
            in_depth = name in ours.measured or name in ours.guides
            for difference in differences(name, histories, name == ENERGY, in_depth):
                yield difference, resolved
    if (label := ours.sector) and label == theirs.sector and label in ours.auxiliary:
        resolved = not any(each.estimate(label).unmixed for each in pair)
        for difference in sector_differences(
            label, (pair[0].history(label), pair[1].history(label))
        ):
            yield difference, resolved


def _target(replica: Ensemble) -> Record:
    beta = beta_of(replica.model)
    return dict(flatten(physics(replica.model))) | {"beta": beta and float(f"{beta:.12g}")}


def _pairs(
    first: Iterable[Ensemble], second: Iterable[Ensemble]
) -> tuple[list[tuple[Ensemble, Ensemble]], list[str]]:
    sides = distinct_replicas(first), distinct_replicas(second)
    if not all(sides):
        raise InputError("a campaign has no draws yet. Run it first")
    marked = [(side, each) for side, replicas in enumerate(sides) for each in replicas]
    pairs: list[tuple[Ensemble, Ensemble]] = []
    for group in grouped(marked, lambda each: _target(each[1])):
        ours, theirs = ([each for side, each in group if side == wanted] for wanted in (0, 1))
        pairs += zip(ours, theirs, strict=False)
    if not pairs:
        one, other = _target(sides[0][0]), _target(sides[1][0])
        key = next(key for key in one | other if one.get(key) != other.get(key))
        raise InputError(
            f"the two have different targets: {key} is {one.get(key)!r:.60} in the first and "
            f"{other.get(key)!r:.60} in the second. Compare ensembles of one model"
        )
    alone = len(marked) - 2 * len(pairs)
    return pairs, [f"{alone} ensembles have no counterpart, and were not compared"] * bool(alone)
