"""The operations that `MemWeave`'s methods call. A plain search never imports them."""

from __future__ import annotations

import asyncio
import datetime as dt

from memweave.context.builder import build_context
from memweave.core.filters import Filters
from memweave.exceptions import ConfigError
from memweave.history import review
from memweave.memories import conflicts, delete, preferences, update
from memweave.memories.approve import approve
from memweave.memories.export import export
from memweave.memories.graph import neighbourhood
from memweave.memories.import_logs import import_history
from memweave.memories.remember import remember, remember_many
from memweave.memories.store import Store
from memweave.types import Graph
from memweave.workspace.init import initialize

__all__ = [
    "Store",
    "approve",
    "build_context",
    "conflicts",
    "delete",
    "import_history",
    "preferences",
    "remember",
    "remember_many",
    "review",
    "update",
]


async def graph(store: Store, entity: str | None, filters: Filters, day: dt.date | None, depth: int) -> Graph:
    await store.indexer.sync()
    return await neighbourhood(store.index, entity, filters, day, depth)


async def export_user(store: Store, filters: Filters) -> str:
    if filters.user is None:
        raise ConfigError("export needs a user")
    await store.indexer.sync(always=True)
    paths = await store.catalog.paths_of(filters.user)
    return await asyncio.to_thread(lambda: export(store.workspace.readable_notes(paths), filters))


async def init(store: Store, union_merge: bool) -> list[str]:
    async with store.locked():
        return await asyncio.to_thread(initialize, store.workspace, union_merge=union_merge)
