"""Multi-histogram reweighting in temperature (Ferrenberg and Swendsen, 1989), with a bootstrap.

Energies are binned far more finely than any run's spread, so that the cost of the replicates does
not grow with the draws. Levels further apart than a bin, as on small Ising lattices, stay exact.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from certmc.analysis.resampling import block_edges, standard_error

_BINS = 400  # across each run's energies, at least
_LEAST_OVERLAP, _FEWEST_SHARED = 0.1, 10  # of neighbours: as a share, and in independent draws
_REACH, _REACH_OVERLAP = 1.5, 0.45  # beyond the outer runs; for a Gaussian the two are the same
_FEWEST_EFFECTIVE = 50
_INCONSISTENT_SIGMAS = 6.0
_TOLERANCE, _MOST_ITERATIONS = 1e-10, 500
_STEPS = 8  # of the grid, from one run to the next


class Run(NamedTuple):
    """One temperature's draws. Runs that are correlated in time must share `weights`."""

    beta: float
    energy: np.ndarray  # the total, at each draw, chain after chain
    series: Mapping[str, np.ndarray]
    tau_int: float
    weights: np.ndarray  # of its blocks, from `bootstrap_weights`

    @property
    def independent(self) -> float:
        return self.energy.size / max(2 * self.tau_int, 1.0)


def overlapping(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs in order of beta, cut wherever neighbours share too few energies."""
    ordered = sorted(runs, key=lambda run: run.beta)
    groups = [ordered[:1]] if runs else []
    for before, run in itertools.pairwise(ordered):
        pair = before.energy, run.energy
        span = min(each.min() for each in pair), max(each.max() for each in pair)
        shared = np.minimum(*(np.histogram(each, 128, span)[0] / each.size for each in pair)).sum()
        if shared < max(_LEAST_OVERLAP, _FEWEST_SHARED / min(before.independent, run.independent)):
            groups.append([])
        groups[-1].append(run)
    return groups


class MultiHistogram:
    """Of one group from `overlapping`. Each run counts by its independent draws."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.betas = np.array([run.beta for run in runs])
        self._spreads = np.array([run.energy.std() for run in runs])
        places, energies = _binned(runs)
        self._energies = energies - energies.mean()
        shape = len(runs[0].weights), len(energies)
        self._counts = np.zeros(shape)
        self._sums = {name: np.zeros(shape) for name in runs[0].series}
        self._histograms = np.zeros((len(runs), shape[1]))
        totals, own_energies = [], []
        for number, (run, place) in enumerate(zip(runs, places, strict=True)):
            blocks, first, width = run.weights.shape[1], place.min(), np.ptp(place) + 1
            lengths = np.diff(block_edges(place.size, blocks))
            cells = np.repeat(np.arange(blocks) * width - first, lengths) + place
            weights, held = run.weights * run.independent / place.size, slice(first, first + width)
            counts = weights @ np.bincount(cells, None, blocks * width).reshape(blocks, -1)
            self._counts[:, held] += counts
            for name, sums in self._sums.items():
                by_block = np.bincount(cells, run.series[name], blocks * width)
                sums[:, held] += weights @ by_block.reshape(blocks, -1)
            totals.append(counts.sum(axis=1))
            own_energies.append(counts @ self._energies[held] / totals[-1])
            self._histograms[number, held] = counts[0] / totals[-1][0]
        self._own_energies = np.transpose(own_energies)
        self._converged = self._solve(np.transpose(totals))

    def means(self, betas: np.ndarray) -> dict[str, np.ndarray]:
        """Each series' resampled mean, with a column for each beta."""
        return {name: self._mean(sums, betas) for name, sums in self._sums.items()}

    @functools.cached_property
    def fault(self) -> str | None:
        """Why the runs cannot be combined, if they cannot."""
        if not self._converged:
            return "the runs' free energies did not converge; add temperatures between them"
        gaps = self._own_energies - self._mean(self._counts * self._energies, self.betas)
        allowed = _INCONSISTENT_SIGMAS * standard_error(gaps) + 1e-6 * self._spreads
        if (abs(gaps[0]) > allowed).any():
            beta = self.betas[np.argmax(abs(gaps[0]) / allowed)]
            return (
                f"the energies at beta={beta:g} contradict those at its neighbours, so some run is "
                "not in equilibrium; lengthen warmup, or use tempering"
            )
        return None

    def supports(self, beta: float) -> bool:
        """Whether the draws cover the energies that matter at `beta`."""
        if self.betas[0] <= beta <= self.betas[-1]:
            return True
        factors = self._factors(np.array([beta]))[:, 0]
        law = self._counts[0] * factors / (self._counts[0] @ factors)
        end = 0 if beta < self.betas[0] else -1
        return bool(
            beta >= 0
            and abs(beta - self.betas[end]) * self._spreads[end] <= _REACH
            and np.minimum(law, self._histograms[end]).sum() >= _REACH_OVERLAP
            and _FEWEST_EFFECTIVE * (law**2 / self._counts[0]).sum() <= 1
        )

    def grid(self) -> np.ndarray:
        """Rising betas over all the supported range, close enough to interpolate between."""
        distinct = np.unique(self.betas)
        steps = np.arange((len(distinct) - 1) * _STEPS + 1) / _STEPS
        inner = np.interp(steps, np.arange(len(distinct)), distinct)
        beyond = np.linspace(0, _REACH, _STEPS + 1)[1:]
        below, above = (
            list(itertools.takewhile(self.supports, betas))
            for betas in (
                distinct[0] - beyond / self._spreads[0],
                distinct[-1] + beyond / self._spreads[-1],
            )
        )
        return np.concatenate([below[::-1], inner, above])

    def _factors(self, betas: np.ndarray) -> np.ndarray:
        """The weight of one draw in each bin (rows) at each beta (columns), up to a constant."""
        logs = -np.outer(self._energies, betas) - self._log_mixture[:, None]
        return np.asarray(np.exp(logs - logs.max(axis=0)))

    def _mean(self, sums: np.ndarray, betas: np.ndarray) -> np.ndarray:
        factors = self._factors(betas)
        return np.asarray(
            (sums / self._mixture) @ factors / (self._counts / self._mixture @ factors)
        )

    def _solve(self, totals: np.ndarray) -> bool:
        """Find the free energies by Newton's method: for all the data, then for each replicate."""
        middles = (self._own_energies[0, 1:] + self._own_energies[0, :-1]) / 2
        free = np.append(0.0, np.cumsum(np.diff(self.betas) * middles))
        for _ in range(_MOST_ITERATIONS):
            logs = (free + np.log(totals[0]))[:, None] - np.outer(self.betas, self._energies)
            self._log_mixture = np.logaddexp.reduce(logs, axis=0)
            shares = np.exp(logs - self._log_mixture)  # of each run, in each bin
            claimed = shares @ self._counts[0]
            inverse = np.zeros((len(free), len(free)))  # the first free energy stays 0
            hessian = np.diag(claimed) - shares * self._counts[0] @ shares.T
            inverse[1:, 1:] = np.linalg.pinv(hessian[1:, 1:])
            step = inverse @ (totals[0] - claimed)
            if abs(step).max() < _TOLERANCE:
                break
            free += step / max(1.0, abs(np.diff(step)).max())
        # The replicates are close by, so the same Hessian serves them all.
        shifts = np.zeros(totals.shape)
        for _ in range(_MOST_ITERATIONS):
            scales = np.exp(shifts) * totals / totals[0]
            self._mixture = scales @ shares  # relative to that of all the data
            steps = (totals - scales * (self._counts / self._mixture @ shares.T)) @ inverse
            if abs(steps[0]).max() < 1e3 * _TOLERANCE and abs(steps).max() < 1e-5:
                return True
            shifts += 0.8 * steps / np.maximum(1.0, abs(steps).max(axis=1, keepdims=True))
        return False


def _binned(runs: Sequence[Run]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each draw's bin, and each bin's mean energy. No bin is empty."""
    parts = []
    for run in runs:
        # Widths are powers of two, so that overlapping runs share their edges.
        width = 2.0 ** math.floor(math.log2((np.ptp(run.energy) or 1.0) / _BINS))
        parts.append(width * np.arange(run.energy.min() // width, run.energy.max() // width + 2))
    edges = np.unique(np.concatenate(parts))
    places = [np.searchsorted(edges, run.energy, "right") for run in runs]
    counts, sums = np.zeros((2, len(edges) + 1))
    for run, place in zip(runs, places, strict=True):
        counts += np.bincount(place, None, len(counts))
        sums += np.bincount(place, run.energy, len(counts))
    occupied = counts > 0
    numbers = np.cumsum(occupied) - 1
    return [numbers[place] for place in places], sums[occupied] / counts[occupied]
