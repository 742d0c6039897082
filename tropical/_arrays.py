"""Small array helpers that several algorithms share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec as P


def per_shard(function: Callable[..., Any], axes: int) -> Callable[..., Any]:
    """`function`, run on each device's own part of the leading `axes`, if the arguments are explicitly sharded."""

    def run(*args: Any) -> Any:
        shardings = [jax.typeof(x).sharding for x in jax.tree.leaves(args)]
        batch = next((s for s in shardings if any(tuple(s.spec)[:axes])), None)
        if batch is None:
            return function(*args)
        spec = tuple(batch.spec)[:axes]
        specs = jax.tree.map(lambda x: P(*(s if n > 1 else None for s, n in zip(spec, x.shape, strict=False))), args)
        args = jax.tree.map(lambda x, own: jax.sharding.reshard(x, batch.update(spec=own)), args, specs)
        return jax.shard_map(function, mesh=batch.mesh, in_specs=specs, out_specs=P(*spec), check_vma=False)(*args)

    return run


def data_parallel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which reduces sharded data to one result for all devices, with its collectives left to XLA."""

    def run(*args: Any) -> Any:
        meshes = [jax.typeof(x).sharding.mesh for x in jax.tree.leaves(args)]
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return function(*args)
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(function, out_sharding=P())(*args)

    return run


def over_batch(function: Callable[..., Any], axes: int) -> Callable[..., Any]:
    """`function`, mapped over that many leading axes of all its arguments."""
    for _ in range(axes):
        function = jax.vmap(function)

    def run(*args: Any) -> Any:
        # The caller's own `vmap` may hide a sharded axis, which JAX cannot carry through most loops and gathers.
        looks_whole = not any(any(tuple(jax.typeof(x).sharding.spec)) for x in jax.tree.leaves(args))
        return (data_parallel(function) if looks_whole else per_shard(function, axes))(*args)

    return run


@jax.custom_batching.custom_vmap
def anywhere(condition: Array) -> Array:
    """Whether it holds for any problem of the batch. `lax.cond` on this skips a branch even under `vmap`."""
    return condition.any()


anywhere.def_vmap(lambda size, batched, condition: (anywhere(condition), False))


def largest_magnitude(x: Array) -> Array:
    """The largest finite |x|, or 0."""
    return jnp.max(jnp.where(jnp.isfinite(x), jnp.abs(x), 0), initial=0)


def safe_scale(x: Array) -> Array:
    """A power of two to multiply `x` by, so that long sums do not overflow, nor their rounding errors underflow."""
    exponent, limit = jnp.frexp(largest_magnitude(x))[1], jnp.finfo(x.dtype).maxexp
    return jnp.ldexp(jnp.ones((), x.dtype), jnp.clip(exponent, -32, limit - 32) - exponent)


def nearly_equal(x: Array, y: Array) -> Array:
    """Whether two numbers are equal up to their own rounding."""
    margin = 2 * jnp.finfo(x.dtype).eps * jnp.minimum(jnp.abs(x), jnp.abs(y))
    return (x == y) | ((jnp.abs(x - y) <= margin) & jnp.isfinite(x))


def negate_arcs(weights: Array) -> Array:
    """Turns a problem of the minimum into one of the maximum. Both infinities are no arc."""
    return jnp.where(jnp.isinf(weights), -jnp.inf, -weights)


def doublings(n: int) -> int:
    """How often a length of 1 has to double to reach n."""
    return max(n - 1, 0).bit_length()


def list_by_position(items: Array, position: Array) -> Array:
    """The items whose position is not −1, in that order, padded with −1."""
    slots = jnp.where(position < 0, len(position), position)
    return jnp.full_like(position, -1).at[slots].set(items, mode="drop")
