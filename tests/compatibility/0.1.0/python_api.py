"""A program that uses all that the Python package offered in release 0.1.0.

It must pass unchanged against every later version. Its argument is the package's pyproject.toml.
"""

import asyncio
import dataclasses
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import unittest
import warnings
from datetime import timedelta
from pathlib import Path

import tomllib

import boundary
from boundary import aio

PYPROJECT = Path(sys.argv.pop(1))
LIVENESS_LIMIT = 60

COMMON_OPTIONS = {
    "timeout": timedelta(minutes=10),
    "grace": 1.5,
    "signal": signal.SIGTERM,
    "kill_wait": "1m",
    "events": Path("events.jsonl"),
    "cwd": ".",
    "env": {"PATH": os.environ["PATH"], "NAME": "value"},
    "user": os.geteuid(),
}
EXEC_OPTIONS = {
    "idle_timeout": 600,
    "max_output": "1M",
    "tty": False,
    "stop_order": "main-first",
    "leftovers": "wait",
    "leftover_grace": 1,
}
# Whether a machine can enforce `pids` and `cpus` varies, so only their keywords are pinned.
CONFINEMENT_OPTIONS = {
    "sandbox": False,
    "memory": 1 << 30,
    "pids": None,
    "cpus": None,
    "cpu_time": "10m",
    "cgroup_parent": None,
    "containment": "subreaper",
}
# The order matters, because a report can be built from positional arguments.
REPORT_FIELDS = """
    version cause exit_code signal exit_status escalated containment containment_reason leftovers leftover_count
    survivors survivor_count wall_seconds cpu_seconds max_rss_bytes stdout_bytes stderr_bytes truncated dropped_bytes
    job sandbox limits error
"""
ECHO = ["sh", "-c", 'cat; echo "$NAME" >&2']


class Blocking(unittest.TestCase):
    def test_the_exported_names(self):
        names = """
            Boundary BoundaryError BoundaryWarning CommandError Gap Input Job Leftover Output Report Result Sandbox
            SandboxReport Survivor executable run
        """
        self.assertLessEqual(set(names.split()), set(boundary.__all__))
        self.assertLessEqual({"Boundary", "Input", "Job", "Output", "run"}, set(aio.__all__))
        for generic in (boundary.Result, boundary.Job, boundary.Output, aio.Job, aio.Output):
            self.assertEqual(generic[str].__args__, (str,))
        self.assertEqual(boundary.executable(), os.environ["BOUNDARY_BIN"])
        self.assertTrue(Path(boundary.__file__).with_name("py.typed").exists())

    def test_run_with_every_keyword(self):
        options = COMMON_OPTIONS | EXEC_OPTIONS | CONFINEMENT_OPTIONS
        result = boundary.run(argv=ECHO, text=True, input="in", check=True, **options)
        self.assertEqual(result, boundary.Result(ECHO, 0, "in", "value\n", result.report))
        self.assertEqual((result.args, result.returncode, result.stdout, result.stderr), (ECHO, 0, "in", "value\n"))
        self.assertEqual((result.timed_out, result.truncated, result.check_returncode()), (False, False, None))
        self.assertIsInstance(result.report.limits["memory"], str)
        self.assertEqual(boundary.run([b"echo", Path("a")], tty=True).stdout.strip(), b"a")
        self.assertEqual(boundary.run(["sh", "-c", "kill -9 $$"]).returncode, -9)

    def test_the_report_types(self):
        report = boundary.run(["sh", "-c", "trap '' TERM; sleep 600 &"], leftover_grace=0.01).report
        self.assertEqual(boundary.Report(*(getattr(report, name) for name in REPORT_FIELDS.split())), report)
        self.assertEqual(dataclasses.asdict(report)["leftovers"][0]["ended_by"], "KILL")
        self.assertIsInstance(report.leftovers[0], boundary.Leftover)
        self.assertEqual((report.version, report.cause), (1, "exited"))
        gap = boundary.Gap(layer="ipc", reason="refused")
        self.assertEqual({gap}, {boundary.Gap("ipc", "refused")})
        self.assertEqual(boundary.Leftover(name="a", ended_by="KILL"), boundary.Leftover("a", "KILL"))
        self.assertEqual(boundary.Survivor(name="a", pid=7, state="D"), boundary.Survivor("a", 7, "D"))
        sandbox = boundary.SandboxReport(mode="strict", layers=["files"], missing=[gap])
        self.assertEqual(sandbox, boundary.SandboxReport("strict", ["files"], [gap]))

    def test_the_sandbox(self):
        Path("folder").mkdir()
        Path("policy.toml").write_text('[env]\nNAME = "value"\n')
        Path("secret").write_text("secret")
        sandbox = boundary.Sandbox(
            mode="best-effort",
            write=["."],
            read=[Path("/usr")],
            hide="secret",
            overlay=("folder",),
            root=None,
            net="host",
            keep_env=["PATH"],
            policy="policy.toml",
        )
        self.assertEqual(dataclasses.replace(sandbox, root="rootfs").root, "rootfs")
        result = boundary.run(["sh", "-c", 'cat secret; echo "$NAME"'], sandbox=sandbox)
        self.assertEqual(result.stdout, b"value\n")
        self.assertIsInstance(result.report.sandbox, boundary.SandboxReport)
        for choice, mode in [(True, "default"), (boundary.Sandbox(), "default"), ("best-effort", "best-effort")]:
            self.assertEqual(boundary.run(["true"], sandbox=choice).report.sandbox.mode, mode)

    def test_the_errors(self):
        with self.assertRaises(subprocess.CalledProcessError) as raised:
            boundary.run(["sleep", "600"], timeout=0.01, check=True)
        error = raised.exception
        self.assertIsInstance(error, boundary.CommandError)
        self.assertEqual((error.returncode, error.cmd, error.result.timed_out), (124, ["sleep", "600"], True))
        self.assertIs(boundary.CommandError(error.result).result, error.result)
        self.assertIs(boundary.BoundaryError("message", result=error.result).result, error.result)
        self.assertTrue(issubclass(boundary.BoundaryError, subprocess.SubprocessError))
        self.assertTrue(issubclass(boundary.BoundaryWarning, RuntimeWarning))
        self.assertRaises(boundary.BoundaryError, boundary.run, ["true"], timeout=0)
        self.assertRaises(TypeError, boundary.run, ["true"], no_such_option=1)
        self.assertRaises(TypeError, boundary.run, "true")
        self.assertRaises(ValueError, boundary.run, [])

    def test_a_live_boundary_and_its_jobs(self):
        options = COMMON_OPTIONS | EXEC_OPTIONS
        with boundary.Boundary(exec_timeout=600, **COMMON_OPTIONS, **CONFINEMENT_OPTIONS) as box:
            self.assertTrue((box.state / "lock").exists())
            self.assertIsNone(box.report)
            self.assertEqual(box.exec(argv=ECHO, text=False, input=b"in", check=True, **options).stdout, b"in")
            with box.spawn(argv=ECHO, text=True, **COMMON_OPTIONS) as job:
                self.assertIsInstance(job, boundary.Job)
                self.assertIsInstance(job.stdin, boundary.Input)
                self.assertIsInstance(job.stdout, boundary.Output)
                job.stdin.write(data="one\n")
                self.assertEqual(job.stdout.readline(timeout=LIVENESS_LIMIT), "one\n")
                job.stdin.write(b"2")
                self.assertEqual(job.stdout.receive(timeout=LIVENESS_LIMIT), "2")
                self.assertRaises(TimeoutError, job.wait, 0.01)
                self.assertTrue(job.running)
                job.stdin.close()
                self.assertEqual(list(job.stderr), ["value\n"])
                self.assertEqual(job.wait(timeout=LIVENESS_LIMIT, check=True).returncode, 0)
            self.assertEqual(box.spawn(["sleep", "600"], **options).stop().report.cause, "stop_file")
        self.assertEqual(box.report.cause, "stop_file")
        box = boundary.Boundary()
        self.assertIs(box.open(), box)
        box.close()


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def test_run_with_every_keyword(self):
        options = COMMON_OPTIONS | EXEC_OPTIONS | CONFINEMENT_OPTIONS
        result = await aio.run(argv=ECHO, text=True, input="in", check=True, **options)
        self.assertEqual((result.stdout, result.stderr), ("in", "value\n"))

    async def test_a_live_boundary_and_its_jobs(self):
        options = COMMON_OPTIONS | EXEC_OPTIONS
        async with aio.Boundary(exec_timeout=600, **COMMON_OPTIONS, **CONFINEMENT_OPTIONS) as box:
            self.assertTrue((box.state / "lock").exists())
            result = await box.exec(argv=ECHO, text=False, input=b"in", check=True, **options)
            self.assertEqual(result.stdout, b"in")
            async with await box.spawn(argv=ECHO, text=True, **COMMON_OPTIONS) as job:
                self.assertIsInstance(job, aio.Job)
                self.assertIsInstance(job.stdin, aio.Input)
                self.assertIsInstance(job.stdout, aio.Output)
                await job.stdin.write(data="one\n")
                self.assertEqual(await job.stdout.readline(), "one\n")
                await job.stdin.write(b"2")
                self.assertEqual(await job.stdout.receive(), "2")
                self.assertTrue(job.running)
                job.stdin.close()
                self.assertEqual([line async for line in job.stderr], ["value\n"])
                self.assertEqual((await asyncio.wait_for(job.wait(check=True), LIVENESS_LIMIT)).returncode, 0)
            job = await box.spawn(["sleep", "600"], **options)
            self.assertEqual((await job.stop()).report.cause, "stop_file")
        self.assertEqual(box.report.cause, "stop_file")
        box = aio.Boundary()
        self.assertIs(await box.open(), box)
        await box.close()


class Inspect(unittest.TestCase):
    def test_the_names_that_installers_and_inspect_look_for(self):
        project = tomllib.loads(PYPROJECT.read_text())["project"]
        self.assertEqual(project["name"], "boundary-runtime")
        self.assertIn("inspect", project["optional-dependencies"])
        self.assertEqual(project["entry-points"]["inspect_ai"]["boundary"], "boundary.inspect_ai")
        self.assertIsNotNone(importlib.util.find_spec("boundary.inspect_ai"))

    def test_the_provider_and_its_configuration(self):
        if not importlib.util.find_spec("inspect_ai") and os.environ.get("CI") != "true":
            self.skipTest("Inspect is not installed; boundary/python/check installs it")
        from inspect_ai.util._sandbox.registry import registry_find_sandboxenv

        from boundary.inspect_ai import BoundaryConfig, BoundarySandboxEnvironment

        self.assertIs(registry_find_sandboxenv("boundary"), BoundarySandboxEnvironment)
        self.assertEqual(BoundarySandboxEnvironment.config_files(), ["boundary.toml"])
        values = {"policy": "policy.toml", "memory": "2G", "pids": 100, "cpus": 1.5, "cpu_time": "10m"}
        self.assertEqual(BoundarySandboxEnvironment.config_deserialize(values), BoundaryConfig(**values))


if __name__ == "__main__":
    warnings.simplefilter("ignore", boundary.BoundaryWarning)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        unittest.main(verbosity=2)
