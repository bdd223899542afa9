"""Runs one command through `boundary run` or `boundary exec`, for both the blocking API and the asyncio API."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ._command_line import Invocation, command_arguments
from ._diagnostics import error_from_stderr, raise_if_program_failed, warn_of_missing_layers
from ._input import InputQueue
from ._options import Argv
from ._output import OutputBuffer, read_pipes
from ._program import create_temporary_folder, start_program
from ._report import Report, read_report
from ._result import BoundaryError, Result, returncode_of
from ._start_error import explain_failure
from ._threads import Owner, run_in_thread, uncancellable_future


class Launcher:
    """One `boundary` process, which launches one command. A background thread starts it and waits for it.

    The constructor starts nothing. A caller can therefore enter its `try` block first, and no interrupt can leave a
    command running that nobody stops.
    """

    def __init__(self, invocation: Invocation, argv: Argv, text: bool) -> None:
        self._invocation = invocation
        self._argv = command_arguments(argv, invocation)
        self.owner = Owner()
        self._is_job = False
        self._stdin: InputQueue | None = None
        self.stdout = OutputBuffer(text)
        self.stderr = OutputBuffer(text)
        # A job's id comes here, as one line. There is none if the boundary has refused the command.
        self.id = OutputBuffer(text=True)
        # This future is done once the process exists.
        self.started: Future[None] = uncancellable_future()
        # This future is done once the process has exited and its temporary folder is gone.
        self.ended: Future[Report] = uncancellable_future()

        # The lock guards the fields below it, because a stop can be requested while the thread starts or cleans up.
        self._lock = threading.Lock()
        self._is_stop_requested = False
        self._has_begun = False
        self._stop_file: str | None = None
        self._needs_term = False
        # The process is reaped only under the lock, so a signal cannot reach another process that has got its PID.
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, input: str | bytes | None) -> None:
        """Starts a command that the caller will wait for, with all of its input."""
        if input is not None:
            self._stdin = InputQueue()
            self._stdin.write(input)
            self._stdin.close()
        run_in_thread(self._run_to_end, self.ended)

    def start_as_job(self) -> InputQueue:
        """Starts a command in the background, and returns its stdin."""
        self._is_job = True
        self._stdin = InputQueue()
        self.ended.add_done_callback(self._pass_on_start_failure)
        run_in_thread(self._run_to_end, self.ended)
        return self._stdin

    def request_stop(self) -> bool:
        """Asks the program to stop the command. Returns False if there is nothing for this process to wait for.

        The request is a file, because a signal could end the program before it is ready to write a report. TERM is
        for when the disk is full or the folder is gone.
        """
        if not self.owner.is_this_process():
            return False
        with self._lock:
            self._is_stop_requested = True
            if self._stop_file is not None:
                try:
                    Path(self._stop_file).touch()
                except OSError:
                    self._needs_term = True
                    if self._process is not None:
                        self._process.terminate()
            return self._has_begun

    def result(self, check: bool) -> Result[Any]:
        """Returns the result, or raises the failure. The caller has already waited for `ended`."""
        report = self.ended.result()
        result = Result(self._argv, returncode_of(report), self.stdout.peek(), self.stderr.peek(), report)
        raise_if_program_failed(report, result)
        # A live boundary warns once, as it opens, and not for each command.
        if self._invocation.subcommand == "run":
            warn_of_missing_layers(report)
        if check:
            result.check_returncode()
        return result

    def _pass_on_start_failure(self, ended: Future[Report]) -> None:
        """Gives the error to a caller who waits for `started`, if the process never came to exist."""
        if not self.started.done():
            self.started.set_exception(ended.exception())

    def _run_to_end(self) -> Report:
        try:
            folder = self._create_folder()
            try:
                returncode = self._run_program(folder)
                return self._read_report(folder, returncode)
            finally:
                self._remove_folder(folder)
        finally:
            if self._stdin is not None:
                self._stdin.close()
            self.id.end()
            self.stderr.end()
            self.stdout.end()

    def _create_folder(self) -> str:
        """Creates the temporary folder for the stop file and the report."""
        with self._lock:
            if self._is_stop_requested:
                raise BoundaryError("the command was stopped before it started")
            folder = create_temporary_folder()
            self._stop_file = f"{folder}/stop"
            self._has_begun = True
        return folder

    def _remove_folder(self, folder: str) -> None:
        with self._lock:
            self._stop_file = None
        # Most often the folder holds only the report, and this is much quicker than walking it.
        try:
            os.unlink(f"{folder}/report.json")
            os.rmdir(folder)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)

    def _run_program(self, folder: str) -> int:
        if not self._is_job:
            return self._run_and_read(folder, [], {})
        with explain_failure("make a FIFO", "set TMPDIR to a folder on a local file system"):
            os.mkfifo(f"{folder}/id")
            id_pipe = os.open(f"{folder}/id", os.O_RDONLY | os.O_NONBLOCK)
        try:
            return self._run_and_read(folder, [f"--id-file={folder}/id"], {id_pipe: self.id})
        finally:
            os.close(id_pipe)

    def _run_and_read(self, folder: str, flags: list[str], buffers: dict[int, OutputBuffer]) -> int:
        process = self._start_program(folder, flags)
        with self._lock:
            self._process = process
            if self._needs_term:
                process.terminate()
        self.started.set_result(None)
        with contextlib.ExitStack() as pipes:
            for pipe, buffer in ((process.stdout, self.stdout), (process.stderr, self.stderr)):
                if pipe is None:
                    buffer.end()
                else:
                    buffers[pipes.enter_context(pipe).fileno()] = buffer
            try:
                if self._stdin is not None and process.stdin is not None:
                    self._stdin.start_writing_to(process.stdin)
                read_pipes(buffers, lambda: self._has_exited(process))
            except BaseException:
                self.request_stop()
                self._wait_for_exit(process)
                raise
        return self._wait_for_exit(process)

    def _has_exited(self, process: subprocess.Popen[bytes]) -> bool:
        with self._lock:
            return process.poll() is not None

    def _wait_for_exit(self, process: subprocess.Popen[bytes]) -> int:
        if not self._has_exited(process):
            # The child is already gone if the caller ignores SIGCHLD.
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        with self._lock:
            return process.wait()

    def _start_program(self, folder: str, flags: list[str]) -> subprocess.Popen[bytes]:
        arguments = [
            self._invocation.subcommand,
            *self._invocation.flags,
            *flags,
            f"--stop-with-parent={os.getpid()}",
            f"--stop-file={folder}/stop",
            f"--report={folder}/report.json",
            "--",
            *self._argv,
        ]
        # Ctrl-C at the terminal must reach a command that any thread is waiting for, but not a background job.
        return start_program(
            arguments,
            self._invocation.env,
            has_input=self._stdin is not None,
            has_own_session=self._is_job,
            stderr=subprocess.STDOUT if self._invocation.joins_stderr else subprocess.PIPE,
        )

    def _read_report(self, folder: str, returncode: int) -> Report:
        report = read_report(f"{folder}/report.json")
        if report is None:
            messages = self.stdout if self._invocation.joins_stderr else self.stderr
            raise error_from_stderr(messages.peek(), returncode)
        return report
