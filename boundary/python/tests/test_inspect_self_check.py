"""Runs Inspect's own checks of a sandbox provider. The star import makes pytest collect them from this file."""

import os

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from boundary.inspect_ai import BoundaryConfig, BoundarySandboxEnvironment

pytestmark = pytest.mark.anyio

CHECKS_THAT_ADD_A_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}
# Each of these sleeps for seconds, and a timeout works alike with and without an image, so they run only once.
SLOW_CHECKS = {"test_exec_timeout", "test_exec_timeout_kills_process", "test_exec_timeout_kills_child_processes"}


def pytest_generate_tests(metafunc):
    roots = ["image"] if metafunc.function.__name__ in SLOW_CHECKS else ["host", "image"]
    metafunc.parametrize("sandbox_env", roots, indirect=True)


@pytest.fixture
async def sandbox_env(request, requires_sandbox):
    config = None
    if request.param == "image":
        # Some checks expect a file's mode to refuse the default user, and no mode refuses root.
        config = BoundaryConfig(image=request.getfixturevalue("image_with_users"), user="worker", cwd="/home/worker")
    elif request.node.originalname in CHECKS_THAT_ADD_A_USER:
        refusal = AssertionError if os.geteuid() == 0 else SandboxUserUnsupportedError
        request.applymarker(pytest.mark.xfail(reason="the sandbox has no privilege to add a user", raises=refusal))
    environments = await BoundarySandboxEnvironment.sample_init("self-check", config, {})
    yield environments["default"]
    await BoundarySandboxEnvironment.sample_cleanup("self-check", config, environments, False)
