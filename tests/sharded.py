"""Checks on four devices, run by test_sharding.py as `python -m tests.sharded MODE [PORT PROCESS]`."""

import sys

import jax
import numpy as np
import optax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import hierarchy
import tropical
from tests.hierarchy.conftest import shapes
from tests.tropical.calls import matrices

jax.config.update("jax_disable_most_optimizations", True)  # they would take most of the time
mode, *cluster = sys.argv[1:]
if cluster:
    address = f"127.0.0.1:{cluster[0]}"
    jax.distributed.initialize(
        address, 2, int(cluster[1]), coordinator_bind_address=address, initialization_timeout=120
    )
mesh = jax.make_mesh((4,), ("batch",), axis_types=(AxisType[mode],))
batch = PartitionSpec("batch")


def shard(x):
    return jax.make_array_from_callback(x.shape, NamedSharding(mesh, batch), x.__getitem__)


def assert_same(sharded, whole, tolerance=1e-4):
    for ours, expected in zip(jax.tree.leaves(sharded), jax.tree.leaves(whole), strict=True):
        for part in ours.addressable_shards:
            assert_allclose(part.data, np.asarray(expected)[part.index], rtol=tolerance, atol=tolerance)


def check_stays_sharded(function, x):
    expected = function(x)
    for run in (function, jax.shard_map(function, mesh=mesh, in_specs=batch, out_specs=batch)):
        with jax.set_mesh(mesh):
            compiled = jax.jit(run).lower(shard(x)).compile()
        assert "all-gather" not in compiled.as_text()
        result = compiled(shard(x))
        assert {leaf.addressable_shards[0].data.shape[0] for leaf in jax.tree.leaves(result)} == {len(x) // 4}
        assert_same(result, expected)


a, (images, labels), key = matrices(8, "float32"), shapes(24, 0), jax.random.key(0)
detector = hierarchy.load("tests/hierarchy/version-1/radial.safetensors")
check_stays_sharded(lambda a: tropical.matmul(a, a), a)
check_stays_sharded(lambda rows: tropical.matmul(rows, a[0]), a.reshape(-1, 13))  # one product, split by rows
check_stays_sharded(tropical.spectrum, a)
check_stays_sharded(lambda x: hierarchy.features(detector.model, x), images)
if not cluster:
    check_stays_sharded(jax.grad(lambda a: tropical.cycle_mean(a).sum()), a)
    check_stays_sharded(jax.grad(lambda a: tropical.matmul(a, a).clip(-9).sum()), a)
    check_stays_sharded(jax.vmap(tropical.pca), a)
    check_stays_sharded(lambda x: hierarchy.score(detector, x), images)
if mode == "Explicit":  # where each of these needs care
    rows = np.random.default_rng(0).random((8, 2, 5), "float32")
    check_stays_sharded(jax.grad(lambda a: jax.vmap(tropical.cycle_time)(a).bias.clip(-9).sum()), a)
    check_stays_sharded(lambda x: hierarchy.activations(detector.model, jax.vmap(hierarchy.equalise)(x)).c1, images)
    check_stays_sharded(lambda x: hierarchy.nearest_template(rows[:, 0], x), rows)
    check_stays_sharded(jax.grad(lambda x: hierarchy.encode(rows[:3, 0], x).codes.sum()), rows)

patches = np.random.default_rng(0).random((200, 12), "float32") ** 4
learned = [
    hierarchy.learn_dictionary(key, x, 4, optimizer=optax.sgd(0.1), max_rounds=4) for x in (shard(patches), patches)
]
assert_same(*learned, tolerance=1e-3)

optimizer = optax.sgd(1e-4)
train = jax.jit(lambda x: hierarchy.train(key, detector, x, labels, optimizer, steps=2, batch_size=8))
assert "all-gather" not in train.lower(shard(images)).compile().as_text()
assert_same(train(shard(images)), train(images), tolerance=1e-3)
