"""What warm-up knows of a posterior before any kernel runs: its evaluations, and its modes."""

from typing import NamedTuple, Protocol

import numpy as np

from certmc.kernels.base import Pilot
from certmc.models.posteriors.evaluator import Evaluator
from certmc.models.posteriors.posterior import Posterior
from certmc.rng.stream import stream
from certmc.surrogates.posteriors.climbing import Climb
from certmc.surrogates.posteriors.frozen import Frame
from certmc.surrogates.posteriors.mixtures import MOST_MODES, frame_of
from certmc.surrogates.posteriors.training import bulk_depth

_CLIMBING_SHARE = 0.3
_NEGLIGIBLE = 12.0  # nats of a mode's mass below the largest
_IMPORTS_A_DIMENSION = 10  # so many in the bulk take the place of a climb


class Mode(NamedTuple):
    frame: Frame
    log_mass: float


def _stands_for_minus_infinity(log_density: float) -> bool:
    """As -1e30 does in many codes. It marks a wall, and is no height to fit."""
    return log_density < -1e300 or -1e9 >= log_density == float(f"{log_density:.2e}")


class Survey:
    """Rows as states hold them. Imported ones may teach a surrogate, but no chain stands on one."""

    def __init__(
        self, model: Posterior, evaluator: Evaluator, budget: int, key: int, starts: np.ndarray
    ) -> None:
        self.model, self.evaluator, self.budget = model, evaluator, budget
        self.rng = np.random.Generator(np.random.Philox(key=key % 2**64))
        self.source = stream(int(self.rng.integers(2**63)))
        self.rows = self.starts = starts
        self.own = np.ones(len(starts), bool)
        self.explored = False  # by an earlier kernel of the schedule
        self._modes: list[Frame] = []

    @property
    def points(self) -> np.ndarray:
        return self.rows[:, : self.model.dimension]

    @property
    def heights(self) -> np.ndarray:
        return self.rows[:, self.model.dimension]

    def left(self, share: float) -> int:
        """How many more evaluations keep warm-up within this share of the budget."""
        return int(share * self.budget) - self.evaluator.spent

    def add(self, rows: np.ndarray, own: bool) -> None:
        self.rows = np.vstack([self.rows, rows])
        self.own = np.append(self.own, np.full(len(rows), own))

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        rows = self.evaluator.rows(points)
        size = self.model.dimension
        rows[[_stands_for_minus_infinity(each) for each in rows[:, size + 1]], size] = -np.inf
        self.add(rows, True)
        return rows[:, size]

    def modes(self) -> list[Frame]:
        """Those that the starts lead to, the heaviest first."""
        self._modes = self._modes or self._imported() or self._climbed()
        return self._modes

    def _imported(self) -> list[Frame]:
        size, top = self.model.dimension, self.heights.max()
        bulk = np.unique(self.points[self.heights > top - bulk_depth(size)], axis=0)
        if len(self.starts) > 1 or len(bulk) < _IMPORTS_A_DIMENSION * size:
            return []
        spreads = bulk.std(axis=0)
        return [frame_of(bulk, Frame(bulk[0], np.diag(spreads)))] if spreads.all() else []

    def _climbed(self) -> list[Frame]:
        size, found = self.model.dimension, []
        starts = self.starts if len(self.starts) > 1 else self.rows[[self.heights.argmax()]]
        for number, start in enumerate(starts):
            share = self.left(_CLIMBING_SHARE) // (len(starts) - number)
            climb = Climb(self.evaluate, start[:size], start[size], share)
            frame = climb.run()
            found.append(Mode(frame, climb.height + np.linalg.slogdet(frame.factor)[1]))
        found.sort(key=lambda mode: -mode.log_mass)
        kept: list[Frame] = []
        for frame, log_mass in found:
            gaps = (np.linalg.norm(each.whiten(frame.centre)) for each in kept)
            if log_mass >= found[0].log_mass - _NEGLIGIBLE and min(gaps, default=np.inf) > 2:
                kept.append(frame)
        return kept[:MOST_MODES]

    def overall(self) -> Frame:
        """One frame round all the modes."""
        first, *others = modes = self.modes()
        if not others:
            return first
        normals = self.rng.normal(size=(50 * self.model.dimension, self.model.dimension))
        return frame_of(np.vstack([each.colour(normals) for each in modes]), first)

    def typical_rows(self, count: int) -> np.ndarray:
        """Evaluated points for chains to start from: in each mode in turn, and apart."""
        rows, size, modes = self.rows[self.own], self.model.dimension, self.modes()
        radii = [np.linalg.norm(each.whiten(rows[:, :size]), axis=1) for each in modes]
        chosen = []
        for chain in range(count):
            own = rows[np.argmin(radii, axis=0) == chain % len(modes)]
            own = own if np.isfinite(own[:, size]).any() else rows
            high = own[own[:, size] >= own[:, size].max() - size / 2 - np.sqrt(size / 2)]
            chosen.append(self.rng.choice(high[-max(len(high) // 3, 1) :]))
        return np.array(chosen)


class PosteriorPilot(Pilot, Protocol):
    survey: Survey
    chain_count: int  # of those that `trial` runs

    def scatter(self) -> None:
        """Move the chains to typical points, unless they have been already."""
