"""Provides the sandbox `boundary` to Inspect AI. Each sample gets its own live, sandboxed boundary."""

from __future__ import annotations

import errno
import os
import posixpath
import pwd
import shlex
from pathlib import Path
from typing import Any, ClassVar, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from . import BoundaryError, Result, Sandbox, StartError, aio, executable
from ._inspect_paths import private_paths
from ._program import create_temporary_folder

FILE_TRANSFER_TIMEOUT = 180
NOT_RUNNABLE_STATUS = 126
# Files are transferred by the system's own tools. Their errors must be in English, because `_file_error` parses them.
TOOL_ENV = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
ERRNO_BY_TEXT = {os.strerror(number): number for number in errno.errorcode}


class BoundaryConfig(BaseModel, frozen=True, extra="forbid"):
    """A sample's policy file and limits. Each is the flag of `boundary hold` with the same name."""

    policy: str | None = None
    memory: int | str | None = None
    pids: int | None = None
    cpus: float | None = None
    cpu_time: float | str | None = None


@sandboxenv(name="boundary")
class BoundarySandboxEnvironment(SandboxEnvironment):
    """The sandbox of one sample. Its working directory is a temporary folder, which is removed with it."""

    _task_folders: ClassVar[set[Path]] = set()

    def __init__(self, config: BoundaryConfig) -> None:
        super().__init__()
        hidden = private_paths(self._task_folders)
        self._folder = str(create_temporary_folder("boundary-sample-"))
        self._boundary = aio.Boundary(
            cwd=self._folder,
            sandbox=Sandbox(policy=config.policy, hide=hidden),
            grace=1,
            **config.model_dump(exclude={"policy"}),
        )

    @classmethod
    def config_files(cls) -> list[str]:
        return ["boundary.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return BoundaryConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 4 * len(os.sched_getaffinity(0))

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        # Inspect makes this call in the task's folder, which may have a `.env` and logs of its own.
        cls._task_folders.add(Path.cwd())

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if config is None or isinstance(config, str):
            config = BoundaryConfig(policy=config)
        if not isinstance(config, BoundaryConfig):
            raise TypeError(f"the boundary sandbox takes a policy file or a BoundaryConfig, and not {config!r}")
        environment = cls(config)
        try:
            await environment._boundary.open()
        except BaseException:
            await environment._close_and_remove_folder()
            raise
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._close_and_remove_folder()

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        _refuse_another_user(user)
        command = [executable(), "exec", "--state", str(self._boundary.state), "--tty", "--", "bash"]
        return SandboxConnection(type="boundary", command=shlex.join(command))

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _refuse_another_user(user)
        try:
            result = await self._exec(
                cmd,
                input=input,
                cwd=posixpath.join(self._folder, cwd or ""),
                env=env,
                timeout=timeout,
                max_output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                # As in a container, a server that one command starts is there for the next.
                leftovers="keep",
            )
        except StartError as error:
            return ExecResult(False, NOT_RUNNABLE_STATUS, "", f"boundary: {error.strerror}\n")
        stdout = _decode(result.stdout)
        stderr = _decode(result.stderr)
        report = result.report
        if report.cause == "start_failed" and "permission denied" in (report.error or "").lower():
            raise PermissionError(errno.EACCES, report.error, cmd[0])
        if result.truncated:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr)
        return ExecResult(report.exit_status == 0, report.exit_status, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _refuse_another_user(user)
        path = posixpath.join(self._folder, file)
        script = 'mkdir -p "$1" && exec tee "$2" >/dev/null'
        await self._transfer_file(file, ["sh", "-c", script, "sh", posixpath.dirname(path), path], contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _refuse_another_user(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        path = posixpath.join(self._folder, file)
        contents = await self._transfer_file(file, ["head", "-c", str(limit + 1), path], input=None)
        if len(contents) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return contents.decode() if text else contents

    async def _transfer_file(self, file: str, argv: list[str], input: str | bytes | None) -> bytes:
        """Runs the command that reads or writes `file`, and returns its stdout.

        The command runs inside the sandbox, so a symlink that the sample has made cannot lead it to the host's files.
        """
        result = await self._exec(argv, input=input, cwd="/", env=TOOL_ENV, timeout=FILE_TRANSFER_TIMEOUT)
        if result.returncode == 0:
            return result.stdout
        if result.report.error:
            raise SandboxUnavailableError(result.report.error)
        raise _file_error(file, result)

    async def _exec(self, argv: list[str], **options: Any) -> Result[bytes]:
        try:
            result: Result[bytes] = await self._boundary.exec(argv, grace=1, **options)
        except StartError:
            # The sandbox is unharmed, so this is no reason to fail the sample.
            raise
        except BoundaryError as error:
            # A report with a containment shows that the boundary answered. The error, such as a missing working
            # directory, then concerns only this command.
            if error.result is None or error.result.report.containment is None:
                raise SandboxUnavailableError(str(error)) from error
            result = error.result
        if result.report.cause == "timeout":
            message = f"Command timed out after {options['timeout']} seconds"
            raise SandboxTimeoutError(message, _decode(result.stdout) + _decode(result.stderr), reason="command")
        return result

    async def _close_and_remove_folder(self) -> None:
        with anyio.CancelScope(shield=True):
            try:
                await self._boundary.close()
            finally:
                # Unlike `shutil.rmtree`, these tools cope with a folder that is very deep or has no permissions.
                # They follow no symlink inside it.
                await aio.run(["sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', self._folder], env=TOOL_ENV)


def _file_error(file: str, result: Result[bytes]) -> OSError:
    """Turns a tool's message, such as `head: x: Is a directory`, into the matching exception."""
    message = _decode(result.stderr).strip()
    _, _, reason = message.rpartition(": ")
    number = ERRNO_BY_TEXT.get(reason)
    if number is None:
        return OSError(errno.EIO, message or result.report.cause, file)
    # Inspect shows a PermissionError to the model, whereas a plain OSError fails the sample.
    if number == errno.EROFS:
        return PermissionError(number, reason, file)
    return OSError(number, reason, file)


def _decode(output: bytes) -> str:
    return output.decode(errors="replace")


def _refuse_another_user(user: str | None) -> None:
    if user is None or user == str(os.geteuid()):
        return
    try:
        if pwd.getpwnam(user).pw_uid == os.geteuid():
            return
    except KeyError:
        pass
    raise SandboxUserUnsupportedError(f"the boundary sandbox has only the user who runs Inspect, and not {user!r}")
