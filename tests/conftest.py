import gc
import os
import pathlib
import sys

import jax
import pytest
from hypothesis import HealthCheck, settings
from jaxtyping import install_import_hook

from tests import named_axes

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
jax.config.update("jax_numpy_rank_promotion", "raise")
gc.set_threshold(100_000)  # tracing makes many objects, and JAX keeps many
jax.config.update("jax_num_cpu_devices", 4)  # for test_sharding.py. All else runs on the first.
install_import_hook(named_axes.checked_modules(), f"{named_axes.__name__}.check_arrays")


def pytest_configure(config):
    """Most of the tests' time is compiling, and many compile the same programs. `--cache-clear` forgets them."""
    jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("programs")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "data_folder" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="module")
def forget_compiled_programs():
    """Each holds many memory mappings, and Linux ends a process at 65,530 of them."""
    yield
    jax.clear_caches()
    gc.collect()


# The plain definitions, and the kernels for float64, take most of the time to compile.
@pytest.fixture(params=["auto", pytest.param("xla", marks=pytest.mark.slow)])
def implementation(request):
    return request.param


@pytest.fixture(params=["float32", pytest.param("float64", marks=pytest.mark.slow)])
def dtype(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture
def quick_compiles():
    """For tests of how things compose, which spend their time in LLVM. Tests of accuracy keep its optimisations."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("TROPICORTEX_DATA")
    if not folder:
        pytest.skip("TROPICORTEX_DATA does not name the folder of the data sets")
    return pathlib.Path(folder)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `tropicortex` in this process. Returns its standard output or, with `fails=True`, its error message."""
    from experiments.cli import app as cli

    monkeypatch.setattr(cli, "_keep_compiled_code", lambda: None)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["tropicortex", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        return err if fails else out

    return run
