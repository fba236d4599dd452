"""The cost of indexing, and how time and memory grow with size."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import corpus
from benchmarks.speed_warm import chat_workspace, opened
from benchmarks.timing import CHECKOUT, in_turns, release, row, shown, timed_row
from memweave import MemoryConfig, MemWeave
from memweave.core.system import usable_cores
from memweave.embeddings.download import QUIETLY, model_folder
from memweave.embeddings.onnx import MINILM
from memweave.embeddings.tokenizer import Tokenizer

_FIRST_CHUNKS = 2_000
_VERSION_1_0 = "7d85448"
SIZES = (10, 100, 1_000, 10_000, 100_000, 1_000_000)


async def first_index(arguments: argparse.Namespace) -> None:
    root = arguments.work / "first"
    shutil.rmtree(root, ignore_errors=True)
    corpus.write_workspace(root, _FIRST_CHUNKS)
    texts = list(corpus.sentences(_FIRST_CHUNKS))

    def index(_: int) -> None:
        shutil.rmtree(root / ".memweave", ignore_errors=True)
        subprocess.run(
            [sys.executable, "-m", "memweave", "-w", root, "index", "-q"],
            check=True,
            stdout=subprocess.DEVNULL,
        )

    times = await in_turns({"index": index, "model": _model_alone(texts)}, range(3))
    speeds = [_FIRST_CHUNKS / times[name].p50 for name in ("index", "model")]
    row(
        "first `mem index`, 2,000 chunks",
        *(f"{speed:.0f} chunks/s" for speed in speeds),
        speeds[0] / speeds[1],
    )
    async with MemWeave(MemoryConfig(workspace_dir=root, progress=False)) as memory:
        with next(root.rglob("*.md")).open("a", encoding="utf-8") as file:
            file.write("- One more line.\n")
        row("one line added", f"{(await memory.index()).embeddings_computed} embedding")


def _model_alone(texts: list[str]) -> Any:
    """Loaded beforehand, with ONNX Runtime's own threads on all cores, in padded batches of 32."""
    import onnxruntime

    folder, options = model_folder(MINILM, QUIETLY), onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    session = onnxruntime.InferenceSession(folder / "onnx/model.onnx", options)
    tokenizer = Tokenizer(folder / "tokenizer.json")

    def run(_: int) -> None:
        ordered = sorted(
            ([*tokenizer.start, *tokenizer.ids(text), *tokenizer.end] for text in texts), key=len
        )
        for start in range(0, len(ordered), 32):
            batch = ordered[start : start + 32]
            ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
            session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0})

    return run


async def keywords_ready(arguments: argparse.Namespace) -> None:
    root, earlier = chat_workspace(arguments)[0], release(_VERSION_1_0, arguments.work)

    def search(source: Path) -> None:
        with tempfile.TemporaryDirectory(dir=arguments.work) as scratch:
            variables = os.environ | {"MEMWEAVE_DB_PATH": f"{scratch}/index.sqlite"}
            command = [
                sys.executable,
                "-m",
                "memweave",
                "-w",
                root,
                "search",
                "-q",
                "--strategy=keyword",
                "pet",
            ]
            subprocess.run(command, cwd=source, env=variables, check=True, stdout=subprocess.DEVNULL)

    times = await in_turns({"now": lambda _: search(CHECKOUT), "then": lambda _: search(earlier)}, range(3))
    timed_row("keywords ready on 100,000 chunks, against version 1.0", times["now"].p50, times["then"].p50)


async def scale(arguments: argparse.Namespace) -> None:
    """Each step runs in a process of its own, whose peak memory is then that step's."""
    figures = {}
    for size in SIZES:
        root = corpus.write_workspace(arguments.work / f"scale-{size}", size, min(size, corpus.LINES_A_FILE))
        shutil.rmtree(root / ".memweave", ignore_errors=True)
        figures[size] = {step: _in_new_process(step, root) for step in ("index", "search")}
        index, search = figures[size].values()
        row(
            f"{size:,} chunks",
            f"keywords in {shown(index['keywords'])}, indexed in {shown(index['seconds'])} with "
            f"{index['peak']} MB; "
            f"searched in {shown(search['seconds'])} with {search['peak']} MB; {index['disk']:,.1f} MB on "
            f"disk",
        )
    for step in ("index", "search"):
        timed_row(
            f"{step}, 1,000,000 chunks against 100,000", *(figures[n][step]["seconds"] for n in SIZES[:-3:-1])
        )
    if arguments.plot:
        _plot({size: figure["search"]["seconds"] for size, figure in figures.items()}, arguments.plot)


def _in_new_process(step: str, root: Path) -> dict[str, Any]:
    command, queries = [sys.executable, "-m", __name__, step, str(root)], json.dumps(corpus.queries()[:100])
    return json.loads(
        subprocess.run(command, input=queries, text=True, stdout=subprocess.PIPE, check=True).stdout
    )


async def _step(step: str, root: Path, queries: list[str]) -> dict[str, Any]:
    async with opened(root, watch=step == "search") as memory:
        if step == "search":
            times = await in_turns({"search": lambda query: memory.search(query, all_scopes=True)}, queries)
            figures = {"seconds": times["search"].p50}
        else:
            started = time.perf_counter()
            await memory.search(queries[0], strategy="keyword")
            figures = {"keywords": time.perf_counter() - started}
            await memory.index()
            figures |= {
                "seconds": time.perf_counter() - started,
                "disk": (await memory.status()).index_bytes / 1e6,
            }
    return figures | {"peak": peak_megabytes()}


def peak_megabytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would count the parent's peak too
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) // 1000
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1_000_000


def _plot(seconds: dict[int, float], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(list(seconds), [1000 * value for value in seconds.values()], marker="o")
    axes.set(
        xlabel="chunks",
        ylabel="milliseconds",
        ylim=(0, None),
        title="Warm hybrid search, median, model time left out",
    )
    axes.grid(alpha=0.3)
    figure.savefig(file, dpi=110)


if __name__ == "__main__":
    with corpus.synthetic_vectors():
        print(json.dumps(asyncio.run(_step(sys.argv[1], Path(sys.argv[2]), json.load(sys.stdin)))))
