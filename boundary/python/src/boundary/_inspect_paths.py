"""Lists the host's paths that a sample of Inspect AI must not read."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import platformdirs
from inspect_ai.log._samples import sample_active

# A sandbox has writable folders of its own at these paths and at the home. Hiding one would take that away.
REPLACED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def private_paths(task_folders: Iterable[Path]) -> list[Path]:
    """Returns the real paths to hide from the sample that is starting."""
    paths = []
    for folder in {Path.cwd(), *task_folders}:
        paths += _dotenv_files(folder)
        paths.append(folder / "logs")
    for folder in _inspects_folders():
        # Only what exists can be hidden, and Inspect may first write here while the sample runs.
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        paths.append(folder)
    # The other samples have their working directories and their state folders here.
    paths.append(Path(tempfile.gettempdir()))

    existing = {path.resolve() for path in paths if os.path.exists(path)}
    replaced = {Path(folder).resolve() for folder in (*REPLACED_FOLDERS, os.path.expanduser("~"))}
    return sorted(existing - replaced)


def _dotenv_files(folder: Path) -> list[Path]:
    """Inspect reads API keys from a `.env` in this folder or above. A folder of that name is a virtual environment."""
    candidates = [parent / ".env" for parent in (folder, *folder.parents)]
    return [path for path in candidates if not os.path.isdir(path)]


def _inspects_folders() -> list[Path]:
    """Returns the folders of the logs, traces and caches, which hold targets and the model's earlier answers."""
    locations = [os.environ.get("INSPECT_LOG_DIR"), os.environ.get("INSPECT_CACHE_DIR")]
    # Nothing else tells a sandbox of `--log-dir`, or of the argument `log_dir` of `eval`.
    sample = sample_active()
    if sample is not None:
        locations.append(os.path.dirname(sample.log_location) or ".")

    folders = [platformdirs.user_data_path("inspect_ai"), platformdirs.user_cache_path("inspect_ai")]
    for location in locations:
        path = (location or "").removeprefix("file://")
        if path and "://" not in path:
            folders.append(Path(os.path.expanduser(path)))
    return folders
