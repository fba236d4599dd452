"""Changes to a memory that wait for approval. Whoever may read a memory may propose one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memweave.core.scope import Filters
from memweave.exceptions import ConfigError
from memweave.memories.request import Request
from memweave.types import Memory


def carried(memory: Memory) -> dict[str, Any]:
    """The values that an approved revision gives to its memory, by the keys of a mark."""
    values = {"importance": memory.importance, "pinned": memory.pinned, "expires": memory.expires}
    return values | {"metadata": memory.metadata, "cite": memory.cite}


def about(request: Request, target: Memory, op: str, values: Mapping[str, Any] = {}) -> Request:
    """Make `request` a proposal that stands in its target's scope, where those who decide will see it."""
    if target.status != "active":
        raise ConfigError(f"{target.id} is {target.status}, so no change to it can be proposed")
    caller: Filters = request.filters
    filters = replace(caller, type=caller.type or target.type, namespace=target.namespace)
    proposal = {"pending": True, "op": op, "of": f"{target.id}.{target.rev}"}
    merged = {**values, **request.values, **proposal}
    return replace(request, filters=filters, owner=(target.user, target.agent), values=merged, replaces=None)
