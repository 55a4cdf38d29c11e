"""What a run produced, and the estimates that follow from it."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from certmc.analysis.estimates import Estimate, derive, estimate
from certmc.analysis.tails import quantile, tail_index
from certmc.certification.certificate import Certificate
from certmc.digests import json_digest
from certmc.ensemble.configurations import Configurations
from certmc.ensemble.doubts import frozen_topology, ladder_doubts, own_doubts
from certmc.ensemble.folder import Folder
from certmc.ensemble.store import Store
from certmc.errors import InputError
from certmc.kernels.schedule import Schedule
from certmc.models.base import MODELS, Target, arguments
from certmc.models.crossing import Crossing
from certmc.models.ladder import Ladder, at_rung
from certmc.models.thermal import LatticeModel

_CLEARLY = 5.0  # standard errors
_HEAVY = 4.0  # the power with which a tail must fall, for a variance to have an error


class Ensemble:
    """A value: its identity fixes every draw. Whatever is read from disk is checked first."""

    def __init__(
        self,
        store: Store,
        model: Target | None = None,
        schedules: Sequence[Schedule] | None = None,
        rung: int | None = None,
    ) -> None:
        """With a ladder, all here is of one rung: by default, the reported one."""
        identity = store.founding["identity"]
        self.store, self.request, ladder = store, identity["request"], identity["ladder"]
        target = self.request["target"]
        self.model = model or MODELS.lookup(target["kind"]).from_record(target)
        self.ladder, self.rung, records = None, 0, [identity["schedule"]]
        if ladder and isinstance(self.model, LatticeModel):
            self.ladder = Ladder.of(
                self.model, ladder["parameter"], ladder["values"], ladder["reported"]
            )
            self.rung, records = self.ladder.reported if rung is None else rung, ladder["schedules"]
            self.model = self.ladder.rungs[self.rung]
        self.schedules = schedules or [Schedule.from_record(each, self.model) for each in records]
        self.schedule = self.schedules[self.rung]
        self.observables = self.model.observables + self.schedule.recorded(self.model)
        self._parent = self  # the ensemble that this is a rung of
        self._estimates: dict[str, Estimate] = {}
        self._derived: dict[str, Estimate] = {}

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
        for replica in self.replicas():
            for series in replica._measured.values():
                digest.update(np.ascontiguousarray(series, "<f8").data)
        return digest.hexdigest()

    @property
    def certificate(self) -> Certificate:
        return Certificate.from_record(self.store.founding["certificate"])

    @property
    def surrogate(self) -> dict[str, float] | None:
        """The frozen surrogate of the first kernel that has one."""
        kernels = self.schedule.record()["kernels"]
        found = (each.get("surrogate") for each in kernels)
        return next((dict(each) for each in found if isinstance(each, dict)), None)

    def replicas(self) -> list["Ensemble"]:
        """One ensemble for each rung of a tempering ladder; without tempering, just this one."""
        return self._parent._replicas

    @functools.cached_property
    def _replicas(self) -> list["Ensemble"]:
        replicas = [
            self if rung == self.rung else Ensemble(self.store, self.model, self.schedules, rung)
            for rung in range(len(self.schedules))
        ]
        for each in replicas:
            each._parent = self
        return replicas

    def last_configurations(self) -> np.ndarray:
        """Each chain's configuration at the last commit."""
        stored = np.array([each[self._place] for each in self.restart()["state.values"]])
        return self.model.configuration(self.model.expand(stored))

    def restart(self) -> dict[str, np.ndarray]:
        """The states, stream positions and counts at the last commit."""
        return self.store.read(len(self.store.segments) - 1, "restart.")

    @property
    def _place(self) -> tuple[int, ...]:
        """Where this rung's first copy is among a stored configuration's replicas."""
        return (self.rung, 0) if self.ladder else ()

    def history(self, name: str) -> np.ndarray:
        """An observable's value at every draw, as a (chain, draw) array."""
        return self.observables.series(name, self._measured).copy()

    def estimate(self, name: str) -> Estimate:
        of_means = self.model.observables.of_means
        if name not in of_means:
            return self.guarded(self.unguarded(name))
        if name not in self._derived:
            self._derived[name] = self._of_means(of_means[name])
        return self._derived[name]

    def _of_means(self, function: Callable[..., float]) -> Estimate:
        if isinstance(function, Crossing):
            line = function.narrowed(lambda name: self._measured[name].mean() if self.draws else 0)
            if line is None:
                return Estimate(np.nan).distrusted(function.remedy)
            function = line
        return self.derived(function, *arguments(function))

    def derived(self, function: Callable[..., float], *names: str) -> Estimate:
        """`function` of the means of the named observables, with its error."""
        if not names:
            raise InputError('name the observables that the function takes, such as "m2", "abs_m"')
        return self.guarded(derive(function, [self.unguarded(name) for name in names]))

    def sd(self, name: str) -> Estimate:
        """An observable's standard deviation."""
        mean = self.unguarded(name)
        found = derive(np.sqrt, [estimate((np.asarray(mean) - mean.mean) ** 2)])
        if found.reliable and (power := tail_index(np.asarray(mean))) < _HEAVY:
            reason = f"its tail falls only as the power {power:.1f}; use quantiles"
            found = found.distrusted(reason)
        return self.guarded(found.distrusted(mean.reason) if mean.reason else found)

    def quantile(self, name: str, probability: float) -> Estimate:
        """The value below which an observable lies with this probability."""
        return self.guarded(quantile(np.asarray(self.unguarded(name)), probability))

    def configurations(self) -> Configurations:
        return Configurations(
            self.store, self.model, self.chains, self.request["save_every"], self._place
        )

    def measure(self, function: Callable[[np.ndarray], float]) -> Estimate:
        """The mean of a function of one configuration. The result's `series` has each value."""
        configurations = self.configurations()
        if not len(configurations):
            raise InputError("no configurations were stored. Sample with a smaller save_every")
        values = np.array([function(each) for each in configurations])
        if values.ndim != 1:
            raise InputError("the function must return one number for each configuration")
        return self.guarded(estimate(values.reshape(self.chains, -1)))

    def summary(self) -> dict[str, Any]:
        """The record's main facts, each kernel's work and every estimate, as JSON values."""
        from certmc.ensemble.summary import summarise

        return summarise(self)

    def __repr__(self) -> str:
        return f"<Ensemble of {self.chains} x {self.draws} draws: {self.model.describe()}>"

    @functools.cached_property
    def _measured(self) -> dict[str, np.ndarray]:
        measured = {name: np.empty((self.chains, self.draws)) for name in self.observables.measured}
        for index, segment in enumerate(self.store.segments):
            with self.store.opened(index) as arrays:
                for name, series in measured.items() if index else ():
                    series[:, slice(*segment["draws"])] = arrays[f"draws.{self.stored_name(name)}"]
        for series in measured.values():
            series.flags.writeable = False
        return measured

    def stored_name(self, name: str) -> str:
        return at_rung(name, self.rung) if self.ladder else name

    def unguarded(self, name: str) -> Estimate:
        """What this one series says, whatever is in doubt about the ensemble."""
        if name in self.observables.vectors:
            first = self.observables.vectors[name][0]
            raise InputError(f"{name} has several components. Name one, such as {first!r}")
        if name not in self._estimates:
            series = self.observables.series(name, self._measured)
            if name in self.observables.measured[len(self.model.observables.measured) :]:
                series = _without_gaps(series)
            found = estimate(series)
            if (
                name in self.model.observables.vanishing
                and abs(found.mean) > _CLEARLY * found.error
            ):
                found = found.distrusted("it is 0 by symmetry, but the chains keep to one sign")
            self._estimates[name] = found
        return self._estimates[name]

    @functools.cached_property
    def _doubt(self) -> str | None:
        return next(own_doubts(self), None) or self._parent._ladder_doubt

    @functools.cached_property
    def _ladder_doubt(self) -> str | None:
        return next(ladder_doubts(self), None)

    @functools.cached_property
    def _frozen(self) -> str | None:
        return next(frozen_topology(self), None)

    def guarded(self, found: Estimate) -> Estimate:
        if self._frozen:
            return found.distrusted(self._frozen, True)
        return found.distrusted(self._doubt, True) if found.reliable and self._doubt else found


def _without_gaps(series: np.ndarray) -> np.ndarray:
    """A kernel's own series, less the draws at which it recorded nothing."""
    chains = [each[~np.isnan(each)] for each in series]
    return np.array([each[: min(map(len, chains))] for each in chains])


def load(path: str | Path) -> Ensemble:
    """Open a stored ensemble, even one that is still being written. None of its code is run."""
    return Ensemble(Folder.load(Path(path)))
