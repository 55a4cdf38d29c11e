"""Operations on a *window* of 64 bytes. A mask is a word whose bits choose among them.

They exist in compiled code only. Each may read a whole window, whatever its mask.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

SPAN = 64
DOUBLES = SPAN // 8
_PART = 16  # 32-bit integers that the widest registers hold
_WORD, _INTEGER = ir.IntType(SPAN), ir.IntType(32)
_BYTES, _FLAGS = ir.VectorType(ir.IntType(8), SPAN), ir.VectorType(ir.IntType(1), SPAN)
_INTEGERS, _DOUBLES = ir.VectorType(_INTEGER, SPAN), ir.VectorType(ir.DoubleType(), DOUBLES)


def _load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def _store(builder: Any, value: Any, pointer: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", (), kind), operands)


def _everywhere(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, _INTEGER(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INTEGER, kind.count)(None))


@intrinsic
def equal_bytes(_context: Any, left: Any, right: Any) -> Any:
    """The mask of the places at which two windows agree."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        rows = [_load(builder, each, _BYTES) for each in values]
        return builder.bitcast(builder.icmp_signed("==", *rows), _WORD)

    return types.int64(left, right), emit


@intrinsic
def clear_sums(_context: Any, sums: Any) -> Any:
    """Set 64 32-bit integers to zero."""
    return types.void(sums), lambda _c, builder, _s, values: _store(
        builder, _INTEGERS(None), values[0]
    )


@intrinsic
def add_bytes(_context: Any, sums: Any, window: Any, _mask: Any, _factor: Any, _shift: Any) -> Any:
    """Add `factor * byte + shift` to the sums at the chosen places."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        widened = builder.zext(_load(builder, values[1], _BYTES), _INTEGERS)
        factor, shift = (_everywhere(builder, each, _INTEGERS) for each in values[3:])
        before = _load(builder, values[0], _INTEGERS)
        after = builder.add(before, builder.add(builder.mul(widened, factor), shift))
        _store(
            builder, builder.select(builder.bitcast(values[2], _FLAGS), after, before), values[0]
        )

    return types.void(sums, window, types.int64, types.int32, types.int32), emit


@intrinsic
def gather_sums(_context: Any, out: Any, sums: Any, _mask: Any) -> Any:
    """Write the chosen sums one after another, and up to 16 further integers."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        target, every, kind = values[0], _load(builder, values[1], _INTEGERS), _INTEGERS.element
        part, flags = ir.VectorType(kind, _PART), ir.VectorType(_FLAGS.element, _PART)
        for first in range(0, SPAN, _PART):
            row = builder.shuffle_vector(every, every, part(list(range(first, first + _PART))))
            bits = builder.trunc(builder.lshr(values[2], _WORD(first)), ir.IntType(_PART))
            operands = row, builder.bitcast(bits, flags), part(None)
            packed = _llvm(builder, "experimental.vector.compress.v16i32", part, *operands)
            _store(builder, packed, target)
            target = builder.gep(target, [builder.ctpop(builder.zext(bits, _WORD))])

    return types.void(out, sums, types.int64), emit


@intrinsic
def scatter_bytes(_context: Any, window: Any, source: Any, _mask: Any) -> Any:
    """Write consecutive bytes to the chosen places alone. Return the mask of those that changed."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        old, flags = _load(builder, values[0], _BYTES), builder.bitcast(values[2], _FLAGS)
        new = _llvm(builder, "masked.expandload.v64i8", _BYTES, values[1], flags, old)
        target = builder.bitcast(values[0], _BYTES.as_pointer())
        _llvm(builder, "masked.store.v64i8.p0", ir.VoidType(), new, target, _INTEGER(1), flags)
        return builder.bitcast(builder.icmp_signed("!=", old, new), _WORD)

    return types.int64(window, source, types.int64), emit


@intrinsic
def add_doubles(_context: Any, out: Any, start: Any, row: Any, _factor: Any) -> Any:
    """Write `start + factor * row`, for eight doubles. The product is rounded before the sum."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        factor = _everywhere(builder, values[3], _DOUBLES)
        product = builder.fmul(_load(builder, values[2], _DOUBLES), factor)
        _store(builder, builder.fadd(_load(builder, values[1], _DOUBLES), product), values[0])

    return types.void(out, start, row, types.float64), emit


@intrinsic
def largest_double(_context: Any, row: Any) -> Any:
    """The largest of eight."""
    return types.float64(row), lambda _c, builder, _s, values: _llvm(
        builder, "vector.reduce.fmax.v8f64", _DOUBLES.element, _load(builder, values[0], _DOUBLES)
    )
