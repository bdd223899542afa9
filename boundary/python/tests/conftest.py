"""Holds the fixtures that several test files use."""

import io
import json
import os
import select
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

import boundary

# No passing test waits this long. The limit only keeps a failing test from hanging.
LIVENESS_LIMIT = 60
BUSYBOX = Path("/bin/busybox")
# Debian builds busybox without this tool. The last argument is the new user's name.
ADDUSER = b"""#!/bin/sh
for name; do :; done
[ "$name" = --help ] || echo "$name:x:1001:1001::/:/bin/sh" >>/etc/passwd
"""


def cannot_run(reason):
    """Skips the test. In CI it fails the test instead, so that none goes unrun there."""
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    stop(reason)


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
        cannot_run(f"no sandbox here: {error}")


@pytest.fixture
def archive(tmp_path, monkeypatch, requires_sandbox):
    """Returns the tar file of a root that has only busybox, as its `sh`."""
    if not BUSYBOX.exists():
        cannot_run("busybox-static is not installed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    with tarfile.open("root.tar.gz", "w:gz", compresslevel=1) as tar:
        tar.add(BUSYBOX, "bin/sh")
    return Path("root.tar.gz")


@pytest.fixture(scope="session")
def toolbox_archive(tmp_path_factory, requires_sandbox):
    """Returns the tar file of a root that has all of busybox's tools, and a user `worker` with a home."""
    if not BUSYBOX.exists():
        cannot_run("busybox-static is not installed")
    archive = tmp_path_factory.mktemp("toolbox") / "toolbox.tar"
    with tarfile.open(archive, "w") as tar:

        def add(name, content=b"", **fields):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            for field, value in fields.items():
                setattr(entry, field, value)
            tar.addfile(entry, io.BytesIO(content))

        for folder in ("bin", "etc", "home", "root", "usr", "usr/bin"):
            add(folder, type=tarfile.DIRTYPE, mode=0o755)
        add("tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add("home/worker", type=tarfile.DIRTYPE, mode=0o755, uid=1000, gid=1000)
        add("etc/passwd", b"root:x:0:0::/root:/bin/sh\nworker:x:1000:1000::/home/worker:/bin/sh\n")
        add("etc/group", b"root:x:0:\nworker:x:1000:\n")
        add("bin/adduser", ADDUSER, mode=0o755)
        add("bin/busybox", BUSYBOX.read_bytes(), mode=0o755)
        tools = set(subprocess.check_output([BUSYBOX, "--list"], text=True).split()) - {"adduser", "busybox"}
        for path in ("usr/bin/env", *(f"bin/{tool}" for tool in sorted(tools))):
            add(path, type=tarfile.SYMTYPE, linkname="/bin/busybox")
    return archive


@pytest.fixture(scope="session")
def toolbox_store(tmp_path_factory, toolbox_archive):
    """Imports that root once, as `toolbox`. Gives the store's cache folder, and whether it has a range of ids."""
    cache = tmp_path_factory.mktemp("cache")
    env = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    command = [boundary.executable(), "image"]
    imported = subprocess.check_output([*command, "import", "--json", "--name=toolbox", toolbox_archive], env=env)
    yield cache, json.loads(imported)["keeps_owners"]
    subprocess.run([*command, "remove", "toolbox"], env=env, check=True)


@pytest.fixture
def image(toolbox_store, monkeypatch):
    """Returns the name of that image."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(toolbox_store[0]))
    return "toolbox"


@pytest.fixture
def image_with_users(toolbox_store, image):
    """Returns the same name, if the image's users are real."""
    if not toolbox_store[1]:
        cannot_run("this user has no range of ids")
    return image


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
