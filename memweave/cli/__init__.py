"""The `mem` command. Each subcommand is a thin call into `MemWeave`."""

from __future__ import annotations

import gc
import io
import sys

from memweave.cli import agents, conflicts, learning, maintenance, reading, review, serving, writing
from memweave.cli.app import cli

__all__ = [
    "agents",
    "cli",
    "conflicts",
    "learning",
    "main",
    "maintenance",
    "reading",
    "review",
    "serving",
    "writing",
]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Notes are in any script, whatever the locale says.
            stream.reconfigure(encoding="utf-8", errors="replace")
    gc.freeze()  # imported objects live until exit, so the garbage collector can skip them
    try:
        cli(windows_expand_args=False)  # a query or a memory may hold * or %NAME%
    finally:
        gc.freeze()
