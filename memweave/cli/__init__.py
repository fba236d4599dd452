"""The `mem` command. Each subcommand is a thin call into `MemWeave`."""

from __future__ import annotations

import gc
import importlib
import io
import sys

from memweave.cli import commands, socket_client


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Notes are in any script, whatever the locale says.
            stream.reconfigure(encoding="utf-8", errors="replace")
    command = socket_client.served_command(sys.argv[1:])
    if command and socket_client.ask(command, sys.argv[1:]):
        sys.exit(0)
    gc.disable()  # imported objects live until exit, so the garbage collector can skip them
    for module in [socket_client.SERVED[command]] if command else commands.MODULES:
        importlib.import_module(f"memweave.cli.commands.{module}")
    if command:
        importlib.import_module("memweave.embeddings.onnx").keep_until_exit()
    gc.freeze()
    gc.enable()
    try:
        # A query or a memory may hold * or %NAME%.
        sys.modules["memweave.cli.app"].cli(windows_expand_args=False)
    finally:
        gc.freeze()
