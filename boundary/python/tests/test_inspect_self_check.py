"""Runs Inspect's own checks of a sandbox provider. The star import makes pytest collect them from this file."""

import os

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from boundary.inspect_ai import BoundarySandboxEnvironment

pytestmark = pytest.mark.anyio

CHECKS_THAT_ADD_A_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture
async def sandbox_env(request, requires_sandbox):
    if request.node.originalname in CHECKS_THAT_ADD_A_USER:
        refusal = AssertionError if os.geteuid() == 0 else SandboxUserUnsupportedError
        request.applymarker(pytest.mark.xfail(reason="the sandbox has no privilege to add a user", raises=refusal))
    environments = await BoundarySandboxEnvironment.sample_init("self-check", None, {})
    yield environments["default"]
    await BoundarySandboxEnvironment.sample_cleanup("self-check", None, environments, False)
