"""Reads, writes and copies the files of a live boundary, with `boundary cp`."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import IO, Any, Generic, Literal, TypeVar, cast, overload

from ._command_line import flag_with_value
from ._diagnostics import error_from_stderr
from ._live import BoundaryBase
from ._options import AnyPath, Size
from ._output import READ_SIZE
from ._program import start_program

# Higher statuses of `boundary cp --errno` are no numbers of errors.
HIGHEST_ERRNO = 123

# Each stands for a result in the blocking API, and for a coroutine that gives that result in the asyncio API.
Bytes = TypeVar("Bytes")
Text = TypeVar("Text")
Nothing = TypeVar("Nothing")

User = int | str | None


class BoundaryWithFiles(BoundaryBase, ABC, Generic[Bytes, Text, Nothing]):
    """Defines each call for files once, for the blocking API and the asyncio API.

    A file is opened inside, with the rights that a command of `user` would have. A relative path starts where a
    command does. A failure is the `OSError` that `open` would raise, such as `FileNotFoundError`.
    """

    @staticmethod
    @abstractmethod
    def _perform(work: Callable[[], object]) -> Any:
        """Returns the result of `work`, which blocks, or a coroutine that gives that result."""

    @overload
    def read_file(
        self, path: AnyPath, *, text: Literal[False] = False, max_size: int | None = None, user: User = None
    ) -> Bytes: ...
    @overload
    def read_file(
        self, path: AnyPath, *, text: Literal[True], max_size: int | None = None, user: User = None
    ) -> Text: ...
    def read_file(self, path: AnyPath, *, text: bool = False, max_size: int | None = None, user: User = None) -> Any:
        """Returns a file's bytes, or with `text` its UTF-8. One of more than `max_size` bytes raises `EFBIG`."""
        if max_size is not None and not isinstance(max_size, int):
            raise TypeError(f"read_file's max_size is a number of bytes, such as 10_000, and not {max_size!r}")
        arguments = self._cp(["--raw"], _inside(path), "-", user)

        def read() -> bytes | str:
            with _start(arguments, has_input=False) as process:
                assert process.stdout is not None
                received = io.BytesIO()
                while chunk := os.read(process.stdout.fileno(), READ_SIZE):
                    received.write(chunk)
                    if max_size is not None and received.tell() > max_size:
                        raise OSError(errno.EFBIG, f"the file is larger than {max_size} bytes", path)
                _finish(process, path)
            content = received.getvalue()
            return content.decode() if text else content

        return self._perform(read)

    def write_file(self, path: AnyPath, content: str | bytes | IO[bytes], *, user: User = None) -> Nothing:
        """Replaces a file's content with bytes, with text as UTF-8, or with all that a binary file gives.

        Missing folders are created. A file that exists keeps its mode.
        """
        arguments = self._cp(["--raw"], "-", _inside(path), user)
        data = content.encode() if isinstance(content, str) else content
        is_binary_file = hasattr(data, "read") and isinstance(data.read(0), bytes)
        if not isinstance(data, bytes | bytearray | memoryview) and not is_binary_file:
            raise TypeError(f"the content is text, bytes or a binary file, and not {type(content).__name__}")

        def write() -> None:
            with _start(arguments, has_input=True) as process:
                assert process.stdin is not None
                # The program closes the pipe if it cannot write the file, and then says why.
                with contextlib.suppress(BrokenPipeError), process.stdin:
                    if isinstance(data, bytes | bytearray | memoryview):
                        process.stdin.write(data)
                    else:
                        shutil.copyfileobj(data, process.stdin)
                _finish(process, path)

        return cast(Nothing, self._perform(write))

    def upload(self, source: AnyPath, target: AnyPath, *, user: User = None) -> Nothing:
        """Copies a file or a folder of the host, with its modes, to a new path inside or into a folder there.

        A `source` that ends in `/.` stands for a folder's content.
        """
        return self._copy(self._cp([], _on_host(source), _inside(target), user), source, target)

    def download(self, source: AnyPath, target: AnyPath, *, max_size: Size | None = None, user: User = None) -> Nothing:
        """Does the same the other way. It writes nothing outside `target`, whatever links there are.

        More than `max_size` in all, which is 10 GiB by default, raises `EFBIG`.
        """
        flags = [] if max_size is None else [flag_with_value("max_size", max_size)]
        return self._copy(self._cp(flags, _inside(source), _on_host(target), user), source, target)

    def _copy(self, arguments: list[str], source: AnyPath, target: AnyPath) -> Nothing:
        def copy() -> None:
            with _start(arguments, has_input=False) as process:
                _finish(process, source, target)

        return cast(Nothing, self._perform(copy))

    def _cp(self, flags: list[str], source: str, target: str, user: User) -> list[str]:
        if user is not None:
            flags = [*flags, flag_with_value("user", user)]
        return ["cp", "--errno", f"--state={self.state}", *flags, "--", source, target]


def _inside(path: AnyPath) -> str:
    return ":" + os.fsdecode(path)


def _on_host(path: AnyPath) -> str:
    """The dot keeps a path from reading as `-`, or as one inside."""
    return os.path.join(".", os.fsdecode(path))


def _start(arguments: list[str], has_input: bool) -> subprocess.Popen[bytes]:
    return start_program(arguments, env=None, has_input=has_input, has_own_session=False)


def _finish(process: subprocess.Popen[bytes], path: AnyPath, other_path: AnyPath | None = None) -> None:
    assert process.stderr is not None
    message = process.stderr.read()
    status = process.wait()
    if status == 0:
        return
    error = error_from_stderr(message, status)
    if 0 < status <= HIGHEST_ERRNO:
        raise OSError(status, str(error), os.fspath(path), None, other_path and os.fspath(other_path))
    raise error
