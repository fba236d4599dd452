"""The context of one request: whom it runs for, and the warnings that go back with its answer."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

log = logging.getLogger(__name__)

_listening: ContextVar[tuple[list[str], ...]] = ContextVar("caveats", default=())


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


def caveat(message: str, *, is_logged: bool = True) -> None:
    """Any caller may read `message`, so it must name no memory and no user."""
    if is_logged:
        log.warning("%s", message)
    for caveats in _listening.get():
        if message not in caveats:
            caveats.append(message)


@contextlib.contextmanager
def collected_caveats() -> Iterator[list[str]]:
    """The caveats of the work inside this block, also that in its tasks and threads."""
    caveats: list[str] = []
    token = _listening.set((*_listening.get(), caveats))
    try:
        yield caveats
    finally:
        _listening.reset(token)
