"""Provides the sandbox `boundary` to Inspect AI. Each sample gets its own live, sandboxed boundary."""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import pwd
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal, overload

import anyio
import tomllib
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


class BoundaryConfig(BaseModel, frozen=True, extra="forbid"):
    """A sample's image, network, policy file and limits. Each is the flag of `boundary hold` with the same name."""

    policy: str | None = None
    image: str | None = None
    user: str | None = None
    cwd: str | None = None
    allow_host: tuple[str, ...] = ()
    deny_host: tuple[str, ...] = ()
    memory: int | str | None = None
    pids: int | None = None
    cpus: float | None = None
    cpu_time: float | str | None = None


@sandboxenv(name="boundary")
class BoundarySandboxEnvironment(SandboxEnvironment):
    """The sandbox of one sample. Without an image, it works in a temporary folder, which is removed with it."""

    _task_folders: ClassVar[set[Path]] = set()

    def __init__(self, config: BoundaryConfig) -> None:
        super().__init__()
        hidden = private_paths(self._task_folders)
        has_image = config.image is not None or _names_an_image(config.policy)
        if not has_image and (config.cwd is not None or config.user is not None):
            raise ValueError("`cwd` and `user` are those of an image; set `image` too")
        self._folder = None if has_image else create_temporary_folder("boundary-sample-")
        self._identity: Result[bytes] | None = None
        self._boundary = aio.Boundary(
            cwd=self._folder or config.cwd,
            sandbox=Sandbox(
                policy=config.policy, hide=hidden, allow_host=config.allow_host, deny_host=config.deny_host
            ),
            grace=1,
            **config.model_dump(exclude={"policy", "cwd", "allow_host", "deny_host"}),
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
        user = await self._user_to_become(user)
        command = [executable(), "exec", "--state", str(self._boundary.state), "--tty"]
        if user is not None:
            command += ["--user", user]
        command += ["--", "sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]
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
        user = await self._user_to_become(user)
        try:
            result = await self._exec(
                cmd,
                input=input,
                cwd=cwd or None,
                user=user,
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
        user = await self._user_to_become(user)
        with _errors_for_inspect():
            try:
                await self._boundary.write_file(file, contents, user=user)
            except OSError as error:
                await self._retry_special_file(error, file, 'exec cat >"$0"', user, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        user = await self._user_to_become(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        too_large = OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        with _errors_for_inspect():
            try:
                contents = await self._boundary.read_file(file, max_size=limit, user=user)
            except OSError as error:
                if error.errno == errno.EFBIG:
                    raise too_large from None
                contents = await self._retry_special_file(error, file, f'exec head -c {limit + 1} <"$0"', user)
        if len(contents) > limit:
            raise too_large
        return contents.decode() if text else contents

    async def _retry_special_file(
        self, error: OSError, file: str, script: str, user: str | None, input: str | bytes | None = None
    ) -> bytes:
        """Has a command open a device, a FIFO or a file in `/proc`, which the client refuses. Other errors go on."""
        if error.errno == errno.EINVAL or posixpath.normpath(file).startswith("/proc/"):
            result = await self._exec(["sh", "-c", script, file], input=input, user=user)
            if result.returncode == 0:
                return result.stdout
        raise error

    async def _user_to_become(self, user: str | None) -> str | None:
        """Returns None for the sandbox's only user, and refuses a user whose rights would not be enforced."""
        if user is None:
            return None
        if self._folder is not None:
            if _is_this_process_user(user):
                return None
            raise SandboxUserUnsupportedError(f"without an image there is only the user who runs Inspect, not {user!r}")
        # The report tells which ids the image has, even if the image lacks this program.
        self._identity = self._identity or await self._exec(["id"], timeout=FILE_TRANSFER_TIMEOUT)
        image = self._identity.report.image
        if image is not None and image.ids == "range":
            return user
        number_and_name = re.match(r"uid=(\d+)(?:\((.*?)\))?", _decode(self._identity.stdout))
        if number_and_name and user in number_and_name.groups():
            return None
        raise SandboxUserUnsupportedError(f"becoming {user!r} takes a range of ids; see `boundary doctor`")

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
                if self._folder is not None:
                    # Unlike `shutil.rmtree`, these tools cope with a folder that is very deep or has no permissions.
                    # They follow no symlink inside it.
                    script = 'chmod -R u+rwX "$0"; rm -rf "$0"'
                    await aio.run(["sh", "-c", script, self._folder], env={"PATH": "/usr/bin:/bin"})


@contextlib.contextmanager
def _errors_for_inspect() -> Iterator[None]:
    """Bounds the time that moving a file takes, and turns its errors into those that Inspect knows."""
    try:
        with anyio.fail_after(FILE_TRANSFER_TIMEOUT):
            yield
    except BoundaryError as error:
        if str(error).startswith("--user"):
            raise SandboxUserUnsupportedError(str(error)) from error
        raise SandboxUnavailableError(str(error)) from error
    except OSError as error:
        # Inspect shows a PermissionError to the model, whereas a plain OSError fails the sample.
        if error.errno == errno.EROFS:
            raise PermissionError(error.errno, error.strerror, error.filename) from error
        raise


def _names_an_image(policy: str | None) -> bool:
    if policy is None:
        return False
    try:
        return "image" in tomllib.loads(Path(policy).read_text())
    except (OSError, ValueError):
        # The program reads the file too, and says what is wrong with it.
        return False


def _decode(output: bytes) -> str:
    return output.decode(errors="replace")


def _is_this_process_user(user: str) -> bool:
    try:
        return user == str(os.geteuid()) or pwd.getpwnam(user).pw_uid == os.geteuid()
    except KeyError:
        return False
