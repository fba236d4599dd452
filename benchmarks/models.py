"""The built-in models beside version 1.1's default: a search in a new process, indexing, and memory.

python -m benchmarks.models --work DIR
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import corpus
from benchmarks.timing import CHECKOUT, release
from memweave.core.names import DEFAULT_MODEL, MINILM_MODEL

_CHUNKS, _ROUNDS = 2000, 21


@dataclass(frozen=True)
class Install:
    source: Path
    model: str
    root: Path

    def mem(self, *words: str) -> tuple[float, float]:
        """Seconds, and megabytes at the peak."""
        variables = {
            "MEMWEAVE_EMBEDDING_MODEL": self.model,
            "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode; a checkout may not
            "PYTHONPYCACHEPREFIX": str(self.root.with_name("bytecode")),
        }
        command = [sys.executable, "-m", "memweave", "-w", self.root, *words, "-q"]
        started = time.monotonic()
        process = subprocess.Popen(
            command,
            cwd=self.source,
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed")
        return time.monotonic() - started, usage.ru_maxrss * 1024 / 10**6

    def first_index(self) -> tuple[float, float]:
        """The run before it downloads and prepares the model."""
        for chunks in (10, _CHUNKS):
            shutil.rmtree(self.root, ignore_errors=True)
            corpus.write_workspace(self.root, chunks, lines_a_file=10)
            taken = self.mem("index")
            self.mem("search", "anything")
        return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the workspaces")
    work = parser.parse_args().work.absolute()
    installs = {
        "version 1.1 in English": Install(release("8b8c4f7", work), "auto", work / "model-1.1"),
        "the default": Install(CHECKOUT, DEFAULT_MODEL, work / "model-default"),
        MINILM_MODEL: Install(CHECKOUT, MINILM_MODEL, work / "model-minilm"),
    }
    indexed = [install.first_index() for install in installs.values()]
    rounds = [[one.mem("search", query) for one in installs.values()] for query in corpus.queries()[:_ROUNDS]]
    print("| model | new search | its peak memory | chunks indexed a second | that peak |")
    print(f"|{' --- |' * 5}")
    for name, (indexing, indexing_peak), *searches in zip(installs, indexed, *rounds, strict=True):
        search, peak = map(statistics.median, zip(*searches, strict=True))
        print(
            f"| {name} | {search:.2f} s | {peak:.0f} MB | {_CHUNKS / indexing:.0f} | {indexing_peak:.0f} MB |"
        )


if __name__ == "__main__":
    main()
