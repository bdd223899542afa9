"""Reads the shell's replies, which `scripts` describes, and a script's output while it waits for them."""

from __future__ import annotations

import select
import time
from collections import deque

from .late_output import read_available
from .result import CappedOutput

# This maps each pipe of a script to what has been read from it.
Outputs = dict[int, CappedOutput]


class Replies:
    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._unfinished_line = b""
        self._unread: deque[tuple[str, int]] = deque()
        self._first_step_of_server = b"0"

    def expect_new_server(self, step: int) -> None:
        """Ignores the deaths of earlier servers from now on, which may be reported at any time."""
        self._first_step_of_server = b"%d" % step
        self._unread = deque(reply for reply in self._unread if reply[0] != "died")

    def next(self, outputs: Outputs, timeout: float) -> tuple[str, int] | None:
        """Returns a reply's word and number, or None if the time is up first."""
        deadline = time.monotonic() + timeout
        poll = select.poll()
        for pipe in (self._pipe, *outputs):
            poll.register(pipe, select.POLLIN)
        while not self._unread and (left := deadline - time.monotonic()) > 0:
            for pipe, _ in poll.poll(left * 1000):
                chunk = read_available(pipe)
                if pipe == self._pipe:
                    self._parse(chunk or b"")
                elif chunk == b"":
                    poll.unregister(pipe)
                else:
                    outputs[pipe].append(chunk or b"")
        return self._unread.popleft() if self._unread else None

    def _parse(self, chunk: bytes) -> None:
        """A script can write here too, so whatever is no reply is dropped."""
        *lines, rest = (self._unfinished_line + chunk).split(b"\n")
        self._unfinished_line = rest[:64]
        for line in lines:
            word, _, number = line.partition(b" ")
            if word == b"died":
                number, _, first_step = number.partition(b" ")
                if first_step != self._first_step_of_server:
                    continue
            if number.isdigit() and len(number) < 20:
                self._unread.append((word.decode(errors="replace"), int(number)))
