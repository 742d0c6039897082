"""The ways to run a function over a batch.

`batched` is for problems that are independent, `data_parallel` for one result from all of them, and `in_chunks` for
rows that would not fit in memory or in the cache together. `by_matrix` is for many questions about each problem.
Each keeps a batch that is sharded over a mesh sharded.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

SHARED = None
_NUMBERS_IN_CACHE = 2**18


def _shardings(tree: object) -> list[NamedSharding]:
    return [jax.typeof(x).sharding for x in jax.tree.leaves(tree)]


def on_own_shards[Result](
    function: Callable[..., Result], axes: int, *args: object, shared: Sequence[int] = ()
) -> Result:
    """`function(*args)`, with each device working on its own part of the leading `axes`.

    The arguments at the places `shared` have no batch axes, and go to every device.
    """
    batches = [x for place, x in enumerate(args) if place not in shared]
    sharding = next((s for s in _shardings(batches) if any(tuple(s.spec)[:axes])), None)
    if sharding is None:
        return function(*args)
    spec = tuple(sharding.spec)[:axes]

    def spec_of(x: Array) -> P:
        return P(*(name if size > 1 else None for name, size in zip(spec, x.shape, strict=False)))

    specs = tuple(jax.tree.map((lambda _: P()) if place in shared else spec_of, x) for place, x in enumerate(args))
    args = jax.tree.map(lambda x, own: jax.sharding.reshard(x, sharding.update(spec=own)), args, specs)
    return jax.shard_map(function, mesh=sharding.mesh, in_specs=specs, out_specs=P(*spec), check_vma=False)(*args)


def data_parallel[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """`function`, which gives one result for all devices, with its sharding and its collectives left to XLA."""

    def run(*args: object) -> Result:
        mesh = next((s.mesh for s in _shardings(args) if s.mesh.explicit_axes), None)
        if mesh is None:
            return function(*args)
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return jax.sharding.auto_axes(function, out_sharding=P())(*args)

    return run


def _varying_alike(arrays: list[Array]) -> list[Array]:
    """Under `shard_map`, marks all as differing between the devices if one does. A loop could not mix the two kinds."""
    if not any(sharding.mesh.manual_axes for sharding in _shardings(arrays)):
        return arrays
    zero = functools.reduce(jnp.add, [jnp.zeros_like(x, jnp.int32, shape=()) for x in arrays])
    return [x + zero.astype(x.dtype) for x in arrays]


def _over_first_axis[Result](function: Callable[..., Result], places: Sequence[int], *args: Array) -> Result:
    """`vmap` over the arguments at those places. One whose first axis has length 1 is shared."""
    (size,) = jnp.broadcast_shapes(*(args[i].shape[:1] for i in places))
    axes = [0 if i in places and len(x) == size else None for i, x in enumerate(args)]
    return jax.vmap(function, axes)(*(x[0] if i in places and axes[i] is None else x for i, x in enumerate(args)))


def batched[Result](
    *ranks: int | Callable[..., int] | None, vectorise: bool = True, copy: bool = True
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """A decorator that gives a function of one problem leading batch axes, which broadcast.

    Args:
        ranks: For each positional argument, how many trailing axes make up one problem, or a function that tells
            this from the arguments. `SHARED` marks a pytree that all problems use. Keywords are passed on as they are.
        vectorise: False if the function takes batch axes by itself, and only has to be kept on each device's shard.
        copy: False if an argument that is the same along a batch axis should stay one array. Then the work that
            depends on it alone is done once.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def run(*args: Array, **options: object) -> Result:
            own = [rank(*args) if callable(rank) else rank for rank in ranks]
            pairs = enumerate(zip(args, own, strict=True))
            splits = {i: x.ndim - rank for i, (x, rank) in pairs if rank is not None and x is not None}
            batch = jnp.broadcast_shapes(*(args[i].shape[:split] for i, split in splits.items()))
            arrays, given = list(args), [args[i] for i in splits]
            given = given if copy else _varying_alike(given)
            for (i, split), x in zip(splits.items(), given, strict=True):
                leading = batch if copy else (1,) * (len(batch) - split) + x.shape[:split]
                arrays[i] = jnp.broadcast_to(x, leading + x.shape[split:])

            mapped: Callable[..., Result] = functools.partial(function, **options)
            if vectorise:
                for _ in batch:
                    mapped = functools.partial(_over_first_axis, mapped, tuple(splits))
            if any(any(tuple(sharding.spec)) for sharding in _shardings(arrays)):
                shared = [i for i in range(len(args)) if i not in splits]
                return on_own_shards(mapped, len(batch), *arrays, shared=shared)
            # The caller's vmap may hide a sharded axis. JAX cannot carry that through most loops, but XLA can.
            return data_parallel(mapped)(*arrays)

        return run

    return decorate


def by_matrix[Result](function: Callable[..., Result], matrices: Sequence[Array], *questions: Array) -> Result:
    """For scalar `questions`, such as pairs of nodes, that broadcast against a batch of `matrices`.

    `function(*matrices, *questions)` gets all the questions about one matrix in a last axis, and answers along it.
    """
    depth = max(*(x.ndim - 2 for x in matrices), *(x.ndim for x in questions))
    matrices = [x.reshape((1,) * (depth + 2 - x.ndim) + x.shape) for x in matrices]
    aligned = [x.reshape((1,) * (depth - x.ndim) + x.shape) for x in questions]
    return on_own_shards(functools.partial(_by_matrix, function), depth, matrices, aligned)


def _by_matrix[Result](
    function: Callable[..., Result], matrices: Sequence[Array], questions: Sequence[Array]
) -> Result:
    batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    shape, depth = jnp.broadcast_shapes(batch, *(x.shape for x in questions)), len(batch)
    sizes = [size if own == 1 else 1 for size, own in zip(shape, batch, strict=True)]

    def swapped(x: Array) -> Array:
        """Each axis along which the matrices are the same changes places with its twin behind the batch."""
        for axis in (axis for axis in range(depth) if batch[axis] == 1):
            x = x.swapaxes(axis, depth + axis)
        return x

    def gathered(x: Array) -> Array:
        x = swapped(x.reshape(x.shape + (1,) * depth))
        wanted = x.shape[depth:] if math.prod(x.shape[depth:]) == 1 else sizes  # one for all stays one
        return jnp.broadcast_to(x, (*x.shape[:depth], *wanted)).reshape(*x.shape[:depth], math.prod(wanted))

    def spread(x: Array) -> Array:
        return swapped(x.reshape(*batch, *sizes, *x.shape[depth + 1 :])).reshape(*shape, *x.shape[depth + 1 :])

    return jax.tree.map(spread, function(*matrices, *map(gathered, questions)))


def in_chunks[Rows, Result](
    function: Callable[[Rows], Result], rows: Rows, *, numbers_per_row: int = 0, most: int | None = None
) -> Result:
    """`function(rows)`, for a function that treats each row by itself, on a few rows at a time.

    Args:
        function: Takes and returns pytrees with one leading axis of rows.
        rows: If they are on a mesh they stay whole, since slicing would gather them.
        numbers_per_row: The size of one row's temporaries. A CPU takes only as many rows as fit in its cache.
        most: The most rows that any device takes at once.
    """
    first = jax.tree.leaves(rows)[0]
    elsewhere = min(most or len(first), len(first))
    on_cpu = min(elsewhere, max(1, _NUMBERS_IN_CACHE // numbers_per_row)) if numbers_per_row else elsewhere
    if on_cpu == len(first) or not jax.typeof(first).sharding.mesh.empty:
        return function(rows)
    if on_cpu == elsewhere:
        return _chunk_by_chunk(function, rows, elsewhere)
    return lax.platform_dependent(
        cpu=lambda: _chunk_by_chunk(function, rows, on_cpu), default=lambda: _chunk_by_chunk(function, rows, elsewhere)
    )


def _chunk_by_chunk[Rows, Result](function: Callable[[Rows], Result], rows: Rows, size: int) -> Result:
    chunks, left_over = divmod(len(jax.tree.leaves(rows)[0]), size)
    whole = jax.tree.map(lambda x: x[: chunks * size].reshape(chunks, size, *x.shape[1:]), rows)
    results = jax.tree.map(lambda x: lax.collapse(x, 0, 2), lax.map(function, whole))
    if not left_over:
        return results
    rest = function(jax.tree.map(lambda x: x[-left_over:], rows))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), results, rest)


def in_parts(x: Array, most: int, padding: int) -> Array:
    """The rows of a matrix in a new first axis of equal parts, for a scan."""
    size = min(len(x), most)
    return jnp.pad(x, ((0, -len(x) % size), (0, 0)), constant_values=padding).reshape(-1, size, x.shape[1])
