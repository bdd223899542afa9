"""Turns the errors and warnings of the `boundary` program into Python's."""

from __future__ import annotations

import warnings
from typing import Any

from ._report import Report
from ._result import BoundaryError, BoundaryWarning, Result

PROGRAM_FAILED_STATUS = 125


def raise_if_program_failed(report: Report, result: Result[Any] | None) -> None:
    # A command may exit with the same status, but then the report has no error.
    if report.exit_status == PROGRAM_FAILED_STATUS and report.error:
        raise BoundaryError(report.error, result)


def error_from_stderr(stderr: str | bytes, returncode: int) -> BoundaryError:
    """Returns the error for a program that failed without writing a report."""
    if isinstance(stderr, bytes):
        stderr = stderr.decode(errors="replace")
    # Any later paragraphs explain the command line's usage, which is of no help to a Python caller.
    first_paragraph, _, _ = stderr.strip().partition("\n\n")
    message = first_paragraph.removeprefix("boundary: ").removeprefix("error: ")
    return BoundaryError(message or f"boundary ended with status {returncode} and left no report")


def warn_from_stderr(stderr: str) -> None:
    """Issues a warning for each line that the program printed on its way to success."""
    for line in stderr.splitlines():
        _warn(line.removeprefix("boundary: ").removeprefix("warning: "))


def warn_of_missing_layers(report: Report) -> None:
    if report.sandbox is None:
        return
    for gap in report.sandbox.missing:
        # Without its overlay a folder is read-only, which is as safe. Only best-effort mode needs a warning.
        if gap.layer == "overlay" and report.sandbox.mode != "best-effort":
            continue
        _warn(f"the sandbox lacks {gap.layer}: {gap.reason}")


def _warn(message: str) -> None:
    # Every warning comes from this one line, so Python's default filter shows each message only once.
    warnings.warn(message, BoundaryWarning, stacklevel=1)
