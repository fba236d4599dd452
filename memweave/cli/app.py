"""What all commands share: their options, the workspace, warnings and the exit status."""

from __future__ import annotations

import asyncio
import datetime as dt
import functools
import io
import json
import logging
import math
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import click

from memweave import __version__
from memweave.api.doctor import worktree_notice
from memweave.api.memweave import MemWeave
from memweave.config import BACKENDS
from memweave.core.request_context import DeclinedError, absolute, for_this_caller, remote, working_folder
from memweave.core.validation import MAX_FILE_BYTES, as_duration, is_never
from memweave.exceptions import ConfigError, MemWeaveError, StorageError
from memweave.search.query import OPTIONS, Option
from memweave.text.display import one_line, printable
from memweave.types import to_json
from memweave.workspace.settings import (
    find_workspace,
    is_workspace,
    load_config,
    named_workspace,
    nearest_workspace,
)
from memweave.workspace.state_dir import private_state
from memweave.workspace.workspace import read_text

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

log = logging.getLogger(__name__)
T = TypeVar("T")

_CHOSEN_BY_SERVER = ("embedding.model", "backend")


class _Day(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic only from click 8.4
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dt.date:
        try:
            return value if isinstance(value, dt.date) else dt.date.fromisoformat(value)
        except ValueError:
            self.fail(f"{value!r} is not a date such as 2026-04-10", param, ctx)


class Number(click.FloatRange):
    """A range of numbers that also refuses NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(super().convert(value, param, ctx))
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number", param, ctx)
        return number


class _Duration(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return value if is_never(value) else as_duration("it", value)
        except ConfigError as error:
            self.fail(str(error), param, ctx)


def as_table(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str] | None:
    """The callback of an option that is repeated as KEY=VALUE."""
    for pair in pairs:
        if "=" not in pair or pair.startswith("="):
            raise click.BadParameter(f"{pair!r} is not {option.metavar}")
    return dict(pair.split("=", 1) for pair in pairs) or None


def search_options(*names: str) -> Decorator:
    """Give a command the flags of these search options, or of all of them."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed(names or OPTIONS):
            kind, option = OPTIONS[name]
            flags = (option.flags or f"--{name.replace('_', '-')}").split()
            traits: dict[str, Any] = {"help": option.help, "metavar": option.metavar} | _traits(kind, option)
            function = click.option(*flags, name, **traits)(function)
        return function

    return decorate


def _traits(kind: type, option: Option) -> dict[str, Any]:
    if kind is bool and option.flags:  # without the flag, the settings decide
        return {"default": None} | ({} if "/" in option.flags else {"flag_value": False})
    if kind in (dict, list):
        callback = as_table if kind is dict else lambda context, parameter, values: values or None
        return {"multiple": True, "callback": callback, "help": f"{option.help} Repeatable."}
    if kind in (int, float):
        ranged: Any = click.IntRange if kind is int else Number
        return {"type": ranged(*option.bounds) if option.bounds else ranged(0, min_open=True)}
    if option.choices:
        return {"type": click.Choice(option.choices)}
    return {"is_flag": True} if kind is bool else {"type": DAY if kind is dt.date else str}


def read_input(name: str) -> str:
    """Read a file in any encoding, or standard input if `name` is "-"."""
    with click.open_file(name, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    shown = "standard input" if name == "-" else name
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{shown}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return read_text(shown, data, lambda warning: click.echo(one_line(f"warning: {warning}"), err=True))


DURATION = _Duration()
DAY = _Day()
PATH = click.Path(readable=False)  # only for shell completion; the library reports bad paths itself
FRACTION = Number(0, 1)
reason_option = click.option("--reason", metavar="TEXT", help="Why, for whoever reviews the change.")
scope_options = search_options("user", "agent", "namespace", "type", "all_scopes")
owner_options = search_options("user", "agent", "namespace", "all_scopes")  # where a type selects nothing


def file_argument(written: str, workspace: str | os.PathLike[str]) -> str:
    """Take a path as relative to the workspace if it exists there, and otherwise to the current folder."""
    in_workspace = os.path.lexists(os.path.join(workspace, written))
    return os.path.abspath(written) if not in_workspace and os.path.lexists(written) else written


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


COMMANDS_BY_JOB = {
    "Set up": "init setup trust completion",
    "Find": "search context sessions get list show files graph",
    "Write": "remember update forget prefs import",
    "Learn and decide": "learn distill approve conflicts resolve tidy",
    "Review with git": "diff commit log history restore revert check",
    "Export and erase": "users export prune purge",
    "Serve": "serve api mcp hook watch",
    "Look after the index": "index rebuild-index stats doctor",
}


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in COMMANDS_BY_JOB.items():
            helps = {name: self.commands[name].help or "" for name in names.split()}
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(13), text.partition("\n\n")[0]) for name, text in helps.items()]
                )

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
    from memweave.agents.installs import locate, locate_for_command, ready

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
    """Open the workspace and run `work`. With `create`, it need not exist yet. A server is `lasting`."""
    settings = invocation().settings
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
