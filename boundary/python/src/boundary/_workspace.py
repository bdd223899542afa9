"""Reviews, applies, snapshots and forks a workspace, with `boundary workspace`."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar, cast

from ._diagnostics import error_from_stderr, warn_from_stderr
from ._options import AnyPath
from ._program import start_program
from ._report import from_json
from ._workspace_name import with_label, without_label, workspace_name
from ._workspace_results import ConflictError, ListedWorkspace, Summary

# With this status, `apply` still prints its summary.
CONFLICT_STATUS = 1

Paths = AnyPath | Iterable[AnyPath] | None

# Each stands for a result in the blocking API, and for a coroutine that gives that result in the asyncio API.
Listing = TypeVar("Listing")
Description = TypeVar("Description")
Patch = TypeVar("Patch")
Changes = TypeVar("Changes")
Fork = TypeVar("Fork")
Nothing = TypeVar("Nothing")


class WorkspaceBase(ABC, Generic[Listing, Description, Patch, Changes, Fork, Nothing]):
    """Defines each call of `Workspace` once, for the blocking API and the asyncio API.

    `paths` selects files and folders, and `all` includes those that the host's git ignores. A relative path starts at
    `Summary.root`, whatever the current directory is.
    """

    def __init__(self, name: AnyPath) -> None:
        """Names a workspace, which need not exist yet. A path object, or a string with a slash, is a folder."""
        self._name = workspace_name(name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    @property
    def name(self) -> str:
        """The name, or the absolute path of the folder. The option `workspace` takes it."""
        return self._name

    @staticmethod
    @abstractmethod
    def _perform(work: Callable[[], object]) -> Any:
        """Returns the result of `work`, which blocks, or a coroutine that gives that result."""

    @classmethod
    def list(cls) -> Listing:
        """Describes this user's named workspaces. Those that were given as folders are not listed."""
        return cast(Listing, cls._perform(lambda: _run_list([])))

    def describe(self) -> Description:
        """Returns its folders, its size and its snapshots, and whether a boundary is using it."""
        return cast(Description, self._perform(lambda: _run_list([self._name])[0]))

    def diff(self, paths: Paths = None, *, all: bool = False) -> Patch:
        """Returns what differs from the host, as a patch that `git apply` takes. Warns of what the patch leaves out."""
        operands = [self._name, *_path_operands(paths)]
        return cast(Patch, self._perform(lambda: _run("diff", operands, all=all)))

    def changes(self, paths: Paths = None, *, all: bool = False) -> Changes:
        """Lists what differs from the host, and which of those paths are in conflict."""
        operands = [self._name, *_path_operands(paths)]
        return cast(Changes, self._perform(lambda: _read_summary(_run("diff", operands, json=True, all=all))))

    def apply(self, paths: Paths = None, *, all: bool = False, force: bool = False, dry_run: bool = False) -> Changes:
        """Makes the changes on the host, and lists them. With `dry_run` it only lists them.

        If the host has changed one of the paths too, this changes nothing and raises `ConflictError`, unless `force`
        is set.
        """
        operands = [self._name, *_path_operands(paths)]

        def run_apply() -> Summary:
            return _read_summary(_run("apply", operands, json=True, all=all, force=force, dry_run=dry_run))

        return cast(Changes, self._perform(run_apply))

    def snapshot(self, label: str) -> Nothing:
        """Saves the present files under a label."""
        return self._change("snapshot", self._name, label)

    def restore(self, label: str) -> Nothing:
        """Goes back to a snapshot, and throws the later changes away."""
        return self._change("restore", self._name, label)

    def fork(self, new: AnyPath, *, snapshot: str | None = None) -> Fork:
        """Makes an independent workspace from the present files or from a snapshot, and returns it."""
        source = without_label(self._name) if snapshot is None else with_label(self._name, snapshot)
        fork = type(self)(new)

        def run_fork() -> object:
            _run("fork", [source, fork.name])
            return fork

        return cast(Fork, self._perform(run_fork))

    def remove(self) -> Nothing:
        """Removes it with its snapshots. Its forks are not harmed."""
        return self._change("remove", without_label(self._name))

    def remove_snapshot(self, label: str) -> Nothing:
        """Removes one snapshot."""
        return self._change("remove", with_label(self._name, label))

    def _change(self, operation: str, *operands: str) -> Nothing:
        def run_change() -> None:
            _run(operation, operands)

        return cast(Nothing, self._perform(run_change))


def _path_operands(paths: Paths) -> list[str]:
    if paths is None:
        return []
    # A lone string stands for a list of one. Iterating over "/a" would select `/`.
    if isinstance(paths, str | bytes | os.PathLike):
        return [os.fsdecode(paths)]
    operands = [os.fsdecode(path) for path in paths]
    # A filter that matched nothing must not apply everything.
    if not operands:
        raise ValueError("the list of paths is empty; leave it out for every change")
    return operands


def _run_list(names: list[str]) -> list[ListedWorkspace]:
    return from_json(list[ListedWorkspace], json.loads(_run("list", names, json=True)))


def _read_summary(stdout: bytes) -> Summary:
    return from_json(Summary, json.loads(stdout))


def _run(operation: str, operands: Sequence[str], **switches: bool) -> bytes:
    """Runs `boundary workspace`, and returns its stdout. Each true keyword is the flag of that name."""
    flags = ["--" + name.replace("_", "-") for name, is_set in switches.items() if is_set]
    arguments = ["workspace", operation, *flags, "--", *operands]
    # From `/` the program reads a relative path as a `Summary` writes it.
    with start_program(arguments, env=None, has_input=False, has_own_session=True, cwd="/") as process:
        stdout, stderr = process.communicate()
    if operation == "apply" and process.returncode == CONFLICT_STATUS and stdout:
        raise ConflictError(_read_summary(stdout))
    if process.returncode != 0:
        raise error_from_stderr(stderr, process.returncode)
    warn_from_stderr(stderr.decode(errors="replace"))
    return stdout
