"""Checks that a report says why a command hung, and what it was denied."""

import tempfile

import boundary
from conftest import LIVENESS_LIMIT


def test_a_command_that_waits_for_input_is_stopped_and_diagnosed():
    with boundary.Boundary() as box:
        result = box.spawn(["cat"], input_timeout=0.1, diagnosis_time=1).wait(LIVENESS_LIMIT)
    assert (result.report.cause, result.timed_out) == ("input_timeout", True)
    assert [(process.name, process.waits_for) for process in result.report.processes] == [("cat", "input")]
    assert result.report.diagnosis.startswith("cat ")


def test_a_hidden_file_is_listed_with_its_flag(requires_sandbox, tmp_path):
    with tempfile.NamedTemporaryFile(dir="/tmp") as hidden:
        result = boundary.run(["cat", hidden.name], sandbox=True, explain=True, cwd=tmp_path)
    assert result.report.denied == [boundary.Denial("read", hidden.name, 1, f"--read {hidden.name}", False)]
