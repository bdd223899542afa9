"""Runs one command through `boundary run` or `boundary exec`, for both the blocking API and the asyncio API."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ._command_line import Invocation, command_arguments
from ._diagnostics import error_from_stderr, raise_if_program_failed, warn_of_missing_layers
from ._input import InputQueue
from ._options import Argv
from ._output import OutputBuffer, read_pipes
from ._program import executable
from ._report import Report, read_report
from ._result import BoundaryError, Result, returncode_of
from ._threads import run_in_thread, uncancellable_future


class Launcher:
    """One `boundary` process, which launches one command. A background thread starts it and waits for it.

    The constructor starts nothing. A caller can therefore enter its `try` block first, and no interrupt can leave a
    command running that nobody stops.
    """

    def __init__(self, invocation: Invocation, argv: Argv, text: bool) -> None:
        self._invocation = invocation
        self._argv = command_arguments(argv)
        self._is_job = False
        self._stdin: InputQueue | None = None
        self.stdout = OutputBuffer(text)
        self.stderr = OutputBuffer(text)
        # This future is done once the process exists.
        self.started: Future[None] = uncancellable_future()
        # This future is done once the process has exited and its temporary folder is gone.
        self.ended: Future[Report] = uncancellable_future()

        # The lock guards the fields below it, because a stop can be requested while the thread starts or cleans up.
        self._lock = threading.Lock()
        self._is_stop_requested = False
        self._has_begun = False
        self._stop_file: Path | None = None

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
        """Asks the program to stop the command. Returns False if nothing has started, and now nothing will.

        The request is a file, because a signal could arrive before the program is ready to handle it.
        """
        with self._lock:
            self._is_stop_requested = True
            if self._stop_file is not None:
                self._stop_file.touch()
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
            self.stderr.end()
            self.stdout.end()

    def _create_folder(self) -> Path:
        """Creates the temporary folder for the stop file and the report."""
        with self._lock:
            if self._is_stop_requested:
                raise BoundaryError("the command was stopped before it started")
            folder = Path(tempfile.mkdtemp(prefix="boundary-"))
            self._stop_file = folder / "stop"
            self._has_begun = True
        return folder

    def _remove_folder(self, folder: Path) -> None:
        with self._lock:
            self._stop_file = None
        shutil.rmtree(folder, ignore_errors=True)

    def _run_program(self, folder: Path) -> int:
        process = self._start_program(folder)
        self.started.set_result(None)
        assert process.stdout is not None and process.stderr is not None
        with process.stdout, process.stderr:
            try:
                if self._stdin is not None and process.stdin is not None:
                    self._stdin.start_writing_to(process.stdin)
                read_pipes(process, {process.stdout.fileno(): self.stdout, process.stderr.fileno(): self.stderr})
            except BaseException:
                self.request_stop()
                process.wait()
                raise
        return process.wait()

    def _start_program(self, folder: Path) -> subprocess.Popen[bytes]:
        command_line = [
            executable(),
            self._invocation.subcommand,
            *self._invocation.flags,
            f"--stop-with-parent={os.getpid()}",
            f"--stop-file={folder}/stop",
            f"--report={folder}/report.json",
            "--",
            *self._argv,
        ]
        return subprocess.Popen(
            command_line,
            stdin=subprocess.DEVNULL if self._stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self._invocation.env,
            # Ctrl-C at the terminal must reach a command that any thread is waiting for, but not a background job.
            start_new_session=self._is_job,
        )

    def _read_report(self, folder: Path, returncode: int) -> Report:
        report = read_report(folder / "report.json")
        if report is None:
            raise error_from_stderr(self.stderr.peek(), returncode)
        return report
