"""Tiles for Numba: small matrices that live in vector registers.

LLVM splits a wide row over as many registers as the processor needs, so the same kernel runs everywhere.
Offsets count elements from the start of a contiguous array of any rank.
"""

from tropical.internal.cpu.simd._arithmetic import add_product, magnitude, raise_to, where_equal, where_greater, widen
from tropical.internal.cpu.simd._memory import countdown, full, load, load_row, record_rises, spread_column, store
from tropical.internal.cpu.simd._reductions import equal_lanes, largest, largest_by_row, sum_by_row, total
from tropical.internal.cpu.simd._tile import REGISTER_BYTES, REGISTERS, Tile

__all__ = [
    "REGISTERS",
    "REGISTER_BYTES",
    "Tile",
    "add_product",
    "countdown",
    "equal_lanes",
    "full",
    "largest",
    "largest_by_row",
    "load",
    "load_row",
    "magnitude",
    "raise_to",
    "record_rises",
    "spread_column",
    "store",
    "sum_by_row",
    "total",
    "where_equal",
    "where_greater",
    "widen",
]
