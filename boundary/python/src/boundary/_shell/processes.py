"""Finds and signals the processes that one script has started, through the boundary's own `/proc`."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from .exchange import open_folder

CHECK_INTERVAL = 0.005
PROC_ROOT_INODE = 1


def parent_as_seen_inside(pid: int) -> int:
    """Takes a PID of our namespace, and returns the one that its parent has in the boundary's."""
    parent = _status_field(pid, b"PPid:")
    return _status_field(parent, b"NSpid:")


def _status_field(pid: int, name: bytes) -> int:
    for line in Path(f"/proc/{pid}/status").read_bytes().split(b"\n"):
        if line.startswith(name):
            return int(line.split()[-1])
    return pid


class ShellProcesses:
    """PIDs are those that the shell sees. A signal goes through the process's folder, which no other can take over."""

    def __init__(self, root: int, supervisor: int) -> None:
        self._proc = open_folder(root, "proc")
        self._supervisor = supervisor
        # Root in an image may call `chroot`, and the links in a folder of its making would lead to the host's files.
        if os.fstat(self._proc).st_ino != PROC_ROOT_INODE:
            self.close()
            raise FileNotFoundError(errno.ENOENT, "the shell's /proc is not the kernel's")

    def close(self) -> None:
        os.close(self._proc)

    def is_alive(self, pid: int) -> bool:
        return self._parent(str(pid), self._proc) is not None

    def list_roots(self, server: int) -> set[int]:
        """Lists the server's children and the orphans, among which is the top of whatever a script starts."""
        return {*self._children(server), *self._children(self._supervisor)}

    def signal_server(self, server: int, *signals: int) -> None:
        # The shell has named this PID itself, and must not be able to name a layer of the boundary.
        parent = self._parent(str(server), self._proc)
        if parent is not None and self._is_near_top(parent):
            for number in signals:
                self._signal(server, parent, number)

    def end_new(self, server: int, old_roots: set[int], number: int, patience: float) -> None:
        """Signals each process that is not below `old_roots`, until none is left or `patience` has run out."""
        deadline = time.monotonic() + patience
        signalled: set[int] = set()
        while found := list(self._find_new(server, old_roots)):
            for pid, parent in found:
                if pid not in signalled:
                    self._signal(pid, parent, number)
                    self._signal(pid, parent, signal.SIGCONT)
                    signalled.add(pid)
            if time.monotonic() >= deadline:
                return
            time.sleep(CHECK_INTERVAL)

    def _is_near_top(self, pid: int) -> bool:
        """A server's parent is a child of the supervisor, or of the first shell, which is one."""
        parent = self._parent(str(pid), self._proc)
        return self._supervisor in (parent, self._parent(str(parent), self._proc))

    def _find_new(self, server: int, old_roots: set[int]) -> Iterator[tuple[int, int]]:
        pending = [server, self._supervisor]
        while pending:
            parent = pending.pop()
            for pid in self._children(parent):
                if pid not in old_roots and pid != server and self.is_alive(pid) and not self._is_standby(pid):
                    pending.append(pid)
                    yield pid, parent

    def _is_standby(self, pid: int) -> bool:
        """A standby holds the shell's state, and waits on the descriptor that `scripts` gives it."""
        try:
            return os.readlink(f"{pid}/fd/7", dir_fd=self._proc).endswith(".wake")
        except OSError:
            return False

    def _signal(self, pid: int, parent: int, number: int) -> None:
        with contextlib.suppress(OSError):
            folder = open_folder(self._proc, str(pid))
            try:
                # The PID may have been reused since it was listed.
                if self._parent(".", folder) in (parent, self._supervisor):
                    signal.pidfd_send_signal(folder, number)
            finally:
                os.close(folder)

    def _children(self, pid: int) -> list[int]:
        children = []
        with contextlib.suppress(OSError):
            threads = open_folder(self._proc, str(pid), "task")
            try:
                for thread in os.listdir(threads):
                    children += [int(word) for word in _read(f"{thread}/children", threads).split()]
            finally:
                os.close(threads)
        return children

    @staticmethod
    def _parent(folder_name: str, start: int) -> int | None:
        """Returns None for a process that has ended."""
        # The process's name comes before the last parenthesis, and may hold anything.
        fields = _read(f"{folder_name}/stat", start).rpartition(b")")[2].split()
        return int(fields[1]) if fields and fields[0] != b"Z" else None


def _read(path: str, start: int) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY, dir_fd=start), "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
