"""Runs every Python example in the documentation."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def examples():
    found = []
    for page in ("README.md", "docs/reference/python.md", "docs/reference/harnesses.md"):
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        for number, code in enumerate(blocks, start=1):
            found.append(pytest.param(code, id=f"{page} {number}"))
    return found


@pytest.mark.usefixtures("requires_sandbox")
@pytest.mark.parametrize("code", examples())
def test_an_example_runs(code, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=120)
