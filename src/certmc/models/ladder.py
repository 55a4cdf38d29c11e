"""Several replicas as one target: the product of a ladder's rungs, each perhaps in two copies."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, copy_bytes, offset, pointer_at
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, in_turn, routine
from certmc.compute.team import Team
from certmc.models.base import Observables, Start, State, Target, arguments, named
from certmc.models.further import dot, in_a_row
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
    def fallible(self) -> bool:
        return self.rungs[0].fallible

    @functools.cached_property
    def observables(self) -> Observables:
        own, ends = self.rungs[0].observables, {0, self.reported, len(self.rungs) - 1}
        return Observables(
            measured=tuple(
                at_rung(name, rung) for rung in range(len(self.rungs)) for name in own.measured
            ),
            per_draw={
                at_rung(name, rung): named(
                    function, *(at_rung(each, rung) for each in arguments(function))
                )
                for rung in ends
                for name, function in own.per_draw.items()
            },
            guides=tuple(at_rung(name, rung) for rung in sorted(ends) for name in own.guides),
        )

    def describe(self) -> str:
        return self.rungs[self.reported].describe()

    def new_state(self, team: Team, reference: bool = False) -> "LadderState":
        return LadderState(self, team, reference)

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        keys = (key ^ part for part in range(len(self.rungs) * self.copies))
        return np.concatenate([self.rungs[0].start(how, chain, each) for each in keys])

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
            probes += [own.probe, *(_overlap_probe(rung, own, other) for other in others)]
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
    size: int
    sites: int


def _overlap_probe(model: LatticeModel, first: State, second: State) -> Routine:
    size = model.embedding_size * model.site_count
    data = _Pair(
        first.embed, second.embed, aligned_zeros(2 * size, np.float64), size, model.site_count
    )
    return first.quick_overlap(second) or _overlap.bind(data)


@routine
def _overlap(data: _Pair, address: int) -> float:
    others = offset(data.vectors, data.size)
    call(data.first, address_of(data.vectors))
    call(data.second, address_of(others))
    pointer_at(address, np.float64)[0] = dot(data.vectors, others, data.size) / data.sites
    return 1.0
