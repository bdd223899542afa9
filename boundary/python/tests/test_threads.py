"""Checks the threads that do the client's blocking work."""

import threading

import pytest

from boundary import _threads


def test_work_is_done_even_if_an_interrupt_arrives_as_its_thread_starts(monkeypatch):
    start = threading.Thread.start

    def start_and_interrupt(thread):
        start(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(_threads, "_idle_inboxes", [])
    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    outcome = _threads.uncancellable_future()
    with pytest.raises(KeyboardInterrupt):
        _threads.run_in_thread(lambda: "done", outcome)
    assert outcome.result(timeout=30) == "done"
