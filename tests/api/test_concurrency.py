"""Work that callers share, and work that stays on one thread."""

import asyncio
import threading

import pytest

from memweave.core.concurrency import Batcher, in_one_go, off_loop, on_loop


async def test_callers_that_wait_share_one_run_which_starts_after_their_call():
    runs = []

    async def work(items):
        runs.append(list(items))
        await asyncio.sleep(0)
        if "bad" in items:
            raise ValueError("bad")
        return len(runs)

    batcher = Batcher(work)
    assert await asyncio.gather(*map(batcher, "abc")) == [1, 2, 2] and runs == [["a"], ["b", "c"]]
    first, *failed = await asyncio.gather(*map(batcher, ["d", "e", "bad"]), return_exceptions=True)
    assert first == 3 and [type(error) for error in failed] == [ValueError, ValueError]


async def test_batch_is_run_again_if_the_caller_that_ran_it_is_cancelled():
    started, go = asyncio.Queue(), asyncio.Semaphore(0)

    async def work(items):
        started.put_nowait(list(items))
        await go.acquire()
        return list(items)

    batcher = Batcher(work)
    first, running, waiting = (asyncio.create_task(batcher(item)) for item in "abc")
    assert await started.get() == ["a"]
    go.release()
    assert await started.get() == ["b", "c"] and await first == ["a"]
    running.cancel()
    assert await started.get() == ["b", "c"]
    go.release()
    assert await waiting == ["b", "c"]


async def test_steps_stay_off_the_loop_except_those_that_ask_for_it():
    async def thread():
        await asyncio.sleep(0)
        return threading.get_ident()

    async def fail():
        raise KeyError("lost")

    async def steps():
        here = threading.get_ident()
        assert await off_loop(threading.get_ident) == here
        with pytest.raises(KeyError, match="lost"):
            await on_loop(fail)
        return here, await on_loop(thread)

    here, there = await in_one_go(steps())
    assert here != there == threading.get_ident()
