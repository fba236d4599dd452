"""Searches in a process that stays: their time, and how near they come to an exact search."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import apsw
import numpy as np
import sqlite_vec

from benchmarks import corpus
from benchmarks.timing import CHECKOUT, VERSION_1_1, Times, in_turns, release, row, timed_row
from memweave import MemoryConfig, MemWeave, SyncConfig
from memweave.core.filters import Filters
from memweave.core.names import DEFAULT_MODEL
from memweave.core.records import QueryVector, Scale
from memweave.embeddings.download import QUIETLY
from memweave.embeddings.onnx import OnnxEmbeddings
from memweave.index.sqlite.cache import IndexCache
from memweave.markdown.inline import plain_text
from memweave.search.ranking.similarity import content_terms
from memweave.search.versions import _statement_in
from memweave.text.statements import statement
from memweave.text.tokenizer import normalize

CHUNKS = 100_000
SCOPES: dict[str, dict[str, Any]] = {
    "all chunks": {"all_scopes": True},
    "one user's and the shared": {"user": "user3"},
}


@contextlib.asynccontextmanager
async def opened(root: Path, *, watch: bool) -> AsyncIterator[MemWeave]:
    async with MemWeave(MemoryConfig(workspace_dir=root, progress=False)) as memory:
        if watch:
            await memory.start_watching()
        yield memory


def chat_workspace(arguments: argparse.Namespace) -> tuple[Path, list[str], list[str]]:
    lines, questions = corpus.chat(arguments.data, CHUNKS)
    return corpus.write_workspace(arguments.work / "chat", CHUNKS, texts=lines), lines, questions


async def warm(arguments: argparse.Namespace) -> None:
    root, lines, queries = chat_workspace(arguments)
    with corpus.remembered_vectors(arguments.work / "vectors.npz"):
        model = OnnxEmbeddings(DEFAULT_MODEL, None, QUIETLY)
        passages = [normalize(plain_text(f"- {line}")) for line in lines]
        vectors = model.embed(passages, query=False)
        asked = dict(zip(queries, model.embed(queries, query=True), strict=True))
        plain = _plain_table(arguments.work / "plain.sqlite", vectors)
        async with opened(root, watch=True) as memory:
            await memory.index()
            await remember_texts(memory, queries)
            scan = "SELECT rowid FROM plain WHERE vector MATCH ? AND k = 50"
            jobs = {"baseline": lambda query: plain.execute(scan, (asked[query].tobytes(),)).fetchall()}
            jobs |= {
                name: lambda query, scope=scope: memory.search(query, **scope)
                for name, scope in SCOPES.items()
            }
            times = await in_turns(jobs, queries)
            for name, scope in SCOPES.items():
                timed_row(f"warm hybrid search, {name}, p50", times[name].p50, times["baseline"].p50)
                timed_row("the same, p95", times[name].p95, times["baseline"].p50)
                shares = await agreement(memory, Filters(**scope), list(asked.values()))
                row("its vector top 10 that an exact scan has too", shares)
            row(
                "index on disk, 100,000 chunks",
                f"{(await memory.status()).index_bytes / CHUNKS:,.0f} bytes a chunk",
            )


async def small(arguments: argparse.Namespace) -> None:
    """Two processes that stay, this version and 1.1, search 1,000 lines in turns."""
    lines, queries = corpus.chat(arguments.data, 1000)
    program = (
        f"import runpy; runpy.run_path({str(CHECKOUT / 'benchmarks/search_process.py')!r}, None, '__main__')"
    )
    sources, times = {"now": CHECKOUT, "1.1": release(VERSION_1_1, arguments.work)}, defaultdict(Times)
    with contextlib.ExitStack() as stack:
        running = {}
        for name, source in sources.items():
            root = corpus.write_workspace(arguments.work / f"small-{name}", 1000, texts=lines)
            start = {
                "args": [sys.executable, "-c", program, root],
                "cwd": source,
                "text": True,
                "stdout": subprocess.PIPE,
            }
            if not (root / "vectors.pickle").exists():
                subprocess.run(**start, input="\n".join(queries), check=True)
            running[name] = stack.enter_context(subprocess.Popen(**start, stdin=subprocess.PIPE))
        for query in queries:
            for name, process in running.items():
                print(query, file=process.stdin, flush=True)
                times[name].append(float(process.stdout.readline()))
    timed_row("warm search of 1,000 lines, to version 1.1", times["now"].p50, times["1.1"].p50)


async def remember_texts(memory: MemWeave, queries: list[str]) -> None:
    """Embed all that the searches will embed, and then empty the other caches that this has filled."""
    for query, scope in itertools.product(queries, SCOPES.values()):
        await memory.search(query, **scope)
    for cached in (statement, content_terms, _statement_in):
        cached.cache_clear()
    (await memory._opened()).index.__dict__.get("_kept", IndexCache()).postings._terms.clear()


async def agreement(memory: MemWeave, filters: Filters, asked: list[Any]) -> str:
    """Of the index's first 10 for each query, the share at least as near as the tenth of an exact scan.

    One scan reads the vectors that the index stores, and the other the model's floats before any rounding.
    """
    index = (await memory._opened()).index
    space = (await index.spaces())[0]
    async with index.view(filters) as view:
        chunks = await view.load(await view.newest(CHUNKS), space)
        passages = [normalize(plain_text(chunk.text)) for chunk in chunks]
        floats = OnnxEmbeddings(DEFAULT_MODEL, None, QUIETLY).embed(passages, query=False)
        stored = np.array([np.frombuffer(chunk.vector, np.float32) for chunk in chunks])
        rows = {chunk.id: number for number, chunk in enumerate(chunks)}
        shares = []
        for vector in asked:
            found = (await view.by_vector(QueryVector(space, vector.tobytes(), Scale()), 50))[:10]
            scans = (stored @ vector, floats @ vector)
            shares.append([sum(c[[rows[n] for n in found]] >= np.sort(c)[-10] - 1e-6) / 10 for c in scans])
    return "{:.1%} of the stored vectors; {:.1%} of the model's floats".format(*np.mean(shares, axis=0))


async def unwatched(arguments: argparse.Namespace) -> None:
    root = corpus.write_workspace(arguments.work / "files", CHUNKS, lines_a_file=1)
    blind = MemWeave(MemoryConfig(workspace_dir=root, sync=SyncConfig(on_search=False)))
    with corpus.synthetic_vectors():
        async with opened(root, watch=False) as memory, blind:
            await memory.index()
            jobs = {
                "walk": lambda _: _walk(str(root / "memory")),
                "whole": memory.search,
                "search": blind.search,
            }
            times = await in_turns(jobs, corpus.queries()[:12])
    checking = times["whole"].p50 - times["search"].p50
    timed_row("finding that none of 100,000 files changed, not watching", checking, times["walk"].p50)


def _walk(folder: str) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                _walk(entry.path)
            else:
                entry.stat()


def _plain_table(file: Path, vectors: Any) -> apsw.Connection:
    new, db = not file.exists(), apsw.Connection(str(file))
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.pragma("mmap_size", 1 << 30)  # the scan at its best
    if new:
        with db:
            db.execute(f"CREATE VIRTUAL TABLE plain USING vec0 (vector float[{vectors.shape[1]}])")
            db.executemany("INSERT INTO plain (vector) VALUES (?)", ((row.tobytes(),) for row in vectors))
    return db
