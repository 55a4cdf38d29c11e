"""Two-point functions of a scalar field."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, pointer_at
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.reals import read, write, zero_lanes
from certmc.compute.routine import Pointer, Routine, call, in_turn, routine
from certmc.errors import InputError
from certmc.models.base import Observables
from certmc.models.fields.measures import Measure, check_count, placements, separations
from certmc.models.fields.state import FieldState
from certmc.models.further import dot
from certmc.spec import AnyCase

if TYPE_CHECKING:
    from certmc.models.fields.phi4 import Phi4

Name = Annotated[Literal["correlator", "propagator"], AnyCase]
USERS = {"distances": ("propagator",), "times": ("correlator", "propagator")}
_LONGEST_SIDE = 1024  # for the propagator, whose transform holds a square matrix of that size


class _Contraction(NamedTuple):
    source: Pointer  # (length, rows)
    matrix: Pointer  # (length, width, padded to whole lanes)
    target: Pointer  # (rows, width)
    length: int
    rows: int
    width: int
    squared: bool


@routine
def _contract(data: _Contraction) -> float:
    """Sum over the first axis, and put the new one last. A row overwrites the last one's excess."""
    padded = (data.width + WIDTH - 1) & -WIDTH
    for row in range(data.rows):
        for column in range(0, padded, WIDTH):
            total = zero_lanes(WIDTH)
            for index in range(data.length):
                entries = read(data.matrix, index * padded + column, total)
                total += data.source[index * data.rows + row] * entries
            write(data.target, row * data.width + column, total * total if data.squared else total)
    return 0.0


def _waves(side: int, wraps: bool, steps: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Real Fourier modes along one axis, and what their squares add to each mean product.

    An open axis is padded with zeros, so that no pair wraps round.
    """
    period = side if wraps else side + steps[-1]
    modes = np.arange(period)
    sines, alone = 2 * modes > period, 2 * modes % period == 0

    def phases(places: Sequence[int]) -> np.ndarray:
        return 2 * np.pi / period * (np.outer(places, modes) % period)

    forwards = np.cos(phases(range(side)) - np.pi / 2 * sines)
    pairs = np.array([placements(side, wraps, each) for each in steps])
    return forwards, (np.cos(phases(steps)) * (2 - alone) / period).T / pairs


class _Copy(NamedTuple):
    work: Routine
    values: Pointer
    columns: int


@routine
def _copied(data: _Copy, address: int) -> float:
    call(data.work)
    out = pointer_at(address, np.float64)
    for column in range(data.columns):
        out[column] = data.values[column]
    return data.columns


class Propagator(Measure):
    """<phi(y) phi(y + x)>, over all y and both signs of each component of x."""

    def __init__(self, model: "Phi4") -> None:
        shape, wraps, distances = model.lattice.shape, model.wraps, model.distances
        if max(shape) > _LONGEST_SIDE:
            raise InputError(
                f'measure: the propagator takes sides up to {_LONGEST_SIDE:,}. Use "correlator"'
            )
        if distances and len(shape) == 1:
            raise InputError("distances: a chain has only its time axis. Give times")
        self.steps = [separations("distances", distances, side, 0) for side in shape[:-1]]
        self.steps.append(separations("times", model.times, shape[-1], 0))
        check_count(math.prod(map(len, self.steps)))
        self._axes = list(zip(shape, wraps, self.steps, strict=True))
        places = itertools.product(*self.steps)
        self.observables = Observables(
            tuple("_".join(["propagator", *map(str, each)]) for each in places)
        )
        self.site_bytes = 16 << wraps.count(False)

    def probe(self, state: FieldState) -> Routine:
        forwards, backwards = zip(*(_waves(*each) for each in self._axes), strict=True)
        room = math.prod(len(each) for each in backwards) + WIDTH
        buffers = itertools.cycle([aligned_zeros(room, np.float64) for _ in range(2)])
        stages, source, size = [state.expose], state.values, state.values.size
        for number, matrix in enumerate(forwards + backwards, 1):
            (length, width), target = matrix.shape, next(buffers)
            padded = aligned(np.pad(matrix, [(0, 0), (0, -width % WIDTH)]))
            sizes = length, size // length, width, number == len(forwards)
            stages.append(_contract.bind(_Contraction(source, padded, target, *sizes)))
            source, size = target, size // length * width
        return _copied.bind(_Copy(in_turn(stages), source, size))


class _Slices(NamedTuple):
    field: Pointer
    tiles: int
    length: int  # of a block, along the last axis
    moments: Pointer  # (place along that, lane): the time, or -1 in an idle lane
    masked: Pointer  # (tile, lane): 1 or 0
    lanes: Pointer  # the sums, laid out as `moments` is
    sums: Pointer  # by time, and then once more, or else zeros
    duration: int
    copies: int
    times: Pointer
    weights: Pointer
    columns: int


@routine
def _correlate(data: _Slices, address: int) -> float:
    like, out = zero_lanes(WIDTH), pointer_at(address, np.float64)
    row = data.length * WIDTH
    for place in range(0, row, WIDTH):
        write(data.lanes, place, like)
    for line in range(data.tiles // data.length):
        first = line * row
        for place in range(0, row, WIDTH):
            phi = read(data.field, first + place, like) * read(data.masked, first + place, like)
            write(data.lanes, place, read(data.lanes, place, like) + phi)
    for time in range(data.duration):
        data.sums[time] = 0.0
    for place in range(row):
        if data.moments[place] >= 0:
            data.sums[data.moments[place]] += data.lanes[place]
    for time in range(data.duration, data.copies * data.duration):
        data.sums[time] = data.sums[time - data.duration]
    for column in range(data.columns):
        later = offset(data.sums, data.times[column])
        out[column] = data.weights[column] * dot(data.sums, later, data.duration)
    return data.columns


class SliceCorrelator(Measure):
    """The propagator, summed over space."""

    site_bytes = 32

    def __init__(self, model: "Phi4") -> None:
        self.times = separations("times", model.times, model.lattice.shape[-1], 0)
        self._wraps = model.wraps[-1]
        check_count(len(self.times))
        self.observables = Observables(tuple(f"correlator_{each}" for each in self.times))

    def probe(self, state: FieldState) -> Routine:
        tiling = state.tiling
        length, duration = tiling.block[-1], tiling.shape[-1]
        moments = np.where(tiling.sites >= 0, tiling.sites % duration, -1)[:length]
        pairs = np.array([placements(duration, self._wraps, each) for each in self.times])
        data = _Slices(
            state.field.reals,
            tiling.tiles,
            length,
            aligned(moments),
            aligned((tiling.sites >= 0).astype(np.float64)),
            aligned_zeros(length * WIDTH, np.float64),
            aligned_zeros(2 * duration, np.float64),
            duration,
            1 + self._wraps,
            np.array(self.times, np.int64),
            duration / tiling.places.size / pairs,
            len(pairs),
        )
        return _correlate.bind(data)


def measures_of(model: "Phi4") -> list[Measure]:
    kinds = {"correlator": SliceCorrelator, "propagator": Propagator}
    return [kind(model) for name, kind in kinds.items() if name in model.measure]
