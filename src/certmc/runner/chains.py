"""Advance a run's chains together, in chunks short enough for signals and progress bars."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, copy_bytes, offset, pointer_at
from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, routine
from certmc.compute.team import Team
from certmc.errors import CertmcError
from certmc.kernels.base import Chain
from certmc.models.base import Target
from certmc.rng.draws import POSITION
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.stream import ADDRESS_LIMIT, stream

_CHUNK_SECONDS = 0.2
_CHUNK_BYTES = 1 << 23
_SITES_PER_THREAD = 1 << 11  # below this, a helper thread would never be given work


class Chunk(NamedTuple):
    series: np.ndarray  # (chain, draw, column)
    saved: np.ndarray  # (chain, configuration, ...), compressed


class _Loop(NamedTuple):
    step: Routine
    probe: Routine
    expose: Routine
    extras: Pointer  # routines that each give one further column
    extra_count: int
    values: Pointer
    size: int  # of the values, in bytes
    thin: int
    save_every: int


@routine
def _advance(data: _Loop, first: int, count: int, series_address: int, saved_address: int) -> float:
    row, saved = pointer_at(series_address, np.float64), pointer_at(saved_address, np.uint8)
    until_saved = data.save_every - first % data.save_every if data.save_every else -1
    for _ in range(count):
        for _ in range(data.thin):
            call(data.step)
        row = offset(row, int(call(data.probe, address_of(row))))
        until_saved -= 1
        if data.extra_count or until_saved == 0:
            call(data.expose)
        for extra in range(data.extra_count):
            row[extra] = call(pick(data.extras, extra))
        row = offset(row, data.extra_count)
        if until_saved == 0:
            copy_bytes(saved, data.values, data.size)
            saved, until_saved = offset(saved, data.size), data.save_every
    return 0.0


class Chains:
    """Threads go to separate chains first; any left over share each chain's lattice."""

    def __init__(
        self, model: Target, count: int, threads: int, point: str, label: str = ""
    ) -> None:
        self.model, self._workers, self._point = model, min(threads, count), point
        self.threads, self._label = threads, label
        team_size = max(1, min(threads // count, model.site_count // _SITES_PER_THREAD))
        self._teams = [Team.of(team_size) for _ in range(count)]
        self.states = [model.new_state(team) for team in self._teams]

    def like(self, model: Target, label: str) -> "Chains":
        """As many chains of another model. `label` gives them warm-up streams of their own."""
        return Chains(model, len(self.states), self.threads, self._point, label)

    def streams(self, seed: int, purpose: Purpose) -> list[Chain]:
        """The chains, each with its own stream for this purpose."""
        point = self._point + f" {self._label}" * bool(self._label and purpose == Purpose.WARMUP)
        return [
            Chain(state, stream(derive_key(seed, purpose, number, point)), team)
            for number, (state, team) in enumerate(zip(self.states, self._teams, strict=True))
        ]

    def advance(
        self,
        chains: Sequence[Chain],
        steps: Sequence[Routine],
        draws: range,
        thin: int = 1,
        save_every: int = 0,
        extras: Sequence[list[Routine]] | None = None,
    ) -> Iterator[Chunk]:
        """Take the draws. The clock sets where chunks end, and that changes no draw."""
        extras = extras or [[] for _ in chains]
        loops = []
        for (state, _, _), step, further in zip(chains, steps, extras, strict=True):
            measuring = state.probe, state.expose, handles(further), len(further)
            data = _Loop(step, *measuring, state.values, state.values.nbytes, thin, save_every)
            loops.append(keeping(_advance.bind(data), further))
        values, columns = (
            self.states[0].values,
            len(self.model.observables.measured) + len(extras[0]),
        )
        each_draw = len(chains) * (8 * columns + (values.nbytes / save_every if save_every else 0))
        first, size = draws.start, 1
        with ThreadPoolExecutor(self._workers) as pool:
            while first < draws.stop:
                count, began = min(size, draws.stop - first), time.monotonic()
                kept = (first + count) // save_every - first // save_every if save_every else 0
                series = np.empty((len(chains), count, columns))
                saved = np.empty((len(chains), kept, *values.shape), values.dtype)
                tasks = [(*each, first) for each in zip(chains, loops, series, saved, strict=True)]
                list((pool.map if self._workers > 1 else map)(_run, *zip(*tasks, strict=True)))
                pace = _CHUNK_SECONDS / max(time.monotonic() - began, 1e-6)
                size = max(1, int(min(count * min(pace, 16.0), _CHUNK_BYTES / each_draw)))
                first += count
                yield Chunk(series, self.model.compress(saved))


def _run(chain: Chain, loop: Routine, series: np.ndarray, saved: np.ndarray, first: int) -> None:
    with chain.team.assembled():
        loop(first, len(series), series.ctypes.data, saved.ctypes.data)
    chain.state.raise_faults()
    if chain.source.cursor[POSITION] > ADDRESS_LIMIT:
        raise CertmcError("a chain has used up its random stream. Start a new run from this one")
