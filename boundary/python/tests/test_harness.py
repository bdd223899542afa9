"""Checks named boundaries, the control of jobs, and the limits of one command."""

import json
import signal
import subprocess
import sys

import pytest

import boundary
import boundary.aio
from conftest import LIVENESS_LIMIT


def fill_memory(mebibytes):
    return [sys.executable, "-c", f"import time; data = b'x' * ({mebibytes} << 20); time.sleep(600)"]


@pytest.fixture(autouse=True)
def private_names(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("run")))


def live_names():
    listed = json.loads(subprocess.check_output([boundary.executable(), "list", "--json"]))
    return [entry["name"] for entry in listed if entry["live"]]


def test_a_detached_boundary_outlives_its_client_and_is_attached_to():
    client = "import boundary, os; boundary.Boundary(name='a', detach=True, env={'A': 'b'}).open(); os._exit(0)"
    subprocess.check_call([sys.executable, "-c", client])
    try:
        with boundary.Boundary.attach("a") as box:
            assert box.exec(["sh", "-c", "echo $A"]).stdout == b"b\n"
        assert live_names() == ["a"]
    finally:
        boundary.Boundary.attach("a").close()
    with pytest.raises(boundary.BoundaryError, match="has ended: stop_file"):
        boundary.Boundary.attach("a")


def test_a_taken_name_is_refused_and_its_boundary_is_unharmed():
    with boundary.Boundary(name="a") as box:
        with pytest.raises(boundary.BoundaryError):
            boundary.Boundary(name="a").open()
        box.exec(["true"], check=True)
    assert live_names() == []


@pytest.mark.anyio
async def test_an_attached_client_finds_the_workspace(tmp_path, requires_sandbox):
    (tmp_path / "project").mkdir()
    async with boundary.aio.Boundary(name="a", workspace=tmp_path / "kept", cwd=tmp_path / "project"):
        box = await boundary.aio.Boundary.attach("a")
        assert box.workspace.name == str(tmp_path / "kept")


def test_a_job_has_an_id_and_takes_signals_and_sizes():
    script = "trap 'echo usr1' USR1; trap 'stty size' WINCH; echo ready; while :; do sleep 600 & wait; done"
    with boundary.Boundary() as box, box.spawn(["sh", "-c", script], tty=True, text=True) as job:
        assert job.stdout.readline(LIVENESS_LIMIT) == "ready\r\n"
        job.signal(signal.SIGUSR1)
        assert job.stdout.readline(LIVENESS_LIMIT) == "usr1\r\n"
        job.resize(50, 132)
        assert job.stdout.readline(LIVENESS_LIMIT) == "50 132\r\n"
        job.signal("KILL")
        result = job.wait()
        assert (result.returncode, result.report.cause, result.report.command_id) == (-9, "exited", job.id)
        with pytest.raises(boundary.BoundaryError, match="not running"):
            job.signal("INT")


def test_stderr_joins_stdout_in_order():
    result = boundary.run(["sh", "-c", "echo 1; echo 2 >&2; echo 3"], stderr=boundary.STDOUT)
    assert (result.stdout, result.stderr) == (b"1\n2\n3\n", b"")
    with pytest.raises(boundary.BoundaryError, match="not a duration"):
        boundary.run(["true"], stderr=boundary.STDOUT, timeout="soon")


def test_a_limit_of_one_command_spares_the_boundary():
    with boundary.Boundary() as box, box.spawn(["cat"]) as other:
        assert box.exec(fill_memory(200), memory="50M").report.cause == "memory_limit"
        assert box.exec(["sh", "-c", "while :; do :; done"], cpu_time=0.2).report.cause == "cpu_limit"
        other.stdin.write("alive\n")
        assert other.stdout.readline(LIVENESS_LIMIT) == b"alive\n"


def test_a_call_to_an_ended_boundary_says_why_it_ended():
    with boundary.Boundary(memory="50M") as box:
        box.exec(fill_memory(200))
        subprocess.call([boundary.executable(), "wait", "--state", box.state])
        for call in (lambda: box.exec(["true"]), lambda: box.read_file("/etc/passwd")):
            with pytest.raises(boundary.BoundaryError, match="cause: memory_limit"):
                call()


def test_a_call_to_a_boundary_that_is_still_stopping_says_why_too():
    stubborn = ["sh", "-c", "trap '' TERM; echo ready; read line"]
    with boundary.Boundary(memory="50M", grace=LIVENESS_LIMIT) as box, box.spawn(stubborn) as job:
        job.stdout.readline(LIVENESS_LIMIT)
        # At twice the limit, the watchdog would cut the grace short.
        box.exec(fill_memory(56))
        for call in (lambda: box.exec(["true"]), lambda: box.read_file("/etc/passwd"), lambda: box.shell().run(":")):
            with pytest.raises(boundary.BoundaryError, match=r"stopping \(cause: memory_limit"):
                call()
        job.stdin.close()
        job.wait()


def test_the_handle_of_an_ended_boundary_never_reaches_its_successor():
    with boundary.Boundary(name="a") as first, first.spawn(["cat"]) as job:
        shell = first.shell()
        boundary.Boundary.attach("a").close()
        job.wait()
        with boundary.Boundary(name="a") as second, second.spawn(["cat"]) as other_job:
            for call in (lambda: first.exec(["true"]), lambda: first.read_file("/etc/passwd"), lambda: shell.run(":")):
                with pytest.raises(boundary.BoundaryError, match="taken its name"):
                    call()
            with pytest.raises(boundary.BoundaryError, match="not running"):
                job.signal("KILL")
            first.close()
            other_job.stdin.write("alive\n")
            assert other_job.stdout.readline(LIVENESS_LIMIT) == b"alive\n"
