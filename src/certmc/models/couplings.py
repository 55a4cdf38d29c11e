"""Local fields from couplings, for spins stored one to a byte.

Weights are in fixed point, so a sum does not depend on its order, and every path that computes one
gets the same bits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, opaque
from certmc.compute.routine import Pointer, portable, routine
from certmc.lattices.families import Family
from certmc.lattices.stencil import Kinds, Stencil, kind_of

_GROUP = 4  # bonds and plaquettes are summed this many at a time


class Interaction(NamedTuple):
    """The energy `-coupling * sum(product of a term's spins)` over a family."""

    family: Family
    coupling: float

    @property
    def couplings(self) -> np.ndarray:
        """Each term's own, or a single one if they are all alike."""
        return np.asarray(
            self.coupling * (np.ones(1) if self.family.uniform else self.family.scales)
        )


class Terms(NamedTuple):
    """Terms listed by kind of site, with the index offsets of each one's other sites."""

    bounds: Pointer
    weights: Pointer
    step_bounds: Pointer
    steps: Pointer


class Table(NamedTuple):
    kinds: Kinds
    unit: float  # what a weight of 1 stands for
    quadratic: float  # the weight of a site's squared value
    beyond_pairs: int
    fields: Pointer
    # Bonds and plaquettes, the usual terms, have loops of their own.
    pairs: Terms
    quartets: Terms
    rest: Terms

    @staticmethod
    def change(table: "Table", values: Pointer, site: int, new: int) -> float:
        return local_change(table, values, site, new)


def fixed_point_unit(stencil: Stencil, weights: Sequence[float], largest_value: int = 1) -> float:
    """The finest power of two in which no local field overflows."""
    totals = np.zeros(len(stencil.examples))
    for terms, weight in zip(stencil.terms, weights, strict=True):
        totals += np.bincount(terms.owners, abs(weight * terms.scales), len(totals))
    return math.ldexp(1.0, max(math.frexp(totals.max() * largest_value)[1], -900) - 61)


def build_table(
    stencil: Stencil, weights: Sequence[float], largest_value: int = 1, quadratic: float = 0.0
) -> Table:
    """The table of `sum(weight * product of spins)`, with a weight for each of the families."""
    unit = fixed_point_unit(stencil, weights, largest_value)
    fields = np.zeros(len(stencil.examples), np.int64)
    groups: dict[int, list[tuple[np.ndarray, ...]]] = {2: [], 4: [], 0: []}
    for (owners, others, scales), weight in zip(stencil.terms, weights, strict=True):
        fixed = np.rint(weight * scales / unit).astype(np.int64)
        arity = others.shape[1] + 1
        if arity == 1:
            np.add.at(fields, owners, fixed)
        elif weight:
            steps = others - stencil.examples[owners, None]
            groups[arity if arity in groups else 0].append((owners, fixed, steps))
    beyond_pairs = bool(groups[4] or groups[0])
    for arity in (2, 4):
        present = sum(np.bincount(each[0], minlength=len(fields)) for each in groups[arity])
        owners = np.arange(len(fields)).repeat(-present % _GROUP)
        groups[arity].append((owners, 0 * owners, np.zeros((len(owners), arity - 1), np.int64)))
    pairs, quartets, rest = (_listed(stencil, group) for group in groups.values())
    return Table(stencil.kinds, unit, quadratic, beyond_pairs, fields, pairs, quartets, rest)


def _listed(stencil: Stencil, group: list[tuple[np.ndarray, ...]]) -> Terms:
    def joined(parts: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *parts])

    owners = joined([each[0] for each in group])
    lengths = joined([np.full(len(each[0]), each[2].shape[1]) for each in group])
    steps = joined([each[2].ravel() for each in group])
    order = np.argsort(owners, kind="stable")
    return Terms(
        stencil.bounds(owners),
        joined([each[1] for each in group])[order],
        np.append(0, lengths[order].cumsum()),
        steps[np.argsort(owners.repeat(lengths), kind="stable")].astype(np.int32),
    )


@portable
def local_field(table: Table, values: Pointer, site: int, kind: int) -> int:
    """What the site's value multiplies, in the table's unit."""
    around = offset(values, site)
    total: int = table.fields[kind]
    pairs, quartets, rest = table.pairs, table.quartets, table.rest
    term, end = pairs.bounds[kind], pairs.bounds[kind + 1]
    while term < end:
        for each in range(_GROUP):
            total += pairs.weights[term + each] * around[pairs.steps[term + each]]
        term = opaque(term + _GROUP)
    if table.beyond_pairs:
        term, end = quartets.bounds[kind], quartets.bounds[kind + 1]
        while term < end:
            for each in range(_GROUP):
                steps = offset(quartets.steps, 3 * (term + each))
                product = around[steps[0]] * around[steps[1]] * around[steps[2]]
                total += quartets.weights[term + each] * product
            term = opaque(term + _GROUP)
        for term in range(rest.bounds[kind], rest.bounds[kind + 1]):
            product = rest.weights[term]
            for member in range(rest.step_bounds[term], rest.step_bounds[term + 1]):
                product *= around[rest.steps[opaque(member)]]
            total += product
    return total


@portable
def local_change(table: Table, values: Pointer, site: int, new: int) -> float:
    """The change in the table's sum if the site took the value `new`."""
    old = values[site]
    field = local_field(table, values, site, kind_of(table.kinds, site))
    change: float = (new - old) * (field * table.unit + (new + old) * table.quadratic)
    return change


class Total(NamedTuple):
    table: Table  # with each weight divided by its term's number of sites
    values: Pointer
    size: int


@routine
def total(data: Total) -> float:
    """The table's sum over the whole lattice."""
    table, values, kinds = data.table, data.values, data.table.kinds
    result, squares = 0.0, 0
    for row in range(data.size // kinds.width):
        for column in range(kinds.width):
            site, kind = row * kinds.width + column, kinds.rows[row] + kinds.columns[column]
            result += values[site] * local_field(table, values, site, kind)
            squares += values[site] * values[site]
    return result * table.unit + squares * table.quadratic
