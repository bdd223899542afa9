"""Runs work on background threads.

Everything that a caller can wait for is a `concurrent.futures.Future`, so the blocking API and the asyncio API share
one implementation.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ._result import BoundaryError

T = TypeVar("T")
Inbox = queue.SimpleQueue[Callable[[], None]]

# A thread waits this long for more work, because starting another takes a good part of a short command's time.
IDLE_SECONDS = 0.05

# This holds the inbox of each waiting thread. Whoever removes one has claimed that thread.
_idle_inboxes: list[Inbox] = []
os.register_at_fork(after_in_child=_idle_inboxes.clear)


class Owner:
    """The process that made an object. A forked child gets a copy of the object, but not the threads that serve it."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    def is_this_process(self) -> bool:
        return os.getpid() == self._pid

    def refuse_forked_child(self) -> None:
        if not self.is_this_process():
            raise BoundaryError(f"this job belongs to process {self._pid}; a forked child must spawn its own")


def uncancellable_future() -> Future[Any]:
    """Returns a future that is marked as running, so that a caller who stops waiting cannot cancel it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def run_in_thread(work: Callable[[], T], outcome: Future[T]) -> None:
    """Calls `work` on a thread that has nothing else to do, and puts its result or its exception into `outcome`.

    Python raises KeyboardInterrupt only in the main thread, so an interrupt never cuts `work` short.
    """

    def work_and_set_outcome() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        _hand_to_thread(work_and_set_outcome)
    except RuntimeError as error:
        outcome.set_exception(error)


def _hand_to_thread(task: Callable[[], None]) -> None:
    try:
        _idle_inboxes.pop().put(task)
    except IndexError:
        # The task comes first, because an interrupt can arrive while `start` waits for the thread.
        inbox = Inbox()
        inbox.put(task)
        threading.Thread(target=_serve, args=[inbox], name="boundary", daemon=True).start()


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            task = inbox.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            # If the inbox is not listed, a caller has claimed this thread and its work is on the way.
            with contextlib.suppress(ValueError):
                _idle_inboxes.remove(inbox)
                return
        else:
            task()
            del task
            _idle_inboxes.append(inbox)
