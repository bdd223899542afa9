"""Finds and starts the `boundary` program."""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ._diagnostics import error_from_stderr
from ._result import BoundaryError
from ._start_error import explain_failure

# A program whose help has these flags is ours, and is new enough for this package.
IDENTIFYING_FLAGS = (b"--stop-with-parent", b"--env-prefix")
HELP_TIMEOUT = 10


def executable() -> str:
    """Returns the path of the program: `BOUNDARY_BIN`, the one installed with this package, or the one on `PATH`."""
    return os.environ.get("BOUNDARY_BIN") or _installed_program() or _program_on_path(tuple(os.get_exec_path()))


def start_program(
    arguments: list[str],
    env: Mapping[str, str] | None,
    *,
    has_input: bool,
    has_own_session: bool,
    cwd: str | None = None,
    stdout: int = subprocess.PIPE,
    stderr: int = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    """Starts the program with pipes for its output, unless others are given."""
    program = executable()
    with explain_failure(f"start {program}", "reinstall boundary-runtime, or set BOUNDARY_BIN to the program's path"):
        # A relative path to the program would otherwise start at `cwd`.
        if cwd is not None and "/" in program:
            program = str(Path(program).absolute())
        return subprocess.Popen(
            [program, *arguments],
            stdin=subprocess.PIPE if has_input else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=env,
            cwd=cwd,
            start_new_session=has_own_session,
        )


def run_program(arguments: list[str], env: Mapping[str, str] | None) -> tuple[bytes, str]:
    """Runs the program to its end, and returns its stdout and its stderr. Raises its error if it fails."""
    # Ctrl-C at the terminal must not interrupt the opening or the closing of a boundary halfway.
    with start_program(arguments, env, has_input=False, has_own_session=True) as process:
        stdout, stderr = process.communicate()
    if process.returncode != 0:
        raise error_from_stderr(stderr, process.returncode)
    return stdout, stderr.decode(errors="replace")


def create_temporary_folder(prefix: str = "boundary-") -> str:
    with explain_failure("make a temporary folder", "set TMPDIR to a writable folder that has room"):
        return tempfile.mkdtemp(prefix=prefix)


@functools.cache
def _installed_program() -> str | None:
    """Looks among the package's installed files, which works in a virtual environment that is not activated."""
    # This module is slow to import, so it is imported only when it is needed.
    from importlib import metadata

    candidates = []
    for distribution in metadata.distributions(name="boundary-runtime"):
        for file in distribution.files or ():
            if file.name == "boundary":
                candidates.append(Path(file.locate()))
    # `pip install --target` moves the program here, and does not correct the list of installed files.
    candidates.append(Path(__file__).parent.parent / "bin" / "boundary")
    for path in candidates:
        if path.is_file():
            return str(path.resolve())
    return None


@functools.cache
def _program_on_path(folders: tuple[str, ...]) -> str:
    """Returns the first program in these folders that is ours. Other tools have the same name."""
    others = []
    for folder in folders:
        path = os.path.join(folder, "boundary")
        # A relative entry leads into the working directory, where a sandboxed command may have left a program.
        if not os.path.isabs(path) or not os.path.isfile(path):
            continue
        if _is_ours(path):
            return path
        others.append(path)
    found = f" ({', '.join(others)} is another tool, or too old)" if others else ""
    raise BoundaryError(
        f"the boundary program is neither installed with this package nor on PATH{found}; "
        "reinstall boundary-runtime, or set BOUNDARY_BIN to its path"
    )


def _is_ours(path: str) -> bool:
    try:
        answer = subprocess.run(
            [path, "run", "--help"], stdin=subprocess.DEVNULL, capture_output=True, timeout=HELP_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return all(flag in answer.stdout for flag in IDENTIFYING_FLAGS)
