"""The parts of an open workspace that writing and reviewing use. A plain search never imports them."""

from __future__ import annotations

import asyncio
import datetime as dt
import functools
from pathlib import Path
from typing import Any

from memweave.context.builder import Briefing, Search
from memweave.core import validation
from memweave.core.filters import Filters, omits_user
from memweave.core.protocols import Index
from memweave.exceptions import ConfigError
from memweave.history.review import Review
from memweave.indexer import Indexer
from memweave.indexer.watcher import Watcher
from memweave.memories.catalog import Catalog
from memweave.memories.chats import Chats
from memweave.memories.conflicts import Merger, Resolver, find_conflicts
from memweave.memories.delete import Pruner, Purger
from memweave.memories.export import export
from memweave.memories.graph import neighbourhood
from memweave.memories.import_logs import import_history
from memweave.memories.preferences import Preferences
from memweave.memories.remember import Rememberer
from memweave.memories.update import Reviser
from memweave.memories.writer import Writer
from memweave.search.searcher import Searcher
from memweave.types import Conflict, Excerpt, Graph, ImportResult
from memweave.workspace.init import initialize
from memweave.workspace.workspace import excerpt


class Operations:
    def __init__(self, index: Index, indexer: Indexer, searcher: Searcher, search: Search) -> None:
        """`searcher` covers this workspace alone, while `search` includes those named by `also`."""
        self.workspace, self.index, self.indexer = indexer.workspace, index, indexer
        self.watcher = Watcher(index, indexer)
        self.writer, self.catalog = Writer(index, indexer), Catalog(index, indexer)
        self.rememberer = Rememberer(self.writer, self.catalog, indexer, searcher)
        self.reviser = Reviser(self.writer, self.catalog, indexer)
        self.resolver = Resolver(self.writer, self.catalog, indexer)
        self.merger = Merger(self.writer, self.catalog, indexer)
        self.pruner = Pruner(self.writer, self.catalog, indexer)
        self.purger = Purger(self.writer, self.catalog, indexer)
        self.chats = Chats(self.writer, self.catalog, indexer)
        self.review = Review(self.writer, self.catalog, index, indexer)
        self.preferences = Preferences(self.writer, self.catalog, indexer)
        self.briefing = Briefing(self.catalog, self.preferences, search, self.workspace)

    async def get(self, path: str | Path, first: int | None, last: int | None, filters: Filters) -> Excerpt:
        return await asyncio.to_thread(excerpt, self.workspace, path, first, last, filters)

    async def graph(self, entity: str | None, filters: Filters, day: dt.date | None, depth: int) -> Graph:
        await self.indexer.catch_up()
        return await neighbourhood(self.index, entity, filters, day, depth)

    async def export(self, filters: Filters) -> str:
        if filters.user is None:
            raise ConfigError("export needs a user")
        await self.indexer.catch_up(always=True)
        paths = await self.catalog.paths_of(filters.user)
        return await asyncio.to_thread(lambda: export(self.workspace.readable_notes(paths), filters))

    async def conflicts(self, filters: Filters, limit: int) -> list[Conflict]:
        return await find_conflicts(self.catalog, self.indexer, filters, limit)

    async def import_history(
        self,
        filters: Filters,
        paths: Any,
        format: str | None,
        project: str | Path | None,
        dry_run: bool,
        shared: bool,
    ) -> ImportResult:
        check = functools.partial(self.check_user, filters, shared)
        return await import_history(
            self.chats, self.workspace, filters, paths, format, project, dry_run, check
        )

    async def check_user(self, filters: Filters, shared: bool = False) -> None:
        """Refuse a write that might share a user's words by an omission."""
        validation.boolean("shared", shared)
        if omits_user(filters, shared, self.workspace.config.require_user):
            await self.catalog.check_no_user(filters)

    async def relocate(self) -> None:
        """Move what belongs in the personal folder now, as the next write would."""
        async with self.writer.locked(indexing=False):
            pass

    async def init(self, union_merge: bool) -> list[str]:
        async with self.writer.locked(indexing=False):
            return await asyncio.to_thread(initialize, self.workspace, union_merge=union_merge)
