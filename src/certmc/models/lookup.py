"""Local fields looked up by the signs of up to eight neighbours, instead of summed term by term.

The entries are the very integers that `local_field` gives.
"""

from typing import NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import offset
from certmc.compute.lanes import WIDTH
from certmc.compute.routine import Pointer
from certmc.lattices.stencil import Kinds, kind_of
from certmc.models.couplings import Table

_KIND_LIMIT = 256
_PATTERNS = 1 << WIDTH
_SIGNS = 1 - 2 * (np.arange(_PATTERNS)[:, None] >> np.arange(WIDTH) & 1)


class Lookup(NamedTuple):
    kinds: Kinds
    unit: float
    steps: Pointer  # eight for each kind
    starts: Pointer  # by kind; kinds with the same terms share their fields
    fields: Pointer

    @staticmethod
    def change(lookup: "Lookup", values: Pointer, site: int, new: int) -> float:
        """`local_change`, by lookup."""
        kind = kind_of(lookup.kinds, site)
        pattern = lanes.sign_pattern(offset(values, site), offset(lookup.steps, kind * WIDTH))
        change: float = (new - values[site]) * (
            lookup.fields[lookup.starts[kind] + pattern] * lookup.unit
        )
        return change


def build_lookup(table: Table) -> Lookup | None:
    """For spins of +1 and -1. None if sites have too many neighbours, or too many kinds."""
    if len(table.fields) > _KIND_LIMIT:
        return None
    steps, starts = np.zeros((len(table.fields), WIDTH), np.int32), []
    distinct: dict[bytes, int] = {}
    for kind, own in enumerate(table.fields):
        fields, seats = np.full(_PATTERNS, own), dict[int, int]()
        for terms in (table.pairs, table.quartets, table.rest):
            for term in range(terms.bounds[kind], terms.bounds[kind + 1]):
                if terms.weights[term]:
                    members = terms.steps[terms.step_bounds[term] : terms.step_bounds[term + 1]]
                    columns = [seats.setdefault(step, len(seats)) for step in members.tolist()]
                    if len(seats) > WIDTH:
                        return None
                    fields += terms.weights[term] * _SIGNS[:, columns].prod(axis=1)
        steps[kind, : len(seats)] = list(seats)
        starts.append(distinct.setdefault(fields.tobytes(), len(distinct) * _PATTERNS))
    shared = np.frombuffer(b"".join(distinct), np.int64)
    return Lookup(table.kinds, table.unit, steps, np.array(starts), shared)
