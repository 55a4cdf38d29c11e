"""Warm-up for self-learning: fit the surrogate on the chains' own samples, then size the move."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import scratch
from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, routine
from certmc.kernels.base import Builder, Chain, Pilot
from certmc.kernels.changes import redo
from certmc.kernels.correction import Workspace, weigher
from certmc.kernels.needs import lattice_model
from certmc.kernels.tuning import preferred
from certmc.surrogates import fitting
from certmc.surrogates.couplings import FEATURES, Couplings

# Shares of the allowance. Each round samples with the surrogate that the one before it found.
_ENERGY_ROUNDS = (1 / 64, 1 / 32, 1 / 16, 1 / 2)
_MOVE_ROUNDS = (1 / 256,) * 4 + (1 / 64,) * 3 + (1 / 16,)
_CHECK_SHARE = 1 / 24
_SIZES, _SIZE_SHARE = 7, 1 / 8
_COLUMNS = len(FEATURES) + 1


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


class Observer:
    """Sums, over all proposals, the outer product of (feature changes, the energy missed)."""

    def __init__(self, features: int, beta: float) -> None:
        self._beta, self._size = beta, features + 1
        self._sums = [np.zeros((self._size, self._size))]

    def of(self, tables: Sequence[Any]) -> Callable[[Workspace], Routine]:
        """What a corrector shows its proposals to, given each feature's table."""

        def bind(at: Workspace) -> Routine:
            weighers = [weigher(at, table) for table in tables]
            self._sums.append(np.zeros_like(self._sums[0]))
            data = _Observation(at, handles(weighers), self._size, self._beta, self._sums[-1])
            return keeping(_observe.bind(data), weighers)

        return bind

    def moments(self) -> np.ndarray:
        return np.asarray(np.sum(self._sums, axis=0))


class _Observation(NamedTuple):
    at: Workspace
    weighers: Pointer
    size: int
    beta: float
    sums: Pointer


@routine
def _observe(data: _Observation, residual_change: float) -> float:
    if not np.isfinite(residual_change):
        return 0.0
    changes = scratch(_COLUMNS, np.float64)
    for feature in range(data.size - 1):
        redo(data.at.spins.values, data.at.changes)
        changes[feature] = call(pick(data.weighers, feature))
    changes[data.size - 1] = residual_change / data.beta
    for row in range(data.size):
        for column in range(data.size):
            data.sums[row * data.size + column] += changes[row] * changes[column]
    return 0.0


def tune_size(pilot: Pilot, largest: int, move_for: Callable[[int], Builder]) -> int:
    """The largest size that is about as good as any."""
    sizes = sorted({round(size) for size in np.geomspace(1, largest, _SIZES)}, reverse=True)
    return int(sizes[preferred(pilot, [move_for(size) for size in sizes], _SIZE_SHARE, 1.2)])
