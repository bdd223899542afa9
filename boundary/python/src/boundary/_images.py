"""Imports, lists and removes images, with `boundary image`.

`from_json` reads the fields' types at run time, so this file must not import `annotations` from `__future__`.
"""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from ._diagnostics import warn_from_stderr
from ._options import AnyPath
from ._program import run_program
from ._report import from_json

# Each stands for a result in the blocking API, and for a coroutine that gives that result in the asyncio API.
Description = TypeVar("Description")
Listing = TypeVar("Listing")
Nothing = TypeVar("Nothing")


@dataclass(frozen=True)
class ListedImage:
    """An image in the store. `imported` is in seconds since 1970, and `workspaces` has the folders that need it."""

    names: list[str]
    id: str
    size_bytes: int
    layer_count: int
    imported: int
    keeps_owners: bool
    in_use: bool
    workspaces: list[str]


class ImagesBase(ABC, Generic[Description, Listing, Nothing]):
    """Defines each call of `Images` once, for the blocking API and the asyncio API."""

    @staticmethod
    @abstractmethod
    def _perform(work: Callable[[], object]) -> Any:
        """Returns the result of `work`, which blocks, or a coroutine that gives that result."""

    @classmethod
    def import_archive(
        cls, archive: AnyPath, *, name: str | None = None, select: str | None = None, platform: str | None = None
    ) -> Description:
        """Imports an OCI or Docker archive, the folder of an OCI layout, or a root's tar file."""
        options = {"name": name, "select": select, "platform": platform}
        flags = [f"--{flag}={value}" for flag, value in options.items() if value is not None]
        arguments = ["import", "--json", *flags, "--", os.path.join(os.getcwd(), os.fsdecode(archive))]
        return cast(Description, cls._perform(lambda: from_json(ListedImage, json.loads(_run(arguments)))))

    @classmethod
    def list(cls) -> Listing:
        """Describes this user's images."""
        return cast(Listing, cls._perform(_run_list))

    @classmethod
    def remove(cls, name: AnyPath) -> Nothing:
        """Removes an image. It fails while a boundary or a workspace uses the image."""
        arguments = ["remove", "--", image_name(name)]

        def run_remove() -> None:
            _run(arguments)

        return cast(Nothing, cls._perform(run_remove))


def image_name(given: AnyPath) -> str:
    """Returns a string as it is, and a path object as an absolute path, which cannot be taken for a name."""
    if isinstance(given, os.PathLike):
        return os.path.join(os.getcwd(), os.fsdecode(given))
    return os.fsdecode(given)


def _run_list() -> list[ListedImage]:
    return from_json(list[ListedImage], json.loads(_run(["list", "--json"])))


def _run(arguments: list[str]) -> bytes:
    stdout, stderr = run_program(["image", *arguments], env=None)
    warn_from_stderr(stderr)
    return stdout
