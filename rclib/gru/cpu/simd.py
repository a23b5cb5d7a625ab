"""Vector instructions for numba: sixteen floats as one value.

Each `@intrinsic` runs at compile time and writes LLVM instructions, which LLVM fits to the
processor at hand: a vector is one AVX-512 register, two AVX2 registers or four NEON ones. Nothing
here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Untyped for mypy, which cannot know that numba supplies the first argument.
intrinsic: Any = extending.intrinsic

LANES = 16

FLOAT = ir.FloatType()
INT32 = ir.IntType(32)
FLOATS = ir.VectorType(FLOAT, LANES)
HALVES = ir.VectorType(ir.HalfType(), LANES)
WORDS = ir.VectorType(INT32, LANES)


class Vector(types.Type):
    """numba's name for LANES floats. Supports + - * /, with another vector or with a number."""

    def __init__(self) -> None:
        super().__init__(name="rclib.Vector")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, FLOATS)


vector = Vector()


def pointer(
    context: Any, builder: Any, kind: Any, array: Any, index: Sequence[Any], to: Any = FLOATS
) -> Any:
    """A pointer to array[index]."""
    array = context.make_array(kind)(context, builder, array)
    item = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(item, to.as_pointer())


def broadcast(builder: Any, number: Any) -> Any:
    unset = ir.VectorType(number.type, LANES)(ir.Undefined)
    first_lane = builder.insert_element(unset, number, INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, WORDS(None))


def _as_vectors(
    context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]
) -> list[Any]:
    vectors = []
    for kind, value in zip(kinds, values, strict=True):
        if kind != vector:
            value = broadcast(builder, context.cast(builder, value, kind, types.float32))
        vectors.append(value)
    return vectors


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's built-in functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def multiply_add(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """total + a * b, as one instruction where the processor has it."""
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, total)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]. uint16 stands for float16, which numba lacks."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = pointer(context, builder, matrix, values[0], values[1:])
        if matrix.dtype == types.uint16:
            halves = builder.load(builder.bitcast(source, HALVES.as_pointer()), align=2)
            return builder.fpext(halves, FLOATS)
        return builder.load(source, align=4)

    return vector(matrix, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """matrix[row, column : column + LANES] = value, as `load` reads it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = pointer(context, builder, matrix, values[0], values[1:3])
        if matrix.dtype == types.uint16:
            halves = builder.fptrunc(values[3], HALVES)
            builder.store(halves, builder.bitcast(target, HALVES.as_pointer()), align=2)
        else:
            builder.store(values[3], target, align=4)

    return types.void(matrix, types.intp, types.intp, vector), emit


@intrinsic
def address_of(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Where matrix[row, column] is, or would be."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = pointer(context, builder, matrix, values[0], values[1:])
        return builder.ptrtoint(item, values[1].type)

    return types.intp(matrix, types.intp, types.intp), emit


@intrinsic
def zeros(typing: Any) -> Any:
    return vector(), lambda *_: FLOATS(None)


@intrinsic
def sum_of_lanes(typing: Any, value: Any) -> Any:
    """Halves are added, then halves of that, and so on: the same order on every processor."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = values[0]
        while x.type.count > 1:
            half = x.type.count // 2
            lanes = ir.VectorType(INT32, half)
            low = builder.shuffle_vector(x, x, lanes(list(range(half))))
            high = builder.shuffle_vector(x, x, lanes(list(range(half, 2 * half))))
            x = builder.fadd(low, high)
        return builder.extract_element(x, INT32(0))

    return types.float32(vector), emit


@intrinsic
def random_bits(typing: Any, counter: Any, chance_of_zero: Any) -> Any:
    """Zeros and ones, from a hash of counter .. counter + LANES - 1.

    So the same counter gives the same bits again. The hash is Wellons's lowbias32.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def mixed(x: Any, shift: int) -> Any:
            return builder.xor(x, builder.lshr(x, WORDS([shift] * LANES)))

        first = broadcast(builder, builder.trunc(values[0], INT32))
        x = builder.add(first, WORDS(list(range(LANES))))
        x = builder.mul(mixed(x, 16), WORDS([0x7FEB352D] * LANES))
        x = builder.mul(mixed(x, 15), WORDS([0x846CA68B] * LANES))
        top_bits = builder.lshr(x, WORDS([8] * LANES))
        uniform = builder.sitofp(top_bits, FLOATS)  # below 2 ** 24
        limit = broadcast(builder, builder.fmul(values[1], FLOAT(2**24)))
        is_zero = builder.fcmp_ordered("<", uniform, limit)
        return builder.select(is_zero, FLOATS(None), FLOATS([1.0] * LANES))

    return vector(types.int64, types.float32), emit


@intrinsic
def clip(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """Each lane brought within [low, high]. NaN stays NaN, so that divergence shows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, floor, ceiling = _as_vectors(context, builder, signature.args, values)
        x = builder.select(builder.fcmp_ordered("<", x, floor), floor, x)
        return builder.select(builder.fcmp_ordered(">", x, ceiling), ceiling, x)

    return vector(vector, low, high), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Make a Python operator work on vectors. "contract" lets a * b + c become one instruction."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = _as_vectors(context, builder, signature.args, values)
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return vector(a, b), emit

    @overload(operation)
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants the same signature as the lambda's
        return (lambda a, b: apply(a, b)) if vector in (a, b) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
