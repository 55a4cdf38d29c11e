"""The part of a surrogate that is made of a user's features, each a function of the whole state."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels.changes import table_change, undoing
from certmc.models.opaque import USER_WORK, Opaque, OpaqueModel
from certmc.models.thermal import LatticeModel
from certmc.surrogates.couplings import Couplings

FEATURE_WORK = USER_WORK // 1000


class Own(NamedTuple):
    """A weight for each of the model's features; or for none, if all are zero."""

    weights: Pointer
    length: int

    @classmethod
    def of(cls, model: LatticeModel, couplings: Couplings, factor: float) -> "Own":
        names = model.own_features if isinstance(model, OpaqueModel) else {}
        weights = np.array([factor * couplings.get(name, 0.0) for name in names], np.float64)
        return cls(weights, len(weights) * bool(weights.any()))

    def beside(self, table: Any) -> Any:
        """A table of the other terms, with these added."""
        return _Featured(table, self) if self.length else table


@portable
def own_sum(own: Own, opaque: Opaque) -> float:
    result = 0.0
    for index in range(own.length):
        if own.weights[index]:
            result += own.weights[index] * call(opaque.feature, index)
    return result


class OwnTotal(NamedTuple):
    own: Own
    opaque: Opaque
    undo: Routine | None = None


@routine
def own_total(data: OwnTotal) -> float:
    return own_sum(data.own, data.opaque)


class _Featured(NamedTuple):
    table: Any
    own: Own


@routine
def _undo(data: OwnTotal) -> float:
    after = own_sum(data.own, data.opaque)
    change: float = call(data.undo)
    return change + (after - own_sum(data.own, data.opaque))


@undoing.register
def _undoing(featured: _Featured, spins: Any, changes: Any) -> Routine:
    undo = undoing(featured.table, spins, changes)
    return _undo.bind(OwnTotal(featured.own, spins.opaque, undo))


@table_change.register
def _of_table_alone(featured: _Featured, old: np.ndarray, new: np.ndarray) -> float:
    return table_change(featured.table, old, new)
