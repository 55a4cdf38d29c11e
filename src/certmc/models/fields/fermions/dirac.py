"""Wilson's operator, bound to one chain's links.

M is what is left of D on the even sites, 1 - kappa^2 H H, and has the same determinant. A lattice
with an odd side has no parities, and there M is D. Q = gamma_5 M is Hermitian.
"""

import functools
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, offset
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine
from certmc.lattices.cosets import cosets_of
from certmc.models.fields.fermions import stencils
from certmc.models.fields.fermions.spinors import SPINS
from certmc.models.fields.fermions.stencils import MIX, Exchange, Task
from certmc.models.fields.groups import GROUPS
from certmc.models.fields.state import CHUNK, FieldState

_THREAD_WORK = 500  # the least that is worth a thread, in chunks times (axes x colours)^2


class Operator(NamedTuple):
    """The routines take the arguments of `stencils.launched`."""

    hop: Routine
    combine: Routine
    kappa: float
    halves: int
    length: int  # of a vector, in doubles
    between: Pointer


@portable
def combine(
    operator: Operator, choice: int, out: Pointer, a: float, x: Pointer, b: float, y: Pointer
) -> float:
    addresses = address_of(out), address_of(x), address_of(y)
    result: float = call(operator.combine, choice, *addresses, a, b, 0.0)
    return result


@portable
def assign(operator: Operator, out: Pointer, factor: float, x: Pointer) -> float:
    return combine(operator, MIX, out, factor, x, 0.0, x)


@portable
def extend(operator: Operator, out: Pointer, x: Pointer) -> Pointer:
    """The odd sites' values, for which D of the whole vanishes there. They may be put in `out`."""
    if operator.halves == 1:
        return x
    call(operator.hop, 1, address_of(out), address_of(x), 0, operator.kappa, 0.0, 1.0)
    return out


@portable
def apply(operator: Operator, out: Pointer, x: Pointer) -> float:
    """out = Q x. Returns its square."""
    addresses = address_of(out), address_of(extend(operator, operator.between, x)), address_of(x)
    result: float = call(operator.hop, 0, *addresses, -operator.kappa, 1.0, -1.0)
    return result


class _Force(NamedTuple):
    operator: Operator
    pull: Routine
    pairs: Pointer  # x and Q x, on the even sites and then on the odd ones
    colours: int


@routine
def _force(data: _Force, address: int, step: float) -> float:
    operator, length, halves = data.operator, data.operator.length, data.operator.halves
    even, odd = data.pairs, offset(data.pairs, 2 * length * (halves - 1))
    call(operator.combine, MIX, address_of(even), address, address, 1.0, 0.0, 0.0)
    apply(operator, offset(even, length), even)
    for each in range(2):
        extend(operator, offset(odd, each * length), offset(even, each * length))
    factor = -2.0 * step * operator.kappa * data.colours
    for half in range(halves):
        near, far = (odd, even) if half else (even, odd)
        call(data.pull, half, 0, address_of(near), address_of(far), factor, 0.0, 0.0)
    return 0.0


class _Load(NamedTuple):
    copy: Routine


@routine
def _load(data: _Load) -> float:
    call(data.copy, 0, 0, 0, 0, 0.0, 0.0, 0.0)
    return 0.0


@functools.lru_cache(maxsize=8)
def _rows(shape: tuple[int, ...], spinor_size: int, link_size: int) -> np.ndarray:
    cosets, columns = cosets_of(shape), []
    for mu, axis in enumerate(np.eye(len(shape), dtype=int)):
        for tiles, orders in map(cosets.neighbours, (axis, -axis)):
            columns += [tiles % cosets.tiles * spinor_size, orders * WIDTH]
        columns.append((tiles * len(shape) + mu) * link_size)
    return np.column_stack(columns).astype(np.int64)


@functools.lru_cache(maxsize=8)
def _signs(shape: tuple[int, ...], wraps: tuple[bool, ...]) -> np.ndarray:
    across = np.array(wraps, np.int8)
    across[-1] *= -1
    coordinates = np.stack(np.unravel_index(cosets_of(shape).sites, shape), axis=-1)
    return np.where(coordinates + 1 == shape, across, np.int8(1))


def application_work(shape: tuple[int, ...], colours: int) -> int:
    """Of one application of Q, with the sums that a solver makes beside it."""
    cosets = cosets_of(shape)
    return len(cosets.sites) * WIDTH * ((len(shape) * colours) ** 2 + 3) + 400


class Dirac:
    """It works on a copy of the links, which the routine `load` brings up to date."""

    def __init__(self, state: FieldState, group: str, kappa: float) -> None:
        shape, element = state.tiling.shape, GROUPS[group].element
        self.state, self.cosets = state, cosets_of(shape)
        dimension, tiles, halves = len(shape), self.cosets.tiles, self.cosets.halves
        self.components = (2 ** (dimension // 2), element.colours)
        size, link_size = 2 * WIDTH * self.components[0] * element.colours, element.size * WIDTH
        self._grain = 1 + _THREAD_WORK // (dimension * element.colours) ** 2
        chunks = -(-tiles // CHUNK)
        self.length = chunks * CHUNK * size
        shared = aligned_zeros(4, np.int64), aligned_zeros(3, float), aligned_zeros(chunks, float)
        self._task = task = Task(tiles, size, *shared)
        links = aligned_zeros(halves * tiles * dimension * link_size, float)
        tables = _rows(shape, size, link_size), aligned(self.cosets.orders).view(float)
        self._stencil = stencils.Stencil(
            task, SPINS[dimension], GROUPS[group], dimension, links, dimension * link_size, *tables
        )
        self._places = state.tiling.places.ravel()[self.cosets.sites]
        field = Exchange(state.field.reals, self._places, self.cosets.lanes)
        signs = _signs(shape, state.tiling.wraps)
        copy = stencils.Copy(task, field, links, signs, halves, dimension, element.size)
        self.load = _load.bind(_Load(self._launcher(stencils.copy_links.bind(copy))))
        loops = stencils.hop.bind(self._stencil), stencils.combine.bind(task)
        hop, combined = map(self._launcher, loops)
        self.operator = Operator(hop, combined, kappa, halves, self.length, self.vectors(1))

    def _launcher(self, work: Routine) -> Routine:
        team = self.state.team
        return stencils.launched.bind(stencils.Launch(self._task, work, team, self._grain))

    def vectors(self, count: int) -> np.ndarray:
        """Zeros. Idle lanes must stay so."""
        return aligned_zeros(count * self.length, float).reshape(count, -1)

    @functools.cached_property
    def force(self) -> Routine:
        """A routine of a vector x's address and a step: momenta gain step x^+ (grad Q^2) x."""
        momenta = Exchange(self.state.momenta.reals, self._places, self.cosets.lanes)
        pull = stencils.pull.bind(stencils.Pull(self._stencil, momenta, self.length))
        pairs = self.vectors(2 * self.cosets.halves)
        return _force.bind(_Force(self.operator, self._launcher(pull), pairs, self.components[1]))

    def spinors(self, vector: np.ndarray) -> np.ndarray:
        """A vector as (*lattice, spin, colour), with zeros on the odd sites."""
        cosets = self.cosets
        reals = vector.reshape(-1, *self.components, 2, WIDTH)[: cosets.tiles, ..., : cosets.lanes]
        whole = np.zeros((cosets.sites.size, *self.components), complex)
        values = reals[..., 0, :] + 1j * reals[..., 1, :]
        whole[cosets.sites[: cosets.tiles]] = np.moveaxis(values, -1, 1)
        return whole.reshape(*cosets.shape, *self.components)
