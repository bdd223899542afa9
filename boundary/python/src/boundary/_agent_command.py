"""Runs one command that a model wrote, for the harnesses that show it a single stream of output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from . import STDOUT, Boundary, BoundaryError, StartError

NOT_RUNNABLE_STATUS = 126
# An image may have no bash, but models write for it, so it is preferred.
BASH_OR_SH = ("sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"')


@dataclass(frozen=True)
class Outcome:
    """`problem` tells the model why the command did not run to its own end, and is empty if it did."""

    output: str
    status: int
    problem: str = ""
    truncated: bool = False


def run_agent_command(
    box: Boundary, argv: Sequence[str], *, timeout: float | None, max_output: int | str, cwd: str | None = None
) -> Outcome:
    """Raises only if the boundary itself is gone. The model can recover from anything else, so it is told."""
    if any("\0" in argument for argument in argv):
        return Outcome("", NOT_RUNNABLE_STATUS, "The command was not run, because it has a NUL character.")
    try:
        result = box.exec(
            argv,
            text=True,
            stderr=STDOUT,
            cwd=cwd,
            timeout=timeout or "none",
            grace=1,
            max_output=max_output,
            # As in a container, a server that one command starts is there for the next.
            leftovers="keep",
        )
    except StartError as error:
        return Outcome("", NOT_RUNNABLE_STATUS, f"The command was not run: {error.strerror}.")
    except BoundaryError as error:
        # A report with a containment shows that the boundary answered, so the error concerns only this command.
        if error.result is None or error.result.report.containment is None:
            raise
        result = error.result
    report = result.report
    problem = report.error or ""
    if not problem and report.cause != "exited":
        problem = f"The command was stopped after {report.wall_seconds:.1f}s: {report.cause}."
        if report.diagnosis:
            problem += f" {report.diagnosis}."
    return Outcome(result.stdout, report.exit_status, problem, result.truncated)
