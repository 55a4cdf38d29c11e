"""Straight-line arithmetic, written as ordinary Python and unrolled while compiling.

A traced function may use classes, lists and loops freely, since it runs only once, on stand-ins
that emit an instruction for each operation. A product that is next added to something is fused with
that addition. This follows from the expression alone, so every processor gives the same bits.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from certmc.compute.lanes import WIDTH
from certmc.compute.reals import RealsType, emit_permuted, widened

_LANES = RealsType(WIDTH)
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Real:
    """Eight lanes: a value, or else a product that has not been rounded yet."""

    def __init__(self, builder: Any, value: Any, factor: Any = None) -> None:
        self._builder, self._value, self._factor = builder, value, factor

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, _Real) and other in (0, 1, -1):
            return {0: 0.0, 1: self, -1: -self}[other]
        return _Real(self._builder, self._of(self), self._of(other))

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, _Real) and other == 0:
            return self
        fused, addend = (other, self) if getattr(other, "_factor", None) else (self, other)
        if not fused._factor:
            return _Real(self._builder, self._builder.fadd(self._value, self._of(other)))
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fma = self._builder.module.declare_intrinsic(f"llvm.fma.v{WIDTH}f64", (), kind)
        operands = fused._value, fused._factor, self._of(addend)
        return _Real(self._builder, self._builder.call(fma, operands))

    def __neg__(self) -> "_Real":
        return _Real(self._builder, self._builder.fneg(self._value), self._factor)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def _of(self, number: Any) -> Any:
        return _emitted(self._builder, number)


def _emitted(builder: Any, number: Any) -> Any:
    if not isinstance(number, _Real):
        return _VECTOR([float(number)] * WIDTH)
    return builder.fmul(number._value, number._factor) if number._factor else number._value


class _Memory:
    """Consecutive groups of eight doubles. Each is loaded where it is used, to spare registers."""

    def __init__(self, builder: Any, pointer: Any) -> None:
        self._builder, self._pointer = builder, pointer

    def __getitem__(self, index: int) -> Any:
        if self._builder is None:
            return 1.0
        groups = self._builder.bitcast(self._pointer, _VECTOR.as_pointer())
        place = self._builder.gep(groups, [ir.IntType(64)(index)])
        return _Real(self._builder, self._builder.load(place, align=8))

    def shifted(self, doubles: Any) -> "_Memory":
        """Moved on by an entry of a `_Table`."""
        return _Memory(self._builder, self._builder and self._builder.gep(self._pointer, [doubles]))


class _Table(_Memory):
    """Offsets, as 64-bit integers."""

    def __getitem__(self, index: int) -> Any:
        builder = self._builder
        return builder and builder.load(builder.gep(self._pointer, [ir.IntType(64)(index)]))


def reordered(values: list[Any], order: Any) -> list[Any]:
    """In a traced function: `permuted` of each, for an order that is read as if it were doubles."""
    if not isinstance(order, _Real):
        return values
    builder = order._builder
    row = builder.bitcast(order._value, ir.VectorType(ir.IntType(64), WIDTH))
    return [_Real(builder, emit_permuted(builder, _emitted(builder, each), row)) for each in values]


def _stand_in(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """With no builder, one that only shows the shape of the result."""
    if isinstance(kind, types.CPointer):
        return (_Table if kind.dtype == types.int64 else _Memory)(builder, value)
    if isinstance(kind, types.BaseTuple):
        fields = [
            _stand_in(context, builder, each, builder and builder.extract_value(value, index))
            for index, each in enumerate(kind)
        ]
        return kind.instance_class(*fields) if isinstance(kind, types.BaseNamedTuple) else fields
    return _Real(builder, widened(context, builder, value, kind, _LANES)) if builder else 1.0


def _type_of(result: Any) -> Any:
    if isinstance(result, list | tuple):
        return types.BaseTuple.from_types([_type_of(each) for each in result])
    return _LANES


def _packed(context: Any, builder: Any, result: Any) -> Any:
    if not isinstance(result, list | tuple):
        return _emitted(builder, result)
    parts = [_packed(context, builder, each) for each in result]
    return context.make_tuple(builder, _type_of(result), parts)


def traced(function: Callable[..., Any]) -> Any:
    """Decorator, for compiled code: a function that only adds, subtracts and multiplies.

    It takes floats, eight lanes, tuples and `NamedTuple`s of those, and pointers, which it sees as
    sequences of lanes. It returns lanes, or sequences of them. `python` is the function itself.
    """

    def typing(_context: Any, *kinds: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = _stand_in(context, builder, signature.args[0], values[0])
            return _packed(context, builder, function(*arguments))

        result = function(*(_stand_in(None, None, each, None) for each in kinds))
        return _type_of(result)(types.StarArgTuple.from_types(kinds)), emit

    compiled = intrinsic(typing)
    compiled.python = function
    return compiled
