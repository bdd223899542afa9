"""Checks the sandbox provider for Inspect AI."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from inspect_ai import Task, eval_async
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.solver import solver
from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentSpec, SandboxUserUnsupportedError
from inspect_ai.util import sandbox as current_sandbox

from boundary.inspect_ai import BoundaryConfig, BoundarySandboxEnvironment

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("requires_sandbox")]


@asynccontextmanager
async def sample(config=None):
    """Gives the sandbox of one sample, which is set up and removed as Inspect does it."""
    environments = await BoundarySandboxEnvironment.sample_init("test", config, {})
    try:
        yield environments["default"]
    finally:
        await BoundarySandboxEnvironment.sample_cleanup("test", config, environments, False)


def test_an_evaluation_finds_the_provider_by_its_name(tmp_path):
    task = tmp_path / "task.py"
    task.write_bytes(Path(__file__).with_name("inspect_task.py").read_bytes())
    env = {**os.environ, "XDG_DATA_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    argv = [sys.executable, "-m", "inspect_ai._cli.main", "eval", task.name, "--display=plain"]
    subprocess.run(argv, cwd=tmp_path, env=env, check=True, timeout=300)
    log = read_eval_log(next(tmp_path.glob("logs/*.eval")))
    assert log.status == "success", log.error
    assert (log.results.completed_samples, log.results.scores[0].metrics["mean"].value) == (3, 1)


async def test_file_transfers_cannot_reach_the_hosts_files(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("the host's")
    async with sample() as sandbox:
        assert (await sandbox.exec(["ln", "-s", str(secret), "link"])).success
        with pytest.raises(FileNotFoundError):
            await sandbox.read_file("link")
        await sandbox.write_file(str(secret), "the sample's")
        assert await sandbox.read_file("link") == "the sample's"
        await sandbox.write_file("-", "a name like any other")
        assert await sandbox.read_file("-") == "a name like any other"
    assert secret.read_text() == "the host's"


async def test_a_policy_applies_and_inspects_own_files_stay_hidden(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "boundary.toml").write_text('read = ["."]\n[env]\nA = "a"\n')
    (tmp_path / ".env").write_text("KEY=k")
    async with sample("boundary.toml") as sandbox:
        result = await sandbox.exec(["sh", "-c", "echo $A; ls; cat .env"], cwd=str(tmp_path))
        assert result.stdout == "a\nboundary.toml\n"
        with pytest.raises(PermissionError, match="Read-only"):
            await sandbox.write_file(str(tmp_path / "new"), "")


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """Gives a policy that shows all of `tmp_path`, as a sandbox shows any folder outside the home and `/tmp`."""
    for name in ("project/task", "temp"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/task")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "answers"))
    (tmp_path / "policy.toml").write_text('read = ["."]')
    return str(tmp_path / "policy.toml")


def write_marker(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("MARKER=1")


async def readable_markers(sandbox, folder):
    result = await sandbox.exec(["grep", "-rl", "MARKER=1", "."], cwd=str(folder))
    return result.stdout.split()


async def test_a_sample_reads_no_keys_logs_or_caches(tmp_path, shown):
    for name in (".env", "project/.env", "project/task/.env/pyvenv.cfg", "elsewhere/earlier.txt"):
        write_marker(tmp_path / name)
    found = []

    @solver
    def search():
        async def solve(state, generate):
            # These files appear only after the sample has started.
            for name in ("elsewhere", "data/inspect_ai", "cache/inspect_ai", "answers"):
                write_marker(tmp_path / name / "later.txt")
            found.extend(await readable_markers(current_sandbox(), tmp_path))
            return state

        return solve

    task = Task(dataset=[Sample("search")], solver=search(), sandbox=("boundary", shown))
    [log] = await eval_async(task, model="mockllm/model", log_dir=str(tmp_path / "elsewhere"))
    assert log.status == "success", log.error
    assert found == ["./project/task/.env/pyvenv.cfg"]


async def test_a_sample_sees_nothing_of_the_others(tmp_path, shown):
    async with sample(shown) as first, sample(shown) as second:
        for sandbox in (first, second):
            await sandbox.write_file("answer", "MARKER=1")
        for sandbox in (first, second):
            own = Path((await sandbox.exec(["pwd"])).stdout.strip())
            assert (await sandbox.exec(["ls", "-A", ".."])).stdout.split() == [own.name]
            assert await readable_markers(sandbox, tmp_path) == [f"./temp/{own.name}/answer"]
            assert (await sandbox.exec(["mktemp"])).success


async def test_a_background_process_lasts_as_long_as_its_sample():
    async with sample(BoundaryConfig(memory="1G")) as sandbox:
        pid = (await sandbox.exec(["sh", "-c", "sleep 600 & echo $!"])).stdout.strip()
        assert (await sandbox.exec(["test", "-d", f"/proc/{pid}"])).success


async def test_a_commands_failures_leave_the_sample_usable():
    async with sample() as sandbox:
        assert (await sandbox.exec(["no-such-program"])).returncode == 127
        too_long = await sandbox.exec(["echo", "x" * (8 << 20)])
        assert (too_long.success, too_long.returncode) == (False, 126) and "too long" in too_long.stderr
        assert "nowhere" in (await sandbox.exec(["true"], cwd="nowhere")).stderr
        with pytest.raises(OutputLimitExceededError):
            await sandbox.exec(["head", "-c", "11M", "/dev/zero"])
        # The clean-up must also remove a folder that has no permissions.
        assert (await sandbox.exec(["sh", "-c", "git init -q && mkdir -p a/b && chmod 0 a"])).success


def test_a_config_can_be_read_back_from_the_log():
    spec = SandboxEnvironmentSpec("boundary", BoundaryConfig(memory="1G", image="task", allow_host=["example.org"]))
    assert SandboxEnvironmentSpec.model_validate_json(spec.model_dump_json()) == spec


async def test_special_files_can_be_read_and_written():
    async with sample() as sandbox:
        assert "MemTotal" in await sandbox.read_file("/proc/meminfo")
        await sandbox.write_file("/dev/null", "gone")
        assert await sandbox.read_file("/dev/null") == ""
        with pytest.raises(FileNotFoundError):
            await sandbox.read_file("/proc/nothing")


async def test_a_policy_may_name_the_image_and_samples_share_no_change_to_it(image, tmp_path):
    policy = tmp_path / "boundary.toml"
    policy.write_text(f'image = "{image}"')
    async with sample(str(policy)) as first, sample(str(policy)) as second:
        await first.write_file("etc/note", "mine")
        assert (await first.exec(["sh", "-c", "pwd; cat /etc/note"], user="root")).stdout == "/\nmine"
        with pytest.raises(FileNotFoundError):
            await second.read_file("/etc/note")


async def test_the_configurations_hosts_reach_the_network(image):
    config = BoundaryConfig(image=image, allow_host=["*.example.org"], deny_host=["a.example.org"])
    async with sample(config) as sandbox:
        status = await sandbox._boundary.network.show()
    assert (status.allow_host, status.deny_host) == (["*.example.org:80,443"], ["a.example.org:*"])


async def test_a_user_whose_rights_would_not_hold_is_refused(image_with_users):
    async with sample(BoundaryConfig(image=image_with_users, user="worker")) as sandbox:
        with pytest.raises(SandboxUserUnsupportedError, match="stranger"):
            await sandbox.read_file("/etc/passwd", user="stranger")
        # Root always has a range of ids, so the test changes what the program has reported.
        report = sandbox._identity.report
        report = dataclasses.replace(report, image=dataclasses.replace(report.image, ids="pretended"))
        sandbox._identity = dataclasses.replace(sandbox._identity, report=report)
        for user in ("worker", "1000"):
            assert (await sandbox.exec(["true"], user=user)).success
        with pytest.raises(SandboxUserUnsupportedError, match="range of ids"):
            await sandbox.exec(["true"], user="root")


async def test_a_directory_or_a_user_needs_an_image():
    with pytest.raises(ValueError, match="set `image` too"):
        await BoundarySandboxEnvironment.sample_init("test", BoundaryConfig(cwd="/"), {})
