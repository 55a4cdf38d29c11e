"""A proposal as a list of changed sites, which can be weighed, undone and redone."""

import functools
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import opaque
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, method, routine
from certmc.models.couplings import Table
from certmc.models.lookup import Lookup

_SLACK = 8  # branch-free loops write a little past the end


class Changes(NamedTuple):
    """Sites in the order in which they changed, each with the value that it does not now have."""

    sites: Pointer
    others: Pointer
    length: Pointer

    @classmethod
    def with_room(cls, capacity: int) -> "Changes":
        sites, others = (aligned_zeros(capacity + _SLACK, kind) for kind in (np.int32, np.int8))
        return cls(sites, others, aligned_zeros(1, np.int64))

    @staticmethod
    def redo(changes: "Changes", values: Pointer) -> None:
        for index in range(changes.length[0]):
            site = changes.sites[opaque(index)]
            changes.others[index], values[site] = values[site], changes.others[index]


class Weighing(NamedTuple):
    values: Pointer
    changes: Changes
    table: Table | Lookup


_change, redo = method("change"), method("redo")


@routine
def undo(data: Weighing) -> float:
    """Take the changes back, and return what they had added to the table's sum."""
    values, changes = data.values, data.changes
    change = 0.0
    for index in range(changes.length[0] - 1, -1, -1):
        site, old = changes.sites[opaque(index)], changes.others[index]
        change -= _change(data.table, values, site, old)
        changes.others[index], values[site] = values[site], old
    return change


@functools.singledispatch
def undoing(table: Any, spins: Any, changes: Any) -> Routine:
    """`undo`, or what does its job for this kind of table."""
    return undo.bind(Weighing(spins.values, changes, table))


@functools.singledispatch
def table_change(table: Any, old: np.ndarray, new: np.ndarray) -> float:
    """The change in a table's sum between two states, as a kernel would find it."""
    sites = np.flatnonzero(old != new).astype(np.int32)
    changes = Changes(sites, old[sites], np.array([len(sites)]))
    return undo.bind(Weighing(new.copy(), changes, table))()
