"""Turns keyword arguments into a command line for the `boundary` program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from ._images import image_name
from ._options import STDOUT, Argv, BoundaryOptions, ExecOptions, RunOptions, Sandbox
from ._workspace_name import workspace_name

# The command's variables travel in the program's environment under this prefix. Every user could read them on a
# command line, and under their own names they would configure the program too.
VARIABLE_PREFIX = "BOUNDARY_COMMAND_ENV_"


@dataclass(frozen=True)
class Invocation:
    """One call of the `boundary` program. If `env` is None, the program inherits this process's environment."""

    subcommand: str
    flags: list[str]
    env: Mapping[str, str] | None
    joins_stderr: bool = False


def run_invocation(options: Mapping[str, Any]) -> Invocation:
    flags = ["--quiet", *_keyword_flags(options, RunOptions)]
    return _with_variables("run", flags, options, is_whole_environment=not _has_sandbox(options))


def hold_invocation(options: Mapping[str, Any]) -> Invocation:
    flags = ["--detach", *_keyword_flags(options, BoundaryOptions)]
    return _with_variables("hold", flags, options, is_whole_environment=not _has_sandbox(options))


def exec_invocation(options: Mapping[str, Any], state: Path, declaration: type = ExecOptions) -> Invocation:
    flags = [f"--state={state}", *_keyword_flags(options, declaration)]
    return _with_variables("exec", flags, options, is_whole_environment=False)


def command_arguments(argv: Argv, invocation: Invocation) -> list[str]:
    """Checks the command that the caller wants to run, and returns it as strings. An image has its own."""
    if isinstance(argv, str | bytes | os.PathLike):
        raise TypeError(f"the command is a list of arguments; for a shell, write ['sh', '-c', {argv!r}]")
    arguments = [os.fsdecode(argument) for argument in argv]
    may_have_image = any(flag.startswith(("--image=", "--workspace=", "--policy=")) for flag in invocation.flags)
    if not arguments and not may_have_image:
        raise ValueError("the command is empty; give at least a program")
    return arguments


def is_stderr_joined(stderr: object) -> bool:
    if stderr not in (None, STDOUT):
        raise ValueError(f"stderr is captured by itself, or with `STDOUT` as part of stdout; {stderr!r} is neither")
    return stderr == STDOUT


def _has_sandbox(options: Mapping[str, Any]) -> bool:
    return bool(options.get("sandbox")) or options.get("workspace") is not None or options.get("image") is not None


def _with_variables(
    subcommand: str, flags: list[str], options: Mapping[str, Any], is_whole_environment: bool
) -> Invocation:
    """Completes an invocation with the option `env`, which either replaces the command's environment or adds to it."""
    joins_stderr = is_stderr_joined(options.get("stderr"))
    variables = options.get("env")
    if variables is None:
        return Invocation(subcommand, flags, None, joins_stderr)

    env = {name: value for name, value in os.environ.items() if not name.startswith(VARIABLE_PREFIX)}
    for name, value in variables.items():
        env[VARIABLE_PREFIX + _checked_name(name)] = os.fsdecode(value)
    flags = [*flags, f"--env-prefix={VARIABLE_PREFIX}"]
    if is_whole_environment:
        flags.append("--clear-env")
        # Such an environment is often a copy of the caller's, whose home is of no use to another user.
        if options.get("user") is not None:
            env.pop(VARIABLE_PREFIX + "HOME", None)
    return Invocation(subcommand, flags, env, joins_stderr)


def _keyword_flags(options: Mapping[str, Any], declaration: type) -> list[str]:
    declared_types = declaration.__annotations__
    flags = []
    for name, value in options.items():
        if name not in declared_types:
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(declared_types)}")
        if name in ("env", "stderr"):
            continue
        if isinstance(value, Sandbox):
            flags += _sandbox_flags(value)
        elif name == "workspace" and value is not None:
            flags.append(flag_with_value(name, workspace_name(value)))
        elif name == "image" and value is not None:
            flags.append(flag_with_value(name, image_name(value)))
        else:
            flags += _option_flags(name, value, declared_types[name])
    return flags


def _sandbox_flags(sandbox: Sandbox) -> list[str]:
    flags = [flag_with_value("sandbox", sandbox.mode) if sandbox.mode else "--sandbox"]
    for field in fields(sandbox):
        if field.name != "mode":
            flags += _option_flags(field.name, getattr(sandbox, field.name), field.type)
    return flags


def _option_flags(name: str, value: Any, declared_type: object) -> list[str]:
    """Returns the flags for one option, by the rules that `_options` lists."""
    if value is None:
        return []
    if _allows(declared_type, bool) and isinstance(value, bool):
        return [_flag(name)] if value else []
    if _allows(declared_type, Mapping):
        return [flag_with_value(name, f"{_checked_name(key)}={os.fsdecode(item)}") for key, item in value.items()]
    # A lone string stands for a list of one. Iterating over `write="/tmp"` would make `/` writable.
    if _allows(declared_type, Sequence) and isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [flag_with_value(name, item) for item in value]
    return [flag_with_value(name, value)]


def _allows(declared_type: object, kind: type) -> bool:
    """Tells whether the declared type is `kind`, with any parameters, or is a union that includes it."""
    origin = get_origin(declared_type)
    if origin in (Union, UnionType):
        return any(_allows(member, kind) for member in get_args(declared_type))
    return kind in (declared_type, origin)


def _checked_name(name: str | bytes) -> str:
    name = os.fsdecode(name)
    if not name or "=" in name:
        raise ValueError(f"{name!r} cannot be the name of a variable, which is not empty and has no '='")
    return name


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def flag_with_value(name: str, value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        # `str` would write a small number with an exponent, as in 1e-05.
        text = f"{value:.9f}"
    elif isinstance(value, int) and not isinstance(value, bool):
        # On Python 3.10, `str` gives the name of an enum member such as `signal.SIGTERM`.
        text = str(int(value))
    elif isinstance(value, str | os.PathLike):
        text = os.fsdecode(value)
    else:
        raise TypeError(f"{name} takes a number, a string or a path, and not {value!r}")
    return f"{_flag(name)}={text}"
