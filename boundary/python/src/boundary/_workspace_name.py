"""Writes the name of a workspace so that the program takes it for what the caller meant."""

from __future__ import annotations

import os

from ._options import AnyPath
from ._result import BoundaryError


def workspace_name(given: AnyPath) -> str:
    """Returns a name as it is, and a folder as an absolute path, which a later `chdir` cannot affect."""
    name = os.fsdecode(given)
    if os.path.isabs(name):
        return name
    # A path object is always a folder, because `Path("./try")` has already lost its slash.
    if "/" in name or isinstance(given, os.PathLike):
        # `abspath` would drop each `..`, which changes the meaning of a path that leads through a link.
        return os.path.join(os.getcwd(), name)
    # The program would take such a name for a snapshot of another workspace.
    if "@" in name:
        raise BoundaryError(f"{name!r} cannot name a workspace; only a folder may have an `@`")
    return name


def with_label(name: str, label: str) -> str:
    """Returns `NAME@LABEL`, which stands for a snapshot."""
    # With either character in the label, the whole would name another workspace.
    if "/" in label or "@" in label:
        raise BoundaryError(f"{label!r} cannot label a snapshot; leave out `/` and `@`")
    return f"{name}@{label}"


def without_label(name: str) -> str:
    """Returns the name in a form that the program cannot take for `NAME@LABEL`."""
    return f"{name}/" if "@" in name else name
