"""What the Mosaic GPU kernels share: how an array is spread over a block's 128 threads, and the launch.

In a kernel, give `jnp.where` of integers the array first and the scalar second. Otherwise the result is unsigned.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

WARPS, LANES = 4, 32  # a block's warps, and the threads of each


@dataclasses.dataclass(frozen=True)
class Tile:
    """An array in registers. Along each axis, runs of entries are dealt out to lanes, and then to warps.

    The methods take `axes`, those of the tile that a smaller array has. Such an array is held by every thread that
    needs it, so spreading it over the tile costs nothing.

    Attributes:
        shape: Along each axis, a multiple of warps × lanes × run.
        warps: How many share each axis. If none does, all four hold the whole tile.
        lanes: How many share each axis, 32 in all.
        runs: How many neighbours stay with one thread. The last axis moves in runs, of up to 4.
    """

    shape: tuple[int, ...]
    warps: tuple[int, ...]
    lanes: tuple[int, ...]
    runs: tuple[int, ...]

    @functools.cached_property
    def _whole_layout(self) -> plgpu.Layout:
        rank, of_warp = len(self.shape), np.multiply(self.lanes, self.runs)
        tiling = plgpu.Tiling(tuple(tuple(map(int, tile)) for tile in (self.warps * of_warp, of_warp, self.runs)))
        warps = tuple(range(-3 * rank, -2 * rank)) if max(self.warps) > 1 else (plgpu.Replicated(WARPS),)
        # Mosaic takes only the shortest spelling of a layout, but can work that out.
        lanes = tuple(range(-2 * rank, -rank))
        short = plgpu.Layout.TILED.to_mgpu(tiling, warps, lanes, -1, _check_canonical=False).canonicalize()
        return plgpu.Layout.TILED(short.tiling, short.warp_dims, short.lane_dims, short.vector_dim)

    def _layout(self, axes: Sequence[int] | None) -> plgpu.Layout:
        missing = () if axes is None else tuple(axis for axis in range(len(self.shape)) if axis not in axes)
        return self._whole_layout.reduce(missing) if missing else self._whole_layout

    def _sizes(self, axes: Sequence[int] | None) -> tuple[int, ...]:
        return self.shape if axes is None else tuple(self.shape[axis] for axis in axes)

    def load(self, ref: jax.Ref, axes: Sequence[int] | None = None) -> Array:
        return plgpu.load(ref, layout=self._layout(axes), optimized=False)

    def full(self, value: np.number, axes: Sequence[int] | None = None) -> Array:
        return plgpu.layout_cast(jnp.full(self._sizes(axes), value), self._layout(axes))

    def places(self, axis: int) -> Array:
        """Each entry's index along that axis."""
        return plgpu.broadcasted_iota(jnp.int32, self.shape, axis, layout=self._whole_layout)

    def spread(self, x: Array, axes: Sequence[int], onto: Sequence[int] | None = None) -> Array:
        """`x`, repeated along the axes of `onto` that it lacks."""
        places = tuple(axes if onto is None else map(onto.index, axes))
        return plgpu.layout_cast(lax.broadcast_in_dim(x, self._sizes(onto), places), self._layout(onto))


def store(ref: jax.Ref, x: Array) -> None:
    """`ref[...] = x`, for any layout."""
    if x.shape == (1,):  # Mosaic can store a single entry only as a scalar
        ref[0] = x.max(0)
    elif jax.__version__.startswith("0.11."):
        ref[...] = x
    else:
        plgpu.store(ref, x, optimized=False)


def padded(x: Array, multiples: Sequence[int], value: float) -> Array:
    """`x`, with each axis filled up to a multiple of its number."""
    widths = [(0, -size % multiple) for size, multiple in zip(x.shape, multiples, strict=True)]
    return jnp.pad(x, widths, constant_values=value)


def launch(
    kernel: Callable[..., None],
    blocks: int,
    operands: Sequence[Array],
    results: Sequence[jax.ShapeDtypeStruct],
    scratch: Sequence[object] = (),
) -> Sequence[Array]:
    """Runs `kernel(block, *operands, *results, *scratch)` for each block. All but its number are references."""
    # One grid axis, since the others end at 65,535.
    return plgpu.kernel(
        lambda *refs: kernel(lax.axis_index("block"), *refs),
        out_type=tuple(results),
        grid=(blocks,),
        grid_names=("block",),
        scratch_types=list(scratch),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )(*operands)
