"""How time and memory grow with awkward input, and how quickly input past a limit is refused.

python -m benchmarks.growth [NAME ...]
"""

from __future__ import annotations

import json
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.speed_indexing import peak_megabytes
from benchmarks.timing import shown
from memweave import ConfigError, SyncMemWeave, load_config
from memweave.core import validation

_SIZES = (100_000, 1_000_000)  # characters
_GIVE_UP_SECONDS = 120


def _repeated(piece: str, start: str = "") -> Callable[[int], str]:
    return lambda size: start + piece * (size // len(piece))


NOTES = {
    "bullets": lambda size: "".join(f"- The kiln reached {n} degrees.\n" for n in range(size // 32)),
    "equal bullets": _repeated("- The kiln is hot.\n"),
    "one line": _repeated("The kiln is hot and "),
    "one word": _repeated("k"),
    "Chinese with no stop": _repeated("窑很热"),
    "combining marks": _repeated("\u0301\u0323", "a"),
    "a table": _repeated("| kiln | hot |\n", "| a | b |\n| - | - |\n"),
    "a wide table": lambda size: "".join(cell * (size // 12) + "|\n" for cell in ("| a ", "| - ", "| b ")),
    "an unclosed fence": _repeated("kiln = hot\n", "```\n"),
    "unclosed front matter": _repeated("kiln: hot\n", "---\n"),
    "nested lists": lambda size: "".join(f"{'  ' * (n % 100)}- kiln\n" for n in range(size // 106)),
    "nested quotes": _repeated("> "),
    "brackets": _repeated("[[a]("),
    "emphasis": _repeated("*a _b ~~"),
    "backticks": lambda size: "".join("`" * (n % 50 + 1) + " a " for n in range(size // 28)),
    "unclosed comments": _repeated("<!-- mem a "),
    "comments": _repeated("a <!-- b --> "),
    "spaces": lambda size: f"- kiln{' ' * size}hot",
    "headings": _repeated("# Kiln\n\nhot\n\n"),
    "identifiers": _repeated("a.b-c/"),
}
REFUSALS: dict[str, Callable[[SyncMemWeave], object]] = {
    "a query of 50 MB": lambda memory: memory.search("kiln " * 10_000_000),
    "a memory of 50 MB": lambda memory: memory.remember("kiln " * 10_000_000),
    "a billion results": lambda memory: memory.search("kiln", max_results=10**9),
}


def _step(name: str, size: int) -> dict[str, float]:
    """Index, search and write, with no model. Texts that fit in a memory are also stored and asked."""
    with tempfile.TemporaryDirectory() as root:
        file = Path(root, "memory/facts.md")
        file.parent.mkdir()
        with SyncMemWeave(load_config(root, {"progress": False, "embedding.model": "none"})) as memory:
            memory.remember("Warm up.", user="an")
            text = NOTES[name](size) if name in NOTES else ""
            file.write_text(text, encoding="utf-8")
            started = time.perf_counter()
            if name in NOTES:
                memory.search("kiln")
                memory.search(text[: size * validation.MAX_QUERY_CHARS // _SIZES[-1]])
                memory.remember(text[: size * validation.MAX_MEMORY_CHARS // _SIZES[-1]], user="an")
            elif name in REFUSALS:
                try:
                    REFUSALS[name](memory)
                    sys.exit(f"{name} was not refused")
                except ConfigError:
                    pass
            else:
                with file.open("wb") as sparse:
                    sparse.truncate(4 << 30)
                if memory.index().files_failed != 1:
                    sys.exit(f"{name} was not refused")
            return {"seconds": time.perf_counter() - started, "peak": peak_megabytes()}


def _in_new_process(name: str, size: int) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.growth", "--step", name, str(size)]
    try:
        return json.loads(subprocess.check_output(command, timeout=_GIVE_UP_SECONDS))
    except subprocess.TimeoutExpired:
        return {"seconds": float("inf"), "peak": 0}


def main() -> None:
    if sys.argv[1:2] == ["--step"]:
        logging.disable()
        print(json.dumps(_step(sys.argv[2], int(sys.argv[3]))))
        return
    print("| input | 100,000 characters | 1,000,000 | ratio | peak memory |\n| --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or (*NOTES, *REFUSALS, "a file of 4 GB"):
        large = _in_new_process(name, _SIZES[1])
        if name in NOTES:
            small = _in_new_process(name, _SIZES[0])["seconds"]
            times = f"{shown(small)} | {shown(large['seconds'])} | {large['seconds'] / small:.1f}×"
        else:
            times = f"refused in {shown(large['seconds'])} | |"
        print(f"| {name} | {times} | {large['peak']} MB |", flush=True)


if __name__ == "__main__":
    main()
