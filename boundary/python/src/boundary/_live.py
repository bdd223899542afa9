"""Opens a live boundary with `boundary hold`, and closes it with `boundary stop`."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Mapping
from concurrent import futures
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ._command_line import exec_invocation, hold_invocation
from ._diagnostics import raise_if_program_failed, warn_from_stderr
from ._launcher import Launcher
from ._options import Argv
from ._program import create_temporary_folder, run_program
from ._report import Report, read_report
from ._result import BoundaryError
from ._threads import Owner, run_in_thread, uncancellable_future
from ._workspace_name import workspace_name


class BoundaryBase:
    """The part of `Boundary` that the blocking API and the asyncio API share.

    Opening and closing run on background threads. Each subclass waits for their futures in its own way.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._invocation = hold_invocation(options)
        workspace = options.get("workspace")
        self._workspace_name = None if workspace is None else workspace_name(workspace)
        self._owner = Owner()
        self._state: Path | None = None
        self._report: Report | None = None
        # This set holds the `ended` future of each command that is running.
        self._running_commands: set[Future[Report]] = set()
        # The result of this future is what `boundary hold` wrote to stderr.
        self._opened: Future[str] = uncancellable_future()

        # The lock guards the fields below it, because closing can begin while the boundary is still opening.
        self._lock = threading.Lock()
        self._has_begun_opening = False
        # This is None until closing begins.
        self._closed: Future[None] | None = None

    @property
    def state(self) -> Path:
        """The state folder, for commands such as `boundary status --state`. Closing the boundary removes it."""
        if self._state is None or self._closed is not None:
            raise BoundaryError("this boundary is not open; use it inside its `with` block")
        return self._state

    @property
    def report(self) -> Report | None:
        """The report of the boundary as a whole. It is None until the boundary has closed."""
        return self._report

    def _require_workspace_name(self) -> str:
        if self._workspace_name is None:
            raise BoundaryError("this Boundary was made without `workspace=`; pass it, or use `Workspace(name)`")
        return self._workspace_name

    def _refuse_reuse(self) -> None:
        if self._has_begun_opening or self._closed is not None:
            raise BoundaryError("a Boundary opens only once; make a new one")

    def _begin_opening(self) -> Future[str]:
        self._owner = Owner()
        run_in_thread(self._run_hold, self._opened)
        return self._opened

    def _finish_opening(self) -> None:
        """Raises the error or issues the warnings of `boundary hold`, in the caller's thread."""
        warn_from_stderr(self._opened.result())

    def _begin_closing(self) -> Future[None]:
        # A forked child leaves the same `with` blocks and runs the same exit handlers as its parent.
        if not self._owner.is_this_process():
            nothing_to_do = uncancellable_future()
            nothing_to_do.set_result(None)
            return nothing_to_do
        with self._lock:
            if self._closed is None:
                self._closed = uncancellable_future()
                run_in_thread(self._run_stop, self._closed)
            return self._closed

    def _new_launcher(self, argv: Argv, text: bool, options: Mapping[str, Any]) -> Launcher:
        """Prepares a command for this boundary. Once the command has started, closing waits for its end."""
        launcher = Launcher(exec_invocation(options, self.state), argv, text)

        def track_until_ended(_: object) -> None:
            self._running_commands.add(launcher.ended)
            launcher.ended.add_done_callback(self._running_commands.discard)

        launcher.started.add_done_callback(track_until_ended)
        return launcher

    def _run_hold(self) -> str:
        with self._lock:
            if self._closed is not None:
                raise BoundaryError("the boundary was closed before it opened")
            self._has_begun_opening = True
        self._state = create_temporary_folder()
        flags = [*self._invocation.flags, f"--state={self._state}", f"--stop-with-parent={os.getpid()}"]
        _, stderr = run_program([self._invocation.subcommand, *flags], self._invocation.env)
        return stderr

    def _run_stop(self) -> None:
        if self._has_begun_opening:
            futures.wait([self._opened])
        if self._state is None:
            return
        try:
            # A boundary that failed to open has left only its folder.
            if self._opened.exception() is not None:
                return
            run_program(["stop", f"--state={self._state}"], env=None)
            futures.wait(self._running_commands.copy())
            self._report = read_report(self._state / "report.json")
        finally:
            shutil.rmtree(self._state, ignore_errors=True)
        if self._report is not None:
            raise_if_program_failed(self._report, result=None)
