"""Commands that keep running: the MCP server, the web UI and the watcher."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import secrets
import signal
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, cast

import click

from memweave.api.lifecycle import with_store
from memweave.api.memweave import MemWeave
from memweave.cli import output, socket_client
from memweave.cli.app import command, enter_project, invocation, model_option, run
from memweave.cli.commands.agents import global_option, if_set_up_option, project_option
from memweave.core.names import AGENTS
from memweave.core.switches import is_on
from memweave.exceptions import ConfigError, MemWeaveError
from memweave.text.display import one_line

log = logging.getLogger(__name__)

_TOKEN_VARIABLE = "MEMWEAVE_MCP_TOKEN"
_API_GRACE_SECONDS = 25
_PORT = click.IntRange(0, 65535)

Job = Callable[[MemWeave], Coroutine[Any, Any, None]]


@command(
    "mem mcp -w ~/notes --agent coder",
    "mem mcp --user an --read-only",
    "mem mcp --http --port 8765",
    as_json=False,
    locates=False,
)
@click.option("--user", metavar="NAME", help="Act as this user in every call.")
@click.option("--agent", metavar="NAME", help="Act as this agent in every call.")
@click.option("--author", metavar="NAME", help="Write shared memory, signed with this name.")
@click.option("--namespace", metavar="NAME", help="Search and write in this project or topic.")
@click.option("--read-only", is_flag=True, help="Leave out the tools that write.")
@click.option("--pending", is_flag=True, help="Let all that is written wait for `mem approve`.")
@click.option("--http", is_flag=True, help=f"Serve streamable HTTP, with the token in {_TOKEN_VARIABLE}.")
@click.option("--host", metavar="ADDRESS", help="With --http. Default: 127.0.0.1.")
@click.option("--port", type=_PORT, metavar="N", help="With --http. Default: 8765; 0 takes a free one.")
@project_option
@global_option
@if_set_up_option
@click.option(
    "--distill",
    type=click.Choice(["agent", "model"]),
    help="Have the agent named by --author, or llm.model, distil its finished conversations.",
)
@model_option
def mcp(
    user: str | None,
    agent: str | None,
    namespace: str | None,
    read_only: bool,
    pending: bool,
    http: bool,
    host: str | None,
    port: int | None,
    author: str | None,
    project: str | None,
    is_global: bool,
    if_set_up: bool,
    distill: str | None,
) -> None:
    """Serve the memory to agents through MCP, on standard input and output."""
    if not http and (host or port is not None):
        raise click.UsageError("--host and --port go with --http")
    if author and agent:
        raise click.UsageError("--author writes shared memory and --agent private memory; give one of them")
    if distill and author not in AGENTS:
        raise click.UsageError(f"--distill needs --author with one of {', '.join(AGENTS)}")
    from memweave.agents.adapters.base import NO_TOOLS
    from memweave.agents.installs import choices_at
    from memweave.integrations import mcp_server
    from memweave.integrations.tools import MemoryTools

    folder = Path(project if project and os.path.isdir(project) else "")
    choices = choices_at(str(author), folder) if if_set_up else {}
    if choices is None or (not http and is_on(os.environ.get(NO_TOOLS))):
        asyncio.run(mcp_server.serve_stdio(None))
        return
    distill = distill or {"agent": "agent", "model": "model"}.get(choices.get("distill", ""))
    found = enter_project(project, as_hook=bool(author or project), is_global=is_global or if_set_up)
    namespace = namespace or found

    async def work(memory: MemWeave) -> None:
        tools = MemoryTools(
            memory,
            user=user,
            agent=agent,
            namespace=namespace,
            read_only=read_only,
            author=author,
            pending=pending,
        )
        if not http:
            await mcp_server.serve_stdio(tools)
            return
        from memweave.web.server import Listener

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

    async def distilling(memory: MemWeave) -> None:
        from memweave.agents.adapters import ADAPTERS
        from memweave.agents.background_distill import AgentModel, keep_distilling

        model = AgentModel(ADAPTERS[str(author)], memory.config.llm.timeout) if distill == "agent" else None
        await keep_distilling(memory, str(author), model)

    _serve(work, _warm_up, *[distilling] * bool(distill))


@command("mem serve", "mem serve -w ~/notes --port 9000 --open", as_json=False)
@click.option("--port", type=_PORT, default=8750, metavar="N", help="Default: 8750; 0 takes a free one.")
@click.option("--open", "launch", is_flag=True, help="Open the web UI in a browser.")
@model_option
def serve(port: int, launch: bool) -> None:
    """Serve a web UI on this machine to search, review and correct the memory."""
    from memweave.web.app import review_app
    from memweave.web.server import Access, Listener, opened_in_browser

    async def work(memory: MemWeave) -> None:
        with Listener("127.0.0.1", port) as listener:
            access = Access(listener.url, lambda link: click.echo(f"Opened. For another browser: {link}"))
            click.echo(f"Review the memory at {access.link}\nThe link lets one browser in. Ctrl-C stops it.")
            with opened_in_browser(access.link) if launch else contextlib.nullcontext():
                await listener.serve(review_app(memory, listener, access))

    _serve(work, _warm_up)


@command(
    "mem api",
    "mem api --host 0.0.0.0 --port 8080",
    as_json=False,
    locates=False,
    cls=click.Group,
    invoke_without_command=True,
    subcommand_metavar="[token]",
)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Default: 127.0.0.1.")
@click.option("--port", type=_PORT, default=8770, metavar="N", help="Default: 8770; 0 takes a free one.")
@click.option(
    "--max-in-flight",
    type=click.IntRange(1),
    default=64,
    metavar="N",
    help="Refuse requests beyond these. Default: 64.",
)
@model_option
def api(host: str, port: int, max_in_flight: int) -> None:
    """Serve the HTTP API, with the owner's token in MEMWEAVE_API_TOKEN."""
    if click.get_current_context().invoked_subcommand:
        return
    try:
        from memweave.service.app import service_app
        from memweave.service.monitoring import service_log
    except ImportError:
        raise ConfigError(
            'this needs the api extra: in memweave\'s folder, run pip install ".[api]"'
        ) from None
    from memweave.service.tokens import owner_token
    from memweave.web.server import Listener

    async def work(memory: MemWeave) -> None:
        with service_log():
            with contextlib.suppress(MemWeaveError):  # /ready reports it
                await with_store(memory, lambda store: store.relocate())
                await memory.search("a first search loads the model", max_results=1, all_scopes=True)
                await memory.start_watching()
            with Listener(host, port) as listener:
                click.echo(f"Serving the API at {listener.url}. Ctrl-C stops it.", err=True)
                if not listener.is_loopback:
                    click.echo("Tokens and memories travel unencrypted; put a TLS proxy in front.", err=True)
                # uvicorn raises the signal again once it has stopped, and the index is yet to be closed.
                signal.signal(signal.SIGTERM, lambda *_: None)
                await listener.serve(service_app(memory, owner, max_in_flight), _API_GRACE_SECONDS)

    owner, invocation().settings["progress"] = owner_token(), False
    with contextlib.suppress(KeyboardInterrupt):
        run(work, lasting=True)


@command("mem api token --user an", group=cast(click.Group, api), as_json=False, locates=False)
@click.option("--user", required=True, metavar="NAME", help="The only user that the token acts as.")
def token(user: str) -> None:
    """Print a token for one user, signed with the owner's."""
    from memweave.service.tokens import owner_token, user_token

    click.echo(user_token(owner_token(), user))


@command("mem watch", as_json=False)
@model_option
def watch() -> None:
    """Index edits as they happen, until Ctrl-C."""

    async def work(memory: MemWeave) -> None:
        await memory.start_watching(
            lambda done: click.echo(f"{time.strftime('%X')} {output.index_result(done)}")
        )
        click.echo(one_line(f"Watching {memory.config.workspace_dir}. Ctrl-C stops it."))
        await asyncio.Event().wait()

    _serve(work)


def _socket(memory: MemWeave) -> contextlib.AbstractContextManager[None]:
    if (folder := socket_client.socket_folder()) is None:
        return contextlib.nullcontext()
    from memweave.cli.socket_server import answering

    return answering(folder, memory.config, invocation().settings)


async def _warm_up(memory: MemWeave) -> None:
    try:
        await memory.start_watching()
        await memory.search("a first search loads the model", max_results=1, all_scopes=True)
    except MemWeaveError as error:
        log.warning("%s", error)


def _serve(work: Job, *beside: Job) -> None:
    """Start `work` at once, and in the background the socket and other jobs."""

    async def both(memory: MemWeave) -> None:
        tasks = [asyncio.create_task(job(memory)) for job in beside]
        try:
            with _socket(memory):
                await work(memory)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    invocation().settings["progress"] = False
    with contextlib.suppress(KeyboardInterrupt):
        run(both, lasting=True)
