"""Commands that keep running: the MCP server and the review page."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import secrets
from collections.abc import Awaitable, Callable

import click

from memweave.api.store import MemWeave
from memweave.cli.app import (
    command,
    invocation,
    model_option,
    run,
)
from memweave.exceptions import ConfigError, MemWeaveError

log = logging.getLogger(__name__)

_TOKEN_VARIABLE = "MEMWEAVE_MCP_TOKEN"
_PORT = click.IntRange(0, 65535)


@command(
    "mem mcp -w ~/notes --agent coder",
    "mem mcp --user an --read-only",
    "mem mcp --http --port 8765",
    as_json=False,
)
@click.option("--user", metavar="NAME", help="Act as this user in every call.")
@click.option("--agent", metavar="NAME", help="Act as this agent in every call.")
@click.option("--namespace", metavar="NAME", help="Search and write in this project or topic.")
@click.option("--read-only", is_flag=True, help="Leave out the tools that write.")
@click.option("--http", is_flag=True, help=f"Serve streamable HTTP, with the token in {_TOKEN_VARIABLE}.")
@click.option("--host", metavar="ADDRESS", help="With --http. Default: 127.0.0.1.")
@click.option("--port", type=_PORT, metavar="N", help="With --http. Default: 8765; 0 takes a free one.")
@model_option
def mcp(
    user: str | None,
    agent: str | None,
    namespace: str | None,
    read_only: bool,
    http: bool,
    host: str | None,
    port: int | None,
) -> None:
    """Serve the memory to agents through MCP, on standard input and output."""
    if not http and (host or port is not None):
        raise click.UsageError("--host and --port go with --http")
    from memweave.integrations import mcp_server
    from memweave.integrations.tools import MemoryTools

    async def work(memory: MemWeave) -> None:
        tools = MemoryTools(memory, user=user, agent=agent, namespace=namespace, read_only=read_only)
        if not http:
            await mcp_server.serve_stdio(tools)
            return
        from memweave.web.hosting import Listener

        given = os.environ.get(_TOKEN_VARIABLE, "").strip()
        if not (given.isascii() and given.isprintable()):
            raise ConfigError(f"{_TOKEN_VARIABLE} must be printable ASCII, which an HTTP header can carry")
        token = given or secrets.token_urlsafe(24)
        with Listener(host or "127.0.0.1", 8765 if port is None else port) as listener:
            click.echo(f"Serving MCP at {listener.url}/mcp. Ctrl-C stops it.", err=True)
            if not given:
                click.echo(
                    f"Bearer token for this run: {token} (set {_TOKEN_VARIABLE} to keep one)", err=True
                )
            if not listener.is_loopback:
                log.warning(
                    "the token and the notes travel unencrypted; put a TLS proxy or a tunnel in front"
                )
            await listener.serve(mcp_server.http_app(tools, listener, token))

    _keep_warm(work)


@command("mem serve", "mem serve -w ~/notes --port 9000 --open", as_json=False)
@click.option("--port", type=_PORT, default=8750, metavar="N", help="Default: 8750; 0 takes a free one.")
@click.option("--open", "launch", is_flag=True, help="Open the page in a browser.")
@model_option
def serve(port: int, launch: bool) -> None:
    """Serve a page on this machine to search, review and correct the memory."""
    from memweave.web.app import review_app
    from memweave.web.hosting import Listener

    async def work(memory: MemWeave) -> None:
        token = secrets.token_urlsafe(24)
        with Listener("127.0.0.1", port) as listener:
            link = f"{listener.url}/#token={token}"
            click.echo(
                f"Review the memory at {link}\nOnly this link allows changes. Ctrl-C stops the server."
            )
            if launch:
                await asyncio.to_thread(click.launch, link)
            await listener.serve(review_app(memory, listener, token))

    _keep_warm(work)


def _keep_warm(work: Callable[[MemWeave], Awaitable[None]]) -> None:
    """Start `work` at once, and start the watcher and load the model in the background."""

    async def warm_up(memory: MemWeave) -> None:
        try:
            await memory.start_watching()
            await memory.search("a first search loads the model", max_results=1)
        except MemWeaveError as error:
            log.warning("%s", error)

    async def both(memory: MemWeave) -> None:
        warming = asyncio.create_task(warm_up(memory))
        try:
            await work(memory)
        finally:
            warming.cancel()
            await asyncio.gather(warming, return_exceptions=True)

    invocation().settings["progress"] = False
    with contextlib.suppress(KeyboardInterrupt):
        run(both)
