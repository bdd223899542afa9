"""Opens a live boundary with `boundary hold`, and closes it with `boundary stop`."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ._command_line import exec_invocation, flag_with_value, hold_invocation
from ._diagnostics import error_from_stderr, raise_if_program_failed, warn_from_stderr
from ._launcher import Launcher
from ._options import Argv
from ._program import create_temporary_folder, run_program, start_program
from ._report import Report, read_report
from ._result import BoundaryError
from ._threads import Owner, run_in_thread, uncancellable_future
from ._workspace_name import workspace_name


class BoundaryBase:
    """The part of `Boundary` that the blocking API and the asyncio API share.

    Opening and closing run on background threads. Each subclass waits for their futures in its own way.
    """

    def __init__(self, options: Mapping[str, Any], name: str | None, detach: bool) -> None:
        if detach and name is None:
            raise ValueError("nothing could reach a detached boundary without a name; pass `name=` too")
        self._name = name
        self._is_detached = detach
        # This is true if the boundary was started elsewhere, and opening only finds it.
        self._is_attached = False
        self._invocation = hold_invocation(options)
        workspace = options.get("workspace")
        self._workspace_name = None if workspace is None else workspace_name(workspace)
        self._owner = Owner()
        self._state: Path | None = None
        # This tells our boundary from a later one that has the same name, and so the same folder.
        self._lock_identity: tuple[int, int] | None = None
        self._report: Report | None = None
        # This set holds the `ended` future of each command that is running.
        self._running_commands: set[Future[Report]] = set()
        self._clean_ups: list[Callable[[], None]] = []
        # The result of this future is what `boundary hold` wrote to stderr.
        self._opened: Future[str] = uncancellable_future()

        # The lock guards the fields below it, because closing can begin while the boundary is still opening.
        self._lock = threading.Lock()
        self._has_begun_opening = False
        # This is None until closing begins.
        self._closed: Future[None] | None = None

    @property
    def state(self) -> Path:
        """The state folder, for commands such as `boundary status --state`. Closing removes it, unless it is named."""
        return self._require_open()

    @property
    def name(self) -> str | None:
        """The name under which `boundary list` shows it, and `attach` finds it."""
        return self._name

    @property
    def report(self) -> Report | None:
        """The report of the boundary as a whole. It is None until the boundary has closed."""
        return self._report

    def _require_open(self) -> Path:
        if self._state is None or self._closed is not None:
            raise BoundaryError("this boundary is not open; use it inside its `with` block")
        if self._has_successor(self._state):
            raise BoundaryError(f"the boundary {self._name!r} has ended, and another has taken its name")
        return self._state

    def _require_workspace_name(self) -> str:
        if self._workspace_name is None:
            raise BoundaryError("this Boundary was made without `workspace=`; pass it, or use `Workspace(name)`")
        return self._workspace_name

    def _note_opened(self, state: Path) -> None:
        self._lock_identity = _identify_lock(state)
        # A policy file or another client may have named the workspace.
        link = state / "workspace.link"
        if self._workspace_name is None and link.is_symlink():
            self._workspace_name = os.readlink(link)

    def _has_successor(self, state: Path) -> bool:
        if self._name is None or self._lock_identity is None:
            return False
        return _identify_lock(state) not in (None, self._lock_identity)

    def _when_closed(self, clean_up: Callable[[], None]) -> None:
        """Has something of this process's that belongs to the boundary released, once that is gone."""
        self._clean_ups.append(clean_up)

    def _mark_as_attached(self) -> None:
        """Makes opening find a live boundary in place of starting one. Leaving `with` then lets that run on."""
        self._is_attached = self._is_detached = True

    def _is_open_by_attaching(self) -> bool:
        """`attach` returns a boundary that is open already, and a `with` around it has nothing left to do."""
        return self._is_attached and self._has_begun_opening and self._closed is None

    def _refuse_reuse(self) -> None:
        if self._has_begun_opening or self._closed is not None:
            raise BoundaryError("a Boundary opens only once; make a new one")

    def _begin_opening(self) -> Future[str]:
        self._owner = Owner()
        run_in_thread(self._run_opening, self._opened)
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

    def _run_opening(self) -> str:
        with self._lock:
            if self._closed is not None:
                raise BoundaryError("the boundary was closed before it opened")
            self._has_begun_opening = True
        if self._name is not None and self._is_attached:
            self._state = _find_live_state(self._name)
            self._note_opened(self._state)
            return ""
        return self._run_hold()

    def _run_hold(self) -> str:
        flags = [*self._invocation.flags]
        if not self._is_detached:
            flags.append(f"--stop-with-parent={os.getpid()}")
        if self._name is None:
            self._state = Path(create_temporary_folder())
            flags.append(f"--state={self._state}")
        else:
            self._state = Path(_read_status(self._name)["state"])
            flags.append(flag_with_value("name", self._name))
        _, stderr = run_program([self._invocation.subcommand, *flags], self._invocation.env)
        self._note_opened(self._state)
        return stderr

    def _run_stop(self) -> None:
        if self._has_begun_opening:
            futures.wait([self._opened])
        if self._state is None:
            return
        try:
            # A boundary that failed to open has left only its folder. One of that name may be another's.
            if self._opened.exception() is not None:
                return
            is_ours = not self._has_successor(self._state)
            if is_ours:
                run_program(["stop", f"--state={self._state}"], env=None)
            futures.wait(self._running_commands.copy())
            while self._clean_ups:
                self._clean_ups.pop()()
            if is_ours:
                self._report = read_report(self._state / "report.json")
        finally:
            if self._name is None:
                shutil.rmtree(self._state, ignore_errors=True)
        if self._report is not None:
            raise_if_program_failed(self._report, result=None)


def _identify_lock(state: Path) -> tuple[int, int] | None:
    """Each boundary makes the lock file anew, and the inode's number alone may be used again."""
    try:
        status = (state / "lock").lstat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _read_status(name: str) -> Any:
    """The status is printed whether or not the boundary is live."""
    arguments = ["status", "--json", flag_with_value("name", name)]
    with start_program(arguments, env=None, has_input=False, has_own_session=True) as process:
        stdout, stderr = process.communicate()
    if not stdout:
        raise error_from_stderr(stderr, process.returncode)
    return json.loads(stdout)


def _find_live_state(name: str) -> Path:
    status = _read_status(name)
    if status["live"]:
        return Path(status["state"])
    report = status["report"]
    if report is None:
        raise BoundaryError(f"no boundary called {name!r} is live; `boundary list` shows those that are")
    reasons = [report["cause"], report.get("diagnosis"), report["error"]]
    raise BoundaryError(f"the boundary {name!r} has ended: {'; '.join(filter(None, reasons))}")
