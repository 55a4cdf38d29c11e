"""A random number that has no value yet: an interval, which splits when it is compared.

It is a chain of operations on one uniform, each monotone over the interval. So a comparison changes
at one point at most, and running the same operations on doubles finds that point to the last bit,
with the rounding and the types of the real thing. Whatever else is asked of it makes it a plain
float, which `cells.py` then follows. It is no subclass of float, which C could read unseen.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from certmc.certification.samplers.run import Variable, boundary, ends

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_COMPARISONS: set[Any] = {operator.lt, operator.le, operator.gt, operator.ge}
_COMPARISONS |= {np.less, np.less_equal, np.greater, np.greater_equal}
_EQUALITIES = {operator.eq, operator.ne, np.equal, np.not_equal}
_STAIRS = {int, round, math.floor, math.ceil, math.trunc, bool, operator.floordiv}
_STAIRS |= {np.floor, np.ceil, np.trunc, np.rint, np.sign, np.floor_divide}
_REMAINDERS = {operator.mod, np.remainder}
_MONOTONE = {operator.add, operator.sub, operator.mul, operator.neg, operator.pos, np.float64}
_MONOTONE |= {np.add, np.subtract, np.multiply, np.negative, np.positive, np.minimum, np.maximum}
_MONOTONE |= {np.exp, np.exp2, np.expm1, np.tanh, np.arctan, np.sinh, np.arcsinh, np.cbrt}
_QUOTIENTS = {operator.truediv, np.true_divide}
_POWERS = {operator.pow, np.power}
# These are monotone on either side of a point.
_TURNS: dict[Any, float] = dict.fromkeys((abs, np.absolute, np.fabs, np.square, np.reciprocal), 0)
_TURNS |= dict.fromkeys((np.log, np.log2, np.log10, np.sqrt, bool), 0) | {np.log1p: -1}


class _Operation(NamedTuple):
    function: Callable[..., Any]
    before: tuple[Any, ...] = ()  # the other arguments
    after: tuple[Any, ...] = ()
    types: tuple[type, ...] = ()  # theirs, since equal numbers of two types round differently


def _evaluate(operations: tuple[_Operation, ...], value: Any) -> Any:
    for function, before, after, _ in operations:
        value = function(*before, value, *after)
    return value


@functools.lru_cache(maxsize=1 << 16)
def _crossing(
    operations: tuple[_Operation, ...], low: float, high: float
) -> tuple[float | None, Any, Any] | None:
    """Where a comparison changes, and its results on either side. None if NaN spoils the order."""
    first, last = ends(low, high)
    with np.errstate(all="ignore"):
        if len({math.isnan(_evaluate(operations[:-1], each)) for each in (first, last)}) > 1:
            return None
        below, above = _evaluate(operations, first), _evaluate(operations, last)
        if below == above:
            return None, below, above
        cut = boundary(lambda value: _evaluate(operations, value) == below, first, last)
    return cut, below, above


class Uniform:
    __slots__ = ("_operations", "_variable")

    def __init__(self, variable: Variable, operations: tuple[_Operation, ...] = ()) -> None:
        self._variable, self._operations = variable, operations

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(u, float)` holds, as it would."""
        return float

    def then(self, function: Callable[[Any], Any]) -> "Uniform":
        """`function` must be monotone."""
        return Uniform(self._variable, (*self._operations, _Operation(function)))

    def plain(self) -> Any:
        run = self._variable.run
        run.require_current()
        return _evaluate(self._operations, run.pin(self._variable))

    def _apply(self, function: Any, before: tuple[Any, ...], after: tuple[Any, ...]) -> Any:
        variable, others = self._variable, before + after
        variable.run.require_current()
        if function in _COMPARISONS and others[0] is self:  # as np.searchsorted does
            value = _evaluate(self._operations, (variable.low + variable.high) / 2)
            return function(value, value)
        for other in others:
            if type(other) is Uniform and other._variable is not variable:
                other._variable.run.require_current()
                variable.run.halt("joined", "two random numbers are combined or compared")
        numbers = all(type(each) is not Uniform and isinstance(each, _NUMBERS) for each in others)
        operations = (*self._operations, _Operation(function, before, after, (*map(type, others),)))
        if numbers and variable.value is None:
            if function in _COMPARISONS:
                return self._decide(operations)
            if self._make_monotone(function, before, after):
                result = Uniform(variable, operations)
                return (
                    result._settle() if function in _STAIRS or function in _EQUALITIES else result
                )
        return function(*map(plain, before), self.plain(), *map(plain, after))

    def _make_monotone(
        self, function: Any, before: tuple[Any, ...], after: tuple[Any, ...]
    ) -> bool:
        """Narrow the interval until `function` is monotone on it, if that can be done."""
        if function in _REMAINDERS and after:
            _ = self // after[0]
        elif function in _EQUALITIES:
            self._part(*before, *after)
        elif function in _TURNS or (function in _POWERS and after):
            self._part(_TURNS.get(function, 0))
        elif before and (function in _QUOTIENTS or function in _STAIRS):
            self._part(0)
        elif function in _POWERS:
            return bool(before[0] > 0)
        else:
            return function in _MONOTONE or function in _STAIRS or function in _QUOTIENTS
        return True

    def _part(self, point: Any) -> None:
        _ = self < point or self > point

    def _decide(self, operations: tuple[_Operation, ...]) -> Any:
        variable = self._variable
        crossing = _crossing(operations, variable.low, variable.high)
        if crossing is None:
            return _evaluate(operations, variable.run.pin(variable))
        cut, below, above = crossing
        return below if cut is None or variable.run.below(variable, cut) else above

    def _settle(self) -> Any:
        """The value of a staircase, found by halving the stairs that are left."""
        variable = self._variable
        while variable.value is None:
            first, last = ends(variable.low, variable.high)
            values = [
                _evaluate(self._operations, each) for each in (first, (first + last) / 2, last)
            ]
            lowest, middle, highest = sorted(values)
            if not lowest < highest:
                return middle
            _ = self < middle if lowest < middle else self > middle
        return self.plain()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or any(np.ndim(each) for each in map(_opaque, inputs)):
            return _on_arrays(ufunc, method, inputs, options)
        inputs = tuple(each[()] if isinstance(each, np.ndarray) else each for each in inputs)
        place = next(place for place, each in enumerate(inputs) if each is self)
        return self._apply(ufunc, inputs[:place], inputs[place + 1 :])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if isinstance(function := getattr(np, name, None), np.ufunc):  # from an array of objects
            return functools.partial(function, self)
        with np.errstate(all="ignore"):
            getattr(_evaluate(self._operations, self._variable.high / 2), name)
        return getattr(self.plain(), name)

    def __round__(self, digits: int | None = None) -> Any:
        return self._apply(round, (), () if digits is None else (digits,))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __float__(self) -> float:
        return float(self.plain())

    def __format__(self, style: str) -> str:
        return format(self.plain(), style)

    def __copy__(self) -> "Uniform":
        return self

    def __deepcopy__(self, memo: Any) -> "Uniform":
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self.plain()), (float(self),)


def _unary(function: Any) -> Callable[[Uniform], Any]:
    return lambda self: self._apply(function, (), ())


def _binary(function: Any, reflected: bool) -> Callable[[Uniform, Any], Any]:
    def method(self: Uniform, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented  # the array's own operator comes back through the ufunc
        return self._apply(function, *(((other,), ()) if reflected else ((), (other,))))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Uniform, f"__r{_name}__", _binary(getattr(operator, _name), True))
    setattr(Uniform, f"__{_name}__", _binary(getattr(operator, _name), False))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Uniform, f"__{_name}__", _binary(getattr(operator, _name), False))
_function: Any
for _function in (int, bool, abs, hash, repr, str, operator.neg, operator.pos):
    setattr(Uniform, f"__{_function.__name__}__", _unary(_function))
for _function in (math.floor, math.ceil, math.trunc):
    setattr(Uniform, f"__{_function.__name__}__", _unary(_function))


class Uniforms(np.ndarray):
    """An array of objects that holds uniforms, and gives NumPy's own types once they are gone."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _on_arrays(ufunc, method, inputs, options)

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return np.asarray(self).astype(*arguments, **options)


def plain(value: Any) -> Any:
    return value.plain() if type(value) is Uniform else value


def packed(values: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    if not any(type(each) is Uniform for each in values):
        return np.array(values).reshape(shape)
    objects = (each.then(np.float64) if type(each) is Uniform else each for each in values)
    return np.fromiter(objects, object).reshape(shape).view(Uniforms)


def _opaque(value: Any) -> Any:
    return 0.0 if type(value) is Uniform else value


def _on_arrays(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    outputs = options.pop("out", None)
    arrays = [np.asarray(each) for each in inputs]
    if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
        result = getattr(ufunc, method)(*arrays, **options)
    else:
        elements: Any = np.broadcast(*arrays, 0)
        result = packed([ufunc(*each[:-1]) for each in elements], elements.shape)[()]
    if outputs is None:
        return result
    (output,) = outputs
    output[...] = result
    return output
