"""The time and the peak memory of `mem import` on a made-up ChatGPT export and a made-up Claude Code log.

python -m benchmarks.importing [--export-mb 1000] [--log-mb 200]
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import CHECKOUT, VERSION_1_1, release

_EXCHANGES = 10  # in each conversation
_SIZES = (("user", 200), ("tool", 6000), ("assistant", 2500))  # characters of each message in an exchange
_FIRST_DAY = 1_700_000_000


def _conversations() -> Iterator[list[tuple[str, str, int]]]:
    """Each message has its role, its text and its time. Words are as unevenly frequent as in real text."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlcum", k=chance.randint(3, 8))) for _ in range(30_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(size: int) -> str:
        return ". ".join(
            " ".join(chance.choices(words, cum_weights=weights, k=12)) for _ in range(size // 78)
        )

    output = text(dict(_SIZES)["tool"])
    for number in itertools.count():
        at = _FIRST_DAY + 3600 * number
        yield [(role, output if role == "tool" else text(size), at) for role, size in _SIZES * _EXCHANGES]


def _export() -> Iterator[str]:
    for number, messages in enumerate(_conversations()):
        mapping = {
            str(n): {
                "parent": str(n - 1),
                "message": {
                    "author": {"role": role},
                    "create_time": at,
                    "content": {"content_type": "text", "parts": [text]},
                },
            }
            for n, (role, text, at) in enumerate(messages)
        }
        yield "[,"[number > 0] + json.dumps(
            {"id": f"c{number}", "current_node": str(len(messages) - 1), "mapping": mapping}
        )


def _log() -> Iterator[str]:
    for role, text, at in itertools.chain.from_iterable(_conversations()):
        block: dict[str, Any] = (
            {"type": "tool_result", "content": text} if role == "tool" else {"type": "text", "text": text}
        )
        kind = "assistant" if role == "assistant" else "user"
        yield (
            json.dumps({"type": kind, "sessionId": "s", "timestamp": at, "message": {"content": [block]}})
            + "\n"
        )


def _measure(name: str, pieces: Iterator[str], ending: str, megabytes: int, source: Path = CHECKOUT) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        file, workspace = Path(scratch, "given.json"), Path(scratch, "workspace")
        workspace.mkdir()
        with file.open("wb") as out:
            while out.tell() < megabytes * 10**6:
                out.write(next(pieces).encode())
            out.write(ending.encode())
        started = time.monotonic()
        command = [
            sys.executable,
            "-m",
            "memweave",
            "import",
            str(file),
            "-w",
            str(workspace),
            "--json",
            "-q",
        ]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=source)
        lines = json.loads(process.stdout.read() if process.stdout else "")["imported"]
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 10**6
        print(
            f"| {name}, {megabytes:,} MB | {lines:,} | {time.monotonic() - started:.0f} s | {peak:.0f} MB |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--export-mb", type=int, default=1000)
    parser.add_argument("--log-mb", type=int, default=200)
    sizes = parser.parse_args()
    print("| input | lines stored | time | peak memory |\n| --- | --- | --- | --- |")
    _measure("Claude Code log", _log(), "", sizes.log_mb)
    with tempfile.TemporaryDirectory() as work:
        _measure("the same with version 1.1", _log(), "", sizes.log_mb, release(VERSION_1_1, Path(work)))
    if sizes.export_mb:
        _measure("ChatGPT export", _export(), "]", sizes.export_mb)


if __name__ == "__main__":
    main()
