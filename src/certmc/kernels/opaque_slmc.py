"""Self-learning where the true weight is dear: a user's energy, or a diagonalisation."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from certmc.compute.routine import Routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.base import Builder, Chain, Contract, Pilot, specialises
from certmc.kernels.compose import in_order, sometimes
from certmc.kernels.correction import Corrector
from certmc.kernels.learning import Observer, learn_walk, tune_size
from certmc.kernels.needs import spin_model
from certmc.kernels.own_features import Own, OwnTotal, own_total
from certmc.kernels.random_sites import random_sites, step_work
from certmc.kernels.slmc import SLMC, STEP_LIMIT, existing
from certmc.lattices.far import FAR_SHELLS
from certmc.models.base import Target
from certmc.models.opaque import TERMS, OpaqueModel
from certmc.models.thermal import LatticeModel
from certmc.surrogates.couplings import Couplings

_MOST_SWEEPS = 256  # in a walk whose length is tuned
_LOCAL_SHARE = 0.125


def _opaque(model: Target) -> OpaqueModel:
    assert isinstance(model, OpaqueModel)
    return model


def _longest_walk(model: Target) -> int:
    return min(_MOST_SWEEPS * model.site_count, STEP_LIMIT)


@specialises(SLMC, OpaqueModel)
class OpaqueSLMC(SLMC):
    def resolve(self, model: Target) -> Self:
        resolved = super().resolve(model)
        unset = resolved.move == "cumulative" and self.local_share is None
        return resolved.replace(local_share=_LOCAL_SHARE) if unset else resolved

    def further_couplings(self, model: Target) -> list[str]:
        return list(_opaque(model).own_features)

    def usual_shells(self, model: LatticeModel) -> list[str]:
        return existing(model, FAR_SHELLS[: _opaque(model).usual_shells])

    def usual_terms(self, model: LatticeModel) -> list[str]:
        return existing(model, _opaque(model).usual_terms)

    def contract(self, model: Target) -> Contract:
        plain = super().contract(model)
        if not self.local_share:
            return plain
        schedule = f"{plain.schedule}; one site's update on the true weight follows some proposals"
        return plain.replace(schedule=schedule, reversible=False)

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        model = _opaque(pilot.model)
        if self.move != "cumulative" or not model.inverse_temperature:
            return super().learn(pilot)
        if self.surrogate is not None:
            return self.sized(pilot, None), {}

        def move_for(couplings: Couplings, steps: int, observer: Observer) -> Builder:
            return self.replace(surrogate=couplings, steps=steps).builder(model, observer)

        guess = self.first_guess(model)
        # Past this length, a walk costs more than the true evaluation that follows it.
        even = model.evaluation_work // self.step_work(model, dict.fromkeys(guess, 1.0))
        longest = self.steps or min(max(even, 4 * model.site_count), _longest_walk(model))
        features = self.feature_probe(model, list(guess))
        fits, near = learn_walk(pilot, guess, move_for, features, longest)
        kernel = self.replace(surrogate=fits.frozen, shells=None).sized(pilot, near)
        return kernel, {"surrogate_least_squares": fits.least_squares}

    def sized(self, pilot: Pilot, near: int | None) -> Self:
        """The cumulative move with its length. `near` is where learning left that, if it ran."""
        if self.steps:
            return self
        model = pilot.model
        steps = tune_size(
            pilot, _longest_walk(model), lambda each: self.replace(steps=each).builder(model), near
        )
        return self.replace(steps=steps)

    def step_work(self, model: LatticeModel, surrogate: Couplings) -> int:
        return step_work(self.table(model, surrogate, 1.0), Own.of(model, surrogate, 1.0))

    def term_total(self, model: LatticeModel, name: str) -> Callable[[Chain], Routine]:
        if name in TERMS:
            return super().term_total(model, name)
        own = Own.of(model, {name: 1.0}, 1.0)
        return lambda chain: own_total.bind(OwnTotal(own, chain.state.opaque))

    def shrunk(self, model: Target) -> Self:
        """A feature's stand-in is of order 1, whatever the size of the user's own. Two will do."""
        shrunk, opaque = super().shrunk(model), _opaque(model)
        if not isinstance(self.surrogate, dict):
            return shrunk
        mild = 0.5 / (opaque.inverse_temperature or 1.0)
        used = [name for name in opaque.own_features if self.surrogate.get(name)]
        own = {name: mild * (name in (used[0], used[-1])) for name in used}
        return shrunk.replace(surrogate=self.surrogate | own)

    def proposals(
        self, model: LatticeModel, surrogate: Couplings, observer: Observer | None
    ) -> Builder:
        if not self.steps:
            return super().proposals(model, surrogate, observer)
        features = [
            Own.of(model, {name: 1.0}, 1.0).beside(self.table(model, {name: 1.0}, 1.0))
            for name in surrogate
            if observer
        ]
        own = Own.of(model, surrogate, -model.inverse_temperature)
        residual = own.beside(self.corrector(model, surrogate).residual)
        observing = observer.of(features) if observer else None
        walk, share = self.walk(model, surrogate, Corrector(residual, observing)), self.local_share
        if not share:
            return walk
        observing = observer.of(features, list(surrogate.values())) if observer else None
        local = self.local_update(model, Corrector(self.corrector(model, {}).residual, observing))
        return lambda chain: in_order([walk(chain), sometimes(local(chain), share, chain.source)])

    def local_update(self, model: LatticeModel, corrector: Corrector) -> Builder:
        """One site's update on the true weight, which finds what a surrogate never proposes."""
        spins, flat = spin_model(model, self.kind), self.table(model, {}, 0.0)
        return random_sites(spins, flat, METROPOLIS, 1, corrector, METROPOLIS)

    def summary(self, totals: np.ndarray, model: Target) -> dict[str, Any]:
        """Only with two values is a change of every site a mere flip."""
        if len(getattr(model, "levels", ())) != 2:
            totals = totals.copy()
            totals[[counts.GLOBAL_PROPOSALS, counts.GLOBAL_ACCEPTED]] = 0
        return super().summary(totals, model)
