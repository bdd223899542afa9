"""Provides a live boundary to deepagents, as the back end of an agent's commands and files."""

from __future__ import annotations

import errno
import uuid

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from . import Boundary
from ._agent_command import BASH_OR_SH, run_agent_command

ERROR_BY_NUMBER: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EROFS: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
    errno.ENAMETOOLONG: "invalid_path",
    errno.ELOOP: "invalid_path",
}


class BoundarySandbox(BaseSandbox):
    """Works in a boundary that the caller opens and closes. The file tools of deepagents need `python3` in it.

    `timeout` is in seconds, for each command that names none, and 0 is no limit. `max_output` caps a command's
    output, and `max_download` the bytes of a file that is read into this process.
    """

    def __init__(
        self, box: Boundary, *, timeout: float = 120, max_output: int | str = "10M", max_download: int = 256 << 20
    ) -> None:
        self._box = box
        self._id = box.name or f"boundary-{uuid.uuid4().hex}"
        self._timeout = timeout
        self._max_output = max_output
        self._max_download = max_download

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # Each command has a shell of its own, because an agent's tool calls run in parallel.
        outcome = run_agent_command(
            self._box,
            [*BASH_OR_SH, command],
            timeout=self._timeout if timeout is None else timeout,
            max_output=self._max_output,
        )
        output = "\n".join(filter(None, [outcome.output, outcome.problem]))
        return ExecuteResponse(output, outcome.status, outcome.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self._box.write_file(path, content)
        except OSError as error:
            return FileUploadResponse(path, error=_describe(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self._box.read_file(path, max_size=self._max_download))
        except OSError as error:
            return FileDownloadResponse(path, error=_describe(error))


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _describe(error: OSError) -> str:
    return ERROR_BY_NUMBER.get(error.errno) or error.strerror or str(error)
