"""A search or a hook in a new process, beside version 1.1 and beside other tools."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import corpus
from benchmarks.embedding_server import embedding_server
from benchmarks.systems import QUIET
from benchmarks.timing import CHECKOUT, VERSION_1_1, in_turns, release, timed_row

_QUIET = QUIET | {"PYTHONDONTWRITEBYTECODE": ""}
_PROGRAM = "from memweave.cli import main; main()"  # what the installed `mem` runs
_ALONE = {"MEMWEAVE_NO_SERVER": "1"}
_SERVED = ("`mem search` beside a server", "a prompt hook beside a server")
_COLD, _TOOL = "`mem search` with no server", "a tool hook with nothing to say"


async def cold(arguments: argparse.Namespace) -> None:
    jobs = {"python": _command([sys.executable, "-c", "pass"], {})}
    with contextlib.ExitStack() as servers:
        for version, source in (("", CHECKOUT), ("1.1 ", release(VERSION_1_1, arguments.work))):
            root = corpus.write_workspace(
                arguments.work / f"cold{version.strip()}", 200 * 10, lines_a_file=10
            )
            # An installed package has its bytecode; a checkout may not.
            own = _QUIET | {
                "PYTHONPYCACHEPREFIX": str(arguments.work / "bytecode"),
                "PYTHONPATH": str(source),
            }
            own |= {f"XDG_{kind}_HOME": str(arguments.work / "home") for kind in ("CONFIG", "STATE")}
            mem = [sys.executable, "-P", "-c", _PROGRAM, "-w", str(root)]
            _command([*mem, "index", "-q"], own)("--json")
            server = subprocess.Popen([*mem, "watch"], env=os.environ | own, stdout=subprocess.PIPE)
            servers.enter_context(server).stdout.readline()
            servers.callback(server.terminate)
            for where, variables in (("beside a server", own), ("with no server", own | _ALONE)):
                jobs[f"{version}`mem search` {where}"] = _command([*mem, "search"], variables)
                jobs[f"{version}a prompt hook {where}"] = _hook(mem, variables, _prompt)
                if not version:
                    jobs[f"{_TOOL}, {where}"] = _hook(mem, variables, _tool_call)
        times = await in_turns(jobs, corpus.queries()[:21])
    for where in ("beside a server", "with no server"):
        timed_row(
            f"{_TOOL}, {where}, to `python -c pass`", times[f"{_TOOL}, {where}"].p50, times["python"].p50
        )
    for name in (*_SERVED, _COLD, "a prompt hook with no server"):
        timed_row(f"{name}, to version 1.1", times[name].p50, times[f"1.1 {name}"].p50)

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


def _prompt(text: str) -> dict[str, object]:
    """Each prompt opens a conversation, so that nothing is left out as already shown."""
    return {"hook_event_name": "UserPromptSubmit", "session_id": str(time.time()), "prompt": text}


def _tool_call(text: str) -> dict[str, object]:
    call = {"tool_name": "Bash", "tool_input": {"command": f"zzgrep -r {len(text)} src"}}
    return {
        "hook_event_name": "PostToolUse",
        "session_id": "tools",
        "tool_response": {"stdout": text},
        **call,
    }


def _hook(
    mem: list[str], variables: dict[str, str], event: Callable[[str], object]
) -> Callable[[str], object]:
    return lambda text: _command([*mem, "hook"], variables, json.dumps(event(text)).encode())("claude")


def _command(words: list[str], variables: dict[str, str], given: bytes = b"") -> Callable[[str], object]:
    return lambda last: subprocess.run(
        [*words, last], env=os.environ | variables, input=given, capture_output=True, check=True
    )
