"""Elements of U(1), SU(2) and SU(3), and sums of them, for traced functions.

The numbers may be anything that adds and multiplies: traced lanes, floats or arrays. A momentum p
stands for the element sum p_a T_a of the algebra, with T = 1 for U(1) and tr T_a T_b = delta / 2.
"""

import abc
import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

Number = Any
Pair = Sequence[Number]  # a complex number
_ROOT_THIRD = 1 / math.sqrt(3)
LARGEST_STEP = 0.8  # the length of a momentum up to which `exponential` is exact to rounding


def dot(left: Iterable[Number], right: Iterable[Number]) -> Number:
    return sum((a * b for a, b in zip(left, right, strict=True)), 0.0)


def _series(x: Number, first: int) -> Number:
    """cos(t) or sin(t) / t, for `first` 0 or 1, from x = t^2."""
    result: Number = 0.0
    for order in reversed(range(9)):
        result = result * x + (-1) ** order / math.factorial(2 * order + first)
    return result


def _normalised(reals: Sequence[Number]) -> list[Number]:
    """One step of Newton's method, which stops rounding errors in a length from adding up."""
    scale = 1.5 - 0.5 * dot(reals, reals)
    return [scale * each for each in reals]


class Element(abc.ABC):
    size: ClassVar[int]  # real numbers
    generators: ClassVar[int]
    colours: ClassVar[int]

    def __init__(self, reals: Sequence[Number]) -> None:
        self._reals = reals

    @property
    def reals(self) -> list[Number]:
        return [self._reals[index] for index in range(self.size)]

    @abc.abstractmethod
    def __mul__(self, other: Self) -> Self: ...

    @abc.abstractmethod
    def dagger(self) -> Self: ...

    @classmethod
    @abc.abstractmethod
    def exponential(cls, momentum: Sequence[Number]) -> Self:
        """exp(i p T)."""

    @abc.abstractmethod
    def gradient(self) -> list[Number]:
        """Of Re tr(exp(i p T) W) / N at p = 0, where W is this sum of elements."""

    @abc.abstractmethod
    def trace(self) -> list[Number]:
        """The real and the imaginary part of tr / N."""

    @abc.abstractmethod
    def row(self, row: int) -> list[Pair]:
        """Of the complex matrix."""

    @classmethod
    def of(cls, rows: Iterable[Sequence[Pair]]) -> Self:
        """The sum of elements whose products have the same real traces as this matrix's."""
        return cls([part for row in rows for entry in row for part in entry])

    def chained(self, *others: Self) -> Self:
        """The product, where every factor is in the group or is zero."""
        return math.prod(others, start=self)

    def restored(self) -> Self:
        """With rounding errors taken out."""
        return type(self)(_normalised(self.reals))

    def pull(self, staple: Self) -> list[Number]:
        """The vector v with Re tr(x U S) / N = v.x + constant, for x in the first subgroup."""
        return (self * staple).dagger().reals

    def turned(self, rotation: Sequence[Number]) -> Self:
        """Multiplied on the left by an element of the first subgroup."""
        return type(self)(rotation) * self

    def relabelled(self, transposed: bool) -> Self:
        """With the rows, or the columns, moved so that the next subgroup comes first."""
        return self


class Complex(Element):
    size, generators, colours = 2, 1, 1

    def __mul__(self, other: Self) -> Self:
        return type(self)(inner([self.reals], [other.reals]))

    def dagger(self) -> Self:
        return type(self)(conjugate(self.reals))

    @classmethod
    def exponential(cls, momentum: Sequence[Number]) -> Self:
        square = momentum[0] * momentum[0]
        return cls([_series(square, 0), _series(square, 1) * momentum[0]])

    def gradient(self) -> list[Number]:
        return [-self.reals[1]]

    def trace(self) -> list[Number]:
        return self.reals

    def row(self, row: int) -> list[Pair]:
        return [self.reals]


class Quaternion(Element):
    """a0 + i (a1, a2, a3).sigma"""

    size, generators, colours = 4, 3, 2

    def __mul__(self, other: Self) -> Self:
        (a, b, c, d), (e, f, g, h) = self.reals, other.reals
        return type(self)(
            [
                a * e - b * f - c * g - d * h,
                a * f + b * e - c * h + d * g,
                a * g + c * e - d * f + b * h,
                a * h + d * e - b * g + c * f,
            ]
        )

    def dagger(self) -> Self:
        return type(self)(conjugate(self.reals))

    @classmethod
    def exponential(cls, momentum: Sequence[Number]) -> Self:
        square = 0.25 * dot(momentum, momentum)
        scale = 0.5 * _series(square, 1)
        return cls([_series(square, 0), *(scale * each for each in momentum)])

    def gradient(self) -> list[Number]:
        return [-0.5 * each for each in self.reals[1:]]

    def trace(self) -> list[Number]:
        return [self.reals[0], 0.0]

    def row(self, row: int) -> list[Pair]:
        a, b, c, d = self.reals
        return [[-c, b], [a, -d]] if row else [[a, d], [c, b]]

    @classmethod
    def of(cls, rows: Iterable[Sequence[Pair]]) -> Self:
        ((a, b), (c, d)), ((e, f), (g, h)) = rows
        return cls([0.5 * each for each in (a + g, d + f, c - e, b - h)])


def conjugate(reals: Sequence[Number]) -> list[Number]:
    return [reals[0], *(-each for each in reals[1:])]


def inner(left: Iterable[Pair], right: Iterable[Pair], start: Pair = (0.0, 0.0)) -> Pair:
    real, imaginary = start
    for (a, b), (c, d) in zip(left, right, strict=True):
        real, imaginary = real + a * c - b * d, imaginary + a * d + b * c
    return [real, imaginary]


def _cross(first: Sequence[Pair], second: Sequence[Pair]) -> list[Pair]:
    turns = ((1, 2), (2, 0), (0, 1))
    return [
        inner([first[j], first[k]], [second[k], [-each for each in second[j]]]) for j, k in turns
    ]


class _Adjoint:
    """The reals of a matrix's conjugate transpose, each taken only when it is asked for."""

    def __init__(self, reals: Sequence[Number]) -> None:
        self._reals = reals

    def __getitem__(self, index: int) -> Number:
        row, column, part = index // 6, index // 2 % 3, index % 2
        return self._reals[6 * column + 2 * row + part] * (1 - 2 * part)


class Matrix(Element):
    """Three by three, as (row, column, real or imaginary). Its subgroups are three SU(2)."""

    size, generators, colours = 18, 8, 3

    def row(self, row: int) -> list[Pair]:
        return [[self._reals[at], self._reals[at + 1]] for at in range(6 * row, 6 * row + 6, 2)]

    def column(self, column: int) -> list[Pair]:
        return [[self._reals[at], self._reals[at + 1]] for at in range(2 * column, 18, 6)]

    @classmethod
    def completed(cls, first: Sequence[Pair], second: Sequence[Pair]) -> Self:
        return cls.of([first, second, [conjugate(each) for each in _cross(first, second)]])

    def _after(self, rows: Sequence[Sequence[Pair]]) -> list[Sequence[Pair]]:
        """Some rows times this, a column at a time, so that little is held in registers."""
        columns = map(self.column, range(3))
        return list(zip(*([inner(row, each) for row in rows] for each in columns), strict=True))

    def __mul__(self, other: Self) -> Self:
        return self.of(other._after([self.row(each) for each in range(3)]))

    def chained(self, *others: Self) -> Self:
        rows: list[Sequence[Pair]] = [self.row(0), self.row(1)]
        for other in others:
            rows = other._after(rows)
        return self.completed(*rows)

    def dagger(self) -> Self:
        return type(self)(_Adjoint(self._reals))  # type: ignore[arg-type]

    def restored(self) -> Self:
        first = Matrix(_normalised(self.reals[:6])).row(0)
        overlap = inner(map(conjugate, first), self.row(1))
        minus = [-each for each in overlap]
        second = [inner([minus], [a], b) for a, b in zip(first, self.row(1), strict=True)]
        return self.completed(first, Matrix(_normalised(Matrix.of([second])._reals)).row(0))

    @classmethod
    def exponential(cls, momentum: Sequence[Number]) -> Self:
        """Q^3 = t Q + d by Cayley and Hamilton, so the series is a polynomial of degree two."""
        a, b, c, d, e, f, g, h = (0.5 * each for each in momentum)
        h = h * _ROOT_THIRD
        rows = [
            [[c + h, 0.0], [a, -b], [d, -e]],
            [[a, b], [h - c, 0.0], [f, -g]],
            [[d, e], [f, g], [-2.0 * h, 0.0]],
        ]
        squares = cls.of(rows)._after(rows[:2])
        half_trace = 0.25 * dot(momentum, momentum)
        determinant = inner(rows[2], _cross(rows[0], rows[1]))[0]
        parts = []
        for phases in ((1, 0, -1, 0), (0, 1, 0, -1)):  # of the cosine, and of the sine
            terms: tuple[Number, ...] = (0.0, 0.0, 0.0)
            for order in reversed(range(14)):
                constant = phases[order % 4] / math.factorial(order)
                terms = (
                    constant + terms[2] * determinant,
                    terms[0] + terms[2] * half_trace,
                    terms[1],
                )
            parts.append(terms)
        one, *factors = zip(*parts, strict=True)
        return cls.completed(
            *(
                [
                    inner(factors, [rows[i][j], squares[i][j]], one if i == j else (0.0, 0.0))
                    for j in range(3)
                ]
                for i in range(2)
            )
        )

    def _block(self, i: int, j: int) -> list[Number]:
        """Twice the quaternion that is nearest to rows and columns i and j."""
        (a, b), (c, d), (e, f), (g, h) = (self.row(k)[m] for k in (i, j) for m in (i, j))
        return [a + g, d + f, c - e, b - h]

    def gradient(self) -> list[Number]:
        first, second, third = self._block(0, 1), self._block(0, 2), self._block(1, 2)
        last = (second[3] + third[3]) * _ROOT_THIRD
        return [each * (-1 / 6) for each in (*first[1:], *second[1:3], *third[1:3], last)]

    def trace(self) -> list[Number]:
        return [sum(self.reals[part::8]) * (1 / 3) for part in range(2)]

    def pull(self, staple: Self) -> list[Number]:
        return [each * (1 / 3) for each in conjugate((self * staple)._block(0, 1))]

    def turned(self, rotation: Sequence[Number]) -> Self:
        mixing = map(Quaternion(rotation).row, range(2))
        pairs = list(zip(self.row(0), self.row(1), strict=True))
        return self.of([*([inner(row, pair) for pair in pairs] for row in mixing), self.row(2)])

    def relabelled(self, transposed: bool) -> Self:
        rows = [self.row(each) for each in range(3)]
        return self.of([[*row[1:], row[0]] for row in rows] if transposed else [*rows[1:], rows[0]])
