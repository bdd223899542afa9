"""Checks workspaces through both APIs."""

import dataclasses
import json
import os
import pickle
import subprocess
from pathlib import Path

import pytest

import boundary
from boundary import BoundaryError, BoundaryWarning, ConflictError, Workspace, aio
from conftest import LIVENESS_LIMIT

pytestmark = pytest.mark.usefixtures("requires_sandbox")

NOT_UTF8 = os.fsdecode(b"\xff")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Enters a temporary working directory, with a temporary place for the named workspaces beside it."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return folder


def run_in(name, script):
    return boundary.run(["sh", "-ec", script], workspace=name, text=True, check=True, timeout=LIVENESS_LIMIT).stdout


def workspace_after(script, name="try"):
    run_in(name, script)
    return Workspace(name)


def changed_paths(summary):
    return [changed.exact_path for changed in summary.changes]


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments], check=True)


def printed_json(*arguments):
    return json.loads(subprocess.check_output([boundary.executable(), "workspace", *arguments, "--json"]))


def test_changes_reach_the_host_only_when_they_are_applied():
    workspace = workspace_after("echo new > note")
    [changed] = workspace.changes().changes
    assert (changed.path, changed.change, changed.kind) == ("note", "added", "file")
    assert workspace.diff().endswith(b"\n+new\n")
    assert workspace.apply(dry_run=True) == workspace.changes()
    assert not Path("note").exists()
    assert workspace.apply().applied
    assert Path("note").read_text() == "new\n"


def test_the_option_implies_a_sandbox_so_env_adds_to_its_environment():
    result = boundary.run(["sh", "-c", 'echo "$ADDED ${HOME:+home}"'], workspace="try", env={"ADDED": "1"})
    assert result.stdout == b"1 home\n"
    assert result.report.sandbox is not None


def test_the_results_have_the_fields_of_the_json():
    git("init")
    git("commit", "--allow-empty", "--message=first")
    workspace = workspace_after(f"git branch new; mkfifo fifo; touch {NOT_UTF8}")
    workspace.snapshot("good")
    summary = workspace.changes()
    assert summary.refs[0].name == "refs/heads/new"
    assert summary.left[0].path == "fifo"
    assert dataclasses.asdict(summary) == printed_json("diff", "try")
    assert dataclasses.asdict(workspace.describe()) == {"error": None, "image": None, **printed_json("list", "try")[0]}


def test_a_conflict_carries_its_paths_and_changes_nothing_unless_forced():
    for name in ("note", NOT_UTF8):
        Path(name).write_text("old")
    workspace = workspace_after(f"echo inside | tee note {NOT_UTF8} other")
    for name in ("note", NOT_UTF8):
        Path(name).write_text("from the host")

    for dry_run in (True, False):
        with pytest.raises(ConflictError, match="note") as raised:
            workspace.apply(dry_run=dry_run)
        assert raised.value.paths == ["note", NOT_UTF8]
        assert not raised.value.summary.applied
    assert pickle.loads(pickle.dumps(raised.value)).paths == ["note", NOT_UTF8]
    assert not Path("other").exists()

    workspace.apply(force=True)
    assert Path("note").read_text() == "inside\n"


def test_ignored_files_are_selected_only_with_all():
    git("init")
    Path(".gitignore").write_text("built\n")
    workspace = workspace_after("touch built")
    with pytest.warns(BoundaryWarning, match="git ignores"):
        assert workspace.diff() == b""
    assert b"built" in workspace.diff(all=True)
    assert workspace.changes().ignored == ["built"]
    assert changed_paths(workspace.changes(all=True)) == ["built"]
    assert changed_paths(workspace.apply()) == []
    assert changed_paths(workspace.apply(all=True)) == ["built"]


@pytest.mark.parametrize("paths", ["--force", Path("--force"), b"\xff", [NOT_UTF8, "--force"]], ids=ascii)
def test_odd_paths_select_their_files_from_any_directory(paths, project):
    Path("below").mkdir()
    workspace = workspace_after(f"touch ./--force {NOT_UTF8} unwanted")
    os.chdir("below")
    expected = set(paths) if isinstance(paths, list) else {os.fsdecode(paths)}
    assert set(changed_paths(workspace.apply(paths))) == expected
    assert set(os.listdir(project)) == {"below", *expected}


def test_snapshots_and_forks_keep_their_own_files():
    workspace = workspace_after("echo first > note")
    workspace.snapshot("good")
    run_in("try", "echo second > note")
    earlier = workspace.fork("earlier", snapshot="good")
    later = workspace.fork("later")

    workspace.restore("good")
    assert run_in("try", "cat note") == "first\n"
    assert [snapshot.label for snapshot in workspace.describe().snapshots] == ["good"]
    workspace.remove_snapshot("good")
    assert workspace.describe().snapshots == []
    workspace.remove()

    assert run_in(earlier.name, "cat note") == "first\n"
    assert run_in(later.name, "cat note") == "second\n"
    assert [listed.name for listed in Workspace.list()] == ["earlier", "later"]


@pytest.mark.parametrize("name", [Path("plain"), "-dash/", "./me@home", b"./\xff"], ids=ascii)
def test_a_relative_folder_stays_the_same_after_chdir(name, project, tmp_path):
    os.chdir(tmp_path)
    workspace = Workspace(name)
    box = boundary.Boundary(workspace=name, cwd=project)
    os.chdir(project)
    with box:
        box.exec(["touch", "note"], check=True)
    folder = tmp_path / os.fsdecode(name)
    assert folder.exists()

    workspace.snapshot("good")
    assert changed_paths(box.workspace.fork("fork").changes()) == ["note"]
    workspace.remove_snapshot("good")
    workspace.remove()
    assert not folder.exists()


def test_a_live_boundary_can_be_saved_forked_and_applied():
    with boundary.Boundary(workspace="try") as box:
        box.exec(["touch", "note"], check=True)
        assert box.workspace.describe().in_use
        box.workspace.snapshot("live")
        assert run_in(box.workspace.fork("fork").name, "ls") == "note\n"
        assert changed_paths(box.workspace.apply()) == ["note"]
        with pytest.raises(BoundaryError, match="in use"):
            box.workspace.remove()
    box.workspace.remove()
    assert [listed.name for listed in Workspace.list()] == ["fork"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Workspace("try@good"), BoundaryError, "cannot name a workspace"),
        (lambda: Workspace("--help").remove(), BoundaryError, "cannot name a workspace"),
        (lambda: Workspace("try").remove_snapshot("a/b"), BoundaryError, "cannot label"),
        (lambda: Workspace("try").fork("new", snapshot="a@b"), BoundaryError, "cannot label"),
        (lambda: Workspace("try").apply([]), ValueError, "empty"),
        (lambda: Workspace("missing").apply(), BoundaryError, "missing"),
        (lambda: boundary.Boundary().workspace, BoundaryError, "workspace="),
    ],
)
def test_a_bad_call_says_why(call, error, message):
    with pytest.raises(error, match=message) as raised:
        call()
    assert type(raised.value) is error


def test_the_program_may_be_named_by_a_relative_path(monkeypatch):
    Path("program").symlink_to(boundary.executable())
    monkeypatch.setenv("BOUNDARY_BIN", "./program")
    assert Workspace.list() == []


@pytest.mark.anyio
async def test_asyncio_has_the_same_calls():
    async with aio.Boundary(workspace="try") as box:
        await box.exec(["sh", "-c", "echo inside > note"], check=True)
        assert await box.workspace.snapshot("good") is None
        fork = await box.workspace.fork("fork", snapshot="good")
    assert [listed.name for listed in await aio.Workspace.list()] == ["fork", "try"]
    assert b"+inside" in await fork.diff()

    Path("note").write_text("from the host")
    with pytest.raises(ConflictError) as raised:
        await fork.apply()
    assert raised.value.paths == ["note"]
