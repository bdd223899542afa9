"""Reads the program's JSON report into dataclasses.

A newer program may write more than this file lists. Unknown fields are dropped, and an unknown cause, layer or other
name is kept as the string that it is.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

Cause = Literal[
    "exited",
    "signal",
    "stop_file",
    "timeout",
    "idle_timeout",
    "parent_died",
    "launcher_lost",
    "supervisor_lost",
    "memory_limit",
    "cpu_limit",
    "start_failed",
]
SandboxMode = Literal["default", "strict", "best-effort"]


@dataclass(frozen=True)
class Leftover:
    """A process, other than the main one, that had to be signalled."""

    name: str
    ended_by: str


@dataclass(frozen=True)
class Survivor:
    """A process that KILL did not end in time."""

    name: str
    pid: int
    state: str


@dataclass(frozen=True)
class Gap:
    """A layer of the sandbox that could not be enforced."""

    layer: str
    reason: str


@dataclass(frozen=True)
class SandboxReport:
    """The layers of the sandbox that were enforced, and those that were not."""

    mode: SandboxMode
    layers: list[str]
    missing: list[Gap]


@dataclass(frozen=True)
class Report:
    """The evidence of one run. It has the fields of the JSON report, which `dataclasses.asdict` gives back."""

    version: int
    cause: Cause
    exit_code: int | None
    signal: str | None
    exit_status: int
    escalated: bool
    containment: Literal["init", "namespace", "subreaper"] | None
    containment_reason: str
    leftovers: list[Leftover]
    leftover_count: int
    survivors: list[Survivor]
    survivor_count: int
    wall_seconds: float
    cpu_seconds: float
    max_rss_bytes: int
    stdout_bytes: int | None
    stderr_bytes: int | None
    truncated: bool
    dropped_bytes: int
    job: int | None
    sandbox: SandboxReport | None
    limits: dict[str, str | None] | None
    error: str | None


def read_report(path: Path) -> Report | None:
    """Returns None if the program wrote no report, which happens when it refuses its command line."""
    try:
        text = path.read_bytes()
    except FileNotFoundError:
        return None
    report = _known_fields(Report, json.loads(text))
    report["leftovers"] = [Leftover(**_known_fields(Leftover, leftover)) for leftover in report["leftovers"]]
    report["survivors"] = [Survivor(**_known_fields(Survivor, survivor)) for survivor in report["survivors"]]
    if report["sandbox"] is not None:
        sandbox = _known_fields(SandboxReport, report["sandbox"])
        sandbox["missing"] = [Gap(**_known_fields(Gap, gap)) for gap in sandbox["missing"]]
        report["sandbox"] = SandboxReport(**sandbox)
    return Report(**report)


def _known_fields(dataclass_type: Any, json_object: dict[str, Any]) -> dict[str, Any]:
    return {field.name: json_object[field.name] for field in fields(dataclass_type)}
