"""Runs the example in a network namespace that has no route out, where a test host serves its dependency."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from conftest import LIVENESS_LIMIT, cannot_run

EXAMPLES = Path(__file__).parents[1] / "examples"
# This address is reserved for documentation, and exists only in the test's namespace.
ADDRESS = "192.0.2.7"
# The server is listening before the command starts, and ends with it.
SERVE_AND_RUN = f"""
import functools, http.server, socketserver, subprocess, sys, threading
subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
subprocess.run(["busybox", "ip", "address", "add", "{ADDRESS}/32", "dev", "lo"], check=True)
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=sys.argv[1])
server = socketserver.TCPServer(("{ADDRESS}", 8000), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[2:]))
"""


def test_the_best_of_eight_attempts_is_applied(toolbox_archive, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--net", "true"]).returncode != 0:
        cannot_run("making a network namespace takes root and `unshare`")
    # A proxy of the developer's could not be reached from the namespace.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "XDG_STATE_HOME": str(tmp_path / "state")}
    example = [
        sys.executable,
        EXAMPLES / "best_of_eight.py",
        toolbox_archive,
        f"http://{ADDRESS}:8000/assert.sh",
        "app",
    ]
    argv = ["unshare", "--net", sys.executable, "-c", SERVE_AND_RUN, EXAMPLES, *example]
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=3 * LIVENESS_LIMIT)
    assert done.returncode == 0, done.stdout + done.stderr

    lines = done.stdout.splitlines()
    assert "after revoking, a download fails" in lines and done.stderr.count("GET /assert.sh") == 1
    assert [line for line in lines if line.endswith(": passes")] == ["($1 + $2 - 1) / $2: passes"]
    assert len([line for line in lines if line.endswith(": fails")]) == 7
    assert "-echo $(( $1 / $2 ))\n+echo $(( ($1 + $2 - 1) / $2 ))\n" in done.stdout
    assert subprocess.check_output(["sh", tmp_path / "app/pages.sh", "21", "10"]) == b"3\n"
    assert not [*tmp_path.glob("state/boundary/workspaces/example-*"), *tmp_path.glob("cache/boundary/images/names/*")]
