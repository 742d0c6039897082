"""Results across the lanes of a row."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from tropical.internal.cpu._words import Intrinsic
from tropical.internal.cpu.simd._tile import INT, WORD, Tile, call_llvm, row_of


@intrinsic
def largest(_: Context, x: types.Type) -> Intrinsic:
    """The maximum of a row without NaN."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]) -> ir.Value:
        row = row_of(builder, args[0], 0)
        result = call_llvm(builder, "vector.reduce.fmax", row.type, row.type.element, [row])
        result.fastmath.add("nnan")
        return result

    return x.dtype(x), generate


@intrinsic
def total(_: Context, x: types.Type) -> Intrinsic:
    """The sum of a row, in any order."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]) -> ir.Value:
        row = row_of(builder, args[0], 0)
        result = call_llvm(builder, "vector.reduce.fadd", row.type, row.type.element, [row.type.element(-0.0), row])
        result.fastmath.add("reassoc")
        return result

    return x.dtype(x), generate


def _reduce_rows(x: Tile, combine: Callable[..., ir.Value]) -> Intrinsic:
    """One row of all the rows' results, far faster than one by one. x's sides are powers of two, rows ≤ lanes."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]) -> ir.Value:
        def fold(first: ir.Value, second: ir.Value, picks: list[int], gap: int) -> ir.Value:
            masks = (ir.VectorType(INT, len(picks))([pick ^ flip for pick in picks]) for flip in (0, gap))
            return combine(builder, *(builder.shuffle_vector(first, second, mask) for mask in masks))

        # Each level merges two rows into one, in which either has half as many lanes as before.
        rows, gap = [row_of(builder, args[0], index) for index in range(x.rows)], x.lanes // 2
        while len(rows) > 1:
            picks, half = [lane + x.lanes * bool(lane & gap) for lane in range(x.lanes)], len(rows) // 2
            rows, gap = [fold(rows[index], rows[half + index], picks, gap) for index in range(half)], gap // 2
        row = rows[0]
        while row.type.count > x.rows:
            row = fold(row, row, list(range(0, row.type.count, 2)), 1)
        return cgutils.pack_array(builder, [row])

    return Tile(x.dtype, 1, x.rows)(x), generate


@intrinsic
def largest_by_row(_: Context, x: types.Type) -> Intrinsic:
    """The maximum of each row, without NaN."""
    return _reduce_rows(x, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))


@intrinsic
def sum_by_row(_: Context, x: types.Type) -> Intrinsic:
    return _reduce_rows(x, lambda builder, x, y: builder.fadd(x, y))


@intrinsic
def equal_lanes(_: Context, x: types.Type, y: types.Type) -> Intrinsic:
    """An integer with a bit set for each lane in which two rows are equal."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]) -> ir.Value:
        equal = builder.fcmp_ordered("==", row_of(builder, args[0], 0), row_of(builder, args[1], 0))
        return builder.zext(builder.bitcast(equal, ir.IntType(x.lanes)), WORD)

    return types.int64(x, y), generate
