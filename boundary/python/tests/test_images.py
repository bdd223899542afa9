"""Checks images from Python, with a root that has only busybox."""

from pathlib import Path

import pytest

import boundary
import boundary.aio
from conftest import BUSYBOX


def test_an_image_is_imported_run_and_removed(archive):
    image = boundary.Images.import_archive(archive, name="task")
    assert (image.names, image.size_bytes) == (["task"], BUSYBOX.stat().st_size)
    Path("project").mkdir()
    script = 'echo "$A" > /work/made; id -u'
    sandbox = boundary.Sandbox(mount=["project:/work"])
    result = boundary.run(["sh", "-c", script], image="task", sandbox=sandbox, env={"A": "b"}, text=True, check=True)
    assert (result.stdout, Path("project/made").read_text()) == ("0\n", "b\n")
    assert (result.report.image.name, result.report.image.id) == ("task", image.id)

    with boundary.Boundary(image="task") as box:
        box.exec(["sh", "-c", "echo kept > /note"], check=True)
        assert box.exec(["sh", "-c", "cat /note"]).stdout == b"kept\n"
        with pytest.raises(boundary.BoundaryError, match="in use"):
            boundary.Images.remove("task")
    boundary.Images.remove("task")
    assert boundary.Images.list() == []


def test_a_workspace_gives_a_patch_of_a_folder_in_the_image(archive):
    boundary.run(["sh", "-c", "mkdir /src; echo new > /src/file"], image=archive, workspace="try", check=True)
    workspace = boundary.Workspace("try")
    assert b"+++ b/file\n@@ -0,0 +1 @@\n+new\n" in workspace.diff("/src")
    assert workspace.describe().image == str(archive.resolve())


def test_only_an_image_may_supply_the_command(archive):
    with pytest.raises(boundary.BoundaryError, match="there is no command"):
        boundary.run([], image=archive)
    boundary.run(["sh", "-c", "exit"], image=archive, workspace="try", check=True)
    with pytest.raises(boundary.BoundaryError, match="there is no command"):
        boundary.run([], workspace="try")


@pytest.mark.anyio
async def test_asyncio_has_the_same_calls(archive):
    image = await boundary.aio.Images.import_archive(archive)
    assert await boundary.aio.Images.list() == [image]
    assert (await boundary.aio.run(["sh", "-c", "exit 3"], image="root")).returncode == 3
    await boundary.aio.Images.remove("root")
