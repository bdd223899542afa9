"""Reads a command's stdout and stderr, and keeps them until the caller asks for them."""

from __future__ import annotations

import codecs
import os
import select
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from ._threads import Owner, uncancellable_future

# By default Linux lets no pipe grow beyond this size, so one read empties a pipe.
READ_SIZE = 1 << 20
EXIT_CHECK_INTERVAL_MS = 500


class OutputBuffer:
    """The output of one stream that the caller has not read yet.

    The methods return `str` in text mode, and otherwise `bytes`. A `take_` method never blocks: if it has nothing to
    return yet, it returns a future, and the caller tries again once that is done.
    """

    def __init__(self, text: bool) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace") if text else None
        self._owner = Owner()
        self._lock = threading.Lock()
        self._unread = bytearray()
        # No newline lies before this offset. Remembering it keeps the search through a long line linear.
        self._search_start = 0
        self._has_ended = False
        self._next_change: Future[None] | None = None

    def append(self, chunk: bytes) -> None:
        with self._lock:
            self._unread += chunk
        self._wake_readers()

    def end(self) -> None:
        """Marks the end of the stream."""
        with self._lock:
            self._has_ended = True
        self._wake_readers()

    def take_line(self) -> Any:
        """Removes and returns the next line. The last line of the stream may lack a newline."""
        self._owner.refuse_forked_child()
        with self._lock:
            newline = self._unread.find(b"\n", self._search_start)
            if newline >= 0:
                return self._take(newline + 1)
            if self._has_ended:
                return self._take(len(self._unread))
            self._search_start = len(self._unread)
            return self._future_of_next_change()

    def take_available(self) -> Any:
        """Removes and returns everything that has arrived."""
        self._owner.refuse_forked_child()
        with self._lock:
            return self._take(len(self._unread))

    def peek(self) -> Any:
        """Returns everything that is unread, and leaves it in the buffer."""
        with self._lock:
            if self._decoder is None:
                return bytes(self._unread)
            partial_character, _ = self._decoder.getstate()
            return (partial_character + self._unread).decode(errors="replace")

    def _take(self, size: int) -> Any:
        """Removes and returns `size` bytes. The caller holds the lock."""
        data = bytes(self._unread[:size])
        del self._unread[:size]
        self._search_start = 0
        is_last = self._has_ended and not self._unread
        output = self._decoder.decode(data, is_last) if self._decoder else data
        # Empty output tells the reader that the stream has ended, so it must not be returned earlier.
        if output or is_last:
            return output
        return self._future_of_next_change()

    def _future_of_next_change(self) -> Future[None]:
        """Returns a future that is done once more output arrives or the stream ends. The caller holds the lock."""
        if self._next_change is None:
            self._next_change = uncancellable_future()
        return self._next_change

    def _wake_readers(self) -> None:
        with self._lock:
            change = self._next_change
            self._next_change = None
        # The future runs its callbacks at once, so it is completed outside the lock.
        if change is not None:
            change.set_result(None)


def read_pipes(buffers: Mapping[int, OutputBuffer], has_process_exited: Callable[[], bool]) -> None:
    """Copies from each descriptor to its buffer, until all the pipes have closed or the process has exited.

    Waiting only for the pipes could take for ever, because the command may have passed one to a server outside its
    tree.
    """
    poll = select.poll()
    for descriptor in buffers:
        poll.register(descriptor, select.POLLIN)
    open_descriptors = set(buffers)
    has_exited = False
    while open_descriptors:
        for descriptor, _ in poll.poll(EXIT_CHECK_INTERVAL_MS):
            chunk = os.read(descriptor, READ_SIZE)
            if chunk:
                buffers[descriptor].append(chunk)
            else:
                buffers[descriptor].end()
                poll.unregister(descriptor)
                open_descriptors.remove(descriptor)
        # The loop reads once more after it has seen the exit, to get everything that was written before that.
        if has_exited:
            return
        has_exited = has_process_exited()
