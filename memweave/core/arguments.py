"""The keyword arguments of `remember`, `update` and `list_memories`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from memweave.core import validation
from memweave.core.records import ANY_STATUS, Kind, Selection
from memweave.types import Status, Task, Via


class Changes(TypedDict, total=False):
    """Values that `remember` sets and `update` changes. None means that a value was not given."""

    importance: float | None
    pinned: bool | None
    ttl: str | dt.timedelta | None
    expires: dt.datetime | dt.date | str | None
    metadata: Mapping[str, Any] | None
    reason: str | None
    cite: Sequence[str] | None
    author: str | None
    via: Via | None


class RememberArguments(Changes, total=False):
    user: str | None
    agent: str | None
    namespace: str | None
    type: str | None
    shared: bool
    replaces: str | None
    at: dt.datetime | dt.date | str | None
    file: str | Path | None
    origin: str | None
    pending: bool
    all_scopes: bool


def make_selection(status: Status, tasks: Task | None, pinned: bool, limit: int | None) -> Selection:
    validation.require(status in ANY_STATUS, "status", " or ".join(ANY_STATUS), status)
    validation.require(tasks in (None, "open", "done"), "tasks", "open or done", tasks)
    if limit is not None:
        validation.whole_number("limit", limit, 1, 2**31)
    kinds: tuple[Kind, ...] = ("memory", "verdict") if status == "pending" else ("memory",)
    return Selection(kinds, (status,), task=tasks, pinned=bool(pinned), limit=limit)
