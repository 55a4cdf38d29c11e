"""Production: take the draws with the frozen schedule, and commit them in segments."""

import datetime
import time
from collections.abc import Callable, Iterator

import numpy as np

from certmc.ensemble.provenance import environment
from certmc.ensemble.store import Store
from certmc.kernels.compose import collectors, counters
from certmc.kernels.exchange import LadderSchedule
from certmc.kernels.schedule import Schedule
from certmc.rng.draws import POSITION
from certmc.rng.keys import Purpose
from certmc.runner.chains import Chains, Chunk
from certmc.runner.job import Execution, Job
from certmc.runner.meters import AcceptanceLog, Timers
from certmc.runner.watch import Watch

_SEGMENT_BYTES = 1 << 24


class Production:
    def __init__(
        self,
        job: Job,
        schedule: Schedule | LadderSchedule,
        seed: int,
        chains: Chains,
        store: Store,
        wanted: Callable[[int, np.ndarray], int],
    ) -> None:
        """From the draws so far and their counts, `wanted` says how many are sure to be taken."""
        self._job, self._chains, self._store, self._wanted = job, chains, store, wanted
        self._bound = chains.streams(seed, Purpose.PRODUCTION)
        self._timers = Timers()
        self._passes = list(map(schedule.builder(chains.model, self._timers.timed), self._bound))
        self._log = AcceptanceLog(self._passes, job.settings.thin)
        self._observables = chains.model.observables
        self._fallible = job.model.fallible
        if isinstance(schedule, Schedule):
            self._fallible |= any(each.fallible for each in schedule.kernels)
            self._observables += schedule.recorded(chains.model)
        self._earlier_counts = 0 * self._counts()
        self._pending: list[Chunk] = []
        # On one thread, other runs may be using this process's other threads.
        self._cpu_time = time.thread_time if chains.threads == 1 else time.process_time
        self._clock = time.monotonic(), self._cpu_time()
        if store.segments:
            self._restore(store.read(len(store.segments) - 1, "restart."))
        else:
            self._commit(self._snapshot())  # the state after warm-up, from which all follows

    def run(self, execution: Execution, watch: Watch) -> None:
        settings, done = self._job.settings, self._store.draws
        extras = [collectors(each.move) for each in self._passes]

        def wanted() -> int:
            return self._wanted(done, self._earlier_counts + self._counts())

        def chunks() -> Iterator[Chunk]:
            while draws := range(done, wanted()):
                yield from self._chains.advance(
                    self._bound, self._log.steps, draws, settings.thin, settings.save_every, extras
                )

        # A user's function can fail in mid-chunk, so then the last whole state is always kept.
        snapshot = None
        try:
            for chunk in chunks():
                snapshot = self._snapshot() if self._fallible else None
                self._pending.append(chunk)
                done += chunk.series.shape[1]
                watch.progress("Sampling", done, settings.draws)
                held = sum(each.series.nbytes + each.saved.nbytes for each in self._pending)
                due = time.monotonic() - self._clock[0] >= execution.checkpoint_every
                finished = done == wanted()
                if finished or due or held >= _SEGMENT_BYTES or watch.stopping:
                    self._commit(snapshot or self._snapshot())
                if not finished and not self._pending:
                    watch.check()
        finally:
            if self._pending and snapshot:
                self._commit(snapshot)

    def _counts(self) -> np.ndarray:
        return np.array(
            [[np.sum(counters(move), axis=0) for move in each.components] for each in self._passes]
        )

    def _snapshot(self) -> dict[str, np.ndarray]:
        states = [chain.state.save() for chain in self._bound]
        return {
            f"state.{name}": np.stack([each[name] for each in states]) for name in states[0]
        } | {
            "positions": np.array([chain.source.cursor[POSITION] for chain in self._bound]),
            "counts": self._earlier_counts + self._counts(),
            **self._log.save(),
        }

    def _restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._earlier_counts = snapshot["counts"]
        self._log.restore(snapshot)
        for number, chain in enumerate(self._bound):
            chain.source.cursor[POSITION] = snapshot["positions"][number]
            chain.state.restore(saved_state(snapshot, number))

    def _commit(self, snapshot: dict[str, np.ndarray]) -> None:
        chunks, self._pending = self._pending, []
        arrays = {f"restart.{name}": array for name, array in snapshot.items()}
        first, count, saved = self._store.draws, 0, 0
        if chunks:
            series, configurations = (
                np.concatenate(parts, axis=1) for parts in zip(*chunks, strict=True)
            )
            measured = self._observables.split(series)
            arrays |= {f"draws.{name}": each for name, each in measured.items()}
            arrays["configurations"] = configurations
            count, saved = series.shape[1], configurations.shape[1]
        now = time.monotonic(), self._cpu_time()
        record = {
            "draws": [first, first + count],
            "requested_draws": self._wanted(first + count, snapshot["counts"]),
            "configurations": saved,
            "gaps": [],
            "format": "HDF5, little-endian",
            "input_sha256": self._job.input_sha256,
            "environment": environment(),
            "threads": self._chains.threads,
            "seconds": now[0] - self._clock[0],
            "cpu_seconds": now[1] - self._clock[1],
            "kernel_seconds": self._timers.lap(self._passes),
            "committed": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        }
        self._store.commit(record, arrays)
        self._clock = time.monotonic(), self._cpu_time()


def saved_state(snapshot: dict[str, np.ndarray], chain: int) -> dict[str, np.ndarray]:
    """One chain's part of a restart snapshot."""
    parts = (name for name in snapshot if name.startswith("state."))
    return {name.removeprefix("state."): snapshot[name][chain] for name in parts}
