"""Runs every Python example in the documentation."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def examples():
    found = []
    for page in ("README.md", "docs/reference/python.md", "docs/reference/harnesses.md"):
        for number, code in enumerate(blocks(page, "python"), start=1):
            found.append(pytest.param(code, id=f"{page} {number}"))
    return found


@pytest.mark.usefixtures("requires_sandbox")
@pytest.mark.parametrize("code", examples())
def test_an_example_runs(code, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=120)


@pytest.mark.usefixtures("requires_sandbox")
def test_the_harness_guide_prints_what_it_shows(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    guide = "docs/guides/agent-harness.md"
    (tmp_path / "harness.py").write_text("".join(blocks(guide, "python")))
    printed = subprocess.check_output([sys.executable, "harness.py"], cwd=tmp_path, text=True, timeout=120)
    assert printed == "".join(blocks(guide, "text"))
