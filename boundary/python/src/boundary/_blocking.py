"""Defines the blocking API. `boundary.aio` mirrors it for asyncio."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, AnyStr, Generic, Literal, cast, overload

from ._command_line import run_invocation
from ._files import BoundaryWithFiles
from ._images import ImagesBase, ListedImage
from ._input import InputQueue
from ._job import JobBase
from ._launcher import Launcher
from ._network import NetworkBase
from ._network_status import NetworkEvent, NetworkStatus
from ._options import Argv, BoundaryOptions, ExecOptions, RunOptions, ShellOptions
from ._output import OutputBuffer
from ._result import Result
from ._shell import ShellBase, ShellResult
from ._threads import run_in_thread, uncancellable_future
from ._workspace import WorkspaceBase
from ._workspace_results import ListedWorkspace, Summary

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

INTERRUPT_CHECK_INTERVAL = 1.0


@overload
def run(
    argv: Argv,
    *,
    text: Literal[False] = False,
    input: str | bytes | None = None,
    check: bool = False,
    **options: Unpack[RunOptions],
) -> Result[bytes]: ...
@overload
def run(
    argv: Argv,
    *,
    text: Literal[True],
    input: str | bytes | None = None,
    check: bool = False,
    **options: Unpack[RunOptions],
) -> Result[str]: ...
def run(
    argv: Argv,
    *,
    text: bool = False,
    input: str | bytes | None = None,
    check: bool = False,
    **options: Unpack[RunOptions],
) -> Result[Any]:
    """Runs a command and captures its output. When this returns, every process that the command started is gone.

    Each option is the flag of `boundary run` with the same name: `timeout`, `grace`, `cwd`, `env`, `max_output`,
    `sandbox`, `memory` and so on. A timeout raises nothing unless `check` is set: the result has the output so far.
    """
    return _run_to_end(Launcher(run_invocation(options), argv, text), input, check)


class _InThisThread:
    """Gives a class the blocking form of the calls that it inherits."""

    @staticmethod
    def _perform(work: Callable[[], object]) -> object:
        return work()


class Boundary(_InThisThread, BoundaryWithFiles[bytes, str, None]):
    """A live boundary, for use in `with`. Its commands share one sandbox and one set of limits, and end with it."""

    def __init__(self, *, name: str | None = None, detach: bool = False, **options: Unpack[BoundaryOptions]) -> None:
        """With `detach`, the boundary outlives its `with` block and this process, until something closes it."""
        super().__init__(options, name, detach)

    @classmethod
    def attach(cls, name: str) -> Self:
        """Finds the live boundary of this name, whoever started it. Leaving `with` lets it run on."""
        boundary = cls(name=name)
        boundary._mark_as_attached()
        return boundary.open()

    def shell(self, program: str | None = None, **options: Unpack[ShellOptions]) -> Shell:
        """Returns a shell that keeps its state between scripts. `program` is by default bash, or else sh."""
        return Shell(self, program, options)

    @property
    def network(self) -> Network:
        """The filtered network, whose rules and ports can be changed while the boundary is open."""
        return Network(self)

    @property
    def workspace(self) -> Workspace:
        """The workspace that the option `workspace` named. It can still be used after the boundary has closed."""
        return Workspace(self._require_workspace_name())

    def open(self) -> Self:
        """Starts the boundary, and returns once it accepts commands."""
        if self._is_open_by_attaching():
            return self
        self._refuse_reuse()
        try:
            self._begin_opening().result()
            self._finish_opening()
        except BaseException:
            self.close()
            raise
        return self

    def close(self) -> None:
        """Stops everything in the boundary, and returns once it is gone. A second call does no harm."""
        self._begin_closing().result()

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *_: object) -> None:
        if not self._is_detached:
            self.close()

    @overload
    def exec(
        self,
        argv: Argv,
        *,
        text: Literal[False] = False,
        input: str | bytes | None = None,
        check: bool = False,
        **options: Unpack[ExecOptions],
    ) -> Result[bytes]: ...
    @overload
    def exec(
        self,
        argv: Argv,
        *,
        text: Literal[True],
        input: str | bytes | None = None,
        check: bool = False,
        **options: Unpack[ExecOptions],
    ) -> Result[str]: ...
    def exec(
        self,
        argv: Argv,
        *,
        text: bool = False,
        input: str | bytes | None = None,
        check: bool = False,
        **options: Unpack[ExecOptions],
    ) -> Result[Any]:
        """Runs a command inside this boundary, as `run` does outside one. `env` adds to the boundary's environment."""
        return _run_to_end(self._new_launcher(argv, text, options), input, check)

    @overload
    def spawn(self, argv: Argv, *, text: Literal[False] = False, **options: Unpack[ExecOptions]) -> Job[bytes]: ...
    @overload
    def spawn(self, argv: Argv, *, text: Literal[True], **options: Unpack[ExecOptions]) -> Job[str]: ...
    def spawn(self, argv: Argv, *, text: bool = False, **options: Unpack[ExecOptions]) -> Job[Any]:
        """Starts a command in the background. It lives until it exits, it is stopped or the boundary closes."""
        state = self.state
        launcher = self._new_launcher(argv, text, options)
        try:
            stdin = launcher.start_as_job()
            launcher.started.result()
            return Job(launcher, stdin, state, Output[str](launcher.id).readline())
        except BaseException:
            _stop_and_wait(launcher)
            raise


class Network(_InThisThread, NetworkBase[NetworkStatus, int, list[NetworkEvent]]):
    """The filtered network of a live boundary."""


class Workspace(
    _InThisThread, WorkspaceBase[list[ListedWorkspace], ListedWorkspace, bytes, Summary, "Workspace", None]
):
    """What sandboxes have written under the option `workspace`."""


class Images(_InThisThread, ImagesBase[ListedImage, list[ListedImage], None]):
    """This user's store of images, which the option `image` runs."""


class Shell(ShellBase[ShellResult[bytes], ShellResult[str], None]):
    """A shell in a live boundary, for use in `with`. Its directory, variables and functions stay."""

    @staticmethod
    def _perform(work: Callable[[], object], cancel: Callable[[], None]) -> object:
        outcome = uncancellable_future()
        try:
            run_in_thread(work, outcome)
            _wait_until_done(outcome)
        except BaseException:
            cancel()
            _wait_until_done(outcome)
            raise
        return outcome.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Job(_InThisThread, JobBase[None], Generic[AnyStr]):
    """A command in the background. Its output is kept until it is read, so it never blocks on a full pipe."""

    def __init__(self, launcher: Launcher, stdin: InputQueue, state: Path, id_line: str) -> None:
        super().__init__(launcher, state, id_line)
        self.stdin = Input(stdin)
        self.stdout: Output[AnyStr] = Output(launcher.stdout)
        self.stderr: Output[AnyStr] = Output(launcher.stderr)

    def wait(self, timeout: float | None = None, *, check: bool = False) -> Result[AnyStr]:
        """Waits for the job to end, and returns its result with the output that is still unread.

        Raises TimeoutError after `timeout` seconds, and leaves the job running.
        """
        self._launcher.owner.refuse_forked_child()
        _wait_until_done(self._launcher.ended, timeout)
        return self._launcher.result(check)

    def stop(self) -> Result[AnyStr]:
        """Stops the job's whole tree, within its grace, and returns when it is gone."""
        self._launcher.request_stop()
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._launcher.owner.is_this_process():
            self.stop()


class Input:
    """A job's stdin."""

    def __init__(self, queue: InputQueue) -> None:
        self._queue = queue

    def write(self, data: str | bytes) -> None:
        """Returns once all the data is in the pipe. Raises BrokenPipeError if the job can no longer read it."""
        self._queue.write(data).result()

    def close(self) -> None:
        """Ends the input, after everything that has been written."""
        self._queue.close()


class Output(Generic[AnyStr]):
    """A job's stdout or stderr. Iterating gives its lines as they come."""

    def __init__(self, buffer: OutputBuffer) -> None:
        self._buffer = buffer

    def readline(self, timeout: float | None = None) -> AnyStr:
        """Returns the next line, which is empty at the end. Raises TimeoutError after `timeout` seconds."""
        return self._wait_for_output(self._buffer.take_line, timeout)

    def receive(self, timeout: float | None = None) -> AnyStr:
        """Waits for output, and returns all that has arrived. The result is empty at the end of the stream."""
        return self._wait_for_output(self._buffer.take_available, timeout)

    def __iter__(self) -> Iterator[AnyStr]:
        while line := self.readline():
            yield line

    def _wait_for_output(self, take: Callable[[], object], timeout: float | None) -> AnyStr:
        began = time.monotonic()
        while True:
            output = take()
            if not isinstance(output, Future):
                return cast(AnyStr, output)
            time_left = None if timeout is None else timeout - (time.monotonic() - began)
            _wait_until_done(output, time_left)


def _wait_until_done(future: Future[Any], timeout: float | None = None) -> None:
    """Waits for the future, without raising the exception that it may hold."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while not future.done():
        time_left = deadline - time.monotonic()
        if time_left <= 0:
            raise TimeoutError("the wait timed out; the job runs on")
        # CPython misses a Ctrl-C that comes just before a wait blocks, until that wait ends.
        with contextlib.suppress(futures.TimeoutError):
            future.exception(min(time_left, INTERRUPT_CHECK_INTERVAL))


def _run_to_end(launcher: Launcher, input: str | bytes | None, check: bool) -> Result[Any]:
    try:
        launcher.start(input)
        _wait_until_done(launcher.ended)
    except BaseException:
        _stop_and_wait(launcher)
        raise
    return launcher.result(check)


def _stop_and_wait(launcher: Launcher) -> None:
    """Stops the command after an interrupt. A second interrupt ends only the wait, and the stop goes on."""
    if launcher.request_stop():
        _wait_until_done(launcher.ended)
