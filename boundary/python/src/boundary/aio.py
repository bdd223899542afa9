"""Defines the asyncio API, which mirrors the blocking one.

Cancelling `run` or `exec` stops the command's whole tree before the cancellation reaches the caller.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Generator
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

__all__ = ["Boundary", "Images", "Input", "Job", "Network", "Output", "Shell", "Workspace", "run"]


@overload
async def run(
    argv: Argv,
    *,
    text: Literal[False] = False,
    input: str | bytes | None = None,
    check: bool = False,
    **options: Unpack[RunOptions],
) -> Result[bytes]: ...
@overload
async def run(
    argv: Argv,
    *,
    text: Literal[True],
    input: str | bytes | None = None,
    check: bool = False,
    **options: Unpack[RunOptions],
) -> Result[str]: ...
async def run(
    argv: Argv,
    *,
    text: bool = False,
    input: str | bytes | None = None,
    check: bool = False,
    **options: Unpack[RunOptions],
) -> Result[Any]:
    """Runs a command and captures its output. It takes the options of `boundary.run`."""
    return await _run_to_end(Launcher(run_invocation(options), argv, text), input, check)


class _OnAnotherThread:
    """Gives a class the asyncio form of the calls that it inherits."""

    @staticmethod
    async def _perform(work: Callable[[], object]) -> object:
        return await _wait_for_thread(work)


class Boundary(
    _OnAnotherThread, BoundaryWithFiles[Coroutine[Any, Any, bytes], Coroutine[Any, Any, str], Coroutine[Any, Any, None]]
):
    """A live boundary, for use in `async with`. It takes the options of `boundary.Boundary`."""

    def __init__(self, *, name: str | None = None, detach: bool = False, **options: Unpack[BoundaryOptions]) -> None:
        """With `detach`, the boundary outlives its `with` block and this process, until something closes it."""
        super().__init__(options, name, detach)

    @classmethod
    def attach(cls, name: str) -> Self:
        """Finds the live boundary of this name, once the result is awaited or entered with `async with`."""
        boundary = cls(name=name)
        boundary._mark_as_attached()
        return boundary

    def __await__(self) -> Generator[Any, None, Self]:
        return self.open().__await__()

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

    async def open(self) -> Self:
        """Starts the boundary, and returns once it accepts commands."""
        if self._is_open_by_attaching():
            return self
        self._refuse_reuse()
        try:
            await _wait_until_done(self._begin_opening())
            self._finish_opening()
        except BaseException:
            await self.close()
            raise
        return self

    async def close(self) -> None:
        """Stops everything in the boundary, and returns once it is gone. A second call does no harm."""
        closed = self._begin_closing()
        await _wait_until_done(closed)
        closed.result()

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        if not self._is_detached:
            await self.close()

    @overload
    async def exec(
        self,
        argv: Argv,
        *,
        text: Literal[False] = False,
        input: str | bytes | None = None,
        check: bool = False,
        **options: Unpack[ExecOptions],
    ) -> Result[bytes]: ...
    @overload
    async def exec(
        self,
        argv: Argv,
        *,
        text: Literal[True],
        input: str | bytes | None = None,
        check: bool = False,
        **options: Unpack[ExecOptions],
    ) -> Result[str]: ...
    async def exec(
        self,
        argv: Argv,
        *,
        text: bool = False,
        input: str | bytes | None = None,
        check: bool = False,
        **options: Unpack[ExecOptions],
    ) -> Result[Any]:
        """Runs a command inside this boundary, as `run` does outside one. `env` adds to the boundary's environment."""
        return await _run_to_end(self._new_launcher(argv, text, options), input, check)

    @overload
    async def spawn(
        self, argv: Argv, *, text: Literal[False] = False, **options: Unpack[ExecOptions]
    ) -> Job[bytes]: ...
    @overload
    async def spawn(self, argv: Argv, *, text: Literal[True], **options: Unpack[ExecOptions]) -> Job[str]: ...
    async def spawn(self, argv: Argv, *, text: bool = False, **options: Unpack[ExecOptions]) -> Job[Any]:
        """Starts a command in the background. It lives until it exits, it is stopped or the boundary closes."""
        state = self.state
        launcher = self._new_launcher(argv, text, options)
        try:
            stdin = launcher.start_as_job()
            await _wait_until_done(launcher.started)
            launcher.started.result()
            return Job(launcher, stdin, state, await Output[str](launcher.id).readline())
        except BaseException:
            await _stop_and_wait(launcher)
            raise


class Network(
    _OnAnotherThread,
    NetworkBase[Coroutine[Any, Any, NetworkStatus], Coroutine[Any, Any, int], Coroutine[Any, Any, list[NetworkEvent]]],
):
    """The filtered network of a live boundary. Cancelling a call ends only the wait, and the change is still made."""


class Workspace(
    _OnAnotherThread,
    WorkspaceBase[
        Coroutine[Any, Any, list[ListedWorkspace]],
        Coroutine[Any, Any, ListedWorkspace],
        Coroutine[Any, Any, bytes],
        Coroutine[Any, Any, Summary],
        Coroutine[Any, Any, "Workspace"],
        Coroutine[Any, Any, None],
    ],
):
    """What sandboxes have written under the option `workspace`. A cancelled call still runs to its end."""


class Images(
    _OnAnotherThread,
    ImagesBase[Coroutine[Any, Any, ListedImage], Coroutine[Any, Any, list[ListedImage]], Coroutine[Any, Any, None]],
):
    """This user's store of images, which the option `image` runs. A cancelled call still runs to its end."""


class Shell(
    ShellBase[Coroutine[Any, Any, ShellResult[bytes]], Coroutine[Any, Any, ShellResult[str]], Coroutine[Any, Any, None]]
):
    """A shell in a live boundary, for use in `async with`. Its directory, variables and functions stay."""

    @staticmethod
    async def _perform(work: Callable[[], object], cancel: Callable[[], None]) -> object:
        outcome = uncancellable_future()
        try:
            run_in_thread(work, outcome)
            await _wait_until_done(outcome)
        except BaseException:
            cancel()
            await _wait_until_done(outcome)
            raise
        return outcome.result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        """Lets `await box.shell()` read like the other calls."""
        return self.__aenter__().__await__()


class Job(_OnAnotherThread, JobBase[Coroutine[Any, Any, None]], Generic[AnyStr]):
    """A command in the background. Cancelling a wait for it, or for its output, leaves it running."""

    def __init__(self, launcher: Launcher, stdin: InputQueue, state: Path, id_line: str) -> None:
        super().__init__(launcher, state, id_line)
        self.stdin = Input(stdin)
        self.stdout: Output[AnyStr] = Output(launcher.stdout)
        self.stderr: Output[AnyStr] = Output(launcher.stderr)

    async def wait(self, *, check: bool = False) -> Result[AnyStr]:
        """Waits for the job to end, and returns its result with the output that is still unread."""
        self._launcher.owner.refuse_forked_child()
        await _wait_until_done(self._launcher.ended)
        return self._launcher.result(check)

    async def stop(self) -> Result[AnyStr]:
        """Stops the job's whole tree, within its grace, and returns when it is gone."""
        self._launcher.request_stop()
        return await self.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._launcher.owner.is_this_process():
            await self.stop()


class Input:
    """A job's stdin."""

    def __init__(self, queue: InputQueue) -> None:
        self._queue = queue

    async def write(self, data: str | bytes) -> None:
        """Returns once all the data is in the pipe. Raises BrokenPipeError if the job can no longer read it."""
        written = self._queue.write(data)
        await _wait_until_done(written)
        written.result()

    def close(self) -> None:
        """Ends the input, after everything that has been written."""
        self._queue.close()


class Output(Generic[AnyStr]):
    """A job's stdout or stderr. `async for` gives its lines as they come."""

    def __init__(self, buffer: OutputBuffer) -> None:
        self._buffer = buffer

    async def readline(self) -> AnyStr:
        """Returns the next line, which is empty at the end of the stream."""
        return await self._wait_for_output(self._buffer.take_line)

    async def receive(self) -> AnyStr:
        """Waits for output, and returns all that has arrived. The result is empty at the end of the stream."""
        return await self._wait_for_output(self._buffer.take_available)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AnyStr:
        line = await self.readline()
        if not line:
            raise StopAsyncIteration
        return line

    async def _wait_for_output(self, take: Callable[[], object]) -> AnyStr:
        while True:
            output = take()
            if not isinstance(output, Future):
                return cast(AnyStr, output)
            await _wait_until_done(output)


async def _wait_until_done(future: Future[Any]) -> None:
    """Waits for the future, without raising the exception that it may hold."""
    loop = asyncio.get_running_loop()
    done = asyncio.Event()

    def wake(_: object) -> None:
        # The call fails if the waiting task was cancelled and its loop has closed since.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(wake)
    await done.wait()


async def _wait_for_thread(work: Callable[[], object]) -> object:
    """Returns the result of `work`, which runs on a thread so that it does not block the loop."""
    outcome = uncancellable_future()
    run_in_thread(work, outcome)
    await _wait_until_done(outcome)
    return outcome.result()


async def _run_to_end(launcher: Launcher, input: str | bytes | None, check: bool) -> Result[Any]:
    try:
        launcher.start(input)
        await _wait_until_done(launcher.ended)
    except BaseException:
        await _stop_and_wait(launcher)
        raise
    return launcher.result(check)


async def _stop_and_wait(launcher: Launcher) -> None:
    """Stops the command after a cancellation. A second cancellation ends only the wait, and the stop goes on."""
    if launcher.request_stop():
        await _wait_until_done(launcher.ended)
