"""Max-plus PCA applied again and again to its own output, which grows pairs into large groups."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tropical._learning.blockwise import BLOCK, Cycles, take_cycles
from tropical._learning.partners import find_partners
from tropical._learning.pca import Components, clique_means_of, heads_of
from tropical.internal import (
    ArrayLike,
    Implementation,
    Numbers,
    as_count,
    as_samples,
    batched,
    check_implementation,
    check_scalar,
    in_chunks,
    is_traced,
    keeping_differences,
    promote,
)


def _as_components(w: Array, cycles: Cycles, count: Array) -> tuple[Array, Components]:
    """Each variable's component, and n components: the cycles, the variables that stand alone, and padding."""
    n, index = len(w), jnp.arange(len(w), dtype=jnp.int32)
    leads = (cycles.leader == index) & (index < count)
    order = jnp.lexsort((-cycles.value, ~leads)).astype(jnp.int32)
    label = jnp.where(index < count, jnp.zeros_like(order).at[order].set(index)[cycles.leader], n)
    members, used, value = label[None, :] == index[:, None], leads[order], cycles.value[order]
    return label, Components(
        vectors=jnp.where(members, jnp.zeros((), w.dtype), -jnp.inf),
        values=jnp.where(used, jnp.where(value > -jnp.inf, value, 0), -jnp.inf),
        count=used.sum(dtype=jnp.int32),
        heads=jnp.where(used, heads_of(w, label, members), -1),
        dominants=jnp.where(used, order, -1),
        clique_means=jnp.where(used, clique_means_of(w, label, members), -jnp.inf),
    )


@jax.jit(static_argnames="implementation")
@batched(2, 2, 0, 1, 0)
def _level(
    x: Array,
    following: Array | None,
    count: Array,
    closest: Array,
    strictness: Array,
    *,
    implementation: Implementation,
) -> tuple[Components, Array, Array]:
    """The components of the first `count` variables, each variable's component, and its greatest dependence yet."""
    affinities, closest = find_partners(x, following, count, closest, strictness)
    label, level = _as_components(affinities, take_cycles(affinities, implementation), count)
    valid = jnp.isfinite(x).all() & (following is None or jnp.isfinite(following).all()) & (count > 0)
    valid &= (strictness >= 0) & (strictness < jnp.inf)
    marked = jax.tree.map(lambda x: jnp.where(valid, x, -1 if x.dtype == jnp.int32 else jnp.nan), level)
    return marked._replace(count=jnp.where(valid, level.count, 0)), label, closest


@jax.jit(static_argnames="width")
@batched(2, 1, 0)
def _pool(x: Array, label: Array, count: Array, *, width: int) -> Array:
    """What `project` gives, in O(n) for a sample."""

    def of_rows(rows: Array) -> Array:
        return jnp.where(jnp.arange(width)[None, :] < count, jax.ops.segment_max(rows.T, label, width).T, 0)

    return in_chunks(of_rows, x, numbers_per_row=len(label))


def _padded_width(count: int) -> int:
    """Few widths occur, so other data will find their programs compiled."""
    step = max(BLOCK, 1 << max(0, count.bit_length() - 3))
    return -(-count // step) * step


def _trimmed(level: Components, n: int) -> Components:
    vectors, values, count, *others = jax.device_get(level)
    k = count.max()
    return jax.device_put(Components(vectors[..., :k, :n], values[..., :k], count, *(x[..., :k] for x in others)))


def _learn(
    x: Numbers, following: Numbers | None = None, *, levels: int, strictness: ArrayLike, implementation: Implementation
) -> tuple[Components, ...]:
    *batch, _, n = x.shape
    views = lax.stop_gradient(promote(*(jnp.asarray(view) for view in (x, following) if view is not None)))
    count, closest = jnp.asarray(np.full(batch, n, np.int32)), jnp.asarray(np.zeros((*batch, n), views[0].dtype))
    strictness, width, stack = jnp.asarray(strictness, closest.dtype), n, []
    for above in reversed(range(levels)):
        second = None if following is None else views[1]
        level, label, closest = _level(views[0], second, count, closest, strictness, implementation=implementation)
        if not is_traced(level) and level.count.size:
            level = _trimmed(level, n)
        stack.append(level)
        count, n = level.count, level.values.shape[-1]
        if above:
            width = min(width, _padded_width(n))
            views = [_pool(view, label, count, width=width) for view in views]
            closest = _pool(closest[..., None, :], label, count, width=width)[..., 0, :]
    return tuple(stack)


def learn_pooling(
    x: ArrayLike,
    levels: int = 4,
    following: ArrayLike | None = None,
    *,
    strictness: ArrayLike = 0.15,
    implementation: Implementation = "auto",
) -> tuple[Components, ...]:
    """A stack of max-plus PCAs, each of the features that the one before has pooled. `project` applies it.

    Most cycles are pairs, so L levels make groups of about 2ᴸ. A variable without a good partner passes through as a
    component of its own, with the value 0. Each feature is the plain maximum of its group, so the vectors are 0 or −∞,
    and the variables should be on one scale. A level takes O(samples n²) time and O(samples n + n²) memory.

    Called eagerly, each level holds just its `count` components. Traced, each is padded to n.

    Args:
        x: (..., samples, n).
        levels: How many times to pool. It is static.
        following: A second view of each sample, such as a shifted copy or the next frame. The affinity is then
            directed, and favours the pairs whose maximum changes least between the views. Otherwise it is Eq. 16.
        strictness: Partners must depend on each other beyond chance, and by at least this share of the geometric mean
            of the greatest dependence that each has shown.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> x = np.random.default_rng(0).random((500, 2))[:, [0, 1, 0, 0, 0]]
        >>> tropical.project(tropical.learn_pooling(x, 3), [1, 2, 3, 4, 5]).tolist()
        [5.0, 2.0]

    References:
        L. Wolf and M. Guttmann, "Artificial complex cells via the tropical semiring" (2007).
    """
    check_implementation(implementation)
    check_scalar(strictness, "strictness")
    given = {"x": x} if following is None else {"x": x, "following": following}
    views = [as_samples(view, name, "samples, n") for name, view in given.items()]
    if (shape := views[0].weights.shape) != views[-1].weights.shape:
        raise ValueError(f"following must have the shape of x, {shape}; got {views[-1].weights.shape}.")
    learn = functools.partial(
        _learn, levels=as_count(levels, "levels", 1), strictness=strictness, implementation=implementation
    )
    return keeping_differences(learn, *views)
