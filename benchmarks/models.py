"""The two built-in models side by side: a search in a new process, the rate of indexing, and memory.

python -m benchmarks.models --work DIR
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import corpus
from memweave.core.names import DEFAULT_MODEL, MULTILINGUAL_MODEL

_CHUNKS, _ROUNDS = 2000, 11
# The model's own load: the libraries that no search can do without, its tokenizer and its graph.
_LOAD = """
import sys, click, apsw, asyncio, tokenizers, onnxruntime
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
getattr(tokenizer, "compile", lambda: None)()
onnxruntime.InferenceSession(sys.argv[2], providers=["CPUExecutionProvider"])
"""
_FILES = """
import json, sys
from memweave.embeddings import download, onnx
english = sys.argv[1] == "all-MiniLM-L6-v2"
model = onnx.MINILM if english else onnx.MULTILINGUAL
onnx.OnnxEmbeddings(sys.argv[1], None, download.QUIETLY).loaded()
graph = model.folder / "onnx" if english else onnx.built_folder(model.cache_name)
print(json.dumps([str(model.folder / "tokenizer.json"), str(graph / "model.onnx")]))
"""


def _run(words: list[str], variables: dict[str, str]) -> tuple[float, float]:
    """Seconds, and megabytes at the peak."""
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, *words], env=os.environ | variables, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 10**6


def _row(model: str, work: Path) -> str:
    root = corpus.write_workspace(work / f"model-{model}", _CHUNKS, lines_a_file=10)
    shutil.rmtree(root / ".memweave", ignore_errors=True)
    variables = {
        "MEMWEAVE_EMBEDDING_MODEL": model,
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode; a checkout may not
        "PYTHONPYCACHEPREFIX": str(work / "bytecode"),
    }
    # In another process, since a child's peak memory starts from its parent's.
    files = json.loads(subprocess.check_output([sys.executable, "-c", _FILES, model]))
    mem = ["-m", "memweave", "-w", str(root)]
    _run([*mem, "search", "-q", "--strategy", "keyword", "anything"], variables)
    indexing, indexing_peak = _run([*mem, "index", "-q"], variables)
    rounds = [
        (*_run([*mem, "search", query], variables), _run(["-c", _LOAD, *files], variables)[0])
        for query in corpus.queries()[:_ROUNDS]
    ]
    search, peak, load = map(statistics.median, zip(*rounds, strict=True))
    cells = (f"{search:.2f} s", f"{load:.2f} s", f"{search / load:.2f}", f"{_CHUNKS / indexing:.0f}")
    return f"| {model} | {' | '.join(cells)} | {peak:.0f} MB; {indexing_peak:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the workspaces")
    work = parser.parse_args().work.absolute()
    print("| model | new search | its load alone | ratio | chunks a second | peak memory: search; index |")
    print(f"|{' --- |' * 6}")
    for model in (DEFAULT_MODEL, MULTILINGUAL_MODEL):
        print(_row(model, work), flush=True)


if __name__ == "__main__":
    main()
