import os
import pathlib
import socket
import subprocess
import sys

import pytest


def run_processes(*argument_lists, devices):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
    command, root = [sys.executable, "-m", "tests.sharded"], pathlib.Path(__file__).parents[1]
    processes = [subprocess.Popen(command + arguments, cwd=root, env=environment) for arguments in argument_lists]
    try:
        assert [process.wait(timeout=400) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("mode", ["Auto", "Explicit"])
def test_four_devices(mode):
    run_processes([mode], devices=4)


def test_two_processes_over_loopback():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    run_processes(["Auto", port, "0"], ["Auto", port, "1"], devices=2)
