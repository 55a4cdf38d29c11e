"""What a run produced, and the estimates that follow from it."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from certmc.analysis.estimates import Estimate, derive, estimate
from certmc.certification.certificate import Certificate
from certmc.digests import json_digest
from certmc.ensemble.configurations import Configurations
from certmc.ensemble.folder import Folder
from certmc.ensemble.store import Record, Store
from certmc.errors import InputError
from certmc.kernels.schedule import Schedule
from certmc.models.base import MODELS, Target, arguments


class Ensemble:
    """A value: its identity fixes every draw. Whatever is read from disk is checked first."""

    def __init__(self, store: Store, model: Target | None = None, schedule: Schedule | None = None):
        self.store = store
        self.request: Record = store.founding["identity"]["request"]
        target = self.request["target"]
        self.model = model or MODELS.lookup(target["kind"]).from_record(target)
        self.schedule = schedule or Schedule.from_record(
            store.founding["identity"]["schedule"], self.model
        )
        self._estimates: dict[str, Estimate] = {}

    @property
    def path(self) -> Path | None:
        return self.store.path

    @property
    def chains(self) -> int:
        return int(self.request["chains"])

    @property
    def draws(self) -> int:
        return self.store.draws

    @property
    def seed(self) -> int:
        return int(self.request["seed"])

    @functools.cached_property
    def identity(self) -> str:
        """The hash of the target, the frozen kernel, the code and the seed."""
        return json_digest(self.store.founding["identity"])

    @functools.cached_property
    def content(self) -> str:
        """The hash of the measured values alone, however they were cut into segments."""
        digest = hashlib.sha256()
        for series in self._measured.values():
            digest.update(np.ascontiguousarray(series, "<f8").data)
        return digest.hexdigest()

    @property
    def certificate(self) -> Certificate:
        return Certificate.from_record(self.store.founding["certificate"])

    @property
    def surrogate(self) -> dict[str, float] | None:
        """The frozen surrogate of the first kernel that has one."""
        kernels = self.store.founding["identity"]["schedule"]["kernels"]
        return next((dict(each["surrogate"]) for each in kernels if "surrogate" in each), None)

    def replicas(self) -> list["Ensemble"]:
        """One ensemble for each rung of a tempering ladder; without tempering, just this one."""
        return [self]

    def history(self, name: str) -> np.ndarray:
        """An observable's value at every draw, as a (chain, draw) array."""
        return self.model.observables.series(name, self._measured).copy()

    def estimate(self, name: str) -> Estimate:
        of_means = self.model.observables.of_means
        if name in of_means:
            return self.derived(of_means[name], *arguments(of_means[name]))
        return self._guarded(self._own_estimate(name))

    def derived(self, function: Callable[..., float], *names: str) -> Estimate:
        """`function` of the means of the named observables, with its error."""
        if not names:
            raise InputError('name the observables that the function takes, such as "m2", "abs_m"')
        return self._guarded(derive(function, [self._own_estimate(name) for name in names]))

    def configurations(self) -> Configurations:
        return Configurations(self.store, self.model, self.chains, self.request["save_every"])

    def measure(self, function: Callable[[np.ndarray], float]) -> Estimate:
        """The mean of a function of one configuration. The result's `series` has each value."""
        configurations = self.configurations()
        if not len(configurations):
            raise InputError("no configurations were stored. Sample with a smaller save_every")
        values = np.array([function(each) for each in configurations])
        if values.ndim != 1:
            raise InputError("the function must return one number for each configuration")
        return self._guarded(estimate(values.reshape(self.chains, -1)))

    def summary(self) -> dict[str, Any]:
        """The record's main facts, each kernel's work and every estimate, as JSON values."""
        from certmc.ensemble.summary import summarise

        return summarise(self)

    def __repr__(self) -> str:
        return f"<Ensemble of {self.chains} x {self.draws} draws: {self.model.describe()}>"

    @functools.cached_property
    def _measured(self) -> dict[str, np.ndarray]:
        measured = {
            name: np.empty((self.chains, self.draws)) for name in self.model.observables.measured
        }
        for index, segment in enumerate(self.store.segments):
            for name, series in self.store.read(index, "draws.").items():
                measured[name][:, slice(*segment["draws"])] = series
        for series in measured.values():
            series.flags.writeable = False
        return measured

    def _own_estimate(self, name: str) -> Estimate:
        if name not in self._estimates:
            self._estimates[name] = estimate(self.model.observables.series(name, self._measured))
        return self._estimates[name]

    def _guarded(self, found: Estimate) -> Estimate:
        """A mode too slow to resolve biases everything, even a series that looks well mixed."""
        warmup = self.store.founding["warmup"]
        if found.reliable and warmup["settled"] is False and self.draws <= warmup["draws"]:
            # A run no longer than the warm-up that failed can only seem settled by luck.
            reason = f"the chains had not settled in {warmup['draws']:,} draws of warm-up"
            return found.distrusted(f"{reason}; take more draws than that", True)
        for name in self.model.observables.guides:
            guide = self._own_estimate(name)
            if found.reliable and guide.unmixed:
                return found.distrusted(f"{name} is not resolved: {guide.reason}", True)
        return found


def load(path: str | Path) -> Ensemble:
    """Open a stored ensemble, even one that is still being written. None of its code is run."""
    return Ensemble(Folder.load(Path(path)))
