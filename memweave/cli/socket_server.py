"""Answer `mem search`, `mem context` and `mem hook` for other processes of this user; see socket_client.py.

Each command runs as it would alone, and opens the workspace afresh. It is spared the imports and the
model's load.
"""

from __future__ import annotations

import contextlib
import importlib
import logging
import marshal
import os
import socket
import socketserver
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memweave.cli import socket_client
from memweave.cli.app import Invocation, cli
from memweave.config import MemoryConfig
from memweave.core.names import choose_model
from memweave.core.request_context import Caller, remote
from memweave.embeddings.base import keeping_models

log = logging.getLogger(__name__)

_REQUEST_SECONDS = 2.0
_MOST_REQUEST_BYTES = 2 * socket_client.MOST_INPUT_BYTES
# Any other setting may name a model, a server or code, which a request must not make this process use.
_CALLERS_OWN = ("MEMWEAVE_QUERY_", "MEMWEAVE_WORKSPACE=", "MEMWEAVE_MCP_TOKEN=", "MEMWEAVE_NO_", "NO_COLOR=")
_NOT_CALLERS_OWN = "MEMWEAVE_QUERY_RERANK_MODEL="


@contextlib.contextmanager
def answering(folder: str, config: MemoryConfig, flags: Mapping[str, Any]) -> Iterator[None]:
    """`flags` are the settings from this server's command line. Without a socket, commands work alone."""
    try:
        server = _Server(_prepared(folder), config, flags)
    except OSError as error:
        log.warning("searches and hooks cannot use this server: %s", error)
        yield
        return
    threading.Thread(target=server.run, name="memweave-socket", daemon=True).start()
    try:
        with keeping_models():  # a request may need one that this process's own workspace does not
            yield
    finally:
        Path(server.address).unlink(missing_ok=True)
        server.shutdown()
        server.server_close()


def _prepared(folder: str) -> str:
    """Create the folder, and delete the sockets of servers that were killed."""
    Path(folder).mkdir(0o700, exist_ok=True)
    if not socket_client.is_private(folder):
        raise PermissionError(f"{folder} is open to other users; delete it")
    for address in Path(folder).iterdir():
        with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
            probe.setblocking(False)
            try:
                probe.connect(str(address))
            except ConnectionRefusedError:
                address.unlink()
    return folder


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads, request_queue_size = True, 64

    def __init__(self, folder: str, config: MemoryConfig, flags: Mapping[str, Any]) -> None:
        self._identity, self._flags = socket_client.identity(), flags
        self._root = Path(os.path.realpath(config.workspace_dir))
        self._in_use: tuple[str, ...] = ("MEMWEAVE_",)
        self._in_use += ("DATABASE_URL", "PG") if config.backend == "postgres" else ()
        if choose_model(config.embedding.model, config.embedding.api_base, self._root).address:
            self._in_use += ("OPENAI_", "OLLAMA_")
        self._variables = self._fixed(socket_client.sent_variables())
        self.address = (
            f"{folder}/{socket_client.socket_prefix(self._identity, str(self._root))}{os.urandom(4).hex()}"
        )
        super().__init__(self.address, _Request)
        os.chmod(self.address, 0o600)

    def run(self) -> None:
        threading.Thread(
            target=importlib.import_module, args=["memweave.agents.handlers"], daemon=True
        ).start()
        self.serve_forever(poll_interval=0.2)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("a request on the socket failed", exc_info=True)

    def answer(self, sent: bytes) -> list[tuple[bool, str]] | None:
        """Any failure gives None: the client then runs the command itself, and meets the same error."""
        try:
            request = marshal.loads(sent)
            arguments, variables = request["arguments"], request["variables"]
            is_alike = request["identity"] == self._identity and self._fixed(variables) == self._variables
            if not (is_alike and socket_client.served_command(arguments)):
                return None
            out, error = request["terminals"]
            given = request["input"]
            remote.set(caller := Caller(Path(request["folder"]), variables, (out, error), given, self._root))
            steering = Invocation(server_flags=self._flags)
            with cli.make_context("mem", arguments, obj=steering, help_option_names=[]) as context:
                cli.invoke(context)
        except Exception:
            log.debug("a request on the socket was declined", exc_info=True)
            return None
        return caller.printed

    def _fixed(self, variables: Mapping[str, str]) -> set[str]:
        used = (f"{name}={value}" for name, value in variables.items() if name.startswith(self._in_use))
        return {
            pair for pair in used if pair.startswith(_NOT_CALLERS_OWN) or not pair.startswith(_CALLERS_OWN)
        }


class _Request(socketserver.StreamRequestHandler):
    server: _Server
    timeout = _REQUEST_SECONDS

    def handle(self) -> None:
        self.wfile.write(socket_client.PULSE)
        if not (sent := self.rfile.read(_MOST_REQUEST_BYTES)):
            return
        answers: list[list[tuple[bool, str]] | None] = []
        worker = threading.Thread(target=lambda: answers.append(self.server.answer(sent)), daemon=True)
        worker.start()
        while worker.is_alive():
            self.wfile.write(socket_client.PULSE)
            worker.join(socket_client.PULSE_SECONDS)
        self.wfile.write(marshal.dumps(answers[0]))
