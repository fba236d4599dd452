"""What each optimisation is worth: the same work without it and with it, in turns."""

from __future__ import annotations

import argparse
import contextlib
import functools
import gc
import itertools
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import corpus
from benchmarks.speed_warm import chat_workspace, opened, remember_texts
from benchmarks.speed_writing import emptied, marked
from benchmarks.timing import in_turns, row, timed_row
from memweave.core.names import DEFAULT_MODEL
from memweave.core.records import FileRecord
from memweave.embeddings.download import QUIETLY
from memweave.embeddings.onnx import OnnxEmbeddings
from memweave.index.quantization import as_matrix, compacted
from memweave.index.sqlite import cache
from memweave.index.sqlite.connection import Connection
from memweave.indexer.parse_pool import rows_of
from memweave.markdown import chunker, note, partial_parse
from memweave.markdown.inline import plain_text
from memweave.markdown.version import ChunkSize
from memweave.text import tokenizer
from memweave.text.fingerprint import fact_key
from memweave.text.tokenizer import normalize

Patch = Callable[[], contextlib.AbstractContextManager[Any]]


async def _compare(
    name: str, without: Patch, work: Callable[[Any], Awaitable[Any]], inputs: Iterable[Any]
) -> None:
    """The two sides take turns in going first, and no input is used twice."""
    turns = itertools.cycle((True, False, False, True))
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for is_on, item in zip(turns, inputs, strict=False):
        with contextlib.nullcontext() if is_on else without():
            started = time.perf_counter()
            await work(item)
            seconds[is_on].append(time.perf_counter() - started)
    timed_row(f"without {name}", statistics.median(seconds[False]), statistics.median(seconds[True]))


async def worth(arguments: argparse.Namespace) -> None:
    with corpus.remembered_vectors(arguments.work / "vectors.npz"):
        root, lines, queries = chat_workspace(arguments)
        await _searching(arguments, root, lines, queries[:100])
        _precision(lines, queries)
    await _parsing(lines)
    await _folding(arguments)


async def _searching(arguments: argparse.Namespace, root: Path, lines: list[str], queries: list[str]) -> None:
    twice = [query for query in queries for _ in range(2)]
    small = corpus.write_workspace(arguments.work / "worth", 1000, texts=lines)
    for name, folder, unused in (
        ("postings in memory, 100,000 lines", root, {"FEW_MATCHES": 10**9}),
        ("a small index's vectors in memory, 1,000 lines", small, {"EXACT_UP_TO": 0}),
    ):
        async with opened(folder, watch=True) as memory:
            await remember_texts(memory, queries)
            without = functools.partial(mock.patch.multiple, cache, **unused)
            await _compare(name, without, functools.partial(memory.search, all_scopes=True), twice)
    for name in (
        "mapping the index into memory, 100,000 lines",
        "the watcher that starts by itself, 2,000 files",
    ):
        async with opened(root, watch=False) as usual, opened(root, watch=False) as other:
            runtime = await other._opened()
            if "watcher" in name:
                runtime.indexer.tracker._consider_following = lambda: None
            else:
                runtime.index._connection = functools.partial(Connection, runtime.index._path, other.config)
            jobs = {memory: functools.partial(memory.search, all_scopes=True) for memory in (other, usual)}
            times = await in_turns(jobs, queries * 2)
        timed_row(f"without {name}", times[other].p50, times[usual].p50)


def _precision(lines: list[str], queries: list[str]) -> None:
    model = OnnxEmbeddings(DEFAULT_MODEL, None, QUIETLY)
    vectors = model.embed([normalize(plain_text(f"- {line}")) for line in lines], query=False)
    asked = model.embed(queries, query=True)
    exact = asked @ vectors.T
    tenth = np.sort(exact, axis=1)[:, -10:-9]
    for name, stored in (
        ("11 bits", as_matrix(compacted([vector.tobytes() for vector in vectors]), vectors.shape[1])),
        ("8 bits", np.rint(127 * vectors / np.abs(vectors).max(axis=1, keepdims=True))),
    ):
        first = np.argsort(-asked @ stored.T / np.linalg.norm(stored, axis=1), axis=1)[:, :10]
        share = (np.take_along_axis(exact, first, 1) >= tenth - 1e-6).mean()
        row(f"vector top 10 that floats have too, with {name}", f"{share:.1%}")


async def _parsing(lines: list[str]) -> None:
    async def parse(some: list[str]) -> None:
        text = "".join(f"- {line}\n" for line in some)
        rows_of(
            note.read_note("memory/a.md", text),
            FileRecord("memory/a.md", "memory", 0, 0, "", ""),
            ChunkSize(200, 40),
        )

    def no_word_memos() -> Any:
        for memo in gc.get_objects():
            if isinstance(memo, tokenizer.WordMemo):
                memo.clear()
        return mock.patch.object(tokenizer, "_LONGEST_CHARS", 0)

    def no_line_caches() -> Any:
        for cached in (note._read_block, chunker._analysed, fact_key):
            cached.cache_clear()
        return contextlib.nullcontext()

    await _compare(
        "the memos of words, a new file of 2,000 lines",
        no_word_memos,
        parse,
        (lines[n : n + 2000] for n in range(0, 40_000, 2000)),
    )
    await _compare(
        "the caches of lines, that file after an edit",
        no_line_caches,
        parse,
        (lines[: 2000 + n] for n in range(20)),
    )


async def _folding(arguments: argparse.Namespace) -> None:
    texts = list(corpus.sentences(10_100))
    for size in (300, 1000, 10_000):
        root = emptied(arguments.work / "folding")
        (root / "memory/facts.md").write_text("".join(map(marked, range(size), texts)), "utf-8")
        with corpus.synthetic_vectors():
            async with opened(root, watch=False) as memory:
                await memory.index()
                name = f"folding, `remember` in a file of {size:,} lines"
                await _compare(
                    name,
                    lambda: mock.patch.object(partial_parse, "LEAST_FILE_BYTES", 10**9),
                    memory.remember,
                    texts[-24:],
                )
