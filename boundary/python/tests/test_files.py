"""Checks that files move in and out whole, and only with the sandbox's own rights."""

import errno
import io
import os
from pathlib import Path

import pytest

import boundary
import boundary.aio

ALL_BYTES = bytes(range(256)) * 9000


@pytest.fixture
def box(tmp_path, requires_sandbox):
    (tmp_path / "work").mkdir()
    (tmp_path / "secret").write_text("secret")
    with boundary.Boundary(sandbox=True, cwd=tmp_path / "work") as box:
        yield box


def test_content_keeps_its_bytes_and_a_file_its_mode(box):
    box.write_file("/tmp/new/folder/file", ALL_BYTES)
    assert box.exec(["cat", "/tmp/new/folder/file"]).stdout == ALL_BYTES
    box.exec(["chmod", "751", "/tmp/new/folder/file"], check=True)
    box.write_file("/tmp/new/folder/file", io.BytesIO("é\r\n".encode()))
    assert box.read_file("/tmp/new/folder/file", text=True) == "é\r\n"
    assert box.exec(["stat", "-c", "%a", "/tmp/new/folder/file"]).stdout == b"751\n"
    box.write_file("-", "")
    assert box.exec(["ls"]).stdout == b"-\n"


def test_errors_are_those_of_open(box, tmp_path):
    box.exec(["sh", "-c", "echo 12345 >file; mkfifo fifo"], check=True)
    for call, number in [
        (lambda: box.read_file("missing"), errno.ENOENT),
        (lambda: box.read_file("."), errno.EISDIR),
        (lambda: box.read_file("file/below"), errno.ENOTDIR),
        (lambda: box.read_file("fifo"), errno.EINVAL),
        (lambda: box.read_file("file", max_size=5), errno.EFBIG),
        (lambda: box.download("file", tmp_path / "out", max_size=5), errno.EFBIG),
        (lambda: box.write_file("/tmp", ALL_BYTES), errno.EISDIR),
        (lambda: box.write_file("file/below", b""), errno.ENOTDIR),
        (lambda: box.write_file("/usr/new", b""), errno.EROFS),
        (lambda: box.upload("/missing", "new"), errno.ENOENT),
        (lambda: box.download("missing", "/missing/too"), errno.ENOENT),
    ]:
        with pytest.raises(OSError) as raised:
            call()
        assert raised.value.errno == number, raised.value


def test_a_planted_link_leads_nowhere_that_the_command_could_not_go(box, tmp_path):
    secret = tmp_path / "secret"
    targets = [secret, "/proc/self/environ", "/proc/self/exe", "/proc/self/mem", f"/proc/1/root{secret}"]
    for target in targets:
        box.exec(["ln", "-sfn", target, "link"], check=True)
        with pytest.raises(OSError):
            box.read_file("link")
        with pytest.raises(OSError):
            box.download("link", tmp_path / "out")
    box.exec(["ln", "-sfn", secret, "link"], check=True)
    box.write_file("link", "changed")
    assert secret.read_text() == "secret"


def test_a_tree_goes_in_and_out_with_its_modes_and_links(box, tmp_path):
    source = tmp_path / "source"
    odd_name = os.fsdecode(b"\xff\n" + b"n" * 200)
    (source / "closed").mkdir(parents=True)
    (source / "closed" / odd_name).write_bytes(ALL_BYTES)
    (source / "closed" / odd_name).chmod(0o4750)
    (source / "closed").chmod(0o500)
    (source / "link").symlink_to("/etc/passwd")
    box.upload(source, "/tmp/renamed")
    box.upload(source, "/tmp")
    box.download("/tmp/renamed", tmp_path / "new")
    box.download("/tmp/source/.", tmp_path / "content")
    for copy in (tmp_path / "new", tmp_path / "content"):
        assert (copy / "closed" / odd_name).read_bytes() == ALL_BYTES
        modes = [path.stat().st_mode & 0o7777 for path in (copy / "closed", copy / "closed" / odd_name)]
        assert modes == [
            0o500,
            0o750,
        ]
        assert os.readlink(copy / "link") == "/etc/passwd"


def test_a_download_follows_no_link_that_an_earlier_one_left(box, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    box.exec(["sh", "-c", f"mkdir a; ln -s {outside} a/folder; ln -s {tmp_path}/secret a/file"], check=True)
    box.download("a/.", tmp_path / "target")
    box.exec(["sh", "-c", "rm a/*; mkdir a/folder; echo new | tee a/folder/new a/file"], check=True)
    box.download("a/.", tmp_path / "target")
    assert (list(outside.iterdir()), (tmp_path / "secret").read_text()) == ([], "secret")
    assert (tmp_path / "target/folder/new").read_text() == "new\n"


def test_a_link_in_a_relative_path_of_the_host_is_not_followed(box, tmp_path, monkeypatch):
    (tmp_path / "host").mkdir()
    monkeypatch.chdir(tmp_path / "host")
    Path("planted").symlink_to(tmp_path)
    with pytest.raises(OSError, match="through a link"):
        box.upload("planted/secret", "/tmp/stolen")


@pytest.mark.anyio
async def test_an_image_needs_no_program_and_a_workspace_keeps_the_files(archive):
    async with boundary.aio.Boundary(image=archive, workspace="try") as box:
        await box.exec(["sh", "-c", "rm /bin/sh"], check=True)
        await box.write_file("/work/note", "kept\n")
        await box.download("/work", "out")
        assert (await box.read_file("work/note"), Path("out/note").read_text()) == (b"kept\n", "kept\n")
    assert b"+kept" in await box.workspace.diff("/work")


def test_wrong_arguments_are_refused_before_a_file_is_touched(tmp_path):
    path = tmp_path / "file"
    path.write_text("kept")
    with boundary.Boundary() as box:
        with pytest.raises(TypeError, match="binary file"):
            box.write_file(path, io.StringIO("text"))
        with pytest.raises(TypeError, match="number of bytes"):
            box.read_file(path, max_size="1M")
        assert box.read_file(path, max_size=1 << 60) == b"kept"
