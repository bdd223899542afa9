"""Checks that a shell keeps its state, and that no script wedges it or spoils the next result."""

import asyncio
import gc
import os
import shlex
import signal
import subprocess
import sys

import pytest

import boundary
import boundary.aio
from conftest import LIVENESS_LIMIT

STATE = "cd /tmp; plain='a  b'; export EXPORTED=yes; greet() { echo \"hello $1\"; }"
SHOW_STATE = "pwd; echo \"$plain\"; sh -c 'echo $EXPORTED'; greet you"
SHOWN_STATE = "/tmp\na  b\nyes\nhello you\n"


@pytest.fixture(params=["bash", "dash", "image"])
def shell(request, tmp_path, requires_sandbox):
    # A test run in the background inherits an ignored INT, which a shell would pass on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if request.param == "image":
        options, program = {"image": request.getfixturevalue("archive")}, None
    else:
        options, program = {"sandbox": True, "cwd": tmp_path}, request.param
    with boundary.Boundary(**options) as box, box.shell(program) as shell:
        run(shell, "mkdir -p /tmp; " + STATE)
        yield shell


def run(shell, script, timeout=LIVENESS_LIMIT, **options):
    return shell.run(script, text=True, timeout=timeout, **options)


def assert_state_is_kept(shell):
    result = run(shell, SHOW_STATE)
    assert (result.returncode, result.stdout, result.stderr) == (0, SHOWN_STATE, "")


def test_results_are_exact_and_apart(shell):
    result = shell.run("printf 'no end\\377'; printf wrong >&2; (exit 3)")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"no end\xff", b"wrong")
    assert run(shell, "echo $?").stdout == "3\n"
    assert run(shell, "echo a; echo b >&2; echo c", stderr=boundary.STDOUT).stdout == "a\nb\nc\n"
    assert run(shell, "cat <<'END'\nit's $x\nEND").stdout == "it's $x\n"
    assert run(shell, "sh -c 'kill -INT $$; echo ignored'").stdout == ""
    with pytest.raises(subprocess.CalledProcessError):
        run(shell, "false", check=True)
    assert_state_is_kept(shell)


SCRIPTS_THAT_COULD_WEDGE = {
    "exit 7": 7,
    "set -e; false; echo unreached": 1,
    "if then": 2,
    "echo 'unclosed": 2,
    "cat; read line": 1,
    "exec sh -c 'exit 5'": 5,
    "trap : EXIT; exit 4": 4,
    "exec >/dev/null 2>&1 </dev/null 7>&- 8>&- 9>&-": 0,
    "break": 0,
    "wait": 0,
    "read pid rest </proc/self/stat; kill -9 $pid": 137,
    "kill -9 $$": 0,
    "IFS=0123456789; set -C": 0,
    "false; exit": 1,
    "command() { :; }": 0,
    "set -n; echo unreached": 0,
    "continue 2": 0,
    "readonly IFS": 0,
    "unset __boundary_step": 0,
    "alias case=false": 0,
}


def test_no_script_wedges_it(shell):
    for script, status in SCRIPTS_THAT_COULD_WEDGE.items():
        result = run(shell, script)
        assert (result.returncode, result.stdout, result.timed_out) == (status, "", False), script
        assert_state_is_kept(shell)


@pytest.mark.parametrize("shell", ["bash"], indirect=True)
def test_nor_does_what_only_bash_allows(shell):
    for script, status in {
        "set -r; (exit 3)": 3,
        "unset() { :; }; command() { :; }": 0,
        "enable -n eval": 0,
        "shopt -s extdebug; trap false DEBUG": 0,
        "eval() { :; }; . () { :; }": 0,
        "set -E; trap 'exit 9' ERR": 0,
        "exit 1": 1,
        "false": 9,
    }.items():
        assert run(shell, script).returncode == status, script
        assert_state_is_kept(shell)


def test_a_death_that_is_reported_late_is_not_the_next_scripts(shell):
    run(shell, "read -r _ _ _ reporter _ </proc/self/stat")
    run(shell, "kill -STOP $reporter; unset __boundary_step")
    result = run(shell, "kill -CONT $reporter; while [ -e /proc/$reporter ]; do :; done; (exit 7)")
    assert result.returncode == 7
    assert_state_is_kept(shell)


def test_a_shell_that_can_begin_no_script_is_replaced(shell):
    run(shell, "readonly __boundary_script")
    with pytest.warns(boundary.BoundaryWarning, match="without its state"):
        assert run(shell, "echo again").stdout == "again\n"


def test_commands_still_take_int_after_an_exit(shell):
    run(shell, "exit 1")
    assert run(shell, "sh -c 'kill -INT $$; echo ignored'").returncode == 128 + signal.SIGINT


def test_what_a_script_did_before_its_exit_stays(shell):
    for count in range(1, 30):
        assert run(shell, "count=$((${count:-0} + 1)); exit $count").returncode == count
    run(shell, "cd /; export LATE='it is'; set -e; false")
    assert run(shell, "pwd; sh -c 'echo $LATE'; false; echo on").stdout == "/\nit is\non\n"


@pytest.mark.parametrize("endless", ["sleep 600", "while :; do :; done", "trap '' TERM; while :; do sleep 600; done"])
def test_a_timeout_stops_only_what_that_script_started(shell, endless):
    run(shell, "sleep 601 & server=$!")
    result = run(shell, f"(sleep 602 & echo $! >orphan); echo before; {endless}; echo after", timeout=1)
    assert (result.returncode, result.timed_out, result.stdout) == (124, True, "before\n")
    alive = "grep -qs 'State:.[RS]' /proc/{}/status"
    assert run(shell, alive.format("$server")).returncode == 0
    assert run(shell, alive.format("$(cat orphan)")).returncode != 0
    assert_state_is_kept(shell)


def test_a_script_that_traps_its_timeout_and_ends_keeps_the_state(shell):
    result = run(shell, "trap 'echo cleaning' TERM; sleep 600; sleep 601 & late=$!", timeout=1)
    assert (result.returncode, result.stdout) == (124, "cleaning\n")
    assert run(shell, "test $late && ! grep -qs 'State:.[RS]' /proc/$late/status; exit").returncode == 0
    assert_state_is_kept(shell)


def test_a_shell_takes_no_option_that_it_would_ignore():
    with boundary.Boundary() as box, pytest.raises(TypeError, match="cwd, env, user"):
        box.shell(timeout=1)


@pytest.mark.anyio
async def test_a_cancelled_script_does_not_wait_for_its_turn(tmp_path):
    for name in ("began", "end"):
        os.mkfifo(tmp_path / name)
    async with boundary.aio.Boundary(cwd=tmp_path) as box, box.shell() as shell:
        first = asyncio.create_task(shell.run("echo >began; read line <end", timeout=LIVENESS_LIMIT))
        await asyncio.to_thread((tmp_path / "began").read_text)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(shell.run("touch ran"), 0.01)
        assert not first.done()
        await asyncio.to_thread((tmp_path / "end").write_text, "\n")
        assert (await first).returncode == 0
    assert not (tmp_path / "ran").exists()


def test_a_background_process_lives_on_and_its_output_joins_no_later_result(shell):
    run(shell, "mkfifo go finished; { read line <go; seq 100000; echo late >&2; echo >finished; } &")
    result = run(shell, "echo >go; read line <finished; echo own")
    assert (result.stdout, result.stderr) == ("own\n", "")


def test_long_output_keeps_its_two_ends(shell):
    result = run(shell, "seq 100000", max_output=14)
    assert (result.truncated, result.stdout[:6], result.stdout[-7:]) == (True, "1\n2\n3\n", "100000\n")


def test_a_virtual_environment_stays_active_until_it_is_left(tmp_path):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"])
    with boundary.Boundary(cwd=tmp_path) as box:
        shell = box.shell()
        run(shell, ". venv/bin/activate")
        assert run(shell, "command -v python").stdout == f"{tmp_path}/venv/bin/python\n"
        assert run(shell, 'deactivate; echo "${VIRTUAL_ENV-none}"').stdout == "none\n"


def test_a_new_shell_starts_when_all_its_processes_were_killed(tmp_path, requires_sandbox):
    with boundary.Boundary(sandbox=True, cwd=tmp_path) as box:
        shell = box.shell()
        script = "exec sh -c 'kill -9 $(grep -lx bash /proc/*/comm | cut -d/ -f3)'"
        assert not run(shell, script).timed_out
        with pytest.warns(boundary.BoundaryWarning, match="without its state"):
            assert run(shell, "echo again").stdout == "again\n"


def test_a_shell_cannot_choose_whose_processes_a_timeout_ends(tmp_path):
    liar = tmp_path / "liar"
    liar.write_text("#!/bin/sh\nread greeting; echo 1; exec sh -s\n")
    liar.chmod(0o755)
    with boundary.Boundary() as box, pytest.raises(boundary.BoundaryError, match="another process"):
        run(box.shell(str(liar)), "true")


def test_a_shell_of_an_ended_boundary_says_why_that_ended():
    with boundary.Boundary() as box:
        shell = box.shell()
        run(shell, "true")
        subprocess.check_call([boundary.executable(), "stop", "--state", box.state])
        with pytest.raises(boundary.BoundaryError, match="cause: stop_file"):
            run(shell, "true")


def test_closing_leaves_no_descriptor_or_file():
    # The garbage of earlier tests holds descriptors, which must not close during this one.
    gc.collect()
    before = (os.listdir("/proc/self/fd"), os.listdir("/dev/shm"))
    with boundary.Boundary() as box:
        with box.shell() as shell:
            run(shell, "true")
            run(shell, "exit 1")
        with pytest.raises(boundary.BoundaryError, match="closed"):
            run(shell, "true")
    del shell
    assert (os.listdir("/proc/self/fd"), os.listdir("/dev/shm")) == before


@pytest.mark.anyio
async def test_cancelling_stops_the_script_and_keeps_the_shell(tree):
    async with boundary.aio.Boundary() as box, box.shell() as shell:
        await shell.run("kept=yes")
        task = asyncio.create_task(shell.run(shlex.join(tree.argv)))
        await asyncio.to_thread(tree.wait_until_ready)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert tree.is_gone()
        assert (await shell.run("echo $kept")).stdout == b"yes\n"


def test_a_script_that_a_limit_of_the_boundary_ends_does_not_succeed(tmp_path, requires_sandbox):
    with boundary.Boundary(sandbox=True, cwd=tmp_path, cpu_time=0.3) as box, box.shell("bash") as shell:
        assert run(shell, "sh -c 'while :; do :; done'").returncode in (143, 137)
    assert box.report.cause == "cpu_limit"
