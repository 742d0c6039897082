"""Batches on a mesh of four CPU devices: in this process, and spread over two."""

import functools
import os
import socket
import subprocess
import sys

import chex
import jax
import numpy as np
import optax
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import hierarchy
import tropical
from tests.hierarchy.conftest import shapes
from tests.named_axes import ROOT
from tests.tropical.calls import CALLS, matrices

pytestmark = pytest.mark.usefixtures("quick_compiles")

BATCH = PartitionSpec("batch")
A, (IMAGES, LABELS) = matrices(8, "float32"), shapes(24, 0)
ARCS = np.indices((13, 13)).reshape(2, -1)
ROWS = np.random.default_rng(0).random((8, 2, 5), "float32")


@functools.cache
def detector():
    """On the host, so that it belongs to no mesh."""
    with jax.ensure_compile_time_eval():
        return jax.device_get(hierarchy.load(ROOT / "tests/hierarchy/version-1/radial.safetensors"))


@functools.cache
def recognizer():
    with jax.ensure_compile_time_eval():
        return jax.device_get(hierarchy.load(ROOT / "tests/hierarchy/version-2/views.safetensors"))


@functools.cache
def faces():
    with jax.ensure_compile_time_eval():
        return jax.device_get(hierarchy.face_detector())


FUNCTIONS = {
    "matmul": (lambda a: tropical.matmul(a, a), A),
    "one product, split by rows": (lambda rows: tropical.matmul(rows, A[0]), A.reshape(-1, 13)),
    "spectrum": (tropical.spectrum, A),
    "features": (lambda x: hierarchy.features(detector().model, x), IMAGES),
    "gradient of cycle_mean": (jax.grad(lambda a: tropical.cycle_mean(a).sum()), A),
    "gradient of matmul": (jax.grad(lambda a: tropical.matmul(a, a).clip(-9).sum()), A),
    "vmap of pca": (jax.vmap(tropical.pca), A),
    "score of a recognizer": (lambda x: hierarchy.score(recognizer(), x), IMAGES),
    "score": (lambda x: hierarchy.score(detector(), x), IMAGES),
}
ACROSS_PROCESSES = ["matmul", "one product, split by rows", "spectrum", "features", "learn_dictionary", "train"]
NEED_CARE_ON_EXPLICIT_AXES = {
    "gradient of vmap": (jax.grad(lambda a: jax.vmap(tropical.cycle_time)(a).bias.clip(-9).sum()), A),
    "weightings of a graph": (lambda a: tropical.schedule(tropical.Graph(*ARCS, a.reshape(-1, 169))), A),
    "sources in a graph": (lambda x: tropical.heaviest_paths(tropical.Graph(*ARCS, A[0].ravel()), x), np.arange(8)),
    "pairs of a matrix": (lambda x: tropical.best_path(A[0], x, 7), np.arange(8)),
    "activations": (lambda x: hierarchy.activations(detector().model, jax.vmap(hierarchy.equalise)(x)).c1, IMAGES),
    "gradient of a recognizer": (
        jax.grad(lambda x: hierarchy.score(recognizer(), x)[:, 0].sum()),
        IMAGES / np.float32(255),
    ),
    "score_windows": (lambda x: hierarchy.score_windows(faces(), x, "face").log_odds, IMAGES),
    "nearest_template": (lambda x: hierarchy.nearest_template(ROWS[:, 0], x), ROWS),
    "gradient of encode": (jax.grad(lambda x: hierarchy.encode(ROWS[:3, 0], x).codes.sum()), ROWS),
}


def make_mesh(mode):
    return jax.make_mesh((4,), ("batch",), axis_types=(AxisType[mode],), devices=jax.devices("cpu"))


@pytest.fixture(params=["Auto", "Explicit"])
def mesh(request):
    return make_mesh(request.param)


def shard(x, mesh):
    return jax.make_array_from_callback(x.shape, NamedSharding(mesh, BATCH), x.__getitem__)


def assert_same(sharded, whole, tolerance=1e-4):
    for ours, expected in zip(jax.tree.leaves(sharded), jax.tree.leaves(whole), strict=True):
        for part in ours.addressable_shards:
            assert_allclose(part.data, np.asarray(expected)[part.index], rtol=tolerance, atol=tolerance)


def check_stays_sharded(function, x, mesh):
    expected = function(x)
    for run in (function, jax.shard_map(function, mesh=mesh, in_specs=BATCH, out_specs=BATCH)):
        with jax.set_mesh(mesh):
            compiled = jax.jit(run).lower(shard(x, mesh)).compile()
        assert "all-gather" not in compiled.as_text()
        result = compiled(shard(x, mesh))
        assert {leaf.addressable_shards[0].data.shape[0] for leaf in jax.tree.leaves(result)} == {len(x) // 4}
        assert_same(result, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_batch_stays_sharded(name, mesh):
    check_stays_sharded(*FUNCTIONS[name], mesh)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEED_CARE_ON_EXPLICIT_AXES)
def test_a_batch_stays_sharded_on_explicit_axes(name):
    check_stays_sharded(*NEED_CARE_ON_EXPLICIT_AXES[name], make_mesh("Explicit"))


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_every_function_and_its_gradient_can_be_traced_on_a_mesh(name):
    def with_gradient(a):
        def total(a):
            results = jax.vmap(CALLS[name])(a)
            return sum(x.clip(-9, 9).sum() for x in (a, *jax.tree.leaves(results)) if x.dtype == a.dtype), results

        return jax.grad(total, has_aux=True)(a)

    mesh = make_mesh("Explicit")
    for run in (with_gradient, jax.shard_map(with_gradient, mesh=mesh, in_specs=BATCH, out_specs=BATCH)):
        with jax.set_mesh(mesh):
            found = jax.eval_shape(run, shard(A, mesh))
        chex.assert_tree_shape_prefix(found, (len(A),))


@pytest.mark.slow
def test_learn_dictionary_is_data_parallel(mesh):
    patches, optimizer = np.random.default_rng(0).random((200, 12), "float32") ** 4, optax.sgd(0.1)
    sharded, whole = (
        hierarchy.learn_dictionary(jax.random.key(0), x, 4, optimizer=optimizer, max_rounds=4)
        for x in (shard(patches, mesh), patches)
    )
    assert_same(sharded, whole, tolerance=1e-3)


@pytest.mark.slow
def test_train_is_data_parallel(mesh):
    key, start, optimizer = jax.random.key(0), detector(), optax.sgd(1e-4)
    train = jax.jit(lambda x: hierarchy.train(key, start, x, LABELS, optimizer, steps=2, batch_size=8))
    assert "all-gather" not in train.lower(shard(IMAGES, mesh)).compile().as_text()
    assert_same(train(shard(IMAGES, mesh)), train(IMAGES), tolerance=1e-3)


def as_one_of_two_processes(address, number):
    """Prints the name of each check that passes."""
    jax.config.update("jax_disable_most_optimizations", True)
    jax.distributed.initialize(address, 2, number, coordinator_bind_address=address, initialization_timeout=120)
    mesh = make_mesh("Auto")
    learners = {"learn_dictionary": test_learn_dictionary_is_data_parallel, "train": test_train_is_data_parallel}
    for name in ACROSS_PROCESSES:
        if name in learners:
            learners[name](mesh)
        else:
            check_stays_sharded(*FUNCTIONS[name], mesh)
        print(name, flush=True)


@pytest.mark.slow
def test_two_processes_over_loopback():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    codes = [f"import {__name__} as tests; tests.as_one_of_two_processes({address!r}, {number})" for number in (0, 1)]
    processes = [
        subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
        for code in codes
    ]
    try:
        for process in processes:
            passed = process.communicate(timeout=400)[0].splitlines()
            assert [name for name in ACROSS_PROCESSES if name not in passed] == [] and process.returncode == 0
    finally:
        for process in processes:
            process.kill()
