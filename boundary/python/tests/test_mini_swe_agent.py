"""Checks the environment for mini-swe-agent, in an image and with a scripted model."""

import json
import os
import subprocess
import sys

import pytest

from conftest import LIVENESS_LIMIT

CLASS = "boundary.mini_swe_agent.BoundaryEnvironment"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@pytest.fixture(autouse=True)
def use_no_settings_of_the_developer(tmp_path, monkeypatch):
    """The agent reads and writes a folder of settings when it is imported, so the tests import it only after this."""
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path / "settings"))
    monkeypatch.setenv("MSWEA_CONFIGURED", "true")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")


def environment(**settings):
    from minisweagent.environments import get_environment

    return get_environment({"environment_class": CLASS, **settings})


def test_the_agents_own_command_solves_a_task_in_an_image(image, tmp_path):
    commands = [
        "echo 'echo $((6 + 7)) $PAGER' >answer; sh answer; exit 3",
        "sed -i 's/+/*/' answer",
        f"{SUBMIT}; pwd; sh answer; readlink /bin/sh",
    ]
    outputs = [{"role": "assistant", "content": "", "extra": {"actions": [{"command": it}]}} for it in commands]
    config = {
        "environment": {"environment_class": CLASS, "image": image, "cwd": "/testbed"},
        "model": {"model_class": "deterministic", "model_name": "scripted", "outputs": outputs, "cost_per_call": 0},
    }
    (tmp_path / "task.yaml").write_text(json.dumps(config))
    argv = [sys.executable, "-m", "minisweagent.run.mini", "-c", "mini.yaml", "-c", "task.yaml", "-o", "run.json"]
    argv += ["--task", "Multiply 6 by 7.", "--yolo", "--exit-immediately"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run(argv, cwd=tmp_path, env=env, input=b"", capture_output=True, timeout=2 * LIVENESS_LIMIT)
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr.decode()

    run = json.loads((tmp_path / "run.json").read_text())
    assert run["info"]["submission"] == "/testbed\n42 cat\n/bin/busybox\n"
    assert run["info"]["config"]["environment_type"] == CLASS
    observation = json.loads(run["messages"][3]["content"])
    assert observation == {"returncode": 3, "output": "13 cat\n"}
    assert not list(tmp_path.glob("boundary-*"))


def test_failures_are_observations_and_submit_nothing(image):
    env = environment(image=image, max_output=1000)
    late = env.execute({"command": "sleep 600"}, timeout=0.2)
    assert late["returncode"] == 124 and "timeout" in late["exception_info"]
    assert "nowhere" in env.execute({"command": "true"}, cwd="/nowhere")["exception_info"]
    assert env.execute({"command": f"{SUBMIT}; false"})["returncode"] == 1
    assert "too long" in env.execute({"command": f"{SUBMIT}; seq 10000"})["exception_info"]
    env.cleanup()


def test_the_settings_reach_a_boundary_that_ends_with_its_environment(image, monkeypatch):
    monkeypatch.setenv("SHARED", "shared")
    monkeypatch.setenv("SECRET", "secret")
    env = environment(image=image, forward_env=["SHARED", "UNSET"], allow_host=["example.org"])
    assert env.execute({"command": "echo $SHARED $SECRET"})["output"] == "shared\n"
    box = env.boundary
    assert box.network.show().allow_host == ["example.org:80,443"]
    del env
    assert box.report is not None


def test_an_unknown_setting_is_refused():
    with pytest.raises(ValueError, match="run_args"):
        environment(run_args=["--memory=1g"])
