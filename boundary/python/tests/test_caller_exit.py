"""Checks that nothing outlives a Python process that is interrupted or killed."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from conftest import LIVENESS_LIMIT

# The script sets the INT handler itself, because Python sets none if it inherits the signal as ignored.
PRELUDE = """
import asyncio, signal, sys, boundary, boundary.aio
signal.signal(signal.SIGINT, signal.default_int_handler)
argv = sys.argv[1:]
"""
CALLERS = {
    "run": "boundary.run(argv, grace=0.3)",
    "exec": "with boundary.Boundary() as box: box.exec(argv, grace=0.3)",
    "spawn": "with boundary.Boundary(grace=0.3) as box: box.spawn(argv, grace=0.3).wait()",
    "asyncio": "asyncio.run(boundary.aio.run(argv, grace=0.3))",
}


@pytest.fixture(params=CALLERS)
def caller(request, tree, tmp_path):
    """Starts a Python process that runs the tree through one of the calls, and waits until the tree is ready."""
    argv = [sys.executable, "-c", PRELUDE + CALLERS[request.param], *tree.argv]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(argv, env=env, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            tree.wait_until_ready()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to python", "to its group, as by a terminal"])
def test_an_interrupt_returns_once_the_tree_is_gone(caller, tree, tmp_path, send):
    send(caller.pid, signal.SIGINT)
    caller.wait(LIVENESS_LIMIT)
    assert tree.is_gone()
    assert caller.stderr.read().endswith(b"KeyboardInterrupt\n")
    assert not list(tmp_path.glob("boundary-*"))


def test_an_interrupt_ends_the_tree_when_the_stop_file_cannot_be_made(caller, tree, tmp_path):
    for folder in tmp_path.glob("boundary-*"):
        # Removing a live boundary's state folder would be a stop in itself.
        if not (folder / "lock").exists():
            shutil.rmtree(folder)
    caller.send_signal(signal.SIGINT)
    caller.wait(LIVENESS_LIMIT)
    assert tree.is_gone()
    assert caller.stderr.read().endswith(b"KeyboardInterrupt\n")


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to python", "to its group"])
def test_a_kill_ends_the_tree(caller, tree, send):
    send(caller.pid, signal.SIGKILL)
    assert tree.is_gone(within=LIVENESS_LIMIT)
