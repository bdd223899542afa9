"""Checks the blocking `Boundary` and its jobs."""

import os
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import boundary
from conftest import LIVENESS_LIMIT


@pytest.fixture
def box():
    with boundary.Boundary(grace=0.1) as box:
        yield box


def test_commands_inherit_the_boundarys_environment_and_directory(tmp_path):
    (tmp_path / "below").mkdir()
    with boundary.Boundary(cwd=tmp_path, env={"A": "a", "B": "b"}) as box:
        assert sorted(box.exec(["/usr/bin/env"], env={"B": "c"}, text=True).stdout.split()) == ["A=a", "B=c"]
        assert box.exec(["pwd"], cwd="below", text=True).stdout == f"{tmp_path}/below\n"


def test_a_timeout_ends_only_its_own_command(tree):
    with boundary.Boundary(exec_timeout=0.05) as box, box.spawn(tree.argv, timeout="none", grace=0) as job:
        tree.wait_until_ready()
        assert box.exec(["sleep", "600"]).timed_out
        assert job.running and not tree.is_gone()
    assert tree.is_gone()


def test_a_job_can_be_written_to_and_read_while_it_runs(box):
    job = box.spawn(["sh", "-c", "cat; echo bye >&2; exit 4"], text=True)
    job.stdin.write("one\ntw")
    assert job.stdout.readline(LIVENESS_LIMIT) == "one\n"
    with pytest.raises(TimeoutError):
        job.stdout.readline(0.01)
    # The two bytes of "é" arrive separately, and the first must be held back until the second is there.
    job.stdin.write(b"o\xc3")
    text = ""
    while text != "two":
        text += job.stdout.receive(LIVENESS_LIMIT)
    with pytest.raises(TimeoutError):
        job.wait(0.01)
    job.stdin.write(b"\xa9\nlast")
    job.stdin.close()
    assert list(job.stdout) == ["é\n", "last"]
    result = job.wait(LIVENESS_LIMIT)
    assert (result.returncode, result.stdout, result.stderr, job.running) == (4, "", "bye\n", False)
    with pytest.raises(BrokenPipeError):
        job.stdin.write("more")


def test_a_job_is_not_blocked_by_unread_output(box):
    job = box.spawn(["sh", "-c", "head -c 1000000 /dev/zero >&2; echo done"])
    assert job.stdout.readline(LIVENESS_LIMIT) == b"done\n"
    assert len(job.wait().stderr) == 1000000


def test_stop_ends_a_jobs_tree_and_may_be_repeated(box, tree):
    job = box.spawn(tree.argv, grace=0.1)
    tree.wait_until_ready()
    result = job.stop()
    assert tree.is_gone()
    assert (result.report.cause, result.report.escalated, result.stdout) == ("stop_file", True, b"partial\n")
    assert job.stop() == result


def test_a_stop_right_after_the_start_is_not_lost(box):
    for _ in range(30):
        job = box.spawn(["sleep", "600"])
        assert job.stop().report.cause == "stop_file"


def test_closing_ends_jobs_and_kept_leftovers(tree):
    with boundary.Boundary(grace=0.1) as box:
        job = box.spawn(["sh", "-c", "echo; sleep 600"])
        job.stdout.readline(LIVENESS_LIMIT)
        assert box.exec(["sh", "-c", '"$@" &', "sh", *tree.argv], leftovers="keep").report.job is not None
        tree.wait_until_ready()
        assert not tree.is_gone()
    assert tree.is_gone() and not job.running
    assert job.wait().report.cause == box.report.cause == "stop_file"


def test_use_outside_the_block_is_refused():
    box = boundary.Boundary()
    with pytest.raises(boundary.BoundaryError, match="not open"):
        box.exec(["true"])
    with box, pytest.raises(boundary.BoundaryError, match="only once"):
        box.open()
    with pytest.raises(boundary.BoundaryError, match="not open"):
        box.spawn(["true"])
    box.close()


def test_a_failure_to_open_spawn_or_exec_is_raised(box):
    with pytest.raises(boundary.BoundaryError, match="/no/such/folder"):
        boundary.Boundary(cwd="/no/such/folder").open()
    with pytest.raises(ValueError, match="null byte"):
        box.spawn(["\0"])
    subprocess.run([boundary.executable(), "stop", "--state", box.state], check=True)
    with pytest.raises(boundary.BoundaryError, match="no boundary is live"):
        box.exec(["true"])


def test_threads_share_a_boundary_and_leak_no_descriptor(box):
    before = len(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda n: box.exec(["echo", str(n)]).stdout, range(64)))
    assert outputs == [b"%d\n" % n for n in range(64)]
    assert len(os.listdir("/proc/self/fd")) <= before


def test_what_a_pool_thread_started_outlives_the_thread():
    with ThreadPoolExecutor(1) as pool:
        box = pool.submit(boundary.Boundary().open).result()
        job = pool.submit(box.spawn, ["cat"]).result()
    job.stdin.write("alive\n")
    job.stdin.close()
    result = job.wait(LIVENESS_LIMIT)
    box.close()
    assert (result.stdout, result.report.cause, box.report.cause) == (b"alive\n", "exited", "stop_file")


@pytest.mark.usefixtures("requires_sandbox")
def test_commands_share_one_sandbox(tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with boundary.Boundary(sandbox=True, cwd=tmp_path, env={"A": "a"}) as box:
            box.exec(["sh", "-c", f"echo $A > /tmp/{tmp_path.name}"], check=True)
            result = box.exec(["cat", f"/tmp/{tmp_path.name}"])
    assert (result.stdout, result.stderr) == (b"a\n", b"")
    assert not os.path.exists(f"/tmp/{tmp_path.name}")
    assert len(caught) == sum(gap.layer != "overlay" for gap in box.report.sandbox.missing)
