"""The HTTP API on several replicas: faults under load, the rate of writes, and the cost of HTTP.

python -m benchmarks.replicas [faults] [writers] [search]
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import itertools
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks.postgres_server import PostgresServer
from benchmarks.services import fill, sentence
from benchmarks.timing import in_turns, row, timed_row
from memweave import MemWeave, load_config
from memweave.service.tokens import user_token

TOKEN = "the-owners-token"
CLIENTS = 32
_PATIENCE_SECONDS = 180


class Replica:
    """`mem api` in a process of its own. With a `host`, it believes that it runs on that machine."""

    def __init__(self, root: Path, variables: dict[str, str], *options: str, host: str = "") -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{port}", root.with_name(f"replica-{port}.log")
        named = f"import socket; socket.gethostname = lambda: {host!r}; " if host else ""
        program = [sys.executable, "-c", f"{named}from memweave.cli import main; main()"]
        self._command = [*program, "api", "-w", str(root), "--port", str(port), *options]
        self._variables = os.environ | {"MEMWEAVE_API_TOKEN": TOKEN} | variables
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, env=self._variables, stdout=log, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if httpx.get(f"{self.url}/ready", trust_env=False).is_success:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"the replica did not get ready:\n{self.log.read_text()[-2000:]}")


@contextlib.contextmanager
def replicas(root: Path, server: PostgresServer, number: int, model: str = "auto") -> Iterator[list[Replica]]:
    variables = {
        "MEMWEAVE_BACKEND": "postgres",
        "MEMWEAVE_DATABASE_URL": server.url(),
        "MEMWEAVE_EMBEDDING_MODEL": model,
    }
    root.mkdir(exist_ok=True)
    running = [Replica(root, variables, host=f"machine-{n}") for n in range(number)]
    try:
        for replica in running:
            replica.wait_until_ready()
        yield running
    finally:
        for replica in running:
            replica.kill()


def http_client(token: str = TOKEN) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False, verify=False
    )


def in_process(root: Path, server: PostgresServer, model: str = "auto") -> MemWeave:
    settings = {"backend": "postgres", "database_url": server.url(), "embedding.model": model}
    return MemWeave(load_config(root, settings | {"progress": False}))


class Client:
    """One user, who sends each call to any replica until one answers, and checks every answer."""

    def __init__(self, number: int, running: list[Replica], seen: Counter[str]) -> None:
        self.user, self._chance, self._running, self._seen = (
            f"u{number}",
            random.Random(number),
            running,
            seen,
        )
        self._http, self._numbers = http_client(user_token(TOKEN, self.user)), itertools.count()
        self.active: dict[str, str] = {}
        self.forgotten: set[str] = set()

    async def run(self, calls: int) -> None:
        steps = (
            [self._remember] * 4 + [self._search] * 2 + [self._update, self._forget, self._list, self._show]
        )
        async with self._http:
            for _ in range(calls):
                await (self._chance.choice(steps) if self.active else self._remember)()
                self._seen["calls"] += 1

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                answer = await self._http.request(
                    method, self._chance.choice(self._running).url + path, **options
                )
                if answer.status_code not in (429, 503):
                    assert answer.is_success, (method, path, answer.text)
                    assert answer.text.count(" of u") == answer.text.count(f" of {self.user}."), (
                        "another's memory"
                    )
                    return answer.json()
            self._seen["retries"] += 1
            await asyncio.sleep(0.2)
        raise TimeoutError(f"no replica answered {method} {path}")

    def _text(self) -> str:
        return f"{sentence(self._chance)} Note {next(self._numbers)} of {self.user}."

    async def _remember(self) -> None:
        # An event goes to the day's file, which all users share.
        body = {"text": self._text(), "type": "episodic" if self._chance.random() < 0.1 else None}
        stored = await self._call(
            "POST", "/v1/memories", json=body, headers={"Idempotency-Key": body["text"]}
        )
        self.active[stored["id"]] = body["text"]
        self._seen["writes"] += 1

    async def _update(self) -> None:
        name, text = self._chance.choice(list(self.active)), self._text()
        await self._call("PATCH", f"/v1/memories/{name}", json={"text": text})
        self.active[name] = text
        self._seen["writes"] += 1

    async def _forget(self) -> None:
        await self._call("DELETE", f"/v1/memories/{(name := self._chance.choice(list(self.active)))}")
        del self.active[name]
        self.forgotten.add(name)
        self._seen["writes"] += 1

    async def _search(self) -> None:
        name = list(self.active)[-1]
        found = await self._call("POST", "/v1/search", json={"query": self.active[name], "max_results": 20})
        assert name in [hit["id"] for hit in found["results"]] or found["warnings"], "a write is not found"

    async def _list(self) -> None:
        page = await self._call("GET", "/v1/memories?limit=1000")
        assert sorted((m["id"], m["text"]) for m in page["memories"]) == sorted(self.active.items())

    async def _show(self) -> None:
        name = list(self.active)[-1]
        assert (await self._call("GET", f"/v1/memories/{name}"))["text"] == self.active[name]


async def faults(root: Path, server: PostgresServer, calls: int, model: str = "auto") -> Counter[str]:
    """Kill a replica or the database at twelve points of the run, and check every result."""
    seen: Counter[str] = Counter()
    with replicas(root, server, 3, model) as running:

        async def disturb() -> None:
            for number in range(1, 13):
                while seen["calls"] < calls * number // 14:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                victim = running[number % 3] if number % 4 else server
                await asyncio.to_thread(victim.kill)
                await asyncio.sleep(1)
                await asyncio.to_thread(victim.start)
                seen["database restarts" if victim is server else "replicas killed"] += 1

        clients = [Client(number, running, seen) for number in range(CLIENTS)]
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(disturb())
            for client in clients:
                tasks.create_task(client.run(-(-calls // CLIENTS)))
    written = await asyncio.to_thread(lambda: "".join(map(Path.read_text, root.glob("memory/**/*.md"))))
    async with in_process(root, server, model) as memory:

        async def indexed() -> list[Any]:
            listed = [await memory.list_memories(all_scopes=True, status=s) for s in ("active", "forgotten")]
            found = await memory.search(
                "parcel arrived late", all_scopes=True, max_results=50, strategy="keyword"
            )
            return [*listed, found, (await memory.status()).chunks]

        before = await indexed()
        await memory.rebuild_index()
        assert before == await indexed(), "the index differs from a rebuild"
    expected = {(c.user, *item) for c in clients for item in c.active.items()}
    assert sorted((m.user, m.id, m.text) for m in before[0]) == sorted(expected)
    assert sorted(m.id for m in before[1]) == sorted(name for c in clients for name in c.forgotten)
    assert written.count("<!-- mem id=") == len(before[0]) + len(before[1])
    return seen


async def writers(root: Path, server: PostgresServer) -> None:
    chance = random.Random(1)
    fill(root, 100)

    async def rate(urls: list[str], users: int, seconds: float = 6) -> float:
        async def write(user: int) -> int:
            count = 0
            async with http_client() as http:
                while time.monotonic() < started + seconds:
                    body = {"text": sentence(chance), "user": f"u{user}"}
                    (await http.post(f"{urls[user % len(urls)]}/v1/memories", json=body)).raise_for_status()
                    count += 1
            return count

        started = time.monotonic()
        return sum(await asyncio.gather(*map(write, range(users)))) / (time.monotonic() - started)

    async with in_process(root, server) as memory:
        await memory.index()
    with replicas(root, server, 3) as running:
        urls = [replica.url for replica in running]
        await rate(urls, CLIENTS, 3)
        cases = {"one": (urls[:1], 1), "1 replica": (urls[:1], CLIENTS), "3 replicas": (urls, CLIENTS)}
        rounds = [{name: await rate(*case) for name, case in cases.items()} for _ in range(3)]
    one, *many = (sorted(measured[name] for measured in rounds)[1] for name in cases)
    for name, each in zip(list(cases)[1:], many, strict=True):
        row(
            f"{CLIENTS} writers on {name}, to one writer",
            f"{each:.0f} a second",
            f"{one:.0f} a second",
            each / one,
        )


async def search(root: Path, server: PostgresServer) -> None:
    fill(root, 100)
    chance = random.Random(2)
    async with in_process(root, server) as memory, http_client() as http:
        await memory.index()
        with replicas(root, server, 1) as [replica]:
            await memory.start_watching()  # as the server does
            jobs = {
                "http": lambda body: http.post(f"{replica.url}/v1/search", json=body),
                "process": lambda body: memory.search(**body),
            }
            times = await in_turns(
                jobs, [{"query": sentence(chance), "user": f"u{n % 100}"} for n in range(200)]
            )
            asked = {"query": (await memory.show("m1x1", user="u1")).text, "user": "u1"}
            assert (await jobs["http"](asked)).json()["results"][0]["id"] == "m1x1"
    timed_row("a search over HTTP, to one in process", times["http"].p50, times["process"].p50)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["faults", "writers", "search"])
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as work, PostgresServer() as server:
            if part == "faults":
                print(dict(asyncio.run(faults(Path(work, part), server, 5000))))
            else:
                asyncio.run({"writers": writers, "search": search}[part](Path(work, part), server))


if __name__ == "__main__":
    main()
