"""Tiles for Numba: small matrices that live in vector registers.

LLVM splits a wide row over as many registers as the processor needs, so the same kernel runs everywhere.
Offsets count elements from the start of a contiguous array of any rank. A tile of one row broadcasts.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, registry
from numba.extending import intrinsic, models, register_model

_FEATURES = registry.cpu_target.target_context.codegen().magic_tuple()[2].split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTERS = 32 if {"+avx512f", "+neon"} & set(_FEATURES) else 16

_INT, _WORD = ir.IntType(32), ir.IntType(64)


class Tile(types.Type):
    def __init__(self, dtype: Any, rows: int, lanes: int) -> None:
        self.dtype, self.rows, self.lanes = dtype, rows, lanes
        super().__init__(f"Tile({dtype}, {rows}, {lanes})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        row = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), tile.lanes)
        super().__init__(manager, tile, ir.ArrayType(row, tile.rows))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.VectorType(value.type, lanes)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(blank, value, _INT(0)), blank, ir.VectorType(_INT, lanes)(None)
    )


def _row(builder: Any, tile: Any, index: int) -> Any:
    return builder.extract_value(tile, min(index, tile.type.count - 1))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    indices = ir.VectorType(_INT, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", indices, _splat(builder, builder.trunc(count, _INT), lanes))


def _call(builder: Any, name: str, vector: Any, result: Any, args: list[Any], suffix: str = "") -> Any:
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}{suffix}"
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _row_offsets(builder: Any, span: Any, rows: int) -> list[Any]:
    """Rows past `count` repeat the last one, so a ragged tile computes and stores that row again."""
    offset, stride, count = span
    last = builder.sub(count, _WORD(1))
    clamped = [builder.select(builder.icmp_signed("<", last, _WORD(row)), last, _WORD(row)) for row in range(rows)]
    return [builder.add(offset, builder.mul(row, stride)) for row in clamped]


@intrinsic(prefer_literal=True)
def full(_: Any, value: Any, rows: Any, lanes: Any) -> Any:
    """A tile filled with `value`, in its type."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    tile = Tile(types.unliteral(value), rows.literal_value, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [_splat(builder, args[0], tile.lanes)] * tile.rows)

    return tile(tile.dtype, rows, lanes), generate


@intrinsic(prefer_literal=True)
def load_row(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """One whole row."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    tile = Tile(array.dtype, 1, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, array, *args[:2])
        row = builder.bitcast(pointer, context.get_value_type(tile).element.as_pointer())
        return cgutils.pack_array(builder, [builder.load(row, align=1)])

    return tile(array, types.int64, lanes), generate


@intrinsic
def load(_: Any, array: Any, offset: Any, stride: Any, rows: Any, lanes: Any, fill: Any) -> Any:
    """The first `rows` and `lanes` of a tile like `fill`, which supplies the other lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask, blank = _first_lanes(builder, args[4], fill.lanes), _row(builder, args[5], 0)
        loaded = []
        for start in _row_offsets(builder, args[1:4], fill.rows):
            operands = [_address(context, builder, array, args[0], start), _INT(1), mask, blank]
            loaded.append(_call(builder, "masked.load", blank.type, blank.type, operands, ".p0"))
        return cgutils.pack_array(builder, loaded)

    return fill(array, *[types.int64] * 4, fill), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, stride: Any, rows: Any, lanes: Any, tile: Any) -> Any:
    """Writes the first `rows` and `lanes` of a tile."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        starts = _row_offsets(builder, args[1:4], tile.rows)
        pairs = [
            (_row(builder, args[5], i), _address(context, builder, array, args[0], s)) for i, s in enumerate(starts)
        ]
        with builder.if_else(builder.icmp_signed(">=", args[4], _WORD(tile.lanes))) as (whole, ragged):
            with whole:  # masked stores are slow before AVX-512
                for row, pointer in pairs:
                    builder.store(row, builder.bitcast(pointer, row.type.as_pointer()), align=1)
            with ragged:
                mask = _first_lanes(builder, args[4], tile.lanes)
                for row, pointer in pairs:
                    _call(builder, "masked.store", row.type, ir.VoidType(), [row, pointer, _INT(1), mask], ".p0")

    return types.void(array, *[types.int64] * 4, tile), generate


@intrinsic
def spread_column(_: Any, array: Any, offset: Any, stride: Any, rows: Any, like: Any) -> Any:
    """A tile whose row r is filled with the element at `offset + r * stride`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = _row_offsets(builder, args[1:4], like.rows)
        values = [builder.load(_address(context, builder, array, args[0], start)) for start in starts]
        return cgutils.pack_array(builder, [_splat(builder, value, like.lanes) for value in values])

    return like(array, *[types.int64] * 3, like), generate


@intrinsic
def record_rises(_: Any, before: Any, marks: Any, tile: Any, mark: Any) -> Any:
    """Writes `mark` wherever `tile` exceeds `before`, and then `tile` over `before`. Both arrays have its shape."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        filled = _splat(builder, args[3], tile.lanes)
        for index in range(tile.rows):
            row, offset = _row(builder, args[2], index), _WORD(index * tile.lanes)
            old, noted = (
                builder.bitcast(_address(context, builder, kind, array, offset), like.type.as_pointer())
                for kind, array, like in ((before, args[0], row), (marks, args[1], filled))
            )
            rose = builder.fcmp_ordered(">", row, builder.load(old, align=1))
            builder.store(builder.select(rose, filled, builder.load(noted, align=1)), noted, align=1)
            builder.store(row, old, align=1)

    return types.void(before, marks, tile, mark), generate


def _by_row(result: Any, tiles: tuple[Any, ...], combine: Callable[..., Any]) -> Any:
    tile = Tile(result, max(tile.rows for tile in tiles), tiles[0].lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [combine(builder, *(_row(builder, arg, index) for arg in args)) for index in range(tile.rows)]
        return cgutils.pack_array(builder, rows)

    return tile(*tiles), generate


@intrinsic
def add(_: Any, x: Any, y: Any) -> Any:
    return _by_row(x.dtype, (x, y), lambda builder, x, y: builder.fadd(x, y))


@intrinsic
def multiply(_: Any, x: Any, y: Any) -> Any:
    return _by_row(x.dtype, (x, y), lambda builder, x, y: builder.fmul(x, y))


@intrinsic
def add_product(_: Any, total: Any, x: Any, y: Any) -> Any:
    """`total + x * y`, in one instruction where the processor has it."""
    return _by_row(x.dtype, (total, x, y), lambda b, total, x, y: _call(b, "fmuladd", x.type, x.type, [x, y, total]))


@intrinsic
def magnitude(_: Any, x: Any) -> Any:
    return _by_row(x.dtype, (x,), lambda builder, x: _call(builder, "fabs", x.type, x.type, [x]))


@intrinsic
def widen(_: Any, x: Any) -> Any:
    """The same tile in float64."""
    return _by_row(
        types.float64, (x,), lambda builder, row: builder.fpext(row, ir.VectorType(ir.DoubleType(), x.lanes))
    )


@intrinsic
def where_greater(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`where(x > y, then, otherwise)`."""
    return _by_row(then.dtype, (x, y, then, otherwise), lambda b, x, y, *r: b.select(b.fcmp_ordered(">", x, y), *r))


@intrinsic
def where_equal(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`where(x == y, then, otherwise)`."""
    return _by_row(then.dtype, (x, y, then, otherwise), lambda b, x, y, *r: b.select(b.fcmp_ordered("==", x, y), *r))


@intrinsic
def raise_to(_: Any, best: Any, x: Any) -> Any:
    """The maximum in one instruction. A NaN in `x` is dropped, and one in `best` stays."""
    return _by_row(x.dtype, (best, x), lambda b, best, x: b.select(b.fcmp_ordered(">", x, best), x, best))


@intrinsic
def largest(_: Any, x: Any) -> Any:
    """The maximum of a row without NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = _row(builder, args[0], 0)
        result = _call(builder, "vector.reduce.fmax", row.type, row.type.element, [row])
        result.fastmath.add("nnan")
        return result

    return x.dtype(x), generate


@intrinsic
def equal_lanes(_: Any, x: Any, y: Any) -> Any:
    """An integer with a bit set for each lane in which two rows are equal."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        equal = builder.fcmp_ordered("==", _row(builder, args[0], 0), _row(builder, args[1], 0))
        return builder.zext(builder.bitcast(equal, ir.IntType(x.lanes)), _WORD)

    return types.int64(x, y), generate
