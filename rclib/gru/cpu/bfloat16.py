"""Vector instructions for bfloat16, the upper half of a float32. A lane holds a pair of them.

AVX-512 multiplies two pairs and adds both products to a float32 in one instruction, which doubles
the rate of a matrix product. On other processors the same arithmetic is written out. That is slow,
and lets the path be tested anywhere.
"""

from typing import Any

from llvmlite import ir

from rclib.gru.cpu.processor import HAS_BFLOAT16
from rclib.gru.cpu.simd import FLOATS, INT32, LANES, WORDS, call, intrinsic, multiply_add, vector

SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
INDICES = ir.VectorType(INT32, 2 * LANES)


@intrinsic
def pair_neighbours(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors' numbers in order: first[0] with first[1], first[2] with first[3], ..."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(_rounded(builder, *values), FLOATS)

    return vector(vector, vector), emit


@intrinsic
def pair_lanes(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors' numbers in turn: first[0] with second[0], first[1] with second[1], ..."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = _rounded(builder, *values)
        in_turn = INDICES([place for lane in range(LANES) for place in (lane, LANES + lane)])
        return builder.bitcast(builder.shuffle_vector(both, both, in_turn), FLOATS)

    return vector(vector, vector), emit


def add_pair_products(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """In each lane, total + a.first * b.first + a.second * b.second."""
    a = builder.bitcast(a, WORDS)
    b = builder.bitcast(b, WORDS)
    if HAS_BFLOAT16:
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total, a, b)
    for a_part, b_part in zip(_widened(builder, a), _widened(builder, b), strict=True):
        total = multiply_add(builder, a_part, b_part, total)
    return total


def _rounded(builder: Any, first: Any, second: Any) -> Any:
    """Two vectors end to end, each number rounded to the nearest bfloat16, with ties to even."""
    if HAS_BFLOAT16:
        return call(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", SHORTS, second, first)

    def every(number: int) -> Any:
        return INDICES([number] * 2 * LANES)

    both = builder.shuffle_vector(first, second, INDICES(list(range(2 * LANES))))
    bits = builder.bitcast(both, INDICES)
    is_odd = builder.and_(builder.lshr(bits, every(16)), every(1))
    bits = builder.add(bits, builder.add(every(0x7FFF), is_odd))
    return builder.trunc(builder.lshr(bits, every(16)), SHORTS)


def _widened(builder: Any, pairs: Any) -> tuple[Any, Any]:
    """The first and the second of each pair, as float32."""
    first = builder.shl(pairs, WORDS([16] * LANES))
    second = builder.and_(pairs, WORDS([0xFFFF0000] * LANES))
    return builder.bitcast(first, FLOATS), builder.bitcast(second, FLOATS)
