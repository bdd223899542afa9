"""Checks that `env` reaches the command, and nothing else."""

import asyncio
import os
import uuid

import pytest

import boundary
from boundary import aio

# The program would refuse this value, if it took it for its own.
VARIABLES = {"BOUNDARY_GRACE": "no duration", "EMPTY": "", "TEXT": "a=b\nc"}
EXPECTED = {f"{name}={value}" for name, value in VARIABLES.items()}
PRINT_VARIABLES = ["/usr/bin/env", "-0"]


def variables_in(result):
    return set(result.stdout.decode().split("\0")[:-1])


def test_env_replaces_the_environment_and_does_not_configure_the_program(monkeypatch):
    monkeypatch.setenv("BOUNDARY_COMMAND_ENV_STRAY", "1")
    assert variables_in(boundary.run(PRINT_VARIABLES, env=VARIABLES)) == EXPECTED
    assert variables_in(asyncio.run(aio.run(PRINT_VARIABLES, env=VARIABLES))) == EXPECTED
    assert variables_in(boundary.run(PRINT_VARIABLES, env={})) == set()
    with boundary.Boundary(env=VARIABLES) as box:
        assert variables_in(box.exec(PRINT_VARIABLES)) == EXPECTED


def test_the_env_of_exec_adds_only_its_own_names():
    with boundary.Boundary() as box:
        inherited = {f"{name}={value}" for name, value in os.environ.items() if name not in VARIABLES}
        assert variables_in(box.exec(PRINT_VARIABLES, env=VARIABLES)) == inherited | EXPECTED


def test_the_command_is_looked_for_on_the_path_of_env(tmp_path):
    (tmp_path / "only-here").symlink_to("/usr/bin/env")
    assert boundary.run(["only-here"], env={"PATH": str(tmp_path)}).returncode == 0


def test_a_user_keeps_its_own_home_in_a_replaced_environment():
    result = boundary.run(["/usr/bin/env", "-0"], env={"HOME": "/the/callers"}, user=os.getuid())
    [home] = variables_in(result)
    assert home.startswith("HOME=") and home != "HOME=/the/callers"


@pytest.mark.parametrize("sandbox", [False, True])
def test_no_value_is_ever_on_a_command_line(sandbox, tmp_path, monkeypatch, request):
    if sandbox:
        request.getfixturevalue("requires_sandbox")
    # The program masks the values of `--env` once it runs, so this wrapper records the arguments before that.
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> "$0.log"\nexec "{boundary.executable()}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("BOUNDARY_BIN", str(wrapper))
    secret = uuid.uuid4().hex
    options = {"sandbox": sandbox, "cwd": tmp_path, "env": {"A": secret}}

    assert f"A={secret}" in variables_in(boundary.run(PRINT_VARIABLES, **options))
    with boundary.Boundary(**options) as box:
        assert {f"A={secret}", f"B={secret}"} <= variables_in(box.exec(PRINT_VARIABLES, env={"B": secret}))
    arguments = (tmp_path / "wrapper.log").read_text()
    assert [line.split()[0] for line in arguments.splitlines()] == ["run", "hold", "exec", "stop"]
    assert secret not in arguments
