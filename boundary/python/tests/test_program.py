"""Checks how the program is found, and what a failure to start it raises."""

import asyncio
import errno
import pickle
import tempfile
from pathlib import Path

import pytest

import boundary
from boundary import _program, aio

TOO_LONG = "x" * (8 << 20)


def in_a_boundary(method):
    def call(argv, **options):
        with boundary.Boundary() as box:
            getattr(box, method)(argv, **options)

    return call


async def spawn_with_asyncio(argv, **options):
    async with aio.Boundary() as box:
        await box.spawn(argv, **options)


CALLS = {
    "run": boundary.run,
    "exec": in_a_boundary("exec"),
    "spawn": in_a_boundary("spawn"),
    "aio.run": lambda argv, **options: asyncio.run(aio.run(argv, **options)),
    "aio spawn": lambda argv, **options: asyncio.run(spawn_with_asyncio(argv, **options)),
}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


@pytest.mark.parametrize(("argument", "env"), [(TOO_LONG, None), ("", {"A": TOO_LONG})], ids=["argument", "variable"])
def test_too_much_text_is_both_kinds_of_error_and_names_the_cure(call, argument, env):
    with pytest.raises(boundary.BoundaryError, match=r"too long.*KiB.*as input or in a file") as raised:
        call(["echo", argument], env=env)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, OSError) and (error.errno, error.result) == (errno.E2BIG, None)


def test_a_missing_program_is_still_a_file_not_found_error(call, monkeypatch):
    monkeypatch.setenv("BOUNDARY_BIN", "/no/such/program")
    with pytest.raises(FileNotFoundError, match=r"/no/such/program.*BOUNDARY_BIN") as raised:
        call(["true"])
    assert isinstance(raised.value, boundary.StartError)


def test_a_missing_temporary_directory_names_the_cure(call, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    with pytest.raises(boundary.StartError, match="TMPDIR"):
        call(["true"])


def test_path_is_searched_last_and_only_for_our_program(tmp_path, monkeypatch):
    for name in ("ours", "other"):
        (tmp_path / name).mkdir()
    (tmp_path / "ours/boundary").symlink_to(Path(boundary.executable()).resolve())
    (tmp_path / "other/boundary").write_text("#!/bin/sh\necho 'Usage: boundary <command> [args]'\n")
    (tmp_path / "other/boundary").chmod(0o755)
    monkeypatch.delenv("BOUNDARY_BIN", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}/other:{tmp_path}/ours")

    monkeypatch.setattr(_program, "_installed_program", lambda: "/installed/boundary")
    assert boundary.executable() == "/installed/boundary"

    monkeypatch.setattr(_program, "_installed_program", lambda: None)
    assert boundary.executable() == f"{tmp_path}/ours/boundary"
    assert boundary.run(["/bin/echo", "found"]).stdout == b"found\n"
    assert asyncio.run(aio.run(["/bin/echo", "found"])).stdout == b"found\n"

    monkeypatch.chdir(tmp_path / "ours")
    monkeypatch.setenv("PATH", f":.:{tmp_path}/other")
    with pytest.raises(boundary.BoundaryError, match="other/boundary is another tool"):
        boundary.run(["true"])
