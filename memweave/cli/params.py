"""Types of arguments, and the options that several commands share."""

from __future__ import annotations

import datetime as dt
import math
import os
from collections.abc import Callable
from typing import Any

import click

from memweave.core.limits import MAX_FILE_BYTES
from memweave.core.validation import as_duration, is_never
from memweave.exceptions import ConfigError
from memweave.search.options import OPTIONS, Option
from memweave.text.display import one_line
from memweave.workspace.folder import read_text

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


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


def file_argument(written: str, workspace: str | os.PathLike[str]) -> str:
    """Take a path as relative to the workspace if it exists there, and otherwise to the current folder."""
    in_workspace = os.path.lexists(os.path.join(workspace, written))
    return os.path.abspath(written) if not in_workspace and os.path.lexists(written) else written
