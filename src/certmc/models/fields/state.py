"""The state of a field: kept in tiles, and put in the lattice's order only when asked."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, routine
from certmc.compute.team import Team, launch
from certmc.lattices.tiling import Tiling
from certmc.models.base import State

CHUNK = 16  # tiles. Threads take whole chunks, so that sums do not depend on their number
_THREAD_WORK = 40_000  # the least that is worth a thread


class Tiled(NamedTuple):
    """A field, or its momenta, in compiled code."""

    reals: Pointer  # (tile, variable, real number, lane)
    tiles: int
    masks: Pointer  # by tile: the lanes that hold a site


class _Copy(NamedTuple):
    tiled: Pointer
    values: Pointer
    sites: Pointer
    places: int
    size: int  # real numbers at a site
    to_tiles: bool


@routine
def _copy(data: _Copy) -> float:
    for place in range(data.places):
        if data.sites[place] >= 0:
            tiled = offset(data.tiled, (place & -WIDTH) * data.size + place % WIDTH)
            values = offset(data.values, data.sites[place] * data.size)
            for index in range(data.size):
                if data.to_tiles:
                    tiled[index * WIDTH] = values[index]
                else:
                    values[index] = tiled[index * WIDTH]
    return 0.0


class _Launch(NamedTuple):
    team: Team
    work: Routine
    chunks: int
    grain: int
    number: Pointer


@routine
def _launch(data: _Launch, number: float) -> float:
    data.number[0] = number
    launch(data.team, data.work, 0, data.chunks, data.grain, 0)
    return 0.0


class FieldState(State):
    """Idle lanes hold a constant that is valid, and are never written."""

    def __init__(
        self, tiling: Tiling, site_shape: tuple[int, int, int], team: Team, variable_work: int
    ) -> None:
        self.tiling, self.site_shape, self.team, self.faults = tiling, site_shape, team, []
        self.chunks = -(-tiling.tiles // CHUNK)
        self.grain = 1 + _THREAD_WORK // (CHUNK * WIDTH * site_shape[0] * variable_work)
        self.field = self.new_field(site_shape[1])
        self.values = aligned_zeros(tiling.places.size * site_shape[0] * site_shape[1], np.float64)
        self.buffers = [self.field.reals]
        self.kept: dict[str, np.ndarray] = {}  # what moves remember from one to the next
        self.adopt, self.expose = self.copiers(self.field, self.values)

    @functools.cached_property
    def momenta(self) -> Tiled:
        """Room that moves share, as is the next. Nothing in it outlasts a move or a measurement."""
        return self.new_field(self.site_shape[2])

    @functools.cached_property
    def spare(self) -> Tiled:
        return self.new_field(self.site_shape[1])

    def new_field(self, size: int) -> Tiled:
        """Zeros, with `size` real numbers for each variable, and room for whole chunks."""
        reals = aligned_zeros(self.chunks * CHUNK * self.site_shape[0] * size * WIDTH, np.float64)
        return Tiled(reals, self.tiling.tiles, self.tiling.masks)

    def copiers(self, field: Tiled, values: np.ndarray) -> tuple[Routine, Routine]:
        """Routines that copy from the lattice's order into tiles, and back."""
        sites, size = self.tiling.sites, values.size // self.tiling.places.size
        inwards = _Copy(field.reals, values, sites, sites.size, size, True)
        return _copy.bind(inwards), _copy.bind(inwards._replace(to_tiles=False))

    def launcher(self, work: Routine, number: np.ndarray | None = None) -> Routine:
        """A routine of one float, which it leaves in `number` for `work` on every chunk."""
        place: Any = aligned_zeros(1, np.float64) if number is None else number
        return _launch.bind(_Launch(self.team, work, self.chunks, self.grain, place))

    def assign(self, values: np.ndarray, idle_too: bool = False) -> None:
        if idle_too:
            size = self.site_shape[0] * self.site_shape[1]
            self.field.reals.reshape(-1, size, WIDTH)[:] = values[:size, None]
        super().assign(values)

    def save(self) -> dict[str, np.ndarray]:
        return {name: each.copy() for name, each in (self.kept | {"values": self.read()}).items()}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self.assign(saved["values"])
        for name in saved.keys() - {"values"}:
            self.kept.setdefault(name, np.empty_like(saved[name]))[:] = saved[name]
