"""Several doubles as one SIMD value, and operations that serve such lanes and single floats alike.

So a site function is written once, and runs on one site or on many. Every operation is IEEE's own,
and none is fused or reordered: a lane gets the bits that a float would, on any processor. Floats
and integers broadcast. A choice of lanes is an integer, with a bit for each.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from certmc.compute.cache import processor
from certmc.compute.lanes import WIDTH, LanesType

Reals: TypeAlias = Any  # lanes, or one float

_DOUBLE, _WORD, _INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


class RealsType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Reals{width}")


@register_model(RealsType)
class _RealsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RealsType) -> None:
        super().__init__(manager, kind, ir.VectorType(_DOUBLE, kind.width))


def _width(kind: Any) -> int:
    return kind.width if isinstance(kind, RealsType) else 1


def _common(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, RealsType)), types.float64)


def _shaped(element: Any, kind: Any) -> Any:
    return ir.VectorType(element, kind.width) if isinstance(kind, RealsType) else element


def _shuffled(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(list(lanes)))


def widened(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    if isinstance(kind, RealsType):
        return value
    value = context.cast(builder, value, kind, types.float64)
    if not isinstance(target, RealsType):
        return value
    first = builder.insert_element(ir.VectorType(_DOUBLE, 1)(None), value, _INDEX(0))
    return _shuffled(builder, first, first, [0] * target.width)


def _lanewise(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, pairs = _common(*signature.args), zip(values, signature.args, strict=True)
        return combine(builder, *(widened(context, builder, *pair, target) for pair in pairs))

    return emit


def _define(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class _Typing(AbstractTemplate):
        def generic(self, arguments: Any, _keywords: Any) -> Any:
            result = _common(*arguments)
            return result(*map(types.unliteral, arguments)) if _width(result) > 1 else None

    emit = _lanewise(lambda builder, *operands: getattr(builder, instruction)(*operands))
    if operation is operator.neg:
        lower_builtin(operation, RealsType)(emit)
        return
    for pair in ((RealsType, RealsType), (RealsType, types.Number), (types.Number, RealsType)):
        lower_builtin(operation, *pair)(emit)


for _instruction, _operations in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
    "fneg": (operator.neg,),
}.items():
    for _operation in _operations:
        _define(_operation, _instruction)


@intrinsic(prefer_literal=True)
def zero_lanes(_context: Any, width: Any) -> Any:
    """Zero in a constant number of lanes: a power of two, from 2 to 32."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = RealsType(width.literal_value)
    return kind(width), lambda _c, _b, _s, _v: _shaped(_DOUBLE, kind)(None)


@intrinsic
def lane_count(_context: Any, like: Any) -> Any:
    return types.int64(like), lambda _c, _b, _s, _v: _WORD(_width(like))


def _place(builder: Any, values: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(values[0], [values[1]]), kind.as_pointer())


@intrinsic
def read(_context: Any, doubles: Any, _index: Any, like: Any) -> Any:
    """As many doubles as `like` holds, from `index` on."""
    return like(doubles, types.int64, like), lambda _c, builder, _s, values: builder.load(
        _place(builder, values, _shaped(_DOUBLE, like)), align=8
    )


@intrinsic
def write(_context: Any, doubles: Any, _index: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], _place(builder, values, values[2].type), align=8)

    return types.void(doubles, types.int64, value), emit


@intrinsic
def read_columns(_context: Any, doubles: Any, _index: Any, like: Any) -> Any:
    """The four columns of a table that starts at `index`, and has a row for each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table = builder.load(
            _place(builder, values, ir.VectorType(_DOUBLE, 4 * like.width)), align=8
        )
        lanes = (range(column, 4 * like.width, 4) for column in range(4))
        columns = [_shuffled(builder, table, table, each) for each in lanes]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(like, 4)(doubles, types.int64, like), emit


@intrinsic
def root(_context: Any, value: Any) -> Any:
    """The square root."""
    name = "llvm.sqrt." + (f"v{value.width}f64" if isinstance(value, RealsType) else "f64")

    def extract(builder: Any, operand: Any) -> Any:
        kind = ir.FunctionType(operand.type, [operand.type])
        return builder.call(builder.module.declare_intrinsic(name, (), kind), [operand])

    return _common(value)(value), _lanewise(extract)


@intrinsic
def below(_context: Any, left: Any, right: Any) -> Any:
    """The lanes in which left < right. NaN is below nothing, and nothing is below it."""

    def compare(builder: Any, *operands: Any) -> Any:
        flags = builder.fcmp_ordered("<", *operands)
        return builder.zext(builder.bitcast(flags, ir.IntType(_width(_common(left, right)))), _WORD)

    return types.int64(left, right), _lanewise(compare)


@intrinsic
def where(_context: Any, _lanes: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the given lanes, and `other` in the rest."""
    kind = _common(chosen, other)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = builder.trunc(values[0], ir.IntType(_width(kind)))
        return builder.select(
            builder.bitcast(bits, _shaped(ir.IntType(1), kind)),
            widened(context, builder, values[1], chosen, kind),
            widened(context, builder, values[2], other, kind),
        )

    return kind(types.int64, chosen, other), emit


@intrinsic
def total(_context: Any, value: Any) -> Any:
    """The sum of the lanes, by halves."""

    def add(builder: Any, lanes: Any) -> Any:
        while (half := lanes.type.count // 2) > 0:
            parts = (_shuffled(builder, lanes, lanes, range(at, at + half)) for at in (0, half))
            lanes = builder.fadd(*parts)
        return builder.extract_element(lanes, _INDEX(0))

    return types.float64(value), _lanewise(add if _width(value) > 1 else lambda _b, each: each)


def emit_permuted(builder: Any, value: Any, row: Any) -> Any:
    if "+avx512f" in processor()[1].split(","):  # LLVM seldom finds this from the loop below
        kind = ir.FunctionType(value.type, [value.type, row.type])
        name = "llvm.x86.avx512.permvar.df.512"
        return builder.call(builder.module.declare_intrinsic(name, (), kind), [value, row])
    result = value
    for lane in map(_INDEX, range(WIDTH)):
        taken = builder.extract_element(value, builder.extract_element(row, lane))
        result = builder.insert_element(result, taken, lane)
    return result


@intrinsic
def permuted(_context: Any, value: Any, order: Any) -> Any:
    """Eight lanes, each taken from the lane that `order` names there."""
    return value(value, order), lambda _c, builder, _s, values: emit_permuted(
        builder, values[0], builder.extract_value(values[1], 0)
    )


@intrinsic
def write_all(_context: Any, doubles: Any, _lanes: Any, parts: Any) -> Any:
    """Write a tuple of values one after another, in the given lanes alone."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        kind = _shaped(_DOUBLE, parts[0])
        bits = builder.trunc(values[1], ir.IntType(kind.count))
        flags = builder.bitcast(bits, _shaped(ir.IntType(1), parts[0]))
        for index in range(len(parts)):
            place = _place(builder, (values[0], _WORD(index * kind.count)), kind)
            new, old = builder.extract_value(values[2], index), builder.load(place, align=8)
            builder.store(builder.select(flags, new, old), place, align=8)

    return types.void(doubles, types.int64, parts), emit


@intrinsic
def split_exponent(_context: Any, value: Any) -> Any:
    """A positive normal number as a factor between sqrt(1/2) and sqrt(2), and a power of two."""
    kind = _shaped(_WORD, value)

    def constant(word: int) -> Any:
        return kind([word] * value.width if isinstance(value, RealsType) else word)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], kind)
        power = builder.ashr(builder.sub(bits, constant(_ROOT_HALF_BITS)), constant(52))
        factor = builder.sub(bits, builder.shl(power, constant(52)))
        parts = [builder.bitcast(factor, values[0].type), builder.sitofp(power, values[0].type)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(value, 2)(value), emit


@intrinsic
def lane_words(_context: Any, like: Any) -> Any:
    """Each lane's number, as words. `like` is a float, or has a multiple of eight lanes."""
    if not isinstance(like, RealsType):
        return types.uint64(like), lambda _c, _b, _s, _v: _WORD(0)
    row = ir.VectorType(_WORD, WIDTH)
    rows = [row(list(range(first, first + WIDTH))) for first in range(0, like.width, WIDTH)]
    return LanesType(len(rows))(like), lambda _c, _b, _s, _v: ir.Constant.literal_array(rows)


@intrinsic
def from_bits(_context: Any, words: Any) -> Any:
    """The doubles whose bits are these words."""
    if not isinstance(words, LanesType):
        return types.float64(types.uint64), lambda _c, builder, _s, values: builder.bitcast(
            values[0], _DOUBLE
        )
    kind = RealsType(words.rows * WIDTH)

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        parts = [builder.extract_value(values[0], row) for row in range(words.rows)]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffled(builder, *pair, range(2 * pair[0].type.count)) for pair in pairs]
        return builder.bitcast(parts[0], _shaped(_DOUBLE, kind))

    return kind(words), emit
