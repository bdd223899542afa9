"""Describes workspaces and their changes, as `boundary workspace` does with `--json`.

`from_json` reads the fields' types at run time, so this file must not import `annotations` from `__future__`.
"""

import os
from dataclasses import dataclass
from typing import Literal

from ._result import BoundaryError

# The message of a `ConflictError` names this many paths, so that a traceback stays readable.
MAX_NAMED = 10


@dataclass(frozen=True)
class ListedSnapshot:
    """A snapshot. `created` is in seconds since 1970."""

    label: str
    created: int


@dataclass(frozen=True)
class ListedWorkspace:
    """A workspace that is stored in `path`, and holds changes to the host's `folders`."""

    name: str
    path: str
    folders: list[str]
    size_bytes: int
    snapshots: list[ListedSnapshot]
    in_use: bool
    error: str | None = None
    """This says why the workspace could not be read."""
    image: str | None = None


@dataclass(frozen=True)
class ChangedPath:
    """A path that differs from the host's. The modes are in octal, such as `644`."""

    path: str
    """Bytes that are not UTF-8 are replaced here, so use `exact_path` to name the file."""
    change: Literal["added", "modified", "deleted"]
    kind: Literal["file", "folder", "link", "special"]
    old_mode: str | None
    new_mode: str | None
    conflict: bool
    path_bytes: list[int] | None = None

    @property
    def exact_path(self) -> str:
        """The path as `os.fsdecode` gives it, which `open` and `Workspace.apply` take whatever its bytes are."""
        if self.path_bytes is None:
            return os.fsdecode(self.path.encode())
        return os.fsdecode(bytes(self.path_bytes))


@dataclass(frozen=True)
class MovedRef:
    """A branch, a tag or another ref of git. `old` is None for a new one, and `new` for a deleted one."""

    git_folder: str
    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class LeftPath:
    """A change that is never applied."""

    path: str
    reason: str


@dataclass(frozen=True)
class Summary:
    """What differs between a workspace and the host. Every path starts at `root`."""

    root: str
    changes: list[ChangedPath]
    refs: list[MovedRef]
    new_repositories: list[str]
    git_settings: list[str]
    git_file_count: int
    conflicts: list[str]
    left: list[LeftPath]
    ignored_count: int
    ignored: list[str]
    applied: bool


class ConflictError(BoundaryError):
    """The host has changed `paths` too, so nothing was applied. `summary` has all the changes."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.paths = _exact_conflicts(summary)
        named = ", ".join(repr(path) for path in self.paths[:MAX_NAMED])
        if len(self.paths) > MAX_NAMED:
            named += f" and {len(self.paths) - MAX_NAMED} more"
        super().__init__(f"the host has changed {named} too; apply only the other paths, or pass force=True")

    def __reduce__(self) -> tuple[type, tuple[Summary]]:
        # A process pool pickles exceptions, and by default would pass the message as the summary.
        return type(self), (self.summary,)


def _exact_conflicts(summary: Summary) -> list[str]:
    in_conflict = [changed for changed in summary.changes if changed.conflict]
    # A conflict in git's own folder is not among the changes.
    others = set(summary.conflicts) - {changed.path for changed in in_conflict}
    return sorted([*(changed.exact_path for changed in in_conflict), *others])
