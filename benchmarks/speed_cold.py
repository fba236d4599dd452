"""A search in a new process, beside a bare model load and beside other tools."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import corpus
from benchmarks.embedding_server import embedding_server
from benchmarks.systems import QUIET
from benchmarks.timing import in_turns, timed_row

_BASELINE = """
import click, apsw, asyncio
from memweave.core.names import DEFAULT_MODEL
from memweave.embeddings.download import QUIETLY
from memweave.embeddings.onnx import OnnxEmbeddings
OnnxEmbeddings(DEFAULT_MODEL, None, QUIETLY).embed(["one query"], query=True)
"""
_QUIET = QUIET | {"PYTHONDONTWRITEBYTECODE": ""}


async def cold(arguments: argparse.Namespace) -> None:
    root = corpus.write_workspace(arguments.work / "cold", 200 * 10, lines_a_file=10)
    # An installed package has its bytecode; a checkout may not.
    own = _QUIET | {"PYTHONPYCACHEPREFIX": str(arguments.work / "bytecode")}
    mem = [sys.executable, "-m", "memweave", "-w", str(root)]
    _command([*mem, "index", "-q"], own)("--json")
    alone, queries = own | {"MEMWEAVE_NO_SERVER": "1"}, corpus.queries()[:21]
    jobs = {
        "baseline": _command([sys.executable, "-c", _BASELINE], own),
        "`mem search` in a new process, beside a server": _command([*mem, "search"], own),
        "a prompt hook, the same": _hook(mem, own, "served"),
        "`mem search` with no server": _command([*mem, "search"], alone),
        "a prompt hook with no server": _hook(mem, alone, "alone"),
        "`mem search --strategy keyword` with no server": _command(
            [*mem, "search", "--strategy", "keyword"], alone
        ),
    }
    with subprocess.Popen([*mem, "watch"], env=os.environ | own, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            times = await in_turns(jobs, queries)
        finally:
            server.send_signal(signal.SIGINT)
    baseline = times.pop("baseline").p50
    for name, taken in times.items():
        timed_row(name, taken.p50, baseline)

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
            times = await in_turns(
                {"own": jobs["`mem search` with no server"], "peer": peer}, corpus.queries()[:6]
            )
        timed_row(f"`mem search` in a new process, against {name}", times["own"].p50, times["peer"].p50)


def _hook(mem: list[str], variables: dict[str, str], name: str) -> Callable[[str], object]:
    """Each prompt opens a conversation, so that nothing is left out as already shown."""

    def prompt(text: str) -> None:
        event = {"hook_event_name": "UserPromptSubmit", "session_id": f"{name} {time.time()}", "prompt": text}
        subprocess.run(
            [*mem, "hook", "claude"],
            input=json.dumps(event).encode(),
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            check=True,
        )

    return prompt


def _command(words: list[str], variables: dict[str, str]) -> Callable[[str], object]:
    return lambda last: subprocess.run(
        [*words, last], env=os.environ | variables, stdout=subprocess.DEVNULL, check=True
    )
