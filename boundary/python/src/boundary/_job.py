"""Holds what a job has in both the blocking API and the asyncio API."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from ._launcher import Launcher
from ._program import run_program
from ._result import BoundaryError

# This stands for None in the blocking API, and for a coroutine that gives None in the asyncio API.
Nothing = TypeVar("Nothing")


class JobBase(ABC, Generic[Nothing]):
    def __init__(self, launcher: Launcher, state: Path, id_line: str) -> None:
        self._launcher = launcher
        self._state = state
        self._id = int(id_line) if id_line else None

    @staticmethod
    @abstractmethod
    def _perform(work: Callable[[], object]) -> Any:
        """Returns the result of `work`, which blocks, or a coroutine that gives that result."""

    @property
    def id(self) -> int | None:
        """The id under which `boundary status` shows it. It is None if the boundary refused the command."""
        return self._id

    @property
    def running(self) -> bool:
        """Tells whether the job has yet to end."""
        return not self._launcher.ended.done()

    def signal(self, signal: int | str) -> Nothing:
        """Sends a signal to the job's main process, and begins no stop. Raises BoundaryError if the job has ended."""
        return self._tell("signal", signal if isinstance(signal, str) else str(int(signal)))

    def resize(self, rows: int, columns: int) -> Nothing:
        """Sets the size of the terminal that the option `tty` gave it."""
        return self._tell("resize", str(rows), str(columns))

    def _tell(self, subcommand: str, *operands: str) -> Nothing:
        def tell() -> None:
            if self._id is None:
                raise BoundaryError("this job never started; `wait` says why")
            # A later boundary of the same name may have another job with this id.
            if not self.running:
                raise BoundaryError(f"job {self._id} is not running; `wait` says how it ended")
            run_program([subcommand, f"--state={self._state}", f"--job={self._id}", "--", *operands], env=None)

        return cast(Nothing, self._perform(tell))
