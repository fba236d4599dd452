import asyncio
import threading

import pytest

from benchmarks.postgres_server import PostgresServer
from benchmarks.replicas import faults
from memweave.workspace import atomic
from tests.parts import started
from tests.support import WordCounts


@pytest.mark.slow
async def test_killed_replicas_and_a_restarted_postgres_lose_and_double_nothing(folder):
    """`python -m benchmarks.replicas faults` makes 5,000 such calls."""
    with started("PostgreSQL", PostgresServer) as server:
        seen = await faults(folder.root, server, 640)
    assert (seen["replicas killed"], seen["database restarts"]) == (9, 3) and seen["retries"]


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("step", ["embedding", "disk"])
async def test_a_write_waits_for_no_other_users(folder, open_memory, monkeypatch, step):
    reached, released, publish = threading.Event(), threading.Event(), atomic._publish

    def hold():
        reached.set()
        released.wait(60)

    class Slow(WordCounts):
        async def embed_batch(self, texts):
            if step == "embedding" and "An's slow kiln." in texts:
                await asyncio.to_thread(hold)
            return await super().embed_batch(texts)

    def publishing(item):
        if step == "disk" and b"slow kiln" in (item.new or b""):
            hold()
        publish(item)

    monkeypatch.setattr(atomic, "_publish", publishing)
    folder.git("init")
    one, other = [await open_memory(Slow()) for _ in range(2)]
    for memory in (one, other):
        await memory.remember("A first kiln.", user="chi")
    slow = asyncio.create_task(one.remember("An's slow kiln.", user="an"))
    await asyncio.to_thread(reached.wait, 60)
    for number, memory in enumerate((one, other)):
        stored = await memory.remember(f"Bo's kiln {number}.", user="bo")
        await memory.update(stored.id, f"Bo's oven {number}.", user="bo")
        await memory.set_preference("bo", "oven", number)
        assert (await memory.search("oven", user="bo"))[0].vector_score
    assert reached.is_set() and not slow.done()
    erasing = asyncio.create_task(other.purge(user="an"))
    released.set()
    await slow
    assert [memory.text for memory in (await erasing).memories] == ["An's slow kiln."]
