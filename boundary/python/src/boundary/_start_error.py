"""Explains why the system would not start the `boundary` program."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator

from ._result import BoundaryError

# Linux takes no argument or variable that is longer than this many pages.
PAGES_PER_ARGUMENT = 32


class StartError(BoundaryError, OSError):
    """The system would not start the `boundary` program, so no command ran. `errno` says why."""

    def __init__(self, number: int | None, message: str) -> None:
        OSError.__init__(self, number, message)
        self.result = None


# These classes let a caller catch the same subclass of OSError that `subprocess` raises.
class _NotFound(StartError, FileNotFoundError): ...


class _NotPermitted(StartError, PermissionError): ...


class _TryAgain(StartError, BlockingIOError): ...


CLASS_BY_CAUSE: dict[type[OSError], type[StartError]] = {
    FileNotFoundError: _NotFound,
    PermissionError: _NotPermitted,
    BlockingIOError: _TryAgain,
}


@contextlib.contextmanager
def explain_failure(step: str, usual_cure: str) -> Iterator[None]:
    """Turns an OSError into a `StartError`. `step` holds the words that follow "cannot"."""
    try:
        yield
    except OSError as error:
        message = f"cannot {step}: {error.strerror}; {_cure(error.errno) or usual_cure}"
        raise CLASS_BY_CAUSE.get(type(error), StartError)(error.errno, message) from error


def _cure(number: int | None) -> str | None:
    if number == errno.E2BIG:
        each = PAGES_PER_ARGUMENT * os.sysconf("SC_PAGE_SIZE") // 1024
        total = os.sysconf("SC_ARG_MAX") // 1024
        return (
            f"an argument or a variable may have {each} KiB, and all together {total} KiB, "
            "so pass long text as input or in a file"
        )
    if number in (errno.EMFILE, errno.ENFILE):
        return "close some files, run fewer commands at once, or raise `ulimit -n`"
    if number == errno.EAGAIN:
        return "run fewer commands at once, or raise the limit on processes"
    if number == errno.ENOMEM:
        return "free some memory"
    return None
