"""Eight 64-bit words as one SIMD value, so that scalar-looking bit logic runs 512 bits at a time.

The count is fixed, so results never depend on the processor: LLVM splits a value over whatever
registers there are. A value may stack several rows of eight words. The rows' instructions are
interleaved, which hides their latency. Integers, and values of one row, broadcast.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 8
BLOCK = 64 * WIDTH  # bits in a row

Words: TypeAlias = Any  # lanes, or one unsigned word where a function serves both

_WORD, _INDEX, _BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_ROW = ir.VectorType(_WORD, WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), 64)


class LanesType(types.Type):
    def __init__(self, rows: int) -> None:
        self.rows = rows
        super().__init__(f"Lanes{rows}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.ArrayType(_ROW, kind.rows))


def _splat(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_ROW(None), word, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _rows(context: Any, builder: Any, kind: Any, value: Any, count: int) -> list[Any]:
    if isinstance(kind, LanesType):
        return [builder.extract_value(value, row % kind.rows) for row in range(count)]
    return [_splat(builder, context.cast(builder, value, kind, types.uint64))] * count


def _stack(builder: Any, rows: list[Any]) -> Any:
    value = ir.ArrayType(_ROW, len(rows))(None)
    for index, row in enumerate(rows):
        value = builder.insert_value(value, row, index)
    return value


def _rowwise(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = signature.return_type.rows
        operands = [
            _rows(context, builder, kind, value, count)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return _stack(builder, [combine(builder, *row) for row in zip(*operands, strict=True)])

    return emit


def _define(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class _Typing(AbstractTemplate):
        def generic(self, arguments: Any, _keywords: Any) -> Any:
            rows = [kind.rows for kind in arguments if isinstance(kind, LanesType)]
            return LanesType(max(rows))(*map(types.unliteral, arguments)) if rows else None

    emit = _rowwise(lambda builder, *operands: getattr(builder, instruction)(*operands))
    if operation is operator.invert:
        lower_builtin(operation, LanesType)(emit)
        return
    for pair in ((LanesType, LanesType), (LanesType, types.Integer), (types.Integer, LanesType)):
        lower_builtin(operation, *pair)(emit)


for _instruction, _operations in {
    "and_": (operator.and_, operator.iand),
    "or_": (operator.or_, operator.ior),
    "xor": (operator.xor, operator.ixor),
    "add": (operator.add, operator.iadd),
    "sub": (operator.sub,),
    "mul": (operator.mul,),
    "shl": (operator.lshift,),
    "lshr": (operator.rshift,),
    "not_": (operator.invert,),
}.items():
    for _operation in _operations:
        _define(_operation, _instruction)


def _cast_at(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def _load_as(builder: Any, pointer: Any, kind: Any, alignment: int) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=alignment)


@intrinsic
def splat(_context: Any, word: Any) -> Any:
    """One row, with `word` in every lane."""
    return LanesType(1)(types.unliteral(word)), _rowwise(lambda _builder, row: row)


@intrinsic
def lane_numbers(_context: Any) -> Any:
    return LanesType(1)(), lambda _c, builder, _s, _v: _stack(builder, [_ROW(list(range(WIDTH)))])


@intrinsic(prefer_literal=True)
def row_numbers(_context: Any, rows: Any) -> Any:
    """A constant number of rows, each filled with its own number."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    numbers = [_ROW([row] * WIDTH) for row in range(rows.literal_value)]
    return LanesType(len(numbers))(rows), lambda _c, builder, _s, _v: _stack(builder, numbers)


@intrinsic
def load(_context: Any, words: Any, _index: Any) -> Any:
    """Eight integers of any width, from `index` on."""
    kind = ir.VectorType(ir.IntType(words.dtype.bitwidth), WIDTH)

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        loaded = builder.load(_cast_at(builder, values[0], values[1], kind), align=1)
        return _stack(builder, [builder.sext(loaded, _ROW)])

    return LanesType(1)(words, types.int64), emit


@intrinsic
def spread(_context: Any, words: Any, _index: Any, like: Any) -> Any:
    """As many rows as `like` has, each filled with one of the words from `index` on."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = builder.gep(values[0], [values[1]])
        loaded = [builder.load(builder.gep(first, [_WORD(row)])) for row in range(like.rows)]
        return _stack(builder, [_splat(builder, word) for word in loaded])

    return like(words, types.int64, like), emit


@intrinsic
def store(_context: Any, words: Any, _index: Any, value: Any) -> Any:
    """Write the rows of `value` one after another, cut to the width of `words`."""
    kind = ir.VectorType(ir.IntType(words.dtype.bitwidth), WIDTH)

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        first = _cast_at(builder, values[0], values[1], kind)
        for row in range(value.rows):
            target = builder.gep(first, [_WORD(row)])
            builder.store(
                builder.trunc(builder.extract_value(values[2], row), kind), target, align=1
            )

    return types.void(words, types.int64, value), emit


def _llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}.v8i64", (), kind), operands)


@intrinsic
def funnel(_context: Any, high: Any, low: Any, _shift: Any) -> Any:
    """The word that starts `shift` bits into `low` and runs on into `high`."""
    return high(high, low, types.int64), _rowwise(
        lambda builder, *rows: _llvm(builder, "fshr", _ROW, *rows)
    )


@intrinsic
def bit_counts(_context: Any, value: Any) -> Any:
    return value(value), _rowwise(lambda builder, row: _llvm(builder, "ctpop", _ROW, row))


@intrinsic
def lane_sum(_context: Any, _value: Any) -> Any:
    return types.int64(LanesType(1)), lambda _c, builder, _s, values: _llvm(
        builder, "vector.reduce.add", _WORD, builder.extract_value(values[0], 0)
    )


@intrinsic
def occupied(_context: Any, _value: Any) -> Any:
    """A word whose low bits say which lanes are not zero."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        flags = builder.icmp_unsigned("!=", builder.extract_value(values[0], 0), _ROW(None))
        return builder.zext(builder.bitcast(flags, _BYTE), _WORD)

    return types.uint64(LanesType(1)), emit


@intrinsic
def alone(_context: Any, _word: Any, _lane: Any) -> Any:
    """One row, with `word` in the given lane and zero in the others."""

    def keep(builder: Any, word: Any, lane: Any) -> Any:
        chosen = builder.icmp_unsigned("==", lane, _ROW(list(range(WIDTH))))
        return builder.select(chosen, word, _ROW(None))

    return LanesType(1)(types.uint64, types.int64), _rowwise(keep)


@intrinsic
def zeros(_context: Any, value: Any) -> Any:
    """All ones in the lanes that are zero, and zero in the others."""
    return value(value), _rowwise(
        lambda builder, row: builder.sext(builder.icmp_unsigned("==", row, _ROW(None)), _ROW)
    )


def _gathered_signs(builder: Any, spins: Any, sites: Any) -> Any:
    kind = ir.VectorType(_BYTE, WIDTH)
    gathered = kind(None)
    for lane in range(WIDTH):
        site = builder.sext(builder.load(builder.gep(sites, [_WORD(lane)])), _WORD)
        spin = builder.load(builder.gep(spins, [site]))
        gathered = builder.insert_element(gathered, spin, _INDEX(lane))
    return builder.icmp_signed("<", gathered, kind(None))


@intrinsic
def negatives(_context: Any, spins: Any, sites: Any) -> Any:
    """All ones in each lane whose site, of the eight listed, holds a negative byte."""
    return LanesType(1)(spins, sites), lambda _c, builder, _s, values: _stack(
        builder, [builder.sext(_gathered_signs(builder, *values), _ROW)]
    )


@intrinsic
def sign_pattern(_context: Any, spins: Any, sites: Any) -> Any:
    """The same, as the eight low bits of an integer."""
    return types.int64(spins, sites), lambda _c, builder, _s, values: builder.zext(
        builder.bitcast(_gathered_signs(builder, *values), _BYTE), _WORD
    )


@intrinsic
def sign_bits(_context: Any, spins: Any, _index: Any) -> Any:
    """A word whose bits say which of the 64 bytes from `index` on are negative."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind = ir.VectorType(_BYTE, 64)
        loaded = builder.load(_cast_at(builder, values[0], values[1], kind), align=1)
        return builder.bitcast(builder.icmp_signed("<", loaded, kind(None)), _WORD)

    return types.uint64(spins, types.int64), emit


@intrinsic
def store_signs(_context: Any, spins: Any, _index: Any, _word: Any) -> Any:
    """Write 64 bytes: -1 for each set bit of `word`, and +1 for the others."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        kind = ir.VectorType(_BYTE, 64)
        signs = builder.select(builder.bitcast(values[2], _FLAGS), kind([-1] * 64), kind([1] * 64))
        builder.store(signs, _cast_at(builder, values[0], values[1], kind), align=1)

    return types.void(spins, types.int64, types.uint64), emit


@intrinsic
def transpose_digits(_context: Any, numbers: Any, _index: Any, planes: Any) -> Any:
    """Write 64 short integers. Each takes its binary digits from its own bit of the given words."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        narrow, wide = ir.VectorType(_BYTE, 64), ir.VectorType(ir.IntType(16), 64)
        parts = [narrow(None), narrow(None)]
        for power in range(planes.count):
            flags = builder.bitcast(
                builder.extract_value(values[2], planes.count - 1 - power), _FLAGS
            )
            raised = builder.add(parts[power // 8], narrow([1 << power % 8] * 64))
            parts[power // 8] = builder.select(flags, raised, parts[power // 8])
        high = builder.shl(builder.zext(parts[1], wide), wide([8] * 64))
        joined = builder.or_(high, builder.zext(parts[0], wide))
        builder.store(joined, _cast_at(builder, values[0], values[1], wide), align=2)

    return types.void(numbers, types.int64, planes), emit


@intrinsic
def compare_shorts(_context: Any, left: Any, right: Any, _mask: Any) -> Any:
    """For eight pairs of short integers: where left < right, and where they agree under a mask."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(16), WIDTH)
        first, second = (_load_as(builder, pointer, kind, 2) for pointer in values[:2])
        masked = builder.and_(
            builder.xor(first, second), builder.trunc(_splat(builder, values[2]), kind)
        )
        flags = (
            builder.icmp_signed("<", first, second),
            builder.icmp_signed("==", masked, kind(None)),
        )
        words = [builder.zext(builder.bitcast(each, _BYTE), _WORD) for each in flags]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.int64, 2)(left, right, types.int64), emit


@intrinsic
def compress(_context: Any, value: Any, _chosen: Any) -> Any:
    """The lanes named by the low bits of `chosen`, moved to the front. The rest are zero."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        flags = builder.bitcast(
            builder.trunc(values[1], _BYTE), ir.VectorType(ir.IntType(1), WIDTH)
        )
        row = builder.extract_value(values[0], 0)
        return _stack(
            builder, [_llvm(builder, "experimental.vector.compress", _ROW, row, flags, _ROW(None))]
        )

    return value(value, types.int64), emit
