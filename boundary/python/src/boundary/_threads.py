"""Runs work on background threads.

Everything that a caller can wait for is a `concurrent.futures.Future`, so the blocking API and the asyncio API share
one implementation.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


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
