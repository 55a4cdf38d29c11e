"""Single-site updates of unit vectors, as proposals for the surrogate correction."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, scratch
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, method, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS, Rule, decide
from certmc.kernels.base import Chain, Move
from certmc.kernels.changes import table_change, undoing
from certmc.kernels.correction import Corrector, Workspace
from certmc.kernels.own_features import FEATURE_WORK, Own, own_sum
from certmc.kernels.random_sites import ANYWHERE, SiteBuilder, next_site
from certmc.kernels.vector_proposals import Conditional, Reflection, Step
from certmc.lattices.stencil import kind_of
from certmc.models.opaque_vectors import OpaqueVectorState
from certmc.models.vector_fields import (
    QUAD,
    SITE_ROOM,
    Batch,
    Plain,
    batch_in,
    field_change,
    gather_site,
    single_ion_change,
)
from certmc.rng.continuous import Addresses
from certmc.rng.draws import integer, next_address
from certmc.surrogates.vectors import VectorTable

_SCALES = 6  # steps of no given size are 2, 1, 1/2, ... at random
_propose = method("propose")


class Turns(NamedTuple):
    """The sites that turned, once each, with the vector that each does not now have."""

    sites: Pointer
    others: Pointer
    length: Pointer
    components: int

    @staticmethod
    def redo(turns: "Turns", values: Pointer) -> None:
        for index in range(turns.length[0]):
            _exchange(turns, values, index)


@portable
def _exchange(turns: Turns, values: Pointer, index: int) -> None:
    own = offset(values, turns.sites[index] * turns.components)
    other = offset(turns.others, index * turns.components)
    for each in range(turns.components):
        own[each], other[each] = other[each], own[each]


class _Weighing(NamedTuple):
    form: Plain
    values: Pointer
    turns: Turns
    table: VectorTable


@routine
def _undo(data: _Weighing) -> float:
    """Take the turns back, and return what they had added to the table's sum."""
    table, turns, change = data.table, data.turns, 0.0
    batch = batch_in(scratch(SITE_ROOM, np.float64), data.form, table.couplings)
    for index in range(turns.length[0]):
        site = turns.sites[index]
        gather_site(batch, table.couplings, data.values, site, kind_of(table.kinds, site))
        for each in range(batch.components):
            batch.proposed[each] = turns.others[index * batch.components + each]
        change -= field_change(batch) + single_ion_change(batch, table.couplings)
        _exchange(turns, data.values, index)
    return change


@undoing.register
def _undoing(table: VectorTable, spins: Any, turns: Turns) -> Routine:
    return _undo.bind(_Weighing(Plain(), spins.values, turns, table))


@table_change.register
def _table_change(table: VectorTable, old: np.ndarray, new: np.ndarray) -> float:
    components = table.couplings.components.number
    sites = np.arange(len(old) // components, dtype=np.int32)
    turns = Turns(sites, old.copy(), np.array([len(sites)]), components)
    return _undo.bind(_Weighing(Plain(), np.pad(new, (0, QUAD)), turns, table))()


class _Walk(NamedTuple):
    form: Plain
    at: Workspace
    table: VectorTable
    own: Own
    steps: int
    listed: Pointer  # by site; all zero between walks
    work: int


@routine
def _walk(data: _Walk) -> float:
    """Sweep from a random place, by heat bath and by reflection in turn.

    Each update is reversible for the surrogate. A fixed order of them is not, but an even mixture
    of that order and its reverse is. Where the local field is not all, sweeps of steps join in.
    """
    at, table, couplings = data.at, data.table, data.table.couplings
    values, turns, sites, length = at.spins.values, at.changes, at.spins.size, 0
    batch = batch_in(scratch(SITE_ROOM, np.float64), data.form, couplings)
    tested = data.own.length > 0 or couplings.single_ion != 0.0
    sorts, own = 4 if tested else 2, own_sum(data.own, at.spins.opaque)
    site, sort = integer(at.source, sites), integer(at.source, sorts)
    way, offered = 2 * integer(at.source, 2) - 1, own
    for _ in range(data.steps):
        site += way
        if not 0 <= site < sites:
            site, sort = site - way * sites, (sort + way) & (sorts - 1)
        gather_site(batch, couplings, values, site, kind_of(table.kinds, site))
        change, spin = 0.0, offset(values, site * batch.components)
        if sort == 0:
            _propose(Conditional(), batch, 1.0, _fresh(at))
        elif sort == 1:
            _propose(Reflection(), batch, 1.0, None)
        else:
            change = _step(at, batch, 0.0)
        _copy(batch, batch.proposed, spin)
        if tested:
            offered = own_sum(data.own, at.spins.opaque)
            change += single_ion_change(batch, couplings) + (offered - own)
            if not decide(at.source, change, 0.0, METROPOLIS):
                _copy(batch, batch.spins, spin)
                continue
        own = offered
        if not data.listed[site]:
            data.listed[site], turns.sites[length] = 1, site
            _copy(batch, batch.spins, offset(turns.others, length * batch.components))
            length += 1
    for index in range(length):
        data.listed[turns.sites[index]] = 0
    turns.length[0] = length
    at.counts[counts.LOCAL_EVALUATIONS] += data.steps
    at.counts[counts.WORK] += data.steps * data.work
    return 0.0


class _Nudge(NamedTuple):
    form: Plain
    at: Workspace
    flat: VectorTable
    site: Pointer
    size: float


@routine
def _nudge(data: _Nudge) -> float:
    at, turns, site = data.at, data.at.changes, next_site(data.at, data.site)
    batch = batch_in(scratch(SITE_ROOM, np.float64), data.form, data.flat.couplings)
    gather_site(batch, data.flat.couplings, at.spins.values, site, 0)
    _step(at, batch, data.size)
    turns.sites[0], turns.length[0] = site, 1
    _copy(batch, batch.proposed, turns.others)
    _exchange(turns, at.spins.values, 0)
    return 0.0


@portable
def _fresh(at: Workspace) -> Addresses:
    return Addresses(at.source, next_address(at.source), 1, 0.0)


@portable
def _step(at: Workspace, batch: Batch, size: float) -> float:
    size = size if size else 2.0 / (1 << integer(at.source, _SCALES))
    return float(_propose(Step(size), batch, 1.0, _fresh(at)))


@portable
def _copy(batch: Batch, source: Pointer, target: Pointer) -> None:
    for each in range(batch.components):
        target[each] = source[each]


def step_work(table: VectorTable, own: Own) -> int:
    bonds = len(table.couplings.steps) / (len(table.couplings.bounds) - 1)
    quads = -(-table.couplings.components.number // QUAD)
    return int((5 * counts.CLUSTER_WORK + 3 * bonds) * quads) + FEATURE_WORK * own.length


def turning_workspace(chain: Chain, steps: int | None = None) -> Workspace:
    assert isinstance(chain.state, OpaqueVectorState)
    spins = chain.state.spins
    room = min(steps or spins.size, spins.size)
    sites, others = aligned_zeros(room, np.int32), aligned_zeros(room * spins.components, float)
    turns = Turns(sites, others, aligned_zeros(1, np.int64), spins.components)
    return Workspace(spins, chain.source, turns, counts.new(), True)


def walk_on(at: Workspace, table: VectorTable, own: Own, steps: int, corrector: Corrector) -> Move:
    """`steps` updates on the surrogate's weight, and then one test."""
    listed = aligned_zeros(at.spins.size, np.int8)
    walk = _walk.bind(_Walk(Plain(), at, table, own, steps, listed, step_work(table, own)))
    # The way back passes through other states, so a table that is no function of them shows too.
    perceive = corrector.perceiving(lambda old, new: -table_change(table, new, old))
    return Move(corrector.around(walk, at, METROPOLIS), at.counts, perceive=perceive)


def vector_step(flat: VectorTable, size: float, corrector: Corrector, rule: Rule) -> SiteBuilder:
    """One step at one site, and then one test. With a `size` of 0, each step draws its own."""

    def build(chain: Chain, site: np.ndarray = ANYWHERE) -> Move:
        at = turning_workspace(chain, 1)
        nudge = _nudge.bind(_Nudge(Plain(), at, flat, site, size))
        return Move(corrector.around(nudge, at, rule), at.counts)

    return build
