"""Several replicas as one target: the product of a ladder's rungs, each perhaps in two copies."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, copy_bytes, offset, pointer_at
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, in_turn, routine
from certmc.compute.team import Team
from certmc.models.base import Observables, Start, State, Target, named
from certmc.models.further import in_a_row, wave_probes
from certmc.models.thermal import LatticeModel

THERMAL = ("temperature", "beta")


def at_rung(name: str, rung: int) -> str:
    return f"{name}@{rung}"


def with_parameter(model: LatticeModel, parameter: str | None, value: float) -> LatticeModel:
    cleared = dict.fromkeys(THERMAL) if parameter in THERMAL else {}
    return model.variant(**cleared | {parameter: value}) if parameter else model


class Ladder(Target):
    """A state's values are those of every rung in turn, and within a rung of every copy."""

    kind: Literal["ladder"] = "ladder"
    rungs: tuple[LatticeModel, ...]
    parameter: str | None  # None for a single rung, which is there only for its two copies
    reported: int

    @classmethod
    def of(
        cls, model: LatticeModel, parameter: str | None, values: Sequence[float], reported: int = 0
    ) -> "Ladder":
        rungs = tuple(with_parameter(model, parameter, value) for value in values)
        return cls.model_construct(rungs=rungs, parameter=parameter, reported=reported)

    @property
    def values(self) -> list[float]:
        return [getattr(rung, self.parameter) if self.parameter else 0.0 for rung in self.rungs]

    def record(self) -> dict[str, Any]:
        return {"parameter": self.parameter, "values": self.values, "reported": self.reported}

    @property
    def copies(self) -> int:
        return self.rungs[0].copies

    @property
    def site_count(self) -> int:
        return len(self.rungs) * self.copies * self.rungs[0].site_count

    @property
    def levels(self) -> tuple[int, ...]:
        """Those of a discrete model, so that a small ladder can be enumerated."""
        return tuple(getattr(self.rungs[0], "levels", ()))

    @property
    def opaque(self) -> bool:
        return self.rungs[0].opaque

    @property
    def evaluation_work(self) -> int:
        return self.rungs[0].evaluation_work

    @property
    def alike(self) -> bool:
        """Whether a configuration has the same energy on every rung."""
        return self.parameter in THERMAL and self.rungs[0].reweightable

    @property
    def fallible(self) -> bool:
        return self.rungs[0].fallible

    @property
    def settling_rounds(self) -> int:
        """Swaps can make stuck replicas look settled for a while."""
        return 3 if len(self.rungs) > 1 else 1

    @property
    def site_bytes(self) -> int:
        return 2 * self.rungs[0].site_bytes  # once in its replica, and once gathered

    @property
    def table_bytes(self) -> int:
        return sum(rung.table_bytes for rung in self.rungs)

    @functools.cached_property
    def observables(self) -> Observables:
        own, ends = self.rungs[0].observables, {0, self.reported, len(self.rungs) - 1}
        rungs = range(len(self.rungs))
        measured = tuple(at_rung(name, rung) for rung in rungs for name in own.measured)

        def summed(name: str, where: Iterable[int], *columns: np.ndarray) -> Any:
            width = len(own.measured)
            tables = (
                dict(zip(own.measured, columns[rung * width :], strict=False)) for rung in where
            )
            return sum(own.series(name, table) for table in tables)

        guides = {
            at_rung(name, rung): (name, [rung]) for rung in sorted(ends) for name in own.guides
        }
        guides |= {f"{name} summed": (name, list(rungs)) for name in own.guides}
        per_draw = {
            key: named(functools.partial(summed, *each), *measured) for key, each in guides.items()
        }
        return Observables(measured, per_draw, guides=tuple(guides))

    def describe(self) -> str:
        return self.rungs[self.reported].describe()

    def new_state(self, team: Team, reference: bool = False) -> "LadderState":
        return LadderState(self, team, reference)

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """Separated, the first two chains start with overlaps of +1 and -1."""
        numbers = [chain, chain - chain % 2][: self.copies] * len(self.rungs)
        return np.concatenate(
            [self.rungs[0].start(how, each, key ^ part) for part, each in enumerate(numbers)]
        )

    def compress(self, values: np.ndarray) -> np.ndarray:
        return self.rungs[0].compress(self._split(values))

    def expand(self, stored: np.ndarray) -> np.ndarray:
        return self.rungs[0].expand(stored).reshape(*stored.shape[:-3], -1)

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return self.rungs[0].configuration(self._split(values))

    def values_of(self, configuration: Any) -> np.ndarray:
        """Every replica takes the one configuration."""
        return np.tile(self.rungs[0].values_of(configuration), len(self.rungs) * self.copies)

    def _split(self, values: np.ndarray) -> np.ndarray:
        parts = len(self.rungs), self.copies
        return values.reshape(*values.shape[:-1], *parts, values.shape[-1] // math.prod(parts))


class LadderState(State):
    def __init__(self, ladder: Ladder, team: Team, reference: bool) -> None:
        self.parts = [
            [
                (rung.bare if copy else rung).new_state(team, reference)
                for copy in range(ladder.copies)
            ]
            for rung in ladder.rungs
        ]
        self._flat = [part for copies in self.parts for part in copies]
        self.faults = []
        first, rungs = self._flat[0].values, len(ladder.rungs)
        self.values = aligned_zeros(len(self._flat) * first.size, first.dtype)
        shares = self.values.reshape(len(self._flat), -1)
        copies = [
            _Copy(
                part.expose,
                part.adopt,
                part.values.view(np.uint8),
                share.view(np.uint8),
                first.nbytes,
            )
            for part, share in zip(self._flat, shares, strict=True)
        ]
        self.expose = in_turn(list(map(_gather.bind, copies)))
        self.adopt = in_turn(list(map(_scatter.bind, copies)))
        probes = []
        for rung, (own, *others) in zip(ladder.rungs, self.parts, strict=True):
            probes += [own.probe, *(_overlap_probes(rung, own, others[0]) if others else ())]
        self.probe = in_a_row(probes)
        # By pair: swaps accepted; then swaps tried for each pair, and round trips.
        self.swaps = aligned_zeros(rungs + 1, np.int64)
        # By copy and rung: 1 once its occupant has touched the first rung, 2 if then the last.
        self.headings = aligned_zeros(ladder.copies * rungs, np.int64)

    def assign(self, values: np.ndarray) -> None:
        for part, share in zip(self._flat, values.reshape(len(self._flat), -1), strict=True):
            part.assign(share)

    def raise_faults(self) -> None:
        for part in self._flat:
            part.raise_faults()

    def save(self) -> dict[str, np.ndarray]:
        saved = [[part.save() for part in copies] for copies in self.parts]
        stacked = {
            name: np.array([[each[name] for each in row] for row in saved]) for name in saved[0][0]
        }
        return stacked | {"swaps": self.swaps.copy(), "headings": self.headings.copy()}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        own = dict(saved)
        self.swaps[:], self.headings[:] = own.pop("swaps"), own.pop("headings")
        for rung, copies in enumerate(self.parts):
            for copy, part in enumerate(copies):
                part.restore({name: array[rung, copy] for name, array in own.items()})


class _Copy(NamedTuple):
    expose: Routine
    adopt: Routine
    own: Pointer
    shared: Pointer
    size: int


@routine
def _gather(data: _Copy) -> float:
    call(data.expose)
    copy_bytes(data.shared, data.own, data.size)
    return 0.0


@routine
def _scatter(data: _Copy) -> float:
    copy_bytes(data.own, data.shared, data.size)
    call(data.adopt)
    return 0.0


class _Pair(NamedTuple):
    first: Routine
    second: Routine
    vectors: Pointer
    components: int
    sites: int


def _overlap_probes(model: LatticeModel, first: State, second: State) -> list[Routine]:
    sites, components = model.site_count, model.embedding_size
    vectors = aligned_zeros(2 * components * sites, np.float64)
    field = _overlap_field.bind(_Pair(first.embed, second.embed, vectors, components, sites))
    mean = first.quick_overlap(second) or _mean.bind(
        _Mean(field, aligned_zeros(sites, np.float64), sites)
    )
    return [mean, *wave_probes(model, field, 1, of_overlap=True)]


@routine
def _overlap_field(data: _Pair, address: int) -> float:
    """The two copies' scalar product, site by site."""
    out, others = (
        pointer_at(address, np.float64),
        offset(data.vectors, data.components * data.sites),
    )
    call(data.first, address_of(data.vectors))
    call(data.second, address_of(others))
    for site in range(data.sites):
        out[site] = 0.0
    for component in range(data.components):
        start = component * data.sites
        for site in range(data.sites):
            out[site] += data.vectors[start + site] * others[start + site]
    return 0.0


class _Mean(NamedTuple):
    field: Routine
    values: Pointer
    sites: int


@routine
def _mean(data: _Mean, address: int) -> float:
    call(data.field, address_of(data.values))
    total = 0.0
    for site in range(data.sites):
        total += data.values[site]
    pointer_at(address, np.float64)[0] = total / data.sites
    return 1.0
