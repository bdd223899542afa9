"""Runs LangChain's standard sandbox tests on the back end for deepagents.

Seven of them demand the `glob` and `write` that the protocol of deepagents forbids since 0.7. So pytest does not
collect this file by itself, and `check` runs it with the release in `requirements-standard.txt`.
"""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from boundary.deepagents import BoundarySandbox
from test_deepagents import box, send_no_traces  # noqa: F401

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:Class-scoped fixtures defined as instance methods")]


class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, box):  # noqa: F811
        return BoundarySandbox(box)
