"""A search in a new process, beside a bare model load and beside other tools."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import corpus
from benchmarks.embedding_server import embedding_server
from benchmarks.systems import QUIET
from benchmarks.timing import in_turns, timed_row
from memweave.providers.hub import QUIETLY, model_folder
from memweave.providers.onnx import MINILM

_BASELINE = """
import sys, click, apsw, asyncio, tokenizers, onnxruntime
tokenizers.Tokenizer.from_file(sys.argv[1] + "/tokenizer.json")
onnxruntime.InferenceSession(sys.argv[1] + "/onnx/model.onnx", providers=["CPUExecutionProvider"])
"""
_QUIET = QUIET | {"PYTHONDONTWRITEBYTECODE": ""}


async def cold(arguments: argparse.Namespace) -> None:
    root = corpus.write_workspace(arguments.work / "cold", 200 * 10, lines_a_file=10)
    # An installed package has its bytecode; a checkout may not.
    own = _QUIET | {"PYTHONPYCACHEPREFIX": str(arguments.work / "bytecode")}
    mem = [sys.executable, "-m", "memweave", "-w", str(root)]
    _command([*mem, "index", "-q"], own)("--json")
    jobs = {
        "baseline": _command([sys.executable, "-c", _BASELINE, str(model_folder(MINILM, QUIETLY))], own),
        "hybrid": _command([*mem, "search"], own),
        "keyword": _command([*mem, "search", "--strategy", "keyword"], own),
    }
    times = await in_turns(jobs, corpus.queries()[:21])
    timed_row("`mem search` in a new process, 200 files", times["hybrid"].p50, times["baseline"].p50)
    timed_row("the same with `--strategy keyword`", times["keyword"].p50, times["baseline"].p50)

    for name, python in (peer.split("=", 1) for peer in arguments.peer):
        copy = corpus.write_workspace(arguments.work / f"cold-{name}", 200 * 10, lines_a_file=10)
        with embedding_server() as address:
            script = [
                python,
                "-I",
                str(Path(__file__).parent / "peers" / f"{name}_search.py"),
                str(copy),
                address,
            ]
            peer = _command(
                script, _QUIET | {"HOME": str(copy), "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": address}
            )
            peer("--index")
            times = await in_turns({"own": jobs["hybrid"], "peer": peer}, corpus.queries()[:6])
        timed_row(f"`mem search` in a new process, against {name}", times["own"].p50, times["peer"].p50)


def _command(words: list[str], variables: dict[str, str]) -> Callable[[str], object]:
    return lambda last: subprocess.run(
        [*words, last], env=os.environ | variables, stdout=subprocess.DEVNULL, check=True
    )
