"""Runs work on background threads.

Everything that a caller can wait for is a `concurrent.futures.Future`, so the blocking API and the asyncio API share
one implementation.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ._result import BoundaryError

T = TypeVar("T")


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
    """Calls `work` on a new thread, and puts its result or its exception into `outcome`.

    Python raises KeyboardInterrupt only in the main thread, so an interrupt never cuts `work` short.
    """

    def work_and_set_outcome() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=work_and_set_outcome, name="boundary", daemon=True).start()
    except RuntimeError as error:
        outcome.set_exception(error)
