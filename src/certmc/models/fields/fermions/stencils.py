"""The loops over a lattice of spinors. Each takes chunks of tiles, and leaves one sum a chunk."""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset, pointer_at, scratch
from certmc.compute.lanes import WIDTH
from certmc.compute.reals import read, total, write, write_all, zero_lanes
from certmc.compute.routine import Pointer, Routine, portable, routine
from certmc.compute.team import Team, launch
from certmc.lattices.tiling import EVERY_LANE
from certmc.models.fields.fermions.spinors import (
    ROW,
    Place,
    Spin,
    chirally,
    gradients,
    hopped,
    plus_chirally,
)
from certmc.models.fields.groups import Group, added, square
from certmc.models.fields.state import CHUNK

# With three vectors out, x and y, and numbers a, b and c. All but DOT return the last one's square.
MIX = 0  # out = a x + b y
ADD = 1  # out += a x + b y
TURN = 2  # out += i a x
ADVANCE = 3  # out += a x; then x = b y + c x
DOT = 4  # returns Re x^+ y
_PAIR, _FORCE_ROOM = 2 * WIDTH, 32 * WIDTH


class Task(NamedTuple):
    """What the threads share."""

    tiles: int  # in a half
    size: int  # of a tile's spinor, in doubles
    words: Pointer  # three addresses, and a choice
    numbers: Pointer
    sums: Pointer


class Launch(NamedTuple):
    task: Task
    work: Routine
    team: Team
    grain: int


@routine
def launched(
    data: Launch, choice: int, out: int, x: int, y: int, a: float, b: float, c: float
) -> float:
    words, numbers, chunks = data.task.words, data.task.numbers, -(-data.task.tiles // CHUNK)
    words[0], words[1], words[2], words[3] = out, x, y, choice
    numbers[0], numbers[1], numbers[2] = a, b, c
    launch(data.team, data.work, 0, chunks, data.grain, 0)
    result = 0.0
    for chunk in range(chunks):
        result += data.task.sums[chunk]
    return result


@portable
def _vector(task: Task, index: int) -> Pointer:
    return pointer_at(task.words[index], np.float64)


@routine
def combine(task: Task, first: int, end: int, _base: int) -> float:
    out, x, y, choice = _vector(task, 0), _vector(task, 1), _vector(task, 2), task.words[3]
    a, b, c, like = task.numbers[0], task.numbers[1], task.numbers[2], zero_lanes(_PAIR)
    part = zero_lanes(WIDTH)
    for chunk in range(first, end):
        start, stop = chunk * CHUNK * task.size, min((chunk + 1) * CHUNK, task.tiles) * task.size
        running = like
        if choice == DOT:
            for at in range(start, stop, _PAIR):
                running += read(x, at, like) * read(y, at, like)
        elif choice == ADVANCE:
            for at in range(start, stop, _PAIR):
                old = read(x, at, like)
                write(out, at, read(out, at, like) + a * old)
                new = b * read(y, at, like) + c * old
                write(x, at, new)
                running += new * new
        elif choice == TURN:
            for at in range(start, stop, _PAIR):
                other = at + WIDTH
                write(out, at, read(out, at, part) - a * read(x, other, part))
                write(out, other, read(out, other, part) + a * read(x, at, part))
        else:
            for at in range(start, stop, _PAIR):
                new = a * read(x, at, like) + b * read(y, at, like)
                new = new + (read(out, at, like) if choice == ADD else like)
                write(out, at, new)
                running += new * new
        task.sums[chunk] = total(running)
    return 0.0


class Stencil(NamedTuple):
    task: Task
    spin: Spin
    group: Group
    dimension: int
    links: Pointer  # (tile of either half, direction, real number, lane)
    link_size: int  # at a tile, in doubles
    rows: Pointer
    orders: Pointer


@portable
def _place(data: Stencil, tile: int) -> Place:
    """Tiles are counted over both halves."""
    own, row = offset(data.links, tile * data.link_size), tile * data.dimension * ROW
    return Place(data.spin, data.group, own, data.links, offset(data.rows, row), data.orders)


@routine
def hop(data: Stencil, first: int, end: int, _base: int) -> float:
    """On the chosen half, out = a H x + b y, with the lower spins times c."""
    task = data.task
    out, x, y = _vector(task, 0), _vector(task, 1), _vector(task, 2)
    a, b, c, before = task.numbers[0], task.numbers[1], task.numbers[2], task.words[3] * task.tiles
    for chunk in range(first, end):
        running = zero_lanes(WIDTH)
        for tile in range(chunk * CHUNK, min((chunk + 1) * CHUNK, task.tiles)):
            spinor = chirally(a, a * c, hopped(_place(data, before + tile), x))
            if b:
                spinor = plus_chirally(spinor, b, b * c, offset(y, tile * task.size))
                running += square(spinor)
            write_all(offset(out, tile * task.size), EVERY_LANE, spinor)
        task.sums[chunk] = total(running)
    return 0.0


class Exchange(NamedTuple):
    """Between these tiles and those of the gauge field, or of its momenta."""

    reals: Pointer
    places: Pointer  # (tile of either half, busy lane), as `Tiling.places` has them
    lanes: int


@portable
def _site(other: Exchange, tile: int, lane: int, size: int) -> Pointer:
    place = other.places[tile * other.lanes + lane]
    return offset(other.reals, (place & -WIDTH) * size + place % WIDTH)


class Pull(NamedTuple):
    stencil: Stencil
    momenta: Exchange
    second: int  # from a vector to its partner, in doubles


@routine
def pull(data: Pull, first: int, end: int, _base: int) -> float:
    """Add a times the gradient of Re u^+ gamma_5 H v / N to the chosen half's momenta.

    x has u on this half and y on the other, each with v after it.
    """
    task, room = data.stencil.task, scratch(_FORCE_ROOM, np.float64)
    far, factor, before = _vector(task, 2), task.numbers[0], task.words[3] * task.tiles
    for tile in range(first * CHUNK, min(end * CHUNK, task.tiles)):
        place, near = (
            _place(data.stencil, before + tile),
            offset(_vector(task, 1), tile * task.size),
        )
        for turn in range(2):  # the backward hops give the same with u and v exchanged
            pair = offset(near, turn * data.second), offset(far, (1 - turn) * data.second)
            found = gradients(place, pair[0], pair[1])
            write_all(room, EVERY_LANE, added(found, 1.0, room) if turn else found)
        for lane in range(data.momenta.lanes):
            site = _site(data.momenta, before + tile, lane, len(found))
            for index in range(len(found)):
                site[index * WIDTH] += factor * room[index * WIDTH + lane]
    return 0.0


class Copy(NamedTuple):
    task: Task
    field: Exchange
    links: Pointer
    signs: Pointer  # (tile, busy lane, direction): -1 across the end of time, 0 across an open end
    halves: int
    dimension: int
    size: int  # real numbers in a link


@routine
def copy_links(data: Copy, first: int, end: int, _base: int) -> float:
    tiles, lanes, size = data.task.tiles, data.field.lanes, data.dimension * data.size
    for half in range(data.halves):
        for tile in range(half * tiles + first * CHUNK, half * tiles + min(end * CHUNK, tiles)):
            for lane in range(lanes):
                site = _site(data.field, tile, lane, size)
                own = offset(data.links, tile * size * WIDTH + lane)
                for mu in range(data.dimension):
                    sign = data.signs[(tile * lanes + lane) * data.dimension + mu]
                    for index in range(mu * data.size, (mu + 1) * data.size):
                        own[index * WIDTH] = sign * site[index * WIDTH]
    return 0.0
