"""The eigenvalues of a dense Hermitian matrix, with the same bits on every platform.

Householder reflections make it tridiagonal, and the root-free QL iteration of Pal, Walker and Kahan
finishes. Entries should be at most of order 1; errors are then a few roundings times sqrt(order).
"""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset
from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned_zeros
from certmc.compute.reals import Reals, read, root, total, where, write, zero_lanes
from certmc.compute.routine import Pointer, portable, routine

_NEGLIGIBLE = 2.0**-106  # the square of an entry that moves no eigenvalue
_VANISHING = 1e-120  # a square that cannot safely be divided by
_MOST_ITERATIONS = 64  # for one eigenvalue; two or three are usual
_VECTORS = 4


class Hermitian(NamedTuple):
    """The diagonal, and the rows below it. Each row is padded with zeros to whole lanes."""

    order: int
    is_complex: bool
    diagonal: Pointer  # the eigenvalues, in the end
    starts: Pointer  # of each row, and then the end of the last
    real: Pointer
    imaginary: Pointer
    squares: Pointer  # of the tridiagonal form: entry i joins i and i + 1
    vectors: Pointer  # each has `padded` real parts, then as many imaginary ones
    padded: int

    @classmethod
    def with_room(cls, order: int, is_complex: bool) -> "Hermitian":
        starts = np.append(0, (-(-np.arange(order) // WIDTH) * WIDTH).cumsum())
        padded = -(-order // WIDTH) * WIDTH
        sizes = starts[-1], starts[-1] * is_complex, order, 2 * _VECTORS * padded
        real, imaginary, squares, vectors = (aligned_zeros(int(each), np.float64) for each in sizes)
        diagonal = aligned_zeros(order, np.float64)
        return cls(order, is_complex, diagonal, starts, real, imaginary, squares, vectors, padded)


def matrix_bytes(order: int, is_complex: bool) -> int:
    return 4 * order * (order + WIDTH) * (1 + is_complex)


@portable
def clear(matrix: Hermitian) -> None:
    size = matrix.starts[matrix.order]
    for index in range(size):
        matrix.real[index] = 0.0
    for index in range(size * matrix.is_complex):
        matrix.imaginary[index] = 0.0
    for index in range(matrix.order):
        matrix.diagonal[index] = 0.0


@routine
def diagonalise(matrix: Hermitian) -> float:
    """Leave the eigenvalues on the diagonal, in no order. Returns 0, or NaN if it failed."""
    _tridiagonalise(matrix)
    for first in range(matrix.order - 1):
        if not _isolate(matrix.diagonal, matrix.squares, first, matrix.order):
            return np.nan
    return 0.0


class _Vectors(NamedTuple):
    """The last reflection, still to be applied as A -= u q* + q u*; and the next, with p = A v."""

    u: Pointer
    q: Pointer
    v: Pointer
    p: Pointer
    imaginary: int  # how far on each one's imaginary parts are


@portable
def _tridiagonalise(matrix: Hermitian) -> None:
    """One pass over the rows applies a reflection and prepares the next, to halve the traffic."""
    room, span = matrix.vectors, 2 * matrix.padded
    for index in range(_VECTORS * span):
        room[index] = 0.0
    u, q, v, p = room, offset(room, span), offset(room, 2 * span), offset(room, 3 * span)
    for last in range(matrix.order - 1, -1, -1):
        at = _Vectors(u, q, v, p, matrix.padded)
        _pass_row(matrix, at, last)
        if last == 0:
            return
        scale = _reflector(matrix, at, last)
        for row in range(last):
            _pass_row(matrix, at, row)
        _complete(at, last, scale)
        u, q, v, p = v, p, u, q


@portable
def _reflector(matrix: Hermitian, at: _Vectors, row: int) -> float:
    """Set v so that 1 - scale v v* clears the row but for its last entry, and return the scale."""
    zero = square = zero_lanes(WIDTH)
    for column in range(0, row, WIDTH):
        place = matrix.starts[row] + column
        real = read(matrix.real, place, zero)
        imaginary = -read(matrix.imaginary, place, zero) if matrix.is_complex else zero
        write(at.v, column, real)
        write(at.v, at.imaginary + column, imaginary)
        write(at.p, column, zero)
        write(at.p, at.imaginary + column, zero)
        square += real * real + imaginary * imaginary
    matrix.squares[row - 1] = length2 = total(square)
    if length2 < _VANISHING:
        return 0.0
    x, y = at.v[row - 1], at.v[at.imaginary + row - 1]
    length, end = root(length2), root(x * x + y * y)
    if end < _VANISHING:
        at.v[row - 1] = length
    else:
        at.v[row - 1], at.v[at.imaginary + row - 1] = x + x / end * length, y + y / end * length
    return float(1.0 / (length2 + length * end))


@portable
def _complete(at: _Vectors, size: int, scale: float) -> None:
    """Turn p = A v into the q of this reflection."""
    zero = product = zero_lanes(WIDTH)
    for part in (0, at.imaginary):
        for column in range(part, part + size, WIDTH):
            product += read(at.v, column, zero) * read(at.p, column, zero)
    shift = 0.5 * scale * total(product)
    for part in (0, at.imaginary):
        for column in range(part, part + size, WIDTH):
            write(
                at.p, column, scale * (read(at.p, column, zero) - shift * read(at.v, column, zero))
            )


@portable
def _pass_row(matrix: Hermitian, at: _Vectors, row: int) -> None:
    """Apply the last reflection to a row, and add what it and its mirror image give to p."""
    other = at.imaginary + row
    matrix.diagonal[row] -= 2.0 * (at.u[row] * at.q[row] + at.u[other] * at.q[other])
    own = at.u[row], at.u[other], at.q[row], at.q[other], at.v[row], at.v[other]
    start, whole, rest = matrix.starts[row], row & -WIDTH, (1 << (row & (WIDTH - 1))) - 1
    first = second = zero_lanes(WIDTH)
    if matrix.is_complex:
        for column in range(0, whole, WIDTH):
            x, y = _complex_group(matrix, at, own, start, column, -1)
            first, second = first + x, second + y
        if rest:
            x, y = _complex_group(matrix, at, own, start, whole, rest)
            first, second = first + x, second + y
        at.p[other] = total(second) + matrix.diagonal[row] * own[5]
    else:
        for column in range(0, whole, WIDTH):
            first += _real_group(matrix, at, own, start, column, -1)
        if rest:
            first += _real_group(matrix, at, own, start, whole, rest)
    at.p[row] = total(first) + matrix.diagonal[row] * own[4]


@portable
def _real_group(
    matrix: Hermitian, at: _Vectors, own: Reals, start: int, column: int, lanes: int
) -> Reals:
    zero = zero_lanes(WIDTH)
    change = own[0] * read(at.q, column, zero) + own[2] * read(at.u, column, zero)
    entries = where(lanes, read(matrix.real, start + column, zero) - change, zero)
    write(matrix.real, start + column, entries)
    write(at.p, column, read(at.p, column, zero) + entries * own[4])
    return entries * read(at.v, column, zero)


@portable
def _complex_group(
    matrix: Hermitian, at: _Vectors, own: Reals, start: int, column: int, lanes: int
) -> tuple[Reals, Reals]:
    zero, other, place = zero_lanes(WIDTH), at.imaginary + column, start + column
    ux, uy, qx, qy, vx, vy = own
    us, ut = read(at.u, column, zero), read(at.u, other, zero)
    qs, qt = read(at.q, column, zero), read(at.q, other, zero)
    x = read(matrix.real, place, zero) - ((ux * qs + uy * qt) + (qx * us + qy * ut))
    y = read(matrix.imaginary, place, zero) - ((uy * qs - ux * qt) + (qy * us - qx * ut))
    x, y = where(lanes, x, zero), where(lanes, y, zero)
    write(matrix.real, place, x)
    write(matrix.imaginary, place, y)
    write(at.p, column, read(at.p, column, zero) + (x * vx + y * vy))
    write(at.p, other, read(at.p, other, zero) + (x * vy - y * vx))
    vs, vt = read(at.v, column, zero), read(at.v, other, zero)
    return x * vs - y * vt, x * vt + y * vs


@portable
def _isolate(diagonal: Pointer, squares: Pointer, first: int, order: int) -> bool:
    """Iterate, with Wilkinson's shift, until `first` is joined to nothing after it."""
    for _ in range(_MOST_ITERATIONS):
        last = first
        while last < order - 1 and not squares[last] <= _NEGLIGIBLE:
            last += 1
        if last == first:
            return True
        half = 0.5 * (diagonal[first + 1] - diagonal[first])
        radius = root(half * half + squares[first])
        shift = diagonal[first] - squares[first] / (half + (radius if half >= 0.0 else -radius))
        gamma, cosine2, sine2 = diagonal[last] - shift, 1.0, 0.0
        pivot2 = gamma * gamma
        for index in range(last - 1, first - 1, -1):
            square, entry = squares[index], diagonal[index]
            radius2 = pivot2 + square
            squares[index + 1] = sine2 * radius2
            # Written so that only one division lies on the path from each step to the next.
            scaled, inverse = pivot2 * (entry - shift) - square * gamma, 1.0 / radius2
            following = scaled * scaled / (radius2 * pivot2)
            following = following if pivot2 > _VANISHING else cosine2 * square
            cosine2, sine2, pivot2 = pivot2 * inverse, square * inverse, following
            diagonal[index + 1] = gamma + (entry - scaled * inverse)
            gamma = scaled * inverse
        squares[first], diagonal[first] = sine2 * pivot2, shift + gamma
    return False
