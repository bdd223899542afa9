"""Checks `boundary.run`."""

import os
import signal
import socket
import subprocess
import sys
import warnings
from datetime import timedelta

import pytest

import boundary


def sh(script, **options):
    return boundary.run(["sh", "-c", script], **options)


def test_the_result_has_the_output_and_the_status():
    result = sh("cat; echo err >&2; exit 3", input=b"\xff\0in")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"\xff\0in", b"err\n")
    assert (result.timed_out, result.truncated, result.report.cause) == (False, False, "exited")


def test_text_is_utf8_with_its_line_ends_kept():
    assert sh(r"cat; printf '\377'", input="é\r\n", text=True).stdout == "é\r\n\ufffd"


def test_large_input_and_output_do_not_deadlock():
    data = os.urandom(8 << 20)
    result = sh("tee /dev/stderr", input=data)
    assert result.stdout == data and result.stderr == data


def test_input_may_be_absent_or_go_unread():
    assert boundary.run(["cat"]).stdout == b""
    assert boundary.run(["true"], input=bytes(1 << 20)).returncode == 0


def test_arguments_arrive_as_they_are(tmp_path):
    result = boundary.run(["printf", "%s|", "--timeout", "", "a b", b"\xff", tmp_path])
    assert result.stdout == b"--timeout||a b|\xff|%s|" % bytes(tmp_path)


def test_a_timeout_ends_the_tree_and_keeps_the_output(tree):
    result = boundary.run(tree.argv, timeout=timedelta(seconds=2), grace=1)
    tree.wait_until_ready()
    assert tree.is_gone()
    assert (result.returncode, result.timed_out, result.stdout) == (124, True, b"partial\n")
    assert boundary.Leftover("sleep", "KILL") in result.report.leftovers


@pytest.mark.parametrize(
    ("script", "status"), [("exit 124", 124), ("exit 125", 125), ("exit 137", 137), ("kill -9 $$", -9)]
)
def test_a_commands_own_status_is_not_mistaken_for_a_timeout_or_a_signal(script, status):
    result = sh(script, timeout="10m")
    assert (result.returncode, result.timed_out) == (status, False)


def test_the_status_is_right_when_the_caller_ignores_sigchld():
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert sh("exit 3").returncode == 3
    finally:
        signal.signal(signal.SIGCHLD, previous)


def test_output_is_capped():
    result = boundary.run(["seq", "100000"], max_output=16, text=True)
    assert result.truncated and result.report.stdout_bytes == 588895
    assert result.stdout.startswith("1\n2\n") and result.stdout.endswith("100000\n") and len(result.stdout) < 100


def test_an_exceeded_memory_limit_is_the_reports_cause():
    result = boundary.run([sys.executable, "-c", "import time; x = b'x' * (200 << 20); time.sleep(600)"], memory="64M")
    assert (result.returncode, result.report.cause, result.timed_out) == (137, "memory_limit", False)


def test_env_is_the_whole_environment_and_cwd_is_entered(tmp_path):
    assert boundary.run(["/usr/bin/env"], env={"A": "b=c"}).stdout == b"A=b=c\n"
    assert boundary.run(["pwd"], cwd=tmp_path, text=True).stdout == f"{tmp_path}\n"


def test_check_raises_with_the_result():
    with pytest.raises(subprocess.CalledProcessError, match="exit status 3") as raised:
        sh("echo out; exit 3", check=True)
    assert raised.value.stdout == b"out\n"
    with pytest.raises(boundary.CommandError, match="timeout") as raised:
        sh("sleep 600", timeout=0.05, check=True)
    assert raised.value.result.timed_out


def test_a_missing_program_gives_a_result_and_no_exception():
    result = boundary.run(["/no/such/program"])
    assert (result.returncode, result.report.cause) == (127, "start_failed")
    assert b"no such file" in result.stderr


@pytest.mark.parametrize(
    ("argv", "options", "error", "message"),
    [
        ("echo hi", {}, TypeError, "list of arguments"),
        ([], {}, ValueError, "empty"),
        (["a\0"], {}, ValueError, "null byte"),
        (["true"], {"timout": 1}, TypeError, "timout"),
        (["true"], {"timeout": True}, TypeError, "timeout takes"),
        (["true"], {"input": 3}, TypeError, "bytes-like"),
        (["true"], {"timeout": 0}, boundary.BoundaryError, "more than zero"),
        (["true"], {"timeout": float("nan")}, boundary.BoundaryError, "not a duration"),
        (["true"], {"grace": -1}, boundary.BoundaryError, "not a duration"),
        (["true"], {"cwd": "/no/such/folder"}, boundary.BoundaryError, "/no/such/folder"),
        (["true"], {"sandbox": "lax"}, boundary.BoundaryError, "lax"),
        (["true"], {"sandbox": True, "env": {"A=B": ""}}, ValueError, "name of a variable"),
    ],
)
def test_bad_input_raises_an_error_that_names_it(argv, options, error, message):
    with pytest.raises(error, match=message):
        boundary.run(argv, **options)


def test_a_pipe_that_was_passed_out_of_the_tree_does_not_block_the_call(tmp_path):
    # The server never reads the message, so the command's stdout stays open in its queue.
    script = """
import socket
client = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
client.connect("server")
socket.send_fds(client, [b"x"], [1])
print(1)
"""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(str(tmp_path / "server"))
        assert boundary.run([sys.executable, "-c", script], cwd=tmp_path, check=True).stdout == b"1\n"


@pytest.mark.usefixtures("requires_sandbox")
def test_a_sandbox_confines_and_its_gaps_are_warnings(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "s")
    for name in ("work", "shown"):
        (tmp_path / name).mkdir()
    script = 'echo "$SECRET$A"; touch made; ls -d ../shown; touch ../shown/made 2>/dev/null'
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = sh(
            script, cwd=tmp_path / "work", env={"A": "a"}, sandbox=boundary.Sandbox(read=str(tmp_path / "shown"))
        )
    assert (result.returncode, result.stdout, result.stderr) == (1, b"a\n../shown\n", b"")
    assert list(tmp_path.rglob("made")) == [tmp_path / "work/made"]
    messages = [str(warning.message) for warning in caught]
    gaps = [gap for gap in result.report.sandbox.missing if gap.layer != "overlay"]
    assert messages == [f"the sandbox lacks {gap.layer}: {gap.reason}" for gap in gaps]
