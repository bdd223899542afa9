"""Checks that a forked child leaves its parent's boundary and jobs alone."""

import subprocess
import sys

import pytest

from conftest import LIVENESS_LIMIT

BLOCKING = """
import atexit, os, sys, boundary

with boundary.Boundary() as box, box.spawn(["cat"]) as job:
    atexit.register(box.close)
    child = os.fork()
    if child == 0:
        for call in (job.wait, job.stop, job.stdout.readline, job.stdout.receive, lambda: job.stdin.write("x")):
            try:
                call()
            except boundary.BoundaryError as error:
                print("forked child" in str(error))
        print(box.exec(["echo", "child"], text=True).stdout, end="")
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    job.stdin.write("parent\\n")
    print(job.stdout.readline().decode(), box.exec(["true"]).returncode, sep="")
"""

ASYNCIO = """
import asyncio, os, boundary
from boundary import aio

async def in_child(box, job):
    for call in (job.wait, job.stop, job.stdout.readline, job.stdout.receive, lambda: job.stdin.write("x")):
        try:
            await call()
        except boundary.BoundaryError as error:
            print("forked child" in str(error))
    print((await box.exec(["echo", "child"], text=True)).stdout, end="", flush=True)
    await job.__aexit__()
    await box.__aexit__()

async def main():
    async with aio.Boundary() as box, await box.spawn(["cat"]) as job:
        child = os.fork()
        if child == 0:
            # An event loop does not survive a fork, so the child leaves the blocks in one of its own.
            asyncio.run(in_child(box, job))
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        await job.stdin.write("parent\\n")
        print((await job.stdout.readline()).decode(), (await box.exec(["true"])).returncode, sep="")

asyncio.run(main())
"""


@pytest.mark.parametrize("script", [BLOCKING, ASYNCIO], ids=["blocking", "asyncio"])
def test_a_forked_child_that_leaves_the_blocks_stops_nothing(script):
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=LIVENESS_LIMIT)
    assert output == "True\n" * 5 + "child\nparent\n0\n"
