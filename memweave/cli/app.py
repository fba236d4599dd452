"""What all commands share: the workspace, settings, warnings and the exit status."""

from __future__ import annotations

import asyncio
import functools
import io
import json
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import click

from memweave import __version__
from memweave.api.omissions import worktree_notice
from memweave.api.store import MemWeave
from memweave.cli.params import PATH, Decorator
from memweave.config import BACKENDS
from memweave.core.caller import DeclinedError, absolute, for_this_caller, remote, working_folder
from memweave.exceptions import MemWeaveError, StorageError
from memweave.text.display import one_line, printable
from memweave.types import to_json
from memweave.workspace.settings import (
    find_workspace,
    is_workspace,
    load_config,
    named_workspace,
    nearest_workspace,
)
from memweave.workspace.state import private_state

log = logging.getLogger(__name__)
T = TypeVar("T")

_CHOSEN_BY_SERVER = ("embedding.model", "backend")


@dataclass
class Invocation:
    """The flags that steer a run, and that no command has to pass on."""

    workspace: str | None = None
    debug: bool = False
    as_json: bool = False
    is_named: bool = False  # by the user, and not found from the current folder
    reads: bool = False  # the command changes no memory
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted name
    server_flags: Mapping[str, Any] = field(default_factory=dict)  # of the process that runs it for another


def invocation() -> Invocation:
    return click.get_current_context().find_root().ensure_object(Invocation)


def run_option(*flags: str, setting: str | None = None, **traits: Any) -> Decorator:
    """An option that overrides `setting`, or else sets the `Invocation` attribute of its own name."""

    def keep(context: click.Context, option: click.Parameter, value: Any) -> None:
        if value == "":
            raise click.BadParameter("it is empty")
        kept = context.find_root().ensure_object(Invocation)
        if setting and value is not None:
            kept.settings[setting] = value
        elif value:
            setattr(kept, str(option.name), value)

    return click.option(*flags, expose_value=False, callback=keep, **traits)


_SHARED_OPTIONS = (  # accepted both before and after the command's name
    run_option("-w", "--workspace", type=PATH, metavar="DIR", help="The folder of notes."),
    run_option("--backend", setting="backend", type=click.Choice(BACKENDS), help="Where the index is kept."),
    run_option("--debug", is_flag=True, help="Show the log and tracebacks."),
)
_json_option = run_option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
quiet_option = run_option(
    "-q", "--quiet", setting="progress", flag_value=False, default=None, help="Show no progress."
)
llm_option = run_option(
    "--llm-model", setting="llm.model", metavar="NAME", help="Such as gpt-4o-mini or ollama/qwen3."
)
model_option = run_option(
    "--embedding-model",
    setting="embedding.model",
    metavar="NAME",
    help="A model's name or folder, or 'none'.",
)


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if invocation().debug:
                raise
            expected = isinstance(error, MemWeaveError | OSError)
            message = str(error) if expected else f"{error!r}; --debug shows where this came from"
            raise click.ClickException(printable(message)) from error


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


@click.group(
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples('mem remember "We cache with Valkey."', 'mem search "what is our cache?"', "mem diff"),
)
@click.version_option(__version__, prog_name="memweave")
def cli() -> None:
    """Long-term memory for AI agents, kept in Markdown."""


for _option in _SHARED_OPTIONS:
    _option(cli)


def command(
    *shown: str,
    name: str | None = None,
    group: click.Group = cli,
    as_json: bool = True,
    reads: bool = False,
    locates: bool = True,
    **traits: Any,
) -> Decorator:
    """Register a command, with the examples `shown` in its help and the options that all commands have.

    One that `locates` uses the memory that hooks use in the current folder, and that project's namespace.
    """

    def register(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def start(**options: Any) -> None:
            invocation().reads, invocation().is_named = reads, bool(named_workspace(invocation().workspace))
            namespace = enter_project() if locates else None
            if namespace and options.get("namespace", "") is None and not options.get("all_scopes"):
                options["namespace"] = namespace
            function(**options)

        created = group.command(name, epilog=examples(*shown), **traits)(start)
        for option in (_json_option,) * as_json + _SHARED_OPTIONS:
            option(created)
        return created

    return register


def enter_project(
    project: str | None = None, *, as_hook: bool = False, is_global: bool = False
) -> str | None:
    """Make this run use the workspace of a project, or of this folder. Returns the project's namespace."""
    from memweave.agents.locating import locate, locate_for_command, ready

    named = named_workspace(invocation().workspace)
    if named and not is_global:
        return None
    folder = Path(os.path.realpath(absolute(project if project and os.path.isdir(project) else "")))
    place = locate(folder, named, is_global=is_global) if as_hook or is_global else locate_for_command(folder)
    if place is None:
        return None
    invocation().workspace = str(ready(place, named=named is not None).workspace)
    return place.namespace


def enter_own_checkout() -> None:
    """Make this run use the files of the worktree that it is in, for work that is about its branch."""
    if not invocation().is_named:
        here = working_folder()
        invocation().workspace = str(
            nearest_workspace(here, own_checkout=True) or find_workspace(upward=False)
        )


def echo(text: str, *, err: bool = False, nl: bool = True) -> None:
    """Print to whoever gave the command, who may be on the other side of the socket."""
    if caller := remote.get():
        click.echo(text, printed := io.StringIO(), nl, color=caller.terminals[err])
        caller.printed.append((err, printed.getvalue()))
    else:
        click.echo(text, nl=nl, err=err)


def check_flags() -> None:
    """A server answers only with its own model and backend."""
    own, servers = invocation().settings, invocation().server_flags
    if remote.get() and any(own.get(name) != servers.get(name) for name in _CHOSEN_BY_SERVER):
        raise DeclinedError


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = click.style(f"{record.levelname.lower()}:", fg="yellow")
        echo(f"{label} {one_line(record.getMessage())}", err=True)


def existing_workspace() -> Path:
    root = find_workspace(invocation().workspace)
    if not os.path.lexists(root):
        raise StorageError(f"the workspace {root} does not exist; `mem init -w DIR` creates one")
    return root


def run(work: Callable[[MemWeave], Awaitable[T]], *, create: bool = False, lasting: bool = False) -> T:
    """Open the workspace and run `work`. With `create`, the workspace need not exist yet.

    Only work that is `lasting` would live to see the end of a download in the background.
    """
    settings = invocation().settings | ({} if lasting else {"embedding.background_download": False})
    root = find_workspace(invocation().workspace) if create else existing_workspace()
    if caller := remote.get():
        check_flags()
        caller.check_workspace(root)
        settings["progress"] = False

    is_visit = invocation().reads and not invocation().is_named and not is_workspace(root)

    async def opened() -> T:
        config = load_config(root, settings)
        if config.require_user is None and not lasting:  # whoever types a command owns the whole memory
            config.require_user = False
        if is_visit and not config.db_path:  # a read does not make the folder a workspace
            config.db_path = private_state(config.resolved_db_path) / config.resolved_db_path.name
        if not invocation().is_named and (notice := worktree_notice(config, working_folder())):
            log.warning("%s", notice)
        async with MemWeave(config) as memory:
            return await work(memory)

    return run_alone(opened())


def run_alone(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` with memweave's warnings on standard error."""
    log, handler = logging.getLogger("memweave"), _Warnings()
    level = log.level
    handler.setLevel(logging.DEBUG if invocation().debug else logging.WARNING)
    for_this_caller(handler)
    log.addHandler(handler)
    if not remote.get():
        log.setLevel(handler.level)
    try:
        # Windows' default loop cannot serve psycopg.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            return runner.run(work)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def show(value: T, render: Callable[[T], str]) -> None:
    if invocation().as_json:
        print_json(value)
    elif text := render(value):
        echo(text)


def print_json(value: Any) -> None:
    text = json.dumps(to_json(value), ensure_ascii=False, indent=2)
    # JSON allows some characters that a terminal would act on; escaped, they are the same value.
    echo(text if printable(text) == text else json.dumps(to_json(value), indent=2))
