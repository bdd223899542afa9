"""Holds the fixtures that several test files use."""

import os
import select
import tarfile
import tempfile
from pathlib import Path

import pytest

import boundary

# No passing test waits this long. The limit only keeps a failing test from hanging.
LIVENESS_LIMIT = 60
BUSYBOX = Path("/bin/busybox")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def assert_no_temporary_folder_is_left(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temp")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert not list(folder.glob("boundary-*"))


@pytest.fixture(scope="session")
def requires_sandbox(tmp_path_factory):
    """Skips the test on a machine that cannot make a sandbox. In CI it fails the test instead."""
    try:
        boundary.run(["true"], sandbox=True, cwd=tmp_path_factory.mktemp("trial"))
    except boundary.BoundaryError as error:
        message = f"no sandbox here: {error}"
        if os.environ.get("CI") == "true":
            pytest.fail(message)
        pytest.skip(message)


@pytest.fixture
def archive(tmp_path, monkeypatch, requires_sandbox):
    """Returns the tar file of a root that has only busybox, as its `sh`."""
    if not BUSYBOX.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("busybox-static is not installed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    with tarfile.open("root.tar.gz", "w:gz", compresslevel=1) as tar:
        tar.add(BUSYBOX, "bin/sh")
    return Path("root.tar.gz")


class ProcessTree:
    """A command that is hard to stop: its child leaves the session and ignores TERM and INT.

    The child prints `partial` on stdout. Every process holds a FIFO open, so its end of file shows that all are gone.
    """

    def __init__(self, folder):
        path = folder / "fifo"
        os.mkfifo(path)
        self._fifo = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        child = 'trap "" TERM INT; echo partial; echo ready >&3; exec sleep 600'
        self.argv = ["sh", "-c", f"exec 3>\"$0\"; setsid sh -c '{child}' & wait", str(path)]

    def wait_until_ready(self):
        assert self._read_fifo(LIVENESS_LIMIT) == b"ready\n"

    def is_gone(self, within=0):
        return self._read_fifo(within) == b""

    def close(self):
        os.close(self._fifo)

    def _read_fifo(self, timeout):
        readable, _, _ = select.select([self._fifo], [], [], timeout)
        if not readable:
            return None
        return os.read(self._fifo, 100)


@pytest.fixture
def tree(tmp_path):
    tree = ProcessTree(tmp_path)
    yield tree
    tree.close()
