"""The hopping term of one tile, and its derivative, in any even dimension and for any group.

In the chiral basis, gamma_mu = [[0, e_mu], [e_mu^+, 0]] and gamma_5 = diag(1, -1). Then
(1 + s gamma_mu) psi = (h, s e_mu^+ h) with h = upper + s e_mu lower, so a link meets only h. A
spinor is stored as (spin, colour, real or imaginary).
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from certmc.compute.reals import Reals
from certmc.compute.routine import Pointer
from certmc.compute.tracing import reordered, traced
from certmc.models.fields.algebra import Element, Pair, conjugate, inner
from certmc.models.fields.groups import Group, Value

Half: TypeAlias = Sequence[Sequence[Pair]]  # by spin, then colour
ROW = 5  # for each direction: a tile and an order forwards, the same backwards, and that link
_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


class TwoAxes(NamedTuple):
    @property
    def blocks(self) -> np.ndarray:
        return np.array([[[1]], [[-1j]]])


class FourAxes(NamedTuple):
    @property
    def blocks(self) -> np.ndarray:
        return np.array([*(-1j * _PAULI), np.eye(2)])


Spin: TypeAlias = Any
SPINS: dict[int, Spin] = {2: TwoAxes(), 4: FourAxes()}


class Place(NamedTuple):
    """Where one tile finds its links and its neighbours. Made in compiled code."""

    spin: Spin
    group: Group
    own_links: Pointer
    links: Pointer
    row: Pointer
    orders: Pointer


def _reals(halves: Iterable[Half]) -> list[Any]:
    return [part for half in halves for vector in half for pair in vector for part in pair]


def _halves(place: Place, reals: Any, count: int = 2) -> list[Half]:
    spins, colours = place.spin.blocks.shape[1], place.group.element.colours
    indices = np.arange(count * spins * colours * 2).reshape(count, spins, colours, 2).tolist()
    return [[[[reals[a], reals[b]] for a, b in each] for each in half] for half in indices]


def _plus(start: Half, block: np.ndarray, half: Half) -> Half:
    rows = [[[each.real, each.imag] for each in row] for row in block.astype(complex).tolist()]
    columns = list(zip(*half, strict=True))
    return [
        [inner(row, *each) for each in zip(columns, vector, strict=True)]
        for row, vector in zip(rows, start, strict=True)
    ]


def _projected(place: Place, spinor: Any, block: np.ndarray) -> Half:
    upper, lower = _halves(place, spinor)
    return _plus(upper, block, lower)


def _times(link: Element, half: Half, adjoint: bool = False) -> Half:
    rows = [link.row(each) for each in range(link.colours)]
    if adjoint:
        rows = [[conjugate(each) for each in column] for column in zip(*rows, strict=True)]
    return [[inner(row, vector) for row in rows] for vector in half]


def _aligned(place: Place, half: Half, entry: int) -> Half:
    order = place.orders.shifted(place.row[entry])[0]
    return _halves(place, reordered(_reals([half]), order), 1)[0]


def _from_ahead(place: Place, field: Any, mu: int) -> Half:
    """U_mu(x) times the upper half of (1 - gamma_mu) psi(x + mu)."""
    element = place.group.element
    half = _projected(place, field.shifted(place.row[ROW * mu]), -place.spin.blocks[mu])
    link = element([place.own_links[mu * element.size + each] for each in range(element.size)])
    return _times(link, _aligned(place, half, ROW * mu + 1))


def _from_behind(place: Place, field: Any, mu: int) -> Half:
    half = _projected(place, field.shifted(place.row[ROW * mu + 2]), place.spin.blocks[mu])
    link = place.group.element(place.links.shifted(place.row[ROW * mu + 4]))
    return _aligned(place, _times(link, half, adjoint=True), ROW * mu + 3)


@traced
def hopped(place: Place, field: Pointer) -> Value:
    """H psi, where D = 1 - kappa H."""
    upper, lower = _halves(place, [0.0] * 24)
    for mu, block in enumerate(place.spin.blocks):
        for sign, fetch in ((-1, _from_ahead), (1, _from_behind)):
            half = fetch(place, field, mu)
            upper = _plus(upper, np.eye(len(block)), half)
            lower = _plus(lower, sign * block.conj().T, half)
    return _reals([upper, lower])


@traced
def chirally(upper: Reals, lower: Reals, spinor: Sequence[Reals]) -> Value:
    """Each half times its own factor."""
    return [each * (upper, lower)[2 * index // len(spinor)] for index, each in enumerate(spinor)]


@traced
def plus_chirally(start: Sequence[Reals], upper: Reals, lower: Reals, spinor: Pointer) -> Value:
    terms = chirally.python(upper, lower, [spinor[index] for index in range(len(start))])
    return [each + term for each, term in zip(start, terms, strict=True)]


@traced
def gradients(place: Place, near: Pointer, far: Pointer) -> Value:
    """Of Re near(x)^+ gamma_5 (1 - gamma_mu) U_mu(x) far(x + mu) / N, for each link of the tile."""
    found = []
    for mu, block in enumerate(place.spin.blocks):
        left = list(zip(*_from_ahead(place, far, mu), strict=True))
        right = list(zip(*_projected(place, near, block), strict=True))
        outer = [[inner(row, map(conjugate, column)) for column in right] for row in left]
        found += place.group.element.of(outer).gradient()
    return found
