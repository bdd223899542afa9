"""Drives the shells of one `boundary exec`. `scripts` describes the other side."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Callable

from .._command_line import Invocation
from .._diagnostics import error_from_stderr
from .._program import start_program
from .._result import BoundaryError
from . import scripts
from .exchange import Exchange
from .late_output import LateOutput, read_available
from .processes import ShellProcesses, parent_as_seen_inside
from .replies import Outputs, Replies
from .result import CappedOutput

CREDENTIALS = struct.Struct("3i")
# By default Linux lets no pipe grow beyond this size, so one read empties a pipe.
PIPE_SIZE = 1 << 20
# A script's processes get this long from TERM to KILL, and so does the server.
GRACE = 1.0
# A wait looks this often for a shell that has died unreported, and for a cancellation.
CHECK_INTERVAL = 0.05
# A shell that owes a reply and has not died is given up after this long.
REPLY_TIMEOUT = 30.0
KILLED_STATUS = 128 + signal.SIGKILL


class ShellLost(Exception):
    """No shell of the session can take another script."""


class Session:
    """Gives scripts to the server one at a time, and wakes a standby whenever the server has died."""

    def __init__(self, invocation: Invocation, program: str | None) -> None:
        self._resources = contextlib.ExitStack()
        self._late_output = LateOutput()
        self._step = 0
        # This maps a step to the open `wake` of its standby. That of `_saved_step` is known to exist.
        self._standbys: dict[int, int] = {}
        self._saved_step = -1
        self._server: int | None = None
        try:
            self._start(invocation, program)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stops the shells with all that they have started, and returns when that is gone."""
        self._resources.close()
        while self._standbys:
            os.close(self._standbys.popitem()[1])
        self._late_output.await_end(GRACE)

    def _start(self, invocation: Invocation, program: str | None) -> None:
        flags = ["--leftovers=wait", "--timeout=none", f"--grace={GRACE}", f"--stop-with-parent={os.getpid()}"]
        arguments = ["exec", "--quiet", *invocation.flags, *flags, "--", *scripts.program_line(program)]
        ours, theirs = socket.socketpair()
        with ours:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            with theirs:
                self._exec = start_program(
                    arguments, invocation.env, has_input=True, has_own_session=True, stdout=theirs.fileno()
                )
            self._resources.callback(self._stop_exec)
            self._send(scripts.GREETING)
            ours.settimeout(REPLY_TIMEOUT)
            try:
                supervisor, ancillary, _, _ = ours.recvmsg(64, socket.CMSG_SPACE(CREDENTIALS.size))
            except TimeoutError:
                raise BoundaryError("the shell does not answer; it must be bash or a POSIX sh") from None
        if not supervisor.strip().isdigit():
            # `exec` closes its output just before it prints why it was refused, and TERM would replace that message.
            if not supervisor:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._exec.wait(GRACE)
            self._exec.terminate()
            raise error_from_stderr(self._exec.communicate()[1], self._exec.returncode)
        pid, _, _ = CREDENTIALS.unpack(ancillary[0][2])
        try:
            self._open_exchange(pid, int(supervisor))
        except OSError as error:
            raise BoundaryError(f"cannot reach the shell through /proc and the boundary's /dev/shm: {error}") from error
        self._send(scripts.start_up(self._exchange.prefix))

    def _open_exchange(self, pid: int, supervisor: int) -> None:
        # A timeout ends this process's new descendants, so the shell must not be able to name another.
        if supervisor != parent_as_seen_inside(pid):
            raise BoundaryError("the shell has named another process as its parent; it must be bash or a POSIX sh")
        root = os.open(f"/proc/{pid}/root", os.O_PATH)
        try:
            self._processes = self._resources.enter_context(contextlib.closing(ShellProcesses(root, supervisor)))
            self._exchange = self._resources.enter_context(contextlib.closing(Exchange(root)))
        finally:
            os.close(root)
        self._steps_pipe = self._exchange.create_fifo("steps", os.O_RDWR)
        self._resources.callback(os.close, self._steps_pipe)
        replies_pipe = self._exchange.create_fifo("replies", os.O_RDWR)
        self._resources.callback(os.close, replies_pipe)
        self._replies = Replies(replies_pipe)
        self._exchange.create_file("left", b"", 0o666)
        self._standbys[0] = self._exchange.create_fifo("0.wake", os.O_RDWR)
        self._is_save_due = True

    def _send(self, code: str) -> None:
        assert self._exec.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            os.write(self._exec.stdin.fileno(), code.encode())

    def _stop_exec(self) -> None:
        with self._exec:
            self._exec.terminate()

    def prepare(self) -> None:
        """Waits until a server is ready for a script, and has a standby. Raises `ShellLost` if none can be."""
        self._await_save()
        if self._server is not None and not self._processes.is_alive(self._server):
            self._server = None
        if self._server is None:
            standby = self._standbys.get(self._saved_step)
            if standby is None or self._exec.poll() is not None:
                raise ShellLost
            step = self._begin_step()
            self._replies.expect_new_server(step)
            os.write(standby, scripts.step_line(step))
            self._saved_step, self._is_save_due = -1, True
            self._await_save()
        if self._server is None or self._saved_step < 0:
            raise ShellLost

    def _await_save(self) -> None:
        deadline = time.monotonic() + REPLY_TIMEOUT
        while self._is_save_due:
            if time.monotonic() > deadline:
                raise ShellLost
            if self._next_reply({}, CHECK_INTERVAL) is None and not self._may_reply():
                self._is_save_due = False

    def _may_reply(self) -> bool:
        if self._exec.poll() is not None:
            return False
        if self._server is None:
            return self._has_listening_standby()
        return self._processes.is_alive(self._server)

    def _has_listening_standby(self) -> bool:
        """A standby that was killed leaves unread the step that was to wake it."""
        poll = select.poll()
        for pipe in self._standbys.values():
            poll.register(pipe, select.POLLIN)
        is_late = _after(GRACE)
        while poll.poll(0):
            if is_late():
                return False
            time.sleep(CHECK_INTERVAL)
        return True

    def _begin_step(self) -> int:
        self._step += 1
        self._standbys[self._step] = self._exchange.create_fifo(f"{self._step}.wake", os.O_RDWR)
        return self._step

    def run(
        self, script: str, stdout: CappedOutput, stderr: CappedOutput | None, must_stop: Callable[[], bool]
    ) -> int | None:
        """Returns the script's status, or None if it was stopped because `must_stop` returned true.

        Raises `ShellLost` if the server could not begin the script.
        """
        server = self._server
        assert server is not None
        old_roots = self._processes.list_roots(server)
        step = self._begin_step()
        outputs: Outputs = {}
        try:
            self._exchange.create_file(f"{step}.sh", scripts.assignment(script), 0o644)
            outputs[self._exchange.create_fifo(f"{step}.out", os.O_RDONLY)] = stdout
            if stderr is None:
                self._exchange.link(f"{step}.out", f"{step}.err")
            else:
                outputs[self._exchange.create_fifo(f"{step}.err", os.O_RDONLY)] = stderr
            os.write(self._steps_pipe, scripts.step_line(step))
            status = self._await_status(outputs, must_stop)
            if status is None:
                self._stop_script(server, old_roots, outputs)
            elif not all(_was_opened(pipe, output) for pipe, output in outputs.items()):
                raise ShellLost
            return status
        finally:
            self._exchange.remove(f"{step}.sh", f"{step}.out", f"{step}.err")
            for pipe, output in outputs.items():
                self._take_last_output(pipe, output)

    def _await_status(self, outputs: Outputs, must_stop: Callable[[], bool]) -> int | None:
        checks_since_death = 0
        while not must_stop():
            reply = self._next_reply(outputs, CHECK_INTERVAL)
            if reply is not None and reply[0] in ("done", "died"):
                return reply[1]
            # A script such as `pkill bash` also kills the parent that would report the server's death.
            if reply is None and not self._may_reply():
                checks_since_death += 1
                if checks_since_death * CHECK_INTERVAL >= GRACE or self._exec.poll() is not None:
                    self._server = None
                    return KILLED_STATUS
        return None

    def _stop_script(self, server: int, old_roots: set[int], outputs: Outputs) -> None:
        """The server is suspended meanwhile, so that it starts nothing more. TERM lets it save its state."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            self._processes.signal_server(server, signal.SIGSTOP)
            # The script may have ended just now, and then what it has left running is to live on.
            if self._await_status(outputs, _after(0.001)) is not None:
                self._processes.signal_server(server, signal.SIGCONT)
                return
            self._processes.end_new(server, old_roots, number, GRACE)
            self._processes.end_new(server, old_roots, signal.SIGKILL, GRACE)
            self._processes.signal_server(server, number, signal.SIGCONT)
            is_late = _after(GRACE)
            while self._server is not None and not is_late():
                # A script that traps TERM may end by itself, and its server then serves on.
                if self._await_status(outputs, is_late) is not None and self._server is not None:
                    self._await_save()
                    self._processes.end_new(server, old_roots, signal.SIGKILL, GRACE)
                    return
            if self._server is None:
                return
        self._server = None

    def _take_last_output(self, pipe: int, output: CappedOutput) -> None:
        last = read_available(pipe, PIPE_SIZE)
        output.append(last or b"")
        if last == b"" or read_available(pipe) == b"":
            os.close(pipe)
        else:
            self._late_output.discard_from(pipe)

    def _next_reply(self, outputs: Outputs, timeout: float) -> tuple[str, int] | None:
        """Collects output until the shell replies, or the time is up."""
        reply = self._replies.next(outputs, timeout)
        if reply is not None:
            self._note_reply(*reply)
        return reply

    def _note_reply(self, word: str, number: int) -> None:
        if word == "serving":
            self._server = number
        elif word == "done":
            self._is_save_due = True
        elif word == "died":
            self._server, self._is_save_due = None, False
        elif word == "saved" and number in self._standbys:
            self._saved_step, self._is_save_due = number, False
            for step in [step for step in self._standbys if step < number]:
                self._exchange.remove(f"{step}.wake")
                os.close(self._standbys.pop(step))


def _was_opened(pipe: int, output: CappedOutput) -> bool:
    """Tells whether a FIFO has ever had a writer. One that has none now reports a hang-up only if it has had one."""
    chunk = read_available(pipe)
    output.append(chunk or b"")
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return chunk != b"" or bool(poll.poll(0))


def _after(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() >= deadline
