"""Max-plus PCA applied again and again to its own output, which grows pairs into large groups."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tropical._learning.partners import find_partners
from tropical._learning.pca import Components, pca
from tropical.internal import (
    ArrayLike,
    Implementation,
    Numbers,
    as_count,
    as_operand,
    batched,
    can_undo_rounding,
    check_implementation,
    check_scalar,
    is_suspect,
    is_traced,
    promote,
    without_rounding,
)

_NARROWEST = 512  # below this width, compiling another level would take longer than the padding does
_LEAST_OFFSET = 2.0**10


class _Variables(NamedTuple):
    """What a level pools. Those from `count` on are padding."""

    x: Array
    following: Array | None
    count: Array
    closest: Array


def _with_singles(found: Components, count: Array) -> tuple[Array, Components]:
    """Each variable's component, and n components, among which those that `pca` left out stand alone."""
    members = found.vectors > -jnp.inf
    index, paired = jnp.arange(members.shape[1], dtype=jnp.int32), members.any(0)
    alone = ~paired & (index < count)
    total = found.count + alone.sum(dtype=jnp.int32)
    label = jnp.where(alone, found.count + alone.cumsum(dtype=jnp.int32) - 1, len(index))
    label = jnp.where(paired, lax.argmax(members, 0, jnp.int32), label)
    first = jnp.where(index < total, jax.ops.segment_min(index, label, len(index)), -1)

    def extended(of_cycles: Array, of_singles: Array) -> Array:
        return jnp.where(index < found.count, jnp.pad(of_cycles, (0, len(index) - len(of_cycles))), of_singles)

    nothing = jnp.where(index < total, jnp.zeros_like(found.values[0]), -jnp.inf)
    vectors = jnp.where(label[None, :] == index[:, None], jnp.zeros_like(nothing[0]), -jnp.inf)
    values, clique_means = (extended(x, nothing) for x in (found.values, found.clique_means))
    return label, Components(vectors, values, total, extended(found.heads, first), first, clique_means)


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
) -> tuple[Components, _Variables]:
    n = x.shape[1]
    affinities, closest = find_partners(x, following, count, closest, strictness)
    label, level = _with_singles(pca(affinities, max(1, n // 2), implementation=implementation), count)
    invalid = ~(jnp.isfinite(x).all() & (following is None or jnp.isfinite(following).all()))
    invalid |= ~((strictness >= 0) & (strictness < jnp.inf))

    def pooled(rows: Array) -> Array:
        largest = jnp.where(level.dominants[:, None] < 0, 0, jax.ops.segment_max(rows.T, label, n)).T
        return jnp.where(invalid, jnp.nan, largest)

    above = _Variables(
        pooled(x), None if following is None else pooled(following), level.count, pooled(closest[None])[0]
    )
    return jax.tree.map(lambda x: jnp.where(invalid, -1 if x.dtype == jnp.int32 else jnp.nan, x), level), above


def _narrowed(variables: _Variables) -> _Variables:
    """Without most of the padding. Few widths occur, so other data will find their programs compiled."""
    count = int(np.max(variables.count))
    step = max(_NARROWEST, 1 << max(0, count.bit_length() - 2))
    width = -(-count // step) * step
    if width >= variables.x.shape[-1]:
        return variables
    cut = jax.tree.map(lambda x: np.asarray(x)[..., :width], variables._replace(count=None))
    return cut._replace(count=variables.count)


def _trimmed(level: Components, n: int) -> Components:
    vectors, values, count, *others = jax.device_get(level)
    k = count.max()
    return jax.device_put(Components(vectors[..., :k, :n], values[..., :k], count, *(x[..., :k] for x in others)))


def _learn(
    x: Numbers, following: Numbers | None = None, *, levels: int, strictness: ArrayLike, implementation: Implementation
) -> tuple[Components, ...]:
    *batch, _, n = x.shape
    x, following = lax.stop_gradient(
        (x, None) if following is None else promote(jnp.asarray(x), jnp.asarray(following))
    )
    variables = _Variables(x, following, jnp.asarray(np.full(batch, n, np.int32)), jnp.zeros((*batch, n), x.dtype))
    stack = []
    for _ in range(levels):
        level, variables = _level(*variables, jnp.asarray(strictness, x.dtype), implementation=implementation)
        if not is_traced(level) and level.count.size:
            level, variables = _trimmed(level, n), _narrowed(variables)
        stack.append(level)
        n = level.values.shape[-1]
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
    views = [as_operand(view, name, "samples, n", no_arc=()) for name, view in given.items()]
    shape = views[0].weights.shape
    if 0 in shape[-2:]:
        raise ValueError(f"x must have at least one sample and one variable, got shape {shape}.")
    for name, view, *_ in views:
        if view.shape != shape:
            raise ValueError(f"following must have the shape of x, {shape}; got {view.shape}.")
        if not is_traced(view) and not np.isfinite(view).all():
            raise ValueError(f"{name} holds NaN or ±∞. Remove those samples, or fill them in.")
    learn = functools.partial(
        _learn, levels=as_count(levels, "levels", 1), strictness=strictness, implementation=implementation
    )
    if can_undo_rounding(*views) and any(v.underflows or is_suspect(v, -np.inf, _LEAST_OFFSET) for v in views):
        return without_rounding(learn, *views)
    return learn(*(view.weights for view in views))
