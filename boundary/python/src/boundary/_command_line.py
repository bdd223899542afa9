"""Turns keyword arguments into a command line for the `boundary` program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from ._options import Argv, BoundaryOptions, ExecOptions, RunOptions, Sandbox


@dataclass(frozen=True)
class Invocation:
    """One call of the `boundary` program. If `env` is None, the program inherits this process's environment."""

    subcommand: str
    flags: list[str]
    env: Mapping[str, str] | None


def run_invocation(options: Mapping[str, Any]) -> Invocation:
    options, env = _split_off_environment(options)
    return Invocation("run", ["--quiet", *_keyword_flags(options, RunOptions)], env)


def hold_invocation(options: Mapping[str, Any]) -> Invocation:
    options, env = _split_off_environment(options)
    return Invocation("hold", ["--detach", *_keyword_flags(options, BoundaryOptions)], env)


def exec_invocation(options: Mapping[str, Any], state: Path, env: Mapping[str, str] | None) -> Invocation:
    return Invocation("exec", [f"--state={state}", *_keyword_flags(options, ExecOptions)], env)


def command_arguments(argv: Argv) -> list[str]:
    """Checks the command that the caller wants to run, and returns it as strings."""
    if isinstance(argv, str | bytes | os.PathLike):
        raise TypeError(f"the command is a list of arguments; for a shell, write ['sh', '-c', {argv!r}]")
    arguments = [os.fsdecode(argument) for argument in argv]
    if not arguments:
        raise ValueError("the command is empty; give at least a program")
    return arguments


def _split_off_environment(options: Mapping[str, Any]) -> tuple[Mapping[str, Any], Mapping[str, str] | None]:
    """Returns the options that become flags, and the environment to start the program in.

    Without a sandbox, `env` is the command's whole environment, so the program is started in it. A sandbox makes its
    own environment, to which `env` adds through flags.
    """
    if options.get("sandbox") or options.get("env") is None:
        return options, None
    return {**options, "env": None}, dict(options["env"])


def _keyword_flags(options: Mapping[str, Any], declaration: type) -> list[str]:
    declared_types = declaration.__annotations__
    flags = []
    for name, value in options.items():
        if name not in declared_types:
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(declared_types)}")
        if isinstance(value, Sandbox):
            flags += _sandbox_flags(value)
        else:
            flags += _option_flags(name, value, declared_types[name])
    return flags


def _sandbox_flags(sandbox: Sandbox) -> list[str]:
    flags = [_flag_with_value("sandbox", sandbox.mode) if sandbox.mode else "--sandbox"]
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
        return [_flag_with_value(name, _assignment(key, item)) for key, item in value.items()]
    # A lone string stands for a list of one. Iterating over `write="/tmp"` would make `/` writable.
    if _allows(declared_type, Sequence) and isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_flag_with_value(name, item) for item in value]
    return [_flag_with_value(name, value)]


def _allows(declared_type: object, kind: type) -> bool:
    """Tells whether the declared type is `kind`, with any parameters, or is a union that includes it."""
    origin = get_origin(declared_type)
    if origin in (Union, UnionType):
        return any(_allows(member, kind) for member in get_args(declared_type))
    return kind in (declared_type, origin)


def _assignment(name: str, value: str) -> str:
    if "=" in name:
        raise ValueError(f"{name!r} cannot be the name of a variable, which has no '='")
    return f"{name}={os.fsdecode(value)}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flag_with_value(name: str, value: object) -> str:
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
