"""The state of a model with q values at each site, and its measurement."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import bit_count, offset, opaque, pointer_at
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, in_turn, method, portable, routine
from certmc.compute.windows import SPAN, equal_bytes
from certmc.models.base import State
from certmc.models.pair_table import PairTable

if TYPE_CHECKING:
    from certmc.models.multistate import MultistateModel

_PARTIAL_SUM = 1024  # sites, so that rounding does not build up over a large lattice


class MultistateState(State):
    """One byte a site, and nothing cached."""

    def __init__(self, model: "MultistateModel", reference: bool) -> None:
        size, count = model.site_count, len(model.levels)
        self.reference, self.faults = reference, []
        self.values = aligned_zeros(size + 3 * SPAN, np.int8)[SPAN:][:size]  # windows overhang
        self.buffers = [self.values]
        self.expose = self.adopt = in_turn([])
        vectors = np.ascontiguousarray(model.vectors, np.float64)
        self.embed = _embed.bind(_Embedding(self.values, size, vectors, *vectors.shape))
        self.probe = _probe.bind(
            _Probe(
                self.values,
                size,
                count,
                aligned(np.arange(count, dtype=np.int8).repeat(SPAN)),
                aligned_zeros(count, np.int64),
                model.bond_total(self.values, reference),
                np.array(model.site_terms, np.float64),
                model.order_parameters,
            )
        )

    def save(self) -> dict[str, np.ndarray]:
        return {"values": self.values.copy()}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self.values[:] = saved["values"]


class _Embedding(NamedTuple):
    values: Pointer
    size: int
    vectors: Pointer
    components: int
    value_count: int


@routine
def _embed(data: _Embedding, address: int) -> float:
    for component in range(data.components):
        out = offset(pointer_at(address, np.float64), component * data.size)
        by_value = offset(data.vectors, component * data.value_count)
        for site in range(data.size):
            out[site] = by_value[data.values[site]]
    return 0.0


class _Probe(NamedTuple):
    values: Pointer
    size: int
    value_count: int
    swatches: Pointer  # each value, 64 times over
    tallies: Pointer
    bonds: Routine
    site_terms: Pointer
    order_parameters: Any


_write = method("write")


@routine
def _probe(data: _Probe, address: int) -> float:
    out, total = pointer_at(address, np.float64), call(data.bonds)
    whole = data.size & -SPAN
    for value in range(data.value_count):
        swatch = offset(data.swatches, value * SPAN)
        last = equal_bytes(offset(data.values, whole), swatch) & ((1 << (data.size - whole)) - 1)
        tally = bit_count(last)
        for start in range(0, whole, SPAN):
            tally += bit_count(equal_bytes(offset(data.values, start), swatch))
        data.tallies[value] = tally
        total += tally * data.site_terms[value]
    out[0] = -total / data.size
    return 1.0 + float(_write(data.order_parameters, data.tallies, data.size, offset(out, 1)))


@portable
def majority(tallies: Pointer, value_count: int) -> int:
    """The commonest value, or the lowest of several."""
    best = 0
    for value in range(1, value_count):
        best = value if tallies[value] > tallies[best] else best
    return best


class _Bonds(NamedTuple):
    table: PairTable
    values: Pointer
    size: int


def bond_total(table: PairTable, values: np.ndarray) -> Routine:
    """A routine that sums the bonds of a table in which each is listed once."""
    return _sum_bonds.bind(_Bonds(table, values, len(values)))


@routine
def _sum_bonds(data: _Bonds) -> float:
    table, kinds = data.table, data.table.kinds
    total = partial = 0.0
    for row in range(data.size // kinds.width):
        for column in range(kinds.width):
            site, kind = row * kinds.width + column, kinds.rows[row] + kinds.columns[column]
            around = offset(data.values, site)
            terms, own = offset(table.pairs, around[0] << table.depth), 0.0
            bond, end = table.bounds[kind], table.bounds[kind + 1]
            while bond < end:
                own += table.weights[bond] * terms[around[table.steps[bond]]]
                bond = opaque(bond + 1)
            partial += own
            if site % _PARTIAL_SUM == 0:
                total, partial = total + partial, 0.0
    return total + partial
