"""The state of a model with a few values at each site, and its measurement."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from certmc.compute import lanes
from certmc.compute.intrinsics import atomic_add, bit_count, offset, pointer_at, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, present, routine
from certmc.compute.team import Team, launch
from certmc.models.base import State
from certmc.models.blocks import (
    FAMILY_LIMIT,
    FIRST_MASK,
    GROUPS,
    HEADER,
    BlockPlan,
    Blocks,
    count_broken,
)
from certmc.models.local_sums import RunTotal, run_total, summer
from certmc.models.opaque import Opaque, refresh, write_totals
from certmc.models.packing import OVERHANG

if TYPE_CHECKING:
    from certmc.models.spins import SpinModel

_VALUES, _WORDS, _TALLIES = 1, 2, 4
_TALLY_WORDS = (FAMILY_LIMIT + 1) * WIDTH
_TASK_GRAIN = 256


class Spins(NamedTuple):
    """Spins as bytes and, where the lattice allows, as bits. Each form is made when needed."""

    size: int
    values: Pointer
    words: Pointer
    valid: Pointer  # which of the two forms, and of the tallies made from the bits, are up to date
    pack: Routine | None
    unpack: Routine | None
    opaque: Opaque


@portable
def values_to_change(spins: Spins) -> Pointer:
    if not spins.valid[0] & _VALUES:
        call(spins.unpack)
    spins.valid[0] = _VALUES
    return spins.values


@routine
def own_values(spins: Spins) -> float:
    values_to_change(spins)
    return 0.0


@routine
def own_words(spins: Spins) -> float:
    """Make the bits the one form that is up to date, as they are about to change."""
    _words_to_read(spins)
    spins.valid[0] = _WORDS
    return 0.0


@portable
def _words_to_read(spins: Spins) -> Pointer:
    if not spins.valid[0] & _WORDS:
        call(spins.pack)
    spins.valid[0] |= _WORDS
    return spins.words


@routine
def _expose(spins: Spins) -> float:
    if not spins.valid[0] & _VALUES:
        call(spins.unpack)
    spins.valid[0] |= _VALUES
    return 0.0


@routine
def _adopt(spins: Spins) -> float:
    spins.valid[0] = _VALUES
    refresh(spins.opaque)
    return 0.0


class SpinState(State):
    def __init__(
        self,
        model: "SpinModel",
        team: Team,
        reference: bool,
        opaque: Callable[[State], Opaque] | None = None,
    ) -> None:
        count, plan = model.site_count, None if reference else model.block_plan
        self.model, self.reference, self.plan, self.faults = model, reference, plan, []
        self.values = aligned_zeros(count + OVERHANG, np.int8)[:count]
        words = plan.layout.new_words() if plan else np.empty(0, np.uint64)
        pack, unpack = plan.layout.converters(self.values, words) if plan else (None, None)
        self.opaque, valid = opaque(self) if opaque else Opaque.absent(), aligned_zeros(1, np.int64)
        self.spins = Spins(count, self.values, words, valid, pack, unpack, self.opaque)
        self.buffers = [self.values, words, valid, self.opaque.results]
        self._meanings = np.zeros(256)
        self._meanings[np.array(model.levels) + 128] = model.measured_values
        self.expose, self.adopt = _expose.bind(self.spins), _adopt.bind(self.spins)
        self.embed = _embed.bind(_SiteProbe(self.spins, self.expose, self._meanings))
        self.probe = self._block_probe(plan, team) if plan else self._site_probe()

    def assign(self, values: np.ndarray) -> None:
        super().assign(values)
        self.opaque.require_finite()

    def save(self) -> dict[str, np.ndarray]:
        energy = self.opaque.current.copy()
        return {"values": self.model.compress(self.read()), "opaque_energy": energy}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self.values[:] = self.model.expand(saved["values"])
        self.spins.valid[0] = _VALUES
        self.opaque.current[:] = saved["opaque_energy"]

    def quick_overlap(self, other: State) -> Routine | None:
        if self.plan and isinstance(other, SpinState):
            return _packed_overlap.bind(_Pair(self.spins, other.spins, len(self.spins.words)))
        return None

    def _site_probe(self) -> Routine:
        order, table = self.model.order, self.model.energy_table
        sums = summer(
            self.values, order, table, None if self.reference else self.model.energy_slices
        )
        terms = run_total.bind(RunTotal(sums, order.bounds, len(order.addresses), table.unit))
        return _probe_sites.bind(_SiteProbe(self.spins, terms, self._meanings))

    def _block_probe(self, plan: BlockPlan, team: Team) -> Routine:
        tallies = aligned_zeros(FAMILY_LIMIT + 1, np.int64)
        self.buffers.append(tallies)
        tally = _tally.bind(_Tally(plan.blocks, self.spins.words, tallies))
        # With every spin up, no term is broken; each broken one is seen from all of its sites.
        sites_of_kind = self.model.stencil.kind_sizes()
        interactions = self.model.interactions
        seen = np.array([sites_of_kind[each.owners].sum() for each in self.model.stencil.terms])
        arities = np.array([each.family.arity for each in interactions], np.int64)
        couplings = np.array([each.coupling for each in interactions], np.float64)
        families = len(interactions), seen.astype(np.int64), arities, couplings
        tasks = len(plan.blocks.tasks)
        return _probe_blocks.bind(_BlockProbe(self.spins, team, tally, tasks, tallies, *families))


class _SiteProbe(NamedTuple):
    spins: Spins
    first: Routine  # sums the declared terms, or brings the values up to date
    meanings: Pointer  # the value that each byte stands for, from byte -128 on


@routine
def _embed(data: _SiteProbe, address: int) -> float:
    spins, out = data.spins, pointer_at(address, np.float64)
    call(data.first)
    for site in range(spins.size):
        value = spins.values[site]
        out[site] = data.meanings[value + 128] if present(spins.opaque.evaluate) else value
    return 0.0


@routine
def _probe_sites(data: _SiteProbe, address: int) -> float:
    spins, out = data.spins, pointer_at(address, np.float64)
    magnetisation = 0.0
    if present(spins.opaque.evaluate):
        for site in range(spins.size):
            magnetisation += data.meanings[spins.values[site] + 128]
    else:
        excess = 0
        for site in range(spins.size):
            excess += spins.values[site]
        magnetisation = excess
    out[0] = (spins.opaque.results[0] - call(data.first)) / spins.size
    out[1] = magnetisation / spins.size
    return 2 + write_totals(spins.opaque, offset(out, 2), spins.size)


class _Pair(NamedTuple):
    first: Spins
    second: Spins
    words: int


@routine
def _packed_overlap(data: _Pair, address: int) -> float:
    first, second, unlike = _words_to_read(data.first), _words_to_read(data.second), 0
    for word in range(data.words):
        unlike += bit_count(first[word] ^ second[word])
    pointer_at(address, np.float64)[0] = (data.first.size - 2 * unlike) / data.first.size
    return 1.0


class _Tally(NamedTuple):
    blocks: Blocks
    words: Pointer
    tallies: Pointer


@routine
def _tally(data: _Tally, first: int, last: int, families: int) -> float:
    """Add up the down spins, and each family's broken terms at every site."""
    blocks, sums = data.blocks, scratch(_TALLY_WORDS, np.uint64)
    for tally in range(families + 1):
        lanes.store(sums, tally * WIDTH, lanes.splat(0))
    for task in range(first, last):
        word, pattern = blocks.tasks[2 * task], blocks.tasks[2 * task + 1]
        mask, group = blocks.program[pattern + FIRST_MASK], pattern + HEADER
        active = lanes.load(blocks.masks, mask)
        mask += WIDTH
        down = lanes.bit_counts(lanes.load(data.words, word) & active)
        lanes.store(sums, 0, lanes.load(sums, 0) + down)
        for _ in range(blocks.program[pattern + GROUPS]):
            place = (blocks.program[group] + 1) * WIDTH
            digits, group, mask = count_broken(blocks, data.words, word, group, mask)
            broken = lanes.load(sums, place)
            for power in range(4):
                broken += lanes.bit_counts(digits[power] & active) << power
            lanes.store(sums, place, broken)
    for tally in range(families + 1):
        atomic_add(offset(data.tallies, tally), lanes.lane_sum(lanes.load(sums, tally * WIDTH)))
    return 0.0


class _BlockProbe(NamedTuple):
    spins: Spins
    team: Team
    tally: Routine
    tasks: int
    tallies: Pointer
    families: int
    seen: Pointer
    arities: Pointer
    couplings: Pointer


@routine
def _probe_blocks(data: _BlockProbe, address: int) -> float:
    spins, out = data.spins, pointer_at(address, np.float64)
    if not spins.valid[0] & _TALLIES:
        _words_to_read(spins)
        for tally in range(data.families + 1):
            data.tallies[tally] = 0
        launch(data.team, data.tally, 0, data.tasks, _TASK_GRAIN, data.families)
        spins.valid[0] |= _TALLIES
    energy = 0.0
    for family in range(data.families):
        products = (data.seen[family] - 2 * data.tallies[family + 1]) / data.arities[family]
        energy -= data.couplings[family] * products
    out[0] = energy / spins.size
    out[1] = (spins.size - 2 * data.tallies[0]) / spins.size
    return 2.0
