"""Defines the result of a command, and the package's exceptions and warning."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass, field
from typing import Any, AnyStr, Generic

from ._report import Report

# By the shell's convention, an exit status of 128 + N stands for death by signal N.
SIGNAL_STATUS_BASE = 128


@dataclass(frozen=True)
class Result(Generic[AnyStr]):
    """The outcome of a command whose whole process tree is gone."""

    args: list[str]
    returncode: int
    """This is the command's exit status, or -N if signal N ended it.

    It is 124 after a deadline, and 126 or 127 if the command could not be run.
    """
    stdout: AnyStr
    stderr: AnyStr
    report: Report = field(repr=False)

    @property
    def timed_out(self) -> bool:
        """Tells whether one of the timeouts or `cpu_time` ended the command. `exit 124` is no timeout."""
        return self.report.cause in ("timeout", "idle_timeout", "input_timeout", "cpu_limit")

    @property
    def truncated(self) -> bool:
        """Tells whether any output was cut by `max_output`, or dropped."""
        return self.report.truncated

    def check_returncode(self) -> None:
        """Raises `CommandError` unless `returncode` is 0."""
        if self.returncode != 0:
            raise CommandError(self)


class BoundaryError(subprocess.SubprocessError):
    """The `boundary` program refused the call or failed. `result` is None unless the command has a report."""

    def __init__(self, message: str, result: Result[Any] | None = None) -> None:
        super().__init__(message)
        self.result = result


class CommandError(subprocess.CalledProcessError):
    """The command failed or timed out, and the caller passed `check=True`."""

    def __init__(self, result: Result[Any]) -> None:
        super().__init__(result.returncode, result.args, result.stdout, result.stderr)
        self.result = result

    def __str__(self) -> str:
        report = self.result.report
        if report.cause == "exited":
            return super().__str__()
        message = f"Command '{self.cmd}' was stopped after {report.wall_seconds:.1f}s: {report.cause}."
        if report.diagnosis:
            message += f" {report.diagnosis}."
        return report.error or message


class BoundaryWarning(RuntimeWarning):
    """The command runs with less protection than was asked for, for example in a sandbox that lacks a layer."""


def returncode_of(report: Report) -> int:
    """Returns the report's exit status in the form that `subprocess` uses, where -N means death by signal N."""
    # The status after a memory limit is always 137, whichever signal ended the command.
    if report.cause == "memory_limit":
        return report.exit_status
    if report.signal is not None and report.exit_status > SIGNAL_STATUS_BASE:
        return -(report.exit_status - SIGNAL_STATUS_BASE)
    return report.exit_status
