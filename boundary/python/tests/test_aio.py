"""Checks the asyncio API, and above all what a cancellation leaves behind."""

import asyncio

import pytest

from boundary import CommandError, aio

pytestmark = pytest.mark.anyio


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_calls_run_concurrently(tmp_path):
    await aio.run(["mkfifo", "fifo"], cwd=tmp_path, check=True)
    reader, _ = await asyncio.gather(
        aio.run(["cat", "fifo"], cwd=tmp_path, text=True), aio.run(["tee", "fifo"], cwd=tmp_path, input="hello")
    )
    assert reader.stdout == "hello"
    with pytest.raises(CommandError):
        await aio.run(["false"], check=True)


async def test_a_cancelled_run_ends_its_tree_before_the_task_ends(tree):
    task = asyncio.create_task(aio.run(tree.argv, grace=0.3))
    await asyncio.to_thread(tree.wait_until_ready)
    await cancel(task)
    assert tree.is_gone()


async def test_a_cancelled_exec_leaves_the_boundary_open(tree):
    async with aio.Boundary() as box:
        task = asyncio.create_task(box.exec(tree.argv, grace=0.3))
        await asyncio.to_thread(tree.wait_until_ready)
        await cancel(task)
        assert tree.is_gone()
        assert (await box.exec(["echo"])).stdout == b"\n"


async def test_a_cancelled_block_ends_its_jobs(tree):
    async def work():
        async with aio.Boundary(grace=0.3) as box:
            await (await box.spawn(tree.argv)).wait()

    task = asyncio.create_task(work())
    await asyncio.to_thread(tree.wait_until_ready)
    await cancel(task)
    assert tree.is_gone()


async def test_a_cancellation_may_come_at_any_instant():
    """A call removes its folder only after its program has exited, so a leaked process leaves a folder behind.

    The fixture `assert_no_temporary_folder_is_left` looks for those.
    """

    async def in_a_boundary():
        async with aio.Boundary() as box:
            await (await box.spawn(["sleep", "600"])).wait()

    for step in range(40):
        for work in (aio.run(["sleep", "600"]), in_a_boundary()):
            task = asyncio.create_task(work)
            # The delay grows from 0 to 30 ms, to hit each stage of the start.
            await asyncio.sleep(step**2 / 50_000)
            await cancel(task)


async def test_a_job_can_be_written_to_and_read_while_it_runs():
    async with aio.Boundary() as box, await box.spawn(["cat"], text=True) as job:
        await job.stdin.write("one\ntw")
        assert await job.stdout.readline() == "one\n"
        for wait in (job.stdout.readline(), job.wait()):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(wait, 0.01)
        await job.stdin.write("o\nthree")
        job.stdin.close()
        assert [line async for line in job.stdout] == ["two\n", "three"]
        assert (await job.wait(check=True)).report.cause == "exited"
