"""Declares each keyword argument once.

A new option is one line in this file. Its name is the flag's, with `_` for `-`, and its type decides how it is passed:

- A `bool` is a flag without a value.
- A `Sequence` repeats the flag for each item.
- A `Mapping` repeats the flag for each entry, as `NAME=VALUE`.
- Anything else is a flag with one value, which the program checks.

`_command_line` reads these types at run time, so this file must not import `annotations` from `__future__`.
"""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, TypedDict

from ._report import SandboxMode

StrPath = str | os.PathLike[str]
AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Argv = Sequence[str | bytes | os.PathLike[str]]
Duration = float | timedelta | str
Size = int | str

# As the option `stderr`, this joins that stream to stdout, in the order in which the command wrote.
STDOUT = subprocess.STDOUT


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """The options of a sandbox. Passing `sandbox=Sandbox()` is the same as passing `sandbox=True`.

    `mode` is the value of the flag `--sandbox`. Every other field is the flag of the same name.
    """

    mode: SandboxMode | None = None
    write: Sequence[StrPath] = ()
    read: Sequence[StrPath] = ()
    hide: Sequence[StrPath] = ()
    hide_matching: Sequence[StrPath] = ()
    overlay: Sequence[StrPath] = ()
    mount: Sequence[str] = ()
    root: StrPath | None = None
    net: Literal["none", "filtered", "host"] | None = None
    allow_host: Sequence[str] = ()
    deny_host: Sequence[str] = ()
    publish: Sequence[int | str] = ()
    host_port: Sequence[int | str] = ()
    keep_env: Sequence[str] = ()
    policy: StrPath | None = None


class _CommonOptions(TypedDict, total=False):
    """Every call takes these options."""

    timeout: Duration | None
    grace: Duration | None
    signal: int | str | None
    kill_wait: Duration | None
    events: StrPath | None
    explain: bool
    cwd: StrPath | None
    env: Mapping[str, str] | None
    user: int | str | None
    memory: Size | None
    cpu_time: Duration | None


class _ConfinementOptions(TypedDict, total=False):
    """These options confine a whole boundary, so only the calls that make one take them."""

    sandbox: bool | SandboxMode | Sandbox | None
    workspace: AnyPath | None
    image: AnyPath | None
    pids: int | None
    cpus: float | None
    cgroup_parent: StrPath | None
    containment: Literal["auto", "namespace", "subreaper"] | None


class ExecOptions(_CommonOptions, total=False):
    """`Boundary.exec` and `Boundary.spawn` take these options, and pass them to `boundary exec`."""

    idle_timeout: Duration | None
    input_timeout: Duration | None
    diagnosis_time: Duration | None
    max_output: Size | None
    tty: bool
    stop_order: Literal["all", "main-first"] | None
    leftovers: Literal["stop", "wait", "keep"] | None
    leftover_grace: Duration | None
    stderr: int | None


class ShellOptions(TypedDict, total=False):
    """`Boundary.shell` takes these options, which hold for the shell with all that it starts."""

    cwd: StrPath | None
    env: Mapping[str, str] | None
    user: int | str | None


class RunOptions(ExecOptions, _ConfinementOptions, total=False):
    """`run` takes these options, and passes them to `boundary run`."""


class BoundaryOptions(_CommonOptions, _ConfinementOptions, total=False):
    """`Boundary` takes these options, and passes them to `boundary hold`."""

    exec_timeout: Duration | None
