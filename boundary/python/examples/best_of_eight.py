"""Tries eight fixes for a bug at once, each in a fork of one prepared workspace, and applies the first that passes.

    python best_of_eight.py IMAGE_ARCHIVE LIBRARY_URL PROJECT

The image needs `sh`, `mkdir` and `wget`, as busybox has them. LIBRARY_URL serves the `assert.sh` beside this file.
PROJECT is a new folder, into which the example writes a small program with a bug.
"""

import argparse
import asyncio
import contextlib
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from boundary import Sandbox, aio

PROGRAM = "# Prints how many pages hold $1 items, at $2 a page.\necho $(( $1 / $2 ))\n"
TESTS = """\
. /opt/assert.sh
assert_equal 0 "$(sh pages.sh 0 10)"
assert_equal 1 "$(sh pages.sh 1 10)"
assert_equal 1 "$(sh pages.sh 10 10)"
assert_equal 3 "$(sh pages.sh 21 10)"
"""
# These stand for a model's answers. Each replaces the program's formula.
FORMULAS = [
    "$1 / $2 + 1",
    "($1 + 1) / $2",
    "$1 % $2",
    "($1 + $2) / $2",
    "($1 - 1) / $2 + 1",
    "($1 + $2 - 1) / $2",
    "($1 + $2 / 2) / $2",
    "$2 / $1",
]


async def prepare(workspace: aio.Workspace, image: str, project: Path, library_url: str) -> None:
    """Installs the tests' dependency, which is the only step that has a network, and saves the result."""
    host = urlsplit(library_url).netloc
    sandbox = Sandbox(mount=[f"{project}:/work:overlay"], allow_host=[host])
    async with aio.Boundary(image=image, workspace=workspace.name, sandbox=sandbox, exec_timeout=60) as box:
        await box.exec(["mkdir", "-p", "/opt"], check=True)
        await box.exec(["wget", "-O", "/opt/assert.sh", library_url], check=True)
        print(f"installed assert.sh from {host}")

        await box.network.revoke(host)
        again = await box.exec(["wget", "-O", "/dev/null", library_url])
        print(f"after revoking, a download {'works' if again.returncode == 0 else 'fails'}")
        await workspace.snapshot("ready")


async def attempt(fork: aio.Workspace, project: Path, formula: str) -> bool:
    """Makes one fix in a fork, which remembers the image and has the dependency, and tells whether the tests pass."""
    sandbox = Sandbox(mount=[f"{project}:/work:overlay"])
    async with aio.Boundary(workspace=fork.name, sandbox=sandbox, cwd="/work", exec_timeout=60) as box:
        program = await box.read_file("pages.sh", text=True)
        await box.write_file("pages.sh", program.replace("$1 / $2", formula))
        result = await box.exec(["sh", "test.sh"])
        return result.returncode == 0


async def main(archive: Path, library_url: str, project: Path) -> None:
    project.mkdir()
    (project / "pages.sh").write_text(PROGRAM)
    (project / "test.sh").write_text(TESTS)

    name = f"example-{uuid.uuid4().hex[:8]}"
    async with contextlib.AsyncExitStack() as clean_up:
        await aio.Images.import_archive(archive, name=name)
        clean_up.push_async_callback(aio.Images.remove, name)
        base = aio.Workspace(name)
        clean_up.push_async_callback(base.remove)
        await prepare(base, name, project, library_url)

        forks = []
        for number in range(len(FORMULAS)):
            forks.append(await base.fork(f"{name}-{number}", snapshot="ready"))
            clean_up.push_async_callback(forks[-1].remove)
        attempts = [attempt(fork, project, formula) for fork, formula in zip(forks, FORMULAS, strict=True)]
        # An attempt that raises has lost, and must not cut the others short.
        outcomes = await asyncio.gather(*attempts, return_exceptions=True)
        for formula, outcome in zip(FORMULAS, outcomes, strict=True):
            verdict = repr(outcome) if isinstance(outcome, BaseException) else "passes" if outcome else "fails"
            print(f"{formula}: {verdict}")
        if True not in outcomes:
            raise SystemExit("no attempt passes")

        winner = forks[outcomes.index(True)]
        print((await winner.diff()).decode(), end="")
        await winner.apply()
        print(f"applied to {project}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image_archive", type=Path)
    parser.add_argument("library_url")
    parser.add_argument("project", type=Path)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.image_archive, arguments.library_url, arguments.project.resolve()))
