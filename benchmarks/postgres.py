"""The PostgreSQL backend at 100,000 chunks, on a throw-away server. docs/benchmarks.md gives the method.

python -m benchmarks.postgres --work DIR --data DIR
"""

from __future__ import annotations

import argparse
import asyncio
import datetime as dt
import functools
import json
import time
from pathlib import Path
from typing import Any

import psycopg
from pgvector.psycopg import register_vector

from benchmarks import corpus
from benchmarks.postgres_server import PostgresServer
from benchmarks.speed_warm import SCOPES, agreement, chat_workspace, remember_texts
from benchmarks.timing import in_turns, row, shown, timed_row
from memweave import MemoryConfig, MemWeave, PostgresConfig
from memweave.core.filters import Filters
from memweave.core.names import DEFAULT_MODEL
from memweave.embeddings.download import QUIETLY
from memweave.embeddings.onnx import OnnxEmbeddings

_CLIENTS = 32


async def measure(server: PostgresServer, root: Path, queries: list[str]) -> None:
    def client(**more: Any) -> MemWeave:
        where = {"backend": "postgres", "database_url": server.url(), "workspace_id": "benchmark"}
        return MemWeave(MemoryConfig(workspace_dir=root, **where, **more))

    model = OnnxEmbeddings(DEFAULT_MODEL, None, QUIETLY)
    vectors = model.embed(queries, query=True)
    async with client() as memory:
        seconds = (await memory.index()).duration_ms / 1000
        size = (await memory.status()).index_bytes / 1e6
        row("loading 100,000 chunks and building HNSW", f"{shown(seconds)}, {size:.0f} MB")
        await memory.start_watching()
        await remember_texts(memory, queries)
        jobs = _bare_queries(server, dict(zip(queries, vectors, strict=True)))
        jobs |= {
            name: lambda query, scope=scope: memory.search(query, **scope) for name, scope in SCOPES.items()
        }
        times = await in_turns(jobs, queries)
        for name in ("HNSW", "keyword"):
            row(f"a bare {name} query, p50", "", shown(times[name].p50))
        for name in SCOPES:
            timed_row(
                f"hybrid search, {name}, p50", times[name].p50, times["HNSW"].p50 + times["keyword"].p50
            )
        one_day = (await memory.files())[0].date
        narrow = Filters(all_scopes=True, since=one_day, until=one_day + dt.timedelta(1))
        for name, filters in {
            **{n: Filters(**scope) for n, scope in SCOPES.items()},
            "0.1% of the chunks": narrow,
        }.items():
            row(
                f"vector top 10 that an exact scan has too, {name}",
                await agreement(memory, filters, vectors),
            )

    async def read(number: int) -> int:
        async with client(postgres=PostgresConfig(read_only=True, pool_size=2)) as reader:
            return sum(
                [bool(await reader.search(query, min_score=0)) for query in queries[number::_CLIENTS] * 3]
            )

    started = time.perf_counter()
    outcomes = await asyncio.gather(*map(read, range(_CLIENTS)), return_exceptions=True)
    answered = sum(outcome for outcome in outcomes if isinstance(outcome, int))
    errors = sum(isinstance(outcome, BaseException) for outcome in outcomes)
    row(
        f"{_CLIENTS} clients at once",
        f"{answered} searches, {errors} errors, {shown(time.perf_counter() - started)}",
    )


async def chinese(server: PostgresServer, work: Path, data: Path) -> None:
    articles = json.loads(await asyncio.to_thread((data / "xquad/xquad.zh.json").read_bytes))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    root = corpus.write_workspace(work / "chinese", len(paragraphs), 1, [p["context"] for p in paragraphs])
    questions = [paragraph["qas"][0]["question"] for paragraph in paragraphs[:100]]
    on_server = MemoryConfig(workspace_dir=root, backend="postgres", database_url=server.url())
    async with MemWeave(on_server) as ours, MemWeave(MemoryConfig(workspace_dir=root)) as local:
        jobs = {memory: functools.partial(memory.search, all_scopes=True) for memory in (ours, local)}
        await in_turns(jobs, questions)  # this embeds all that the searches will embed
        times = await in_turns(jobs, questions)
    timed_row("a Chinese question over 240 paragraphs, to SQLite", times[ours].p50, times[local].p50)


def _bare_queries(server: PostgresServer, asked: dict[str, Any]) -> dict[str, Any]:
    """What one would write by hand, at k=50: pgvector's index, and PostgreSQL's own text search."""
    db = psycopg.connect(server.url(), autocommit=True)
    register_vector(db)
    db.execute("""
        CREATE TABLE plain AS SELECT id, to_tsvector('english', text) AS words FROM memweave.chunks;
        CREATE INDEX ON plain USING gin (words); ANALYZE; SET hnsw.ef_search = 200""")
    [(workspace, space)] = db.execute("SELECT workspace, key FROM memweave.spaces").fetchall()
    nearest = f"""
        SELECT hash FROM memweave.vectors WHERE workspace = {workspace} AND space = '{space}'
        ORDER BY embedding::vector(384) <=> %s LIMIT 50"""
    matching = """
        SELECT id FROM plain, CAST(replace(plainto_tsquery('english', %s)::text, ' & ', ' | ') AS
        tsquery) query
        WHERE words @@ query ORDER BY ts_rank(words, query) DESC LIMIT 50"""
    return {
        "HNSW": lambda query: db.execute(nearest, (asked[query],)).fetchall(),
        "keyword": lambda query: db.execute(matching, (query,), prepare=False).fetchall(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, required=True, help="shared with benchmarks.speed")
    parser.add_argument("--data", type=Path, required=True, help="holds locomo/ and xquad/")
    arguments = parser.parse_args()
    work = arguments.work = arguments.work.absolute()
    root, _, queries = chat_workspace(arguments)
    print("| work | memweave | baseline | ratio |\n| --- | --- | --- | --- |")
    with corpus.remembered_vectors(work / "vectors.npz"):
        with PostgresServer() as server:
            asyncio.run(chinese(server, work, arguments.data))
        with PostgresServer("shared_buffers=1GB") as server:
            asyncio.run(measure(server, root, queries))


if __name__ == "__main__":
    main()
