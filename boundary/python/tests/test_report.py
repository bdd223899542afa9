"""Checks that the client reads the reports of this version of the program, and of newer ones."""

import dataclasses
import json
import subprocess

import pytest

import boundary

# This script stands in for a newer program. It only copies a prepared report to the path in `--report`.
NEWER_PROGRAM = """#!/bin/sh
for argument; do
    case $argument in --report=*) cp "$0.json" "${argument#--report=}" ;; esac
done
"""


@pytest.fixture
def json_report(tmp_path):
    path = tmp_path / "report.json"
    subprocess.run([boundary.executable(), "run", "--report", path, "true"], check=True)
    return json.loads(path.read_text())


@pytest.fixture
def run_with_report(json_report, tmp_path, monkeypatch):
    """Returns a function that calls `boundary.run` on a program whose report has the given fields."""
    program = tmp_path / "newer"
    program.write_text(NEWER_PROGRAM)
    program.chmod(0o755)

    def run(**fields):
        program.with_suffix(".json").write_text(json.dumps(json_report | fields))
        monkeypatch.setenv("BOUNDARY_BIN", str(program))
        return boundary.run(["true"])

    return run


def test_the_dataclass_has_every_field_of_the_json_report(json_report):
    assert dataclasses.asdict(boundary.run(["true"]).report).keys() == json_report.keys()


def test_an_unknown_cause_is_kept(run_with_report):
    result = run_with_report(cause="new_cause", exit_status=124)
    assert (result.report.cause, result.returncode, result.timed_out) == ("new_cause", 124, False)
    with pytest.raises(boundary.CommandError, match="new_cause"):
        result.check_returncode()


def test_an_unknown_layer_is_kept_and_its_absence_is_a_warning(run_with_report):
    sandbox = {"mode": "new-mode", "layers": ["new_layer"], "missing": [{"layer": "other_layer", "reason": "refused"}]}
    with pytest.warns(boundary.BoundaryWarning, match="the sandbox lacks other_layer: refused"):
        report = run_with_report(sandbox=sandbox).report
    assert dataclasses.asdict(report.sandbox) == sandbox


def test_an_unknown_enforcement_limit_or_containment_is_kept(run_with_report):
    limits = {"memory": "new_enforcement", "pids": None, "new_limit": "cgroup"}
    report = run_with_report(limits=limits, containment="new_containment").report
    assert (report.limits, report.containment) == (limits, "new_containment")


def test_an_unknown_field_is_dropped_at_every_level(run_with_report):
    unknown = {"new_field": {"values": [1]}}
    gap = {"layer": "ipc", "reason": "refused", **unknown}
    report = run_with_report(
        leftovers=[{"name": "a", "ended_by": "KILL", **unknown}],
        survivors=[{"name": "b", "pid": 7, "state": "D", **unknown}],
        sandbox={"mode": "default", "layers": [], "missing": [gap], **unknown},
        **unknown,
    ).report
    assert not hasattr(report, "new_field")
    assert report.leftovers == [boundary.Leftover("a", "KILL")]
    assert report.survivors == [boundary.Survivor("b", 7, "D")]
    assert report.sandbox == boundary.SandboxReport("default", [], [boundary.Gap("ipc", "refused")])


def test_a_networks_refusals_are_typed_and_an_unknown_reason_is_kept(run_with_report):
    denied = [
        {"host": "example.org", "port": None, "count": 2, "reason": "not_allowed"},
        {"host": "192.0.2.1", "port": 22, "count": 1, "reason": "new_reason", "new_field": 1},
    ]
    network = {"allowed": [], "unlisted_connections": 0, "denied": denied, "unlisted_denials": 3, "gateway_lost": True}
    assert run_with_report(network=network).report.network == boundary.NetworkReport(
        allowed=[],
        unlisted_connections=0,
        denied=[
            boundary.DeniedTraffic("example.org", None, 2, "not_allowed"),
            boundary.DeniedTraffic("192.0.2.1", 22, 1, "new_reason"),
        ],
        unlisted_denials=3,
        gateway_lost=True,
    )


def test_the_report_of_a_program_that_knows_no_filtered_network_opens(json_report, run_with_report):
    del json_report["network"]
    assert run_with_report().report.network is None
