"""The folder in the boundary's `/dev/shm` through which the client and a shell talk."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import stat

# The shell can change this folder, so no link in it is followed and no open waits.
SAFE = os.O_NOFOLLOW | os.O_NONBLOCK


class Exchange:
    """The shell may be another user. So any user can open these files, but only the two know their names."""

    def __init__(self, root: int) -> None:
        """`root` is the shell's `/`."""
        self._parent = open_folder(root, "dev", "shm")
        self._name = f".boundary-shell-{secrets.token_hex(8)}"
        self._secret = secrets.token_hex(16)
        try:
            os.mkdir(self._name, dir_fd=self._parent)
            self._folder = os.open(self._name, os.O_RDONLY | os.O_DIRECTORY | SAFE, dir_fd=self._parent)
        except OSError:
            os.close(self._parent)
            raise
        os.fchmod(self._folder, 0o711)

    @property
    def prefix(self) -> str:
        """The shell finds each file at this path, followed by a dot and the file's name."""
        return f"/dev/shm/{self._name}/{self._secret}"

    def create_fifo(self, name: str, access: int) -> int:
        os.mkfifo(self._entry(name), dir_fd=self._folder)
        descriptor = os.open(self._entry(name), access | SAFE, dir_fd=self._folder)
        # The shell may have put a hard link to another file in its place.
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.fchmod(descriptor, 0o666)
            return descriptor
        os.close(descriptor)
        raise FileExistsError(errno.EEXIST, "the shell has replaced one of its own files")

    def create_file(self, name: str, content: bytes, mode: int) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | SAFE
        with open(os.open(self._entry(name), flags, dir_fd=self._folder), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(content)

    def link(self, name: str, new_name: str) -> None:
        entries = (self._entry(name), self._entry(new_name))
        os.link(*entries, src_dir_fd=self._folder, dst_dir_fd=self._folder, follow_symlinks=False)

    def remove(self, *names: str) -> None:
        for name in names:
            with contextlib.suppress(OSError):
                os.unlink(self._entry(name), dir_fd=self._folder)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            for entry in os.listdir(self._folder):
                os.unlink(entry, dir_fd=self._folder)
            os.rmdir(self._name, dir_fd=self._parent)
        os.close(self._folder)
        os.close(self._parent)

    def _entry(self, name: str) -> str:
        return f"{self._secret}.{name}"


def open_folder(start: int, *names: str) -> int:
    """Opens a folder below `start`, through no link."""
    folder = os.dup(start)
    for name in names:
        try:
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | SAFE, dir_fd=folder)
        finally:
            os.close(folder)
        folder = inner
    return folder
