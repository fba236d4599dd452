"""What all commands share: the workspace, settings, warnings and the exit status."""

from __future__ import annotations

import asyncio
import json
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from memweave import __version__
from memweave.api.store import MemWeave
from memweave.cli.params import PATH
from memweave.config import BACKENDS
from memweave.exceptions import MemWeaveError, StorageError
from memweave.text.display import one_line, printable
from memweave.types import to_json
from memweave.workspace.settings import find_workspace, load_config

T = TypeVar("T")


@dataclass
class Invocation:
    workspace: str | None = None
    backend: str | None = None
    debug: bool = False


def invocation() -> Invocation:
    return click.get_current_context().find_root().ensure_object(Invocation)


def _remember_option(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value == "":
        raise click.BadParameter("it is empty")
    if value:
        setattr(context.find_root().ensure_object(Invocation), str(option.name), value)


def _shared_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Accepted both before and after the command's name."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember_option}
    function = click.option("--debug", is_flag=True, help="Show the log and tracebacks.", **shared)(function)
    where = click.Choice(BACKENDS)
    function = click.option("--backend", type=where, help="Where the index is kept.", **shared)(function)
    folder: dict[str, Any] = {"type": PATH, "metavar": "DIR", "help": "The folder of notes."}
    return click.option("-w", "--workspace", **folder, **shared)(function)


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
@_shared_options
@click.version_option(__version__, prog_name="memweave")
def cli() -> None:
    """Long-term memory for AI agents, kept in Markdown."""


def command(
    *shown: str, name: str | None = None, group: click.Group = cli
) -> Callable[[Callable[..., Any]], click.Command]:
    def register(function: Callable[..., Any]) -> click.Command:
        created = click.command(name, epilog=examples(*shown))(function)
        _shared_options(created)
        group.add_command(created)
        return created

    return register


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
model_option = click.option("--embedding-model", metavar="NAME", help="A model's name or folder, or 'none'.")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = click.style(f"{record.levelname.lower()}:", fg="yellow")
        click.echo(f"{label} {one_line(record.getMessage())}", err=True)


def run(
    work: Callable[[MemWeave], Awaitable[T]],
    settings: Mapping[str, Any] | None = None,
    *,
    create: bool = False,
) -> T:
    """Open the workspace and do `work`. `settings` are flags by dotted name; None means not given."""
    root = find_workspace(invocation().workspace)
    if not create and not os.path.lexists(root):
        raise StorageError(f"the workspace {root} does not exist; `mem init -w DIR` creates one")
    flags = {**(settings or {}), "backend": invocation().backend}

    async def opened() -> T:
        config = load_config(root, {name: value for name, value in flags.items() if value is not None})
        async with MemWeave(config) as memory:
            return await work(memory)

    log, handler = logging.getLogger("memweave"), _Warnings()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if invocation().debug else logging.WARNING)
    try:
        # Windows' default loop cannot serve psycopg.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            return runner.run(opened())
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def show(value: T, as_json: bool, render: Callable[[T], str]) -> None:
    if as_json:
        print_json(value)
    elif text := render(value):
        click.echo(text)


def print_json(value: Any) -> None:
    text = json.dumps(to_json(value), ensure_ascii=False, indent=2)
    # JSON allows some characters that a terminal would act on; escaped, they are the same value.
    click.echo(text if printable(text) == text else json.dumps(to_json(value), indent=2))
