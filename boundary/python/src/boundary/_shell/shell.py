"""Holds what a shell has in both the blocking API and the asyncio API."""

from __future__ import annotations

import contextlib
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Generic, Literal, TypeVar, cast, overload

from .._command_line import exec_invocation, is_stderr_joined
from .._live import BoundaryBase
from .._options import ShellOptions
from .._result import BoundaryError, BoundaryWarning
from .._threads import Owner
from .result import CappedOutput, ShellResult
from .session import CHECK_INTERVAL, Session, ShellLost

TIMED_OUT_STATUS = 124
DEFAULT_MAX_OUTPUT = 64 << 20

# Each stands for a result in the blocking API, and for a coroutine that gives that result in the asyncio API.
BytesResult = TypeVar("BytesResult")
TextResult = TypeVar("TextResult")
Nothing = TypeVar("Nothing")

Timeout = float | timedelta | None


class ShellBase(ABC, Generic[BytesResult, TextResult, Nothing]):
    """Defines each call of `Shell` once. The shell starts with its first script, and runs one at a time."""

    def __init__(self, boundary: BoundaryBase, program: str | None, options: Mapping[str, Any]) -> None:
        self._invocation = exec_invocation(options, boundary.state, ShellOptions)
        self._boundary = boundary
        self._program = program
        self._owner = Owner()
        self._is_closing = False
        self._lock = threading.Lock()
        # The last session takes the scripts. An earlier one has lost its shells, but may have servers running.
        self._sessions: list[Session] = []
        boundary._when_closed(self._close)

    @staticmethod
    @abstractmethod
    def _perform(work: Callable[[], object], cancel: Callable[[], None]) -> Any:
        """Returns the result of `work`, or a coroutine that gives it. An interrupted wait calls `cancel`."""

    @overload
    def run(
        self,
        script: str,
        *,
        text: Literal[False] = False,
        timeout: Timeout = None,
        check: bool = False,
        stderr: int | None = None,
        max_output: int = DEFAULT_MAX_OUTPUT,
    ) -> BytesResult: ...
    @overload
    def run(
        self,
        script: str,
        *,
        text: Literal[True],
        timeout: Timeout = None,
        check: bool = False,
        stderr: int | None = None,
        max_output: int = DEFAULT_MAX_OUTPUT,
    ) -> TextResult: ...
    def run(
        self,
        script: str,
        *,
        text: bool = False,
        timeout: Timeout = None,
        check: bool = False,
        stderr: int | None = None,
        max_output: int = DEFAULT_MAX_OUTPUT,
    ) -> Any:
        """Runs a script with an empty stdin. Its directory, variables and functions stay for the next.

        A timeout or a cancellation stops what this script has started, and spares what earlier ones left running.
        """
        self._owner.refuse_forked_child()
        if not isinstance(script, str) or "\0" in script:
            raise ValueError("a script is a string with no NUL; `exec` takes a list of arguments")
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise ValueError(f"the timeout is a number of seconds above zero, or None, and not {timeout!r}")
        if not isinstance(max_output, int):
            raise TypeError(f"a shell's max_output is a number of bytes, such as 10_000, and not {max_output!r}")
        out, err = CappedOutput(max_output), CappedOutput(max_output)
        own_stderr = None if is_stderr_joined(stderr) else err
        cancelled = threading.Event()

        def run_script() -> ShellResult[Any]:
            status = self._run(script, out, own_stderr, seconds, cancelled)
            streams: list[Any] = [it.value().decode(errors="replace") if text else it.value() for it in (out, err)]
            returncode = TIMED_OUT_STATUS if status is None else status
            truncated = out.omitted + err.omitted > 0
            result = ShellResult(script, returncode, streams[0], streams[1], status is None, truncated)
            if check:
                result.check_returncode()
            return result

        return self._perform(run_script, cancelled.set)

    def close(self) -> Nothing:
        """Stops the shell and all that it has left running. Closing the boundary does so too."""
        return cast(Nothing, self._perform(self._close, lambda: None))

    def _run(
        self,
        script: str,
        stdout: CappedOutput,
        stderr: CappedOutput | None,
        timeout: float | None,
        cancelled: threading.Event,
    ) -> int | None:
        # Another script may be running, and a cancellation must not wait for that.
        while not self._lock.acquire(timeout=CHECK_INTERVAL):
            if cancelled.is_set():
                return None

        def run_in(session: Session) -> int | None:
            session.prepare()
            deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

            def must_stop() -> bool:
                return time.monotonic() >= deadline or cancelled.is_set() or self._is_closing

            return session.run(script, stdout, stderr, must_stop)

        try:
            if self._is_closing:
                raise BoundaryError("this shell is closed; get a new one from `shell()`")
            if cancelled.is_set():
                return None
            # Neither error comes once the script has begun, so it never runs twice.
            if self._sessions:
                with contextlib.suppress(ShellLost, FileNotFoundError):
                    return run_in(self._sessions[-1])
            return run_in(self._start_session())
        except ShellLost:
            raise BoundaryError("the shell ended as it started; it must be bash or a POSIX sh") from None
        finally:
            self._lock.release()

    def _start_session(self) -> Session:
        # If the boundary has ended, one of these two raises the error that says why.
        self._boundary._require_open()
        self._sessions.append(Session(self._invocation, self._program))
        if len(self._sessions) > 1:
            message = "the shell was killed or could run no more scripts, so a new one starts without its state"
            warnings.warn(message, BoundaryWarning, stacklevel=1)
        return self._sessions[-1]

    def _close(self) -> None:
        if not self._owner.is_this_process():
            return
        self._is_closing = True
        with self._lock:
            while self._sessions:
                self._sessions.pop().close()
