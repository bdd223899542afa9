"""Measures what a harness does, beside Docker's own Python client.

Run it as root, with this package and `docker` installed: python boundary/python/benchmark.py ROOT.tar
"""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import docker

import boundary

IMAGE = "boundary-benchmark-episode"
COMMANDS = 100
FILES = 20
CONTENT = b"x" * 10_000
LARGE_BYTES = 200_000_000
EPISODES_AT_ONCE = 200


def own_episode(name: str) -> None:
    with boundary.Boundary(image=IMAGE, workspace=name) as box:
        for number in range(COMMANDS):
            assert box.exec(["echo", str(number)]).stdout == b"%d\n" % number
        for number in range(FILES):
            box.write_file(f"/srv/{number}", CONTENT)
            assert box.read_file(f"/srv/{number}") == CONTENT
        assert len(box.workspace.changes("/srv").changes) == FILES
    box.workspace.remove()


def docker_episode(client: Any) -> None:
    container = client.containers.run(IMAGE, ["sleep", "600"], detach=True, network_mode="none")
    try:
        for number in range(COMMANDS):
            assert container.exec_run(["echo", str(number)]).output == b"%d\n" % number
        for number in range(FILES):
            container.put_archive("/srv", archive_of(str(number)))
            chunks, _ = container.get_archive(f"/srv/{number}")
            assert CONTENT in b"".join(chunks)
        assert len(container.diff()) >= FILES
    finally:
        container.remove(force=True)


def archive_of(name: str) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(CONTENT)
        archive.addfile(entry, io.BytesIO(CONTENT))
    return stream.getvalue()


def compare(rounds: int, contenders: dict[str, Callable[[], object]], reset: Callable[[], object] = int) -> None:
    """The contenders take turns, and each is printed against the first."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            reset()
            began = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    for name, median in medians.items():
        print(f"{name:24} {median * 1000:10.2f} ms {median / next(iter(medians.values())):8.3f}x", flush=True)


def measure_episodes(root: Path) -> None:
    client = docker.from_env()
    client.api.import_image(str(root), repository=IMAGE)
    try:
        compare(3, {"Docker's episode": lambda: docker_episode(client), "our episode": lambda: own_episode("one")})
    finally:
        client.images.remove(IMAGE)


def measure_shell() -> None:
    with boundary.Boundary(image=IMAGE) as box, box.shell() as shell:
        compare(300, {"exec": lambda: box.exec(["/bin/true"]), "a shell's command": lambda: shell.run("/bin/true")})


def measure_transfers(folder: Path) -> None:
    large, copy = folder / "large", folder / "shared/copy"
    copy.parent.mkdir()
    large.write_bytes(os.urandom(LARGE_BYTES))
    sandbox = boundary.Sandbox(mount=[f"{copy.parent}:/shared", f"{large}:/large:ro"])
    with boundary.Boundary(image=IMAGE, sandbox=sandbox) as box:
        contenders: dict[str, Callable[[], object]] = {
            "cp of 200 MB": lambda: subprocess.check_call(["cp", large, copy]),
            "upload": lambda: box.upload(large, "/shared/copy"),
            "download": lambda: box.download("/large", copy),
        }
        tracemalloc.start()
        compare(7, contenders, reset=lambda: copy.unlink(missing_ok=True))
        _, client_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert box.report is not None
    print(f"peak memory: {client_bytes >> 10} KiB in the client, {box.report.max_rss_bytes >> 10} KiB inside")


def measure_crowd() -> None:
    def count_processes() -> int:
        """Leaves out the kernel's workers, which have no program and come and go with the load."""
        return sum(program.exists() for program in Path("/proc").glob("[0-9]*/exe"))

    before, began = count_processes(), time.perf_counter()
    with ThreadPoolExecutor(EPISODES_AT_ONCE) as pool:
        list(pool.map(own_episode, [f"crowd-{number}" for number in range(EPISODES_AT_ONCE)]))
    print(f"{EPISODES_AT_ONCE} episodes at once: {time.perf_counter() - began:.1f} s")
    print(f"left: {count_processes() - before} processes, {len(boundary.Workspace.list())} workspaces")


def main() -> None:
    root = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        os.environ.update(XDG_CACHE_HOME=str(folder / "cache"), XDG_STATE_HOME=str(folder / "state"))
        boundary.Images.import_archive(root, name=IMAGE)
        measure_episodes(root)
        measure_shell()
        measure_transfers(folder)
        measure_crowd()


if __name__ == "__main__":
    main()
