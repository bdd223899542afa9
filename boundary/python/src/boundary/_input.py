"""Writes to a command's stdin."""

from __future__ import annotations

import os
import queue
import threading
from concurrent.futures import Future
from typing import IO

from ._threads import Owner, uncancellable_future


class InputQueue:
    """The input that waits to be written to a command, in the order in which the caller gave it."""

    def __init__(self) -> None:
        # None marks the end of the input.
        self._queue: queue.SimpleQueue[tuple[memoryview, Future[None]] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._is_closed = False
        self._owner = Owner()

    def write(self, data: str | bytes) -> Future[None]:
        """Queues the data, and returns a future that is done once all of it is in the pipe."""
        self._owner.refuse_forked_child()
        if isinstance(data, str):
            data = data.encode()
        view = memoryview(data).cast("B")
        written = uncancellable_future()
        with self._lock:
            if self._is_closed:
                raise BrokenPipeError("the command's stdin is closed")
            self._queue.put((view, written))
        return written

    def close(self) -> None:
        """Refuses further input. The pipe closes once the queued input has been written."""
        if not self._owner.is_this_process():
            return
        with self._lock:
            self._is_closed = True
            self._queue.put(None)

    def start_writing_to(self, pipe: IO[bytes]) -> None:
        """Starts a thread that owns the pipe and writes the queued input to it."""
        threading.Thread(target=self._write_until_closed, args=[pipe], name="boundary", daemon=True).start()

    def _write_until_closed(self, pipe: IO[bytes]) -> None:
        with pipe:
            while True:
                entry = self._queue.get()
                if entry is None:
                    return
                remaining, written = entry
                try:
                    while remaining:
                        count = os.write(pipe.fileno(), remaining)
                        remaining = remaining[count:]
                    written.set_result(None)
                except OSError as error:
                    written.set_exception(error)
