"""Tuning on the true chains: adaptive Metropolis, and whether a surrogate pays."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certmc.kernels.base import Builder
from certmc.kernels.posteriors.survey import PosteriorPilot
from certmc.surrogates.posteriors.frozen import Learned, Surrogate
from certmc.surrogates.posteriors.mixtures import frame_of, mixture_of

_ROUNDS, _ADAPTING_SHARE, _MOST_SHARE = 6, 0.2, 0.55
_GOOD_ACCEPTANCE, _PAYS = 0.5, 1.5


class Trace(NamedTuple):
    points: np.ndarray  # (chain, draw, dimension)
    acceptance: float
    travel: np.ndarray  # for each axis, the mean squared jump

    @classmethod
    def of(cls, pilot: PosteriorPilot, build: Builder, learned: Learned, draws: int) -> "Trace":
        model = pilot.survey.model
        points = model.limits.free(pilot.trial([build], draws).series[..., 1 : model.dimension + 1])
        # Squashed, so that one flight through a heavy tail does not decide.
        jumps = np.diff(np.tanh(learned.frame.whiten(points) / 3), axis=1)
        return cls(points, float(jumps.any(axis=2).mean()), (jumps**2).mean(axis=(0, 1)))


def walking(learned: Learned) -> Learned:
    return Learned(learned.frame, learned.stride)


def works(pilot: PosteriorPilot, build: Builder, learned: Learned) -> bool:
    """Whether the chains accept so often that nothing is left to tune."""
    draws = int(np.clip(pilot.survey.budget / 200, 16, 60)) // pilot.chain_count + 2
    if 2 * draws * pilot.chain_count > pilot.survey.left(_MOST_SHARE):
        return True  # there is no budget to find anything better
    return Trace.of(pilot, build, learned, draws).acceptance >= _GOOD_ACCEPTANCE


def adapt(
    pilot: PosteriorPilot,
    learned: Learned,
    builder: Callable[[Learned], Builder],
    rivals: Callable[[Learned], Sequence[Learned]] = lambda _learned: (),
) -> tuple[Learned, list[float]]:
    """Fit the walk to the chains (Haario, Saksman and Tamminen, 2001), with any rivals in turn.

    Returns each rival's travel for one evaluation, in units of the walk's.
    """
    survey, size = pilot.survey, pilot.survey.model.dimension
    allowance = min(int(_ADAPTING_SHARE * survey.budget), survey.left(_MOST_SHARE))
    turns = 1 + len(rivals(learned))
    rounds = min(_ROUNDS, allowance // (5 * turns * pilot.chain_count))
    points, travels, first = [], np.zeros((turns, size)), learned.frame
    for number in range(rounds):
        draws = allowance // (rounds * turns * pilot.chain_count)
        moves = [walking(learned), *(replace(each, walk_chance=0) for each in rivals(learned))]
        traces = [Trace.of(pilot, builder(each), learned, draws) for each in moves]
        travels = travels / 1.5 + [each.travel for each in traces]
        points.append(np.hstack([each.points for each in traces]))
        recent = np.hstack(points[number // 3 :])
        # The chains' own travel tells how many independent points they are worth.
        spread = np.tanh(first.whiten(recent) / 3)
        pace = (np.diff(spread, axis=1) ** 2).mean() / (4 * spread.var(axis=(0, 1)).mean() + 1e-12)
        worth = pace * recent[..., 0].size
        frame = frame_of(recent.reshape(-1, size), first, worth / (worth + 2 * size))
        change = np.exp(
            np.clip(4 * (traces[0].acceptance - 0.23 - 0.2 / size), -1, 1.5) / (1 + number / 3)
        )
        learned = replace(learned, frame=frame, stride=float(learned.stride * change))
        if learned.surrogate and not learned.surrogate.regression and len(survey.modes()) == 1:
            learned = replace(learned, surrogate=Surrogate(mixture_of(frame)))
    slowest = np.quantile(travels, 0.2, axis=1)
    return learned, (slowest[1:] / (slowest[0] or 1e-12)).tolist() if rounds else [_PAYS] * (
        turns - 1
    )


def paying(
    learned: Learned, rivals: Sequence[Learned], gains: Sequence[float], keep: bool
) -> Learned:
    """The walk, with those rivals that beat it. With `keep`, jumps stay regardless."""
    ranked = sorted(zip(gains, rivals, strict=True), key=lambda pair: -pair[0])
    # A jump's travel flatters it, as it sticks for long where the surrogate is too low.
    far = [each for gain, each in ranked if not each.local_chance and (keep or gain >= 2 * _PAYS)]
    near = [each for gain, each in ranked if each.local_chance and gain >= _PAYS]
    if not (far or near):
        return walking(learned)
    chosen = (far or near)[0]
    if far and near and near[0].surrogate is chosen.surrogate:
        chosen = replace(near[0], local_chance=0.3)
    return replace(chosen, walk_chance=float(np.clip(2 / max(ranked[0][0], 1e-3), 0.15, 1)))
