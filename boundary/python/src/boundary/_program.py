"""Finds the `boundary` program."""

import functools
import os
from pathlib import Path

from ._result import BoundaryError


def executable() -> str:
    """Returns the path of the program that was installed with this package, or `BOUNDARY_BIN` if that is set."""
    return os.environ.get("BOUNDARY_BIN") or _installed_program()


@functools.cache
def _installed_program() -> str:
    """Looks among the package's installed files.

    A search of PATH would not do: the virtual environment may not be activated, and other programs have this name.
    """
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
    raise BoundaryError("the boundary program is missing; reinstall boundary-runtime, or set BOUNDARY_BIN to its path")
