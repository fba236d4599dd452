"""The `mem` command. Each subcommand is a thin call into `MemWeave`."""

import gc
import io
import os
import sys

from memweave.cli import socket_client


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Notes are in any script, whatever the locale says.
            stream.reconfigure(encoding="utf-8", errors="replace")
    command = socket_client.served_command(sys.argv[1:])
    if command and socket_client.ask(command, sys.argv[1:]):
        os._exit(0)  # all is printed, and an ordinary exit takes a fifth of the time
    gc.disable()  # imported objects live until exit, so the garbage collector can skip them
    from memweave.cli import commands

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
