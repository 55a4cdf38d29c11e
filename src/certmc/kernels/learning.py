"""Warm-up for self-learning: fit the surrogate on the chains' own samples, then size the move."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import scratch
from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, routine
from certmc.kernels import counts
from certmc.kernels.base import Builder, Chain, Pilot
from certmc.kernels.changes import redo
from certmc.kernels.correction import Workspace, weigher
from certmc.kernels.needs import lattice_model
from certmc.kernels.tuning import counted, preferred
from certmc.models.opaque import MOST_FEATURES, TERMS
from certmc.surrogates import fitting
from certmc.surrogates.couplings import Couplings

# Shares of the allowance. Each round samples with the surrogate that the one before it found.
_ENERGY_ROUNDS = (1 / 64, 1 / 32, 1 / 16, 1 / 2)
_MOVE_ROUNDS = (1 / 256,) * 4 + (1 / 64,) * 3 + (1 / 16,)
# Each with what remains of the rounds before it.
_WALK_ROUNDS = ((1 / 64, 0.25),) * 8 + ((1 / 32, 0.25), (1 / 16, 0.5), (1 / 16, 1.0))
_SAMPLES_A_COUPLING = 160  # the least allowance
_LENGTHEN, _SHORTEN = 0.65, 0.85  # shares of the evaluations that were rejected
_CHECK_SHARE = 1 / 24
_SIZES, _SIZE_SHARE = 7, 1 / 8
_NEAR, _NEAR_SHARE = (3, 1, 1 / 3, 1 / 9), 1 / 12
_COLUMNS = len(TERMS) + MOST_FEATURES + 1


class Fits(NamedTuple):
    least_squares: dict[str, float]
    frozen: dict[str, float]


def learn_surrogate(
    pilot: Pilot,
    guess: Couplings,
    move_for: Callable[[Couplings, "Observer | None"], Builder],
    features: Callable[[Chain], list[Routine]],
    helpers: list[Builder],
) -> Fits:
    """`features` probes what each coupling multiplies, and `helpers` keep the samples moving."""
    model, names = lattice_model(pilot.model, "slmc"), list(guess)
    couplings = np.array(list(guess.values()))

    def named() -> dict[str, float]:
        return dict(zip(names, couplings.tolist(), strict=True))

    measured = len(model.observables.measured)
    work = pilot.trial([*helpers, move_for(named(), None)], pilot.share(0.0, 1.0)).work
    for share in _ENERGY_ROUNDS:
        moves = [*helpers, move_for(named(), None)]
        series, work = pilot.trial(moves, pilot.share(share, work), features)
        samples = series.reshape(-1, series.shape[-1])
        energies = samples[:, 0] * model.site_count
        couplings = fitting.least_squares(couplings, samples[:, measured:], energies)
    by_least_squares = named()

    # Each round's proposals pull the fit to the other side of the answer, so the rounds are pooled.
    pooled = np.zeros((len(names) + 1,) * 2)
    for share in _MOVE_ROUNDS:
        observer = Observer(len(names), model.inverse_temperature)
        work = pilot.trial([*helpers, move_for(named(), observer)], pilot.share(share, work)).work
        pooled += observer.moments()
        couplings, pooled = fitting.refit(couplings, pooled)

    # Proposals depend on the couplings, so where the features suit the model badly that fit can
    # run away to a surrogate that freezes the chain. It stands only if no milder one is far better.
    options = [named(), by_least_squares, dict.fromkeys(names, 0.0)]
    chosen = preferred(pilot, [move_for(each, None) for each in options], _CHECK_SHARE, 3.0)
    return Fits(by_least_squares, options[chosen])


def learn_walk(
    pilot: Pilot,
    guess: Couplings,
    move_for: Callable[[Couplings, int, "Observer"], Builder],
    features: Callable[[Chain], list[Routine]],
    longest: int,
) -> tuple[Fits, int]:
    """Learn where every sample costs a true evaluation. Also returns the last walk's length.

    Each proposal teaches, accepted or not. Walks grow as the fit allows, so that the chains keep
    moving, and what was learned far from equilibrium is forgotten as they near it.
    """
    model, names = lattice_model(pilot.model, "slmc"), list(guess)
    couplings, pooled = np.array(list(guess.values())), np.zeros((len(names) + 1,) * 2)
    steps, work, samples = min(max(model.site_count // 16, 1), longest), 1.0, []
    for share, memory in _WALK_ROUNDS:
        observer = Observer(len(names), model.inverse_temperature)
        move = move_for(dict(zip(names, couplings.tolist(), strict=True)), steps, observer)
        draws = pilot.share(share, work, int(share * _SAMPLES_A_COUPLING * len(names)))
        (series, work), totals = counted(pilot, move, draws, features)
        samples.append(series.reshape(-1, series.shape[-1]))
        couplings, pooled = fitting.refit(couplings, memory * pooled + observer.moments())
        rejected = 1 - totals[counts.ACCEPTED] / max(totals[counts.TRUE_EVALUATIONS], 1)
        if rejected < _LENGTHEN:
            steps = min(4 * steps, longest)
        elif rejected > _SHORTEN:
            steps = max(steps // 4, 1)
    late = np.concatenate(samples[-2:])
    energies, sums = late[:, 0] * model.site_count, late[:, len(model.observables.measured) :]
    fits = fitting.least_squares(couplings, sums, energies), couplings
    return Fits(*(dict(zip(names, each.tolist(), strict=True)) for each in fits)), steps


class Observer:
    """Sums, over all proposals, the outer product of (feature changes, the energy missed)."""

    def __init__(self, features: int, beta: float) -> None:
        self._beta, self._size = beta, features + 1
        self._sums = [np.zeros((self._size, self._size))]

    def of(
        self, tables: Sequence[Any], ignored: Sequence[float] = ()
    ) -> Callable[[Workspace], Routine]:
        """What a corrector shows its proposals to, given each feature's table.

        `ignored` are the couplings being judged, if the proposals do not follow them.
        """
        couplings = np.array(ignored or [0.0] * len(tables), np.float64)

        def bind(at: Workspace) -> Routine:
            weighers = [weigher(at, table) for table in tables]
            self._sums.append(np.zeros_like(self._sums[0]))
            data = _Observation(
                at, handles(weighers), self._size, self._beta, couplings, self._sums[-1]
            )
            return keeping(_observe.bind(data), weighers)

        return bind

    def moments(self) -> np.ndarray:
        return np.asarray(np.sum(self._sums, axis=0))


class _Observation(NamedTuple):
    at: Workspace
    weighers: Pointer
    size: int
    beta: float
    ignored: Pointer
    sums: Pointer


@routine
def _observe(data: _Observation, residual_change: float) -> float:
    if not np.isfinite(residual_change):
        return 0.0
    changes = scratch(_COLUMNS, np.float64)
    changes[data.size - 1] = residual_change / data.beta
    for feature in range(data.size - 1):
        redo(data.at.changes, data.at.spins.values)
        changes[feature] = call(pick(data.weighers, feature))
        changes[data.size - 1] -= data.ignored[feature] * changes[feature]
    for row in range(data.size):
        for column in range(data.size):
            data.sums[row * data.size + column] += changes[row] * changes[column]
    return 0.0


def tune_size(
    pilot: Pilot, largest: int, move_for: Callable[[int], Builder], near: int | None = None
) -> int:
    """The largest size that is about as good as any. With `near`, fewer are tried, more briefly."""
    options, share = np.geomspace(1, largest, _SIZES), _SIZE_SHARE
    if near:
        options, share = np.clip(near * np.array(_NEAR), 1, largest), _NEAR_SHARE
    sizes = sorted({round(size) for size in options}, reverse=True)
    moves = [move_for(size) for size in sizes]
    return int(sizes[preferred(pilot, moves, share, 1.2, long_moves=bool(near))])
