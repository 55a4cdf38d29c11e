"""Machine operations that Numba lacks. They exist in compiled code only."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)


@intrinsic(prefer_literal=True)
def scratch(_context: Any, count: Any, kind: Any) -> Any:
    """A pointer to `count` (a constant) uninitialised values on this thread's stack."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(element, count.literal_value))
        memory.align = 64
        return builder.bitcast(memory, element.as_pointer())

    return types.CPointer(kind.dtype)(count, kind), emit


@intrinsic
def offset(_context: Any, pointer: Any, _count: Any) -> Any:
    """`pointer`, moved on by a number of elements."""
    return pointer(pointer, types.int64), lambda _c, builder, _s, values: builder.gep(
        values[0], [values[1]]
    )


@intrinsic
def address_of(_context: Any, pointer: Any) -> Any:
    """A pointer as an integer, so that it can be passed to a routine."""
    return types.int64(pointer), lambda _c, builder, _s, values: builder.ptrtoint(values[0], _WORD)


@intrinsic
def pointer_at(_context: Any, _address: Any, kind: Any) -> Any:
    """The inverse of `address_of`."""
    pointer = types.CPointer(kind.dtype)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(types.int64, kind), emit


@intrinsic
def copy_bytes(_context: Any, target: Any, source: Any, _count: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, *values, 1)

    return types.void(target, source, types.int64), emit


@intrinsic
def select(context: Any, _condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other`, never compiled to a branch."""
    kind = context.unify_types(chosen, other)

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        result = builder.select(*values)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return kind(types.boolean, kind, kind), emit


@intrinsic
def rarely(_context: Any, _condition: Any) -> Any:
    """The condition itself, with the hint that it is almost always false."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        flag = ir.IntType(1)
        expect = builder.module.declare_intrinsic(
            "llvm.expect", [flag], ir.FunctionType(flag, [flag, flag])
        )
        return builder.call(expect, [values[0], flag(0)])

    return types.boolean(types.boolean), emit


@intrinsic
def prefetch(_context: Any, pointer: Any) -> Any:
    """Ask for a cache line that will soon be read. The address need not be valid."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        integer, place = ir.IntType(32), builder.bitcast(values[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, integer, integer, integer])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind)
        builder.call(hint, [place, integer(0), integer(2), integer(1)])

    return types.void(pointer), emit


@intrinsic
def lowest_bit(_context: Any, _word: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.uint64), lambda _c, builder, _s, values: builder.cttz(
        values[0], ir.IntType(1)(0)
    )


@intrinsic
def bit_count(_context: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, values: builder.ctpop(values[0])


@intrinsic
def opaque(_context: Any, _value: Any) -> Any:
    """The integer itself, hidden from the optimiser.

    On the index of a short loop, it prevents unrolling that would cost more than it saves.
    """

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.asm(ir.FunctionType(_WORD, [_WORD]), "", "=r,0", values, False)

    return types.int64(types.int64), emit


@intrinsic
def float_bits(_context: Any, _value: Any) -> Any:
    return types.int64(types.float64), lambda _c, builder, _s, values: builder.bitcast(
        values[0], _WORD
    )


@intrinsic
def bits_float(_context: Any, _bits: Any) -> Any:
    return types.float64(types.int64), lambda _c, builder, _s, values: builder.bitcast(
        values[0], ir.DoubleType()
    )


@intrinsic
def atomic_load(_context: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda _c, builder, _s, values: builder.load_atomic(
        values[0], "acquire", 8, typ=_WORD
    )


@intrinsic
def atomic_add(_context: Any, pointer: Any, _amount: Any) -> Any:
    return types.int64(pointer, types.int64), lambda _c, builder, _s, values: builder.atomic_rmw(
        "add", *values, "acq_rel"
    )


@intrinsic
def atomic_replace(_context: Any, pointer: Any, _expected: Any, _new: Any) -> Any:
    """Store `new` if the word holds `expected`, and say whether it did."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*values, "acq_rel", "acquire"), 1)

    return types.boolean(pointer, types.int64, types.int64), emit
