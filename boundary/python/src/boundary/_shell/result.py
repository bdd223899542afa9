"""Defines the result of a shell's command, and collects its output."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from typing import AnyStr, Generic


@dataclass(frozen=True)
class ShellResult(Generic[AnyStr]):
    """The outcome of one script. `returncode` is the shell's `$?`, or 124 after a timeout."""

    script: str
    returncode: int
    stdout: AnyStr
    stderr: AnyStr
    timed_out: bool
    truncated: bool

    def check_returncode(self) -> None:
        """Raises `subprocess.CalledProcessError` unless `returncode` is 0."""
        if self.returncode != 0:
            raise subprocess.CalledProcessError(self.returncode, self.script, self.stdout, self.stderr)


class CappedOutput:
    """Keeps the first and the last half of `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._half = max(limit // 2, 1)
        self._head = bytearray()
        self._tail = bytearray()
        self.omitted = 0

    def append(self, chunk: bytes) -> None:
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(len(self._tail) - self._half, 0)
        del self._tail[:excess]
        self.omitted += excess

    def value(self) -> bytes:
        marker = f"\n[boundary: {self.omitted} bytes omitted]\n".encode() if self.omitted else b""
        return bytes(self._head + marker + self._tail)
