"""Exact averages, by summing over every state."""

from collections.abc import Callable

import numpy as np

from certmc.errors import InputError
from certmc.exact.weights import energies, own_measurements
from certmc.models.base import arguments
from certmc.models.discrete import DiscreteModel

STATE_LIMIT = 1 << 20


def all_states(model: DiscreteModel, limit: int = STATE_LIMIT) -> np.ndarray:
    """Every state's levels. Digit i of a row's number, in base q, is site i's level's index."""
    base, sites = len(model.levels), model.site_count
    if sites > limit.bit_length() or base**sites > limit:
        raise InputError(
            f"{base}^{sites} states are too many to enumerate; the limit is {limit:,}. "
            "Use a smaller lattice"
        )
    digits = np.indices((base,) * sites, np.int8).reshape(sites, -1)[::-1].T
    return np.ascontiguousarray(np.array(model.levels, np.int8)[digits])


class Enumeration:
    """The exact distribution of a small model. Index it by an observable's name for its value."""

    def __init__(self, model: DiscreteModel) -> None:
        if not isinstance(model, DiscreteModel):
            raise InputError("only a model with finitely many states can be enumerated")
        self.model = model
        self.states = all_states(model)
        self.energies = energies(model, self.states)
        allowed = np.isfinite(self.energies)
        self.log_weights = np.full(len(allowed), -np.inf)
        self.log_weights[allowed] = -model.inverse_temperature * self.energies[allowed]
        weights = np.exp(self.log_weights - self.log_weights.max())
        self.log_z = float(self.log_weights.max() + np.log(weights.sum()))
        self.probabilities = weights / weights.sum()

    @property
    def configurations(self) -> np.ndarray:
        return self.model.configuration(self.states)

    def mean(self, function: Callable[[np.ndarray], float]) -> float:
        """The exact average of a function of one configuration."""
        return self._average(np.array([function(each) for each in self.configurations]))

    def __getitem__(self, name: str) -> float:
        of_means = self.model.bare.observables.of_means
        if name in of_means:
            return float(of_means[name](*map(self.__getitem__, arguments(of_means[name]))))
        return self._average(self.model.bare.observables.series(name, self.measured))

    @property
    def measured(self) -> dict[str, np.ndarray]:
        """What a chain would measure in each state."""
        own = own_measurements(self.model, self.states)
        table = np.column_stack([self.energies / self.model.site_count, own])
        return self.model.bare.observables.split(table)

    def _average(self, values: np.ndarray) -> float:
        reached = self.probabilities > 0
        return float(np.sum(self.probabilities[reached] * values[reached]))
