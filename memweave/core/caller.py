"""Whom a command runs for: this process, or another one that has asked through the socket."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path


class DeclinedError(Exception):
    """This server is not the right one for the command. Nothing has been done yet."""


@dataclass(eq=False, slots=True)
class Caller:
    folder: Path
    variables: Mapping[str, str]
    terminals: tuple[bool, bool]  # whether its standard output and its standard error are
    input: bytes
    workspace: Path  # the only one that the server opens for it
    printed: list[tuple[bool, str]] = field(default_factory=list)  # True for standard error

    def check_workspace(self, root: Path) -> None:
        if os.path.realpath(root) != str(self.workspace):
            raise DeclinedError


remote: ContextVar[Caller | None] = ContextVar("remote", default=None)


def working_folder() -> Path:
    return caller.folder if (caller := remote.get()) else Path.cwd()


def absolute(path: str | Path) -> Path:
    return Path(path) if os.path.isabs(path) else working_folder() / path


def variables() -> Mapping[str, str]:
    """The environment that settings are read from."""
    return caller.variables if (caller := remote.get()) else os.environ


def for_this_caller(handler: logging.Handler) -> None:
    """Keep other callers' messages from a handler, since all of them share one logger."""
    own = remote.get()
    handler.addFilter(lambda _: remote.get() is own)
