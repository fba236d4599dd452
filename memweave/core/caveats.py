"""Say that an answer may be stale or incomplete: in the log, and to whoever reads that answer."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

log = logging.getLogger(__name__)

_listening: ContextVar[tuple[list[str], ...]] = ContextVar("caveats", default=())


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
