"""One user's calls among 100 and among 10,000 users, and 500 workspaces in one process.

python -m benchmarks.services [--users 10000] [--postgres]
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import os
import random
import resource
import statistics
import tempfile
import time
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.postgres_server import PostgresServer
from memweave import MemWeave, load_config

ROUNDS, WARM_UP, EACH = 30, 8, 20
THINGS = ["order", "invoice", "parcel", "refund", "account", "password", "router", "subscription"]
STATES = ["arrived late", "was charged twice", "needs a new address", "was cancelled", "works again"]


class Hashed:
    """Stands in for the model, whose fixed cost for each call would hide what grows with the users."""

    async def embed_query(self, text: str) -> list[float]:
        vector = np.zeros(384)
        for word in text.split():
            vector[zlib.crc32(word.encode()) % 384] += 1
        return list(vector)

    async def embed_batch(self, texts: list[str]) -> list[list[float]]:
        return [await self.embed_query(text) for text in texts]


def sentence(chance: random.Random) -> str:
    return f"The {chance.choice(THINGS)} {chance.randrange(10**6)} {chance.choice(STATES)}."


def fill(root: Path, users: int) -> None:
    chance = random.Random(users)
    (root / "memory/users").mkdir(parents=True)
    for user in range(users):
        marks = (f"<!-- mem id=m{user}x{n} at=2026-01-10T09:30+00:00 user=u{user} -->" for n in range(EACH))
        lines = "".join(f"- {sentence(chance)} {mark}\n" for mark in marks)
        (root / f"memory/users/u{user}.md").write_text(f"---\nuser: u{user}\n---\n{lines}")


async def one_users_calls(work: Path, users: int, settings: dict[str, object]) -> None:
    seconds: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with contextlib.AsyncExitStack() as stack:
        opened = {}
        for size in (100, users):
            fill(work / str(size), size)
            memory = MemWeave(load_config(work / str(size), settings), embedding_provider=Hashed())
            opened[size] = await stack.enter_async_context(memory)
            await memory.index()
        chance = random.Random(1)
        for turn in range(WARM_UP + ROUNDS):
            for size, memory in opened.items():
                user = f"u{turn}"
                calls = {
                    "search": memory.search("what happened to my parcel?", user=user),
                    "remember": memory.remember(sentence(chance), user=user),
                    "show": memory.show(f"m{turn}x3", user=user),
                    "purge of an id": memory.purge(f"m{turn}x3", user=user),
                    "purge of a user": memory.purge(user=user),
                }
                for name, call in calls.items():
                    started = time.perf_counter()
                    await call
                    seconds[name][size].append(time.perf_counter() - started)
    for name, sizes in seconds.items():
        few, many = (1000 * statistics.median(times[WARM_UP:]) for times in sizes.values())
        print(f"{name}: {few:.1f} ms among 100, {many:.1f} ms among {users:,}; ratio {many / few:.2f}")


async def many_workspaces(work: Path, settings: dict[str, object]) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    every = [MemWeave(load_config(work / f"tenant{n}", settings)) for n in range(500)]
    most = {"task": 0, "fd": 0}

    async def watch() -> None:
        while True:
            for kind in most:
                most[kind] = max(most[kind], len(os.listdir(f"/proc/self/{kind}")))
            await asyncio.sleep(0.02)

    watching = asyncio.create_task(watch())
    await asyncio.gather(*(memory.remember("The parcel arrived.") for memory in every))
    await asyncio.gather(*(memory.search("parcel") for memory in every))
    watching.cancel()
    print(f"500 workspaces, all called at once: at most {most['task']} threads and {most['fd']} descriptors")
    await asyncio.gather(*(memory.close() for memory in every))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--postgres", action="store_true")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        work, settings = Path(stack.enter_context(tempfile.TemporaryDirectory())), {"progress": False}
        if given.postgres:
            settings |= {"backend": "postgres", "database_url": stack.enter_context(PostgresServer()).url()}
        asyncio.run(one_users_calls(work, given.users, settings))
        asyncio.run(many_workspaces(work, settings))


if __name__ == "__main__":
    main()
