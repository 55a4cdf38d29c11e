"""Single-site updates at random sites. Any number of them together is reversible."""

import functools
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import Rule, decide
from certmc.kernels.base import Builder, Chain, Move
from certmc.kernels.changes import table_change
from certmc.kernels.compose import in_order, repeated
from certmc.kernels.correction import Corrector, Workspace
from certmc.kernels.own_features import FEATURE_WORK, Own, own_sum
from certmc.models.couplings import Table, local_change
from certmc.models.spin_state import values_to_change
from certmc.models.spins import SpinModel
from certmc.rng.draws import integer
from certmc.surrogates.couplings import Couplings

_PLAYED_STEPS = 3
_ENUMERABLE_SITES = 12
ANYWHERE = np.array([-1])


class SiteBuilder(Protocol):
    """Binds a move that acts where `site` says, or at random if that is negative."""

    def __call__(self, chain: Chain, site: np.ndarray = ..., /) -> Move: ...


@portable
def next_site(at: Workspace, site: Pointer) -> int:
    return integer(at.source, at.spins.size) if site[0] < 0 else int(site[0])


class _Walk(NamedTuple):
    at: Workspace
    table: Table
    own: Own
    rule: Rule
    steps: int
    site: Pointer
    levels: Pointer
    level_count: int
    listed: Pointer  # by site; all zero between walks
    work: int


@routine
def _walk(data: _Walk) -> float:
    """Offer sites one of their other values, and list those that end up changed."""
    at, changes = data.at, data.at.changes
    values, length, last = values_to_change(at.spins), 0, data.level_count - 1
    own = offered = own_sum(data.own, at.spins.opaque)
    for _ in range(data.steps):
        site = next_site(at, data.site)
        old = values[site]
        new = data.levels[integer(at.source, last) if last > 1 else 0]
        new = data.levels[last] if new == old else new
        change = local_change(data.table, values, site, new)
        if data.own.length:
            values[site] = new
            offered = own_sum(data.own, at.spins.opaque)
            values[site], change = old, change + (offered - own)
        if decide(at.source, change, 0.0, data.rule):
            changes.sites[length], changes.others[length] = site, old
            length += 1 - data.listed[site]
            values[site], data.listed[site], own = new, 1, offered
    changed = 0
    for index in range(length):
        site, old = changes.sites[index], changes.others[index]
        changes.sites[changed], changes.others[changed], data.listed[site] = site, old, 0
        changed += values[site] != old
    changes.length[0] = changed
    at.counts[counts.LOCAL_EVALUATIONS] += data.steps
    at.counts[counts.WORK] += data.steps * data.work
    return 0.0


class _Jump(NamedTuple):
    at: Workspace
    levels: Pointer
    level_count: int


@routine
def _jump(data: _Jump) -> float:
    """Propose any state at all, uniformly."""
    at, length = data.at, 0
    values = values_to_change(at.spins)
    for site in range(at.spins.size):
        at.changes.sites[length], at.changes.others[length] = site, values[site]
        values[site] = data.levels[integer(at.source, data.level_count)]
        length += values[site] != at.changes.others[length]
    at.changes.length[0] = length
    return 0.0


def _nested(steps: int, matrices: list[np.ndarray]) -> np.ndarray:
    """The corrected walk's matrix, from one step's and from that of the corrected jump."""
    proposal, acceptance = (
        np.linalg.matrix_power(matrices[0], steps),
        matrices[1] * len(matrices[1]),
    )
    np.fill_diagonal(acceptance, 1.0)
    rejected = (proposal * np.maximum(1 - acceptance, 0.0)).sum(axis=1)
    return np.asarray(proposal * acceptance + np.diag(rejected))


def step_work(table: Table, own: Own) -> int:
    terms = (len(table.pairs.steps) + len(table.quartets.steps)) // len(table.fields)
    return 3 * counts.CLUSTER_WORK + 2 * terms + FEATURE_WORK * own.length


def random_sites(
    model: SpinModel,
    table: Table,
    inner: Rule,
    steps: int,
    corrector: Corrector,
    outer: Rule,
    surrogate: Couplings | None = None,
) -> SiteBuilder:
    """`steps` updates under `inner` on the table's weight, then one test under `outer`.

    Any of the user's features in `surrogate` add to that weight.
    """
    levels = np.array(model.levels, np.int8)
    own = Own.of(model, surrogate or {}, model.inverse_temperature)
    perceive = corrector.perceiving(functools.partial(table_change, table))

    def build(chain: Chain, site: np.ndarray = ANYWHERE) -> Move:
        at = Workspace.on(chain, max(min(steps, model.site_count), _ENUMERABLE_SITES))
        listed, work = aligned_zeros(model.site_count, np.int8), step_work(table, own)
        walk = _Walk(at, table, own, inner, steps, site, levels, len(levels), listed, work)
        move = Move(corrector.around(_walk.bind(walk), at, outer), at.counts, perceive=perceive)
        if steps <= _PLAYED_STEPS or model.site_count > _ENUMERABLE_SITES:
            return move
        # The paths of a long walk are too many to play. Its matrix follows from these two.
        jump = replace(corrector, observer=None).around(
            _jump.bind(_Jump(at, levels, len(levels))), at, outer
        )
        parts = Move(_walk.bind(walk._replace(steps=1))), Move(jump)
        return replace(move, parts=parts, combine=functools.partial(_nested, steps))

    return build


class _Visit(NamedTuple):
    update: Routine
    place: Pointer
    site: int


@routine
def _visit(data: _Visit) -> float:
    data.place[0] = data.site
    call(data.update)
    return 0.0


def site_sweep(once: SiteBuilder, sites: int, order: str | None) -> Builder:
    """As many updates as there are sites: at random, by number, or by number there and back."""
    if order == "random":
        return lambda chain: repeated(once(chain), sites)

    def build(chain: Chain) -> Move:
        place = aligned_zeros(1, np.int64)
        update = once(chain, place)
        visits = [Move(_visit.bind(_Visit(update.routine, place, site))) for site in range(sites)]
        sweep = in_order(visits + visits[::-1] * (order == "palindromic"))
        return replace(sweep, counts=update.counts, perceive=update.perceive)

    return build
