"""Throws away what background processes write after their script has ended, so that they never block."""

from __future__ import annotations

import os
import select
import threading

READ_SIZE = 1 << 16


class LateOutput:
    """One thread serves all the pipes, and lives only while there are any."""

    def __init__(self) -> None:
        self._pipes = select.epoll()
        self._lock = threading.Lock()
        self._count = 0
        self._thread: threading.Thread | None = None

    def discard_from(self, pipe: int) -> None:
        """Takes over the pipe, and closes it once its writers have gone."""
        with self._lock:
            self._pipes.register(pipe, select.EPOLLIN)
            self._count += 1
            if self._count == 1:
                self._thread = threading.Thread(target=self._read_until_none_is_left, name="boundary", daemon=True)
                self._thread.start()

    def await_end(self, timeout: float) -> None:
        """Waits until the pipes are closed. That comes soon, unless a process outside the shell has opened one."""
        if self._thread is not None:
            self._thread.join(timeout)

    def _read_until_none_is_left(self) -> None:
        while True:
            for pipe, _ in self._pipes.poll():
                if read_available(pipe) != b"":
                    continue
                with self._lock:
                    self._pipes.unregister(pipe)
                    os.close(pipe)
                    self._count -= 1
                    if self._count == 0:
                        return


def read_available(pipe: int, size: int = READ_SIZE) -> bytes | None:
    """Returns None if the pipe is empty, and no bytes if it has no writer either."""
    try:
        return os.read(pipe, size)
    except BlockingIOError:
        return None
