"""The `mem` command. Each subcommand is a thin call into `MemWeave`."""

from __future__ import annotations

import gc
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
    cli = commands.load(socket_client.SERVED.get(command or ""))
    if command:
        from memweave.embeddings.tokenizer import keep_until_exit

        keep_until_exit()
    gc.freeze()
    gc.enable()
    try:
        # A query or a memory may hold * or %NAME%.
        cli(windows_expand_args=False)
    finally:
        gc.freeze()
