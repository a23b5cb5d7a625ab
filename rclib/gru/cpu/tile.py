"""The innermost loop of a matrix product, written out for each size of tile."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rclib.gru.cpu.bfloat16 import add_pair_products
from rclib.gru.cpu.processor import TILE_ROWS, TILE_WIDTH
from rclib.gru.cpu.simd import (
    FLOAT,
    FLOATS,
    INT32,
    LANES,
    broadcast,
    call,
    intrinsic,
    multiply_add,
    pointer,
)

PAIR = types.uint32  # the type of a panel that holds pairs of bfloat16


@intrinsic
def holds_pairs(typing: Any, panels: Any) -> Any:
    return types.boolean(panels), lambda *_: ir.IntType(1)(panels.dtype == PAIR)


@intrinsic
def multiply_tile(typing: Any, a: Any, panel: Any, c: Any, place: Any, add: Any, ahead: Any) -> Any:
    """c[rows, columns] = a[rows, :] @ panel, plus what was there if `add`.

    `place` is the first row, the height, the first column and the width in vectors. `ahead` is an
    address and a pace: so many bytes are prefetched from there for each column of a. If the panel
    holds pairs, so must a.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a_value, panel_value, c_value, place, add, ahead = values
        top, height, left, width = cgutils.unpack_tuple(builder, place)
        soon, pace = cgutils.unpack_tuple(builder, ahead)
        index = top.type
        a_array = context.make_array(a)(context, builder, a_value)
        depth = builder.extract_value(a_array.shape, 1)
        add_products = add_pair_products if panel.dtype == PAIR else multiply_add

        def prefetch(k: Any) -> None:
            wanted = builder.inttoptr(builder.add(soon, builder.mul(k, pace)), cgutils.voidptr_t)
            to_read, into_l2, as_data = INT32(0), INT32(2), INT32(1)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), wanted, to_read, into_l2, as_data)

        def add_outer_product(k: Any, sums: list[list[Any]]) -> None:
            """Column k of a, times row k of the panel."""
            columns = [index(j * LANES) for j in range(len(sums[0]))]
            b_k = [
                builder.load(pointer(context, builder, panel, panel_value, [k, j]), align=4)
                for j in columns
            ]
            for i, totals in enumerate(sums):
                a_ik = pointer(context, builder, a, a_value, [builder.add(top, index(i)), k], FLOAT)
                a_ik = broadcast(builder, builder.load(a_ik))
                for b_kj, total in zip(b_k, totals, strict=True):
                    builder.store(add_products(builder, a_ik, b_kj, builder.load(total)), total)

        def write(sums: list[list[Any]]) -> None:
            results = []
            for i, totals in enumerate(sums):
                for j, total in enumerate(totals):
                    corner = [builder.add(top, index(i)), builder.add(left, index(j * LANES))]
                    results.append((pointer(context, builder, c, c_value, corner), total))
            with builder.if_then(add):
                for target, total in results:
                    added = builder.fadd(builder.load(target, align=4), builder.load(total))
                    builder.store(added, total)
            for target, total in results:
                builder.store(builder.load(total), target, align=4)

        def tile(high: int, wide: int) -> None:
            sums = [
                [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(wide)]
                for _ in range(high)
            ]
            with cgutils.for_range(builder, depth) as loop:
                prefetch(loop.index)
                add_outer_product(loop.index, sums)
                last_block = builder.block
            _forbid_unrolling(last_block.terminator)
            write(sums)

        for wide in range(1, TILE_WIDTH + 1):
            with builder.if_then(builder.icmp_signed("==", width, index(wide))):
                for high in range(1, TILE_ROWS + 1):
                    with builder.if_then(builder.icmp_signed("==", height, index(high))):
                        tile(high, wide)

    four_numbers = types.UniTuple(types.intp, 4)
    two_numbers = types.UniTuple(types.intp, 2)
    return types.void(a, panel, c, four_numbers, types.boolean, two_numbers), emit


def _forbid_unrolling(jump_back: Any) -> None:
    """Unrolled, a tile has more addresses than fit in registers, and keeps reloading them."""
    module = jump_back.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, hint)  # LLVM knows a loop's hints by their referring to themselves
    jump_back.set_metadata("llvm.loop", loop)
