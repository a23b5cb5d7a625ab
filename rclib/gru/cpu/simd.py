"""Vector instructions for numba: sixteen floats as one value, and a tile of a matrix product.

Each `@intrinsic` runs at compile time and writes LLVM instructions, which LLVM fits to the processor at hand: a vector
is one AVX-512 register, two AVX2 registers or four NEON ones. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from rclib.storage import source_hash

SOURCE_HASH = source_hash(Path(__file__))  # for the cache of the kernels that are built from this file
intrinsic: Any = extending.intrinsic  # untyped for mypy, which cannot know that numba supplies the first argument

LANES = 16
TILE_ROWS = 6  # on AVX2 the sums of six rows take 12 of the 16 registers, leaving just enough for the operands
# AVX-512 has 32 registers of twice the width, so there a tile can be four vectors wide.
TILE_WIDTHS = (4, 3, 1) if binding.get_host_cpu_features().get("avx512f") else (1,)
WIDEST = TILE_WIDTHS[0]

FLOAT, INT32 = ir.FloatType(), ir.IntType(32)
FLOATS = ir.VectorType(FLOAT, LANES)


class Vector(types.Type):
    """numba's name for LANES floats. Supports + - * /, with another vector or with a number."""

    def __init__(self) -> None:
        super().__init__(name="rclib.Vector")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, FLOATS)


vector = Vector()


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Sequence[Any], to: Any = FLOATS) -> Any:
    """A pointer to array[index]."""
    array = context.make_array(kind)(context, builder, array)
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, index), to.as_pointer())


def _broadcast(builder: Any, number: Any) -> Any:
    first_lane = builder.insert_element(FLOATS(ir.Undefined), number, INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(INT32, LANES)(None))


def _as_vectors(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    return [
        value if kind == vector else _broadcast(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's built-in functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, matrix, values[0], values[1:]), align=4)

    return vector(matrix, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """matrix[row, column : column + LANES] = value"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, matrix, values[0], values[1:3]), align=4)

    return types.void(matrix, types.intp, types.intp, vector), emit


@intrinsic
def address_of(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Where matrix[row, column] is, or would be."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(_address(context, builder, matrix, values[0], values[1:]), values[1].type)

    return types.intp(matrix, types.intp, types.intp), emit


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


@intrinsic
def multiply_tile(typing: Any, a: Any, panels: Any, c: Any, place: Any, add: Any, ahead: Any) -> Any:
    """One tile of a matrix product, summed in registers: at most TILE_ROWS rows, by one of TILE_WIDTHS panels.

    c[rows, p * LANES : (p + 1) * LANES] = a[rows, :] @ panels[p], plus what was there if `add`. `place` is the first
    row, the height, the first panel and the width. `ahead` is an address and a pace: so many bytes are prefetched
    from there for each column of a.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a_value, panels_value, c_value, place, add, ahead = values
        top, height, panel, width = cgutils.unpack_tuple(builder, place)
        soon, pace = cgutils.unpack_tuple(builder, ahead)
        index = top.type
        depth = builder.extract_value(context.make_array(a)(context, builder, a_value).shape, 1)

        def tile(rows: list[Any], strips: list[Any]) -> None:
            sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in strips] for _ in rows]
            with cgutils.for_range(builder, depth) as loop:
                wanted = builder.inttoptr(builder.add(soon, builder.mul(loop.index, pace)), cgutils.voidptr_t)
                _call(builder, "llvm.prefetch.p0", ir.VoidType(), wanted, INT32(0), INT32(2), INT32(1))  # data, into L2
                places = ([strip, loop.index, index(0)] for strip in strips)
                b_k = [builder.load(_address(context, builder, panels, panels_value, at), align=4) for at in places]
                for row, totals in zip(rows, sums, strict=True):
                    a_ik = builder.load(_address(context, builder, a, a_value, [row, loop.index], FLOAT))
                    a_ik = _broadcast(builder, a_ik)
                    for b, total in zip(b_k, totals, strict=True):
                        new = _call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a_ik, b, builder.load(total))
                        builder.store(new, total)
            results = [
                (_address(context, builder, c, c_value, [row, builder.mul(strip, index(LANES))]), total)
                for row, totals in zip(rows, sums, strict=True)
                for strip, total in zip(strips, totals, strict=True)
            ]
            with builder.if_then(add):
                for target, total in results:
                    builder.store(builder.fadd(builder.load(target, align=4), builder.load(total)), total)
            for target, total in results:
                builder.store(builder.load(total), target, align=4)

        for wide in TILE_WIDTHS:  # a separate loop for each size of tile, with its rows and columns written out
            with builder.if_then(builder.icmp_signed("==", width, index(wide))):
                for high in range(1, TILE_ROWS + 1):
                    with builder.if_then(builder.icmp_signed("==", height, index(high))):
                        rows = [builder.add(top, index(i)) for i in range(high)]
                        tile(rows, [builder.add(panel, index(j)) for j in range(wide)])

    return types.void(a, panels, c, types.UniTuple(types.intp, 4), types.boolean, types.UniTuple(types.intp, 2)), emit
