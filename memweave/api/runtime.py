"""An open workspace: builds the index, the models and the searcher, and closes them again."""

from __future__ import annotations

import asyncio
import functools
import importlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from memweave.config import MemoryConfig
from memweave.core.caller import DeclinedError, remote
from memweave.core.caveats import caveat, collected_caveats
from memweave.core.protocols import EmbeddingProvider, LanguageModel
from memweave.core.scope import is_chat, require_user
from memweave.exceptions import StorageError
from memweave.index.backends import make_index
from memweave.index.recovery import with_recovery
from memweave.indexer import Indexer
from memweave.memories import retractions
from memweave.providers.embedder import make_embedder, make_multilingual
from memweave.providers.hub import Downloads
from memweave.providers.rerank import Reranker
from memweave.search.pipeline import Searcher, merged
from memweave.search.plugins import Plugins
from memweave.search.query import Query, make_query
from memweave.types import SearchResults
from memweave.workspace.folder import Workspace
from memweave.workspace.settings import load_config, variable, with_inherited

if TYPE_CHECKING:
    from memweave.api.operations import Operations
    from memweave.learning.learner import Learner


class Extensions(NamedTuple):
    """The objects that a program has plugged in."""

    embedding_provider: EmbeddingProvider | None
    language_model: LanguageModel | None
    plugins: Plugins


class Runtime:
    def __init__(self, config: MemoryConfig, extensions: Extensions) -> None:
        """This reads the disk, so call it in a thread."""
        self.config = config = with_inherited(config)
        self._extensions = extensions
        self.workspace = Workspace(config)
        embedder = make_embedder(config, extensions.embedding_provider)
        self.reranker = Reranker(config.query.rerank.model, Downloads.of(config))
        self.workspace.create()
        self.index = make_index(self.workspace)
        self.indexer = Indexer(self.workspace, self.index, embedder, make_multilingual(config, embedder))
        self.searcher = Searcher(self.index, self.indexer, extensions.plugins, self.reranker)
        self._operations: Operations | None = None
        self._learner: Learner | None = None
        self._others: dict[Path, Runtime] = {}
        self._opening_other = asyncio.Lock()

    @classmethod
    async def opened(cls, config: MemoryConfig, extensions: Extensions) -> Runtime:
        runtime = await asyncio.to_thread(cls, config, extensions)
        try:
            await runtime.index.open()
            if runtime.config.sync.watch:
                await (await runtime.operations()).watcher.start()
            if minutes := runtime.config.sync.interval_minutes:
                (await runtime.operations()).watcher.start_timer(minutes)
        except BaseException:
            await runtime.close()
            raise
        return runtime

    async def close(self) -> None:
        if self._learner:
            await self._learner.close()
        for other in self._others.values():
            await other.close()
        if self._operations:
            await self._operations.watcher.stop()
        await self.indexer.freshness.close()
        if self.indexer.models:
            await self.indexer.models.close()
        await self.index.close()
        self.reranker.close()

    @property
    def watching(self) -> bool:
        return self._operations is not None and self._operations.watcher.active

    async def itself(self) -> Runtime:
        return self

    async def operations(self) -> Operations:
        """Imported on first use and in a thread, so that neither a search nor the event loop waits for it."""
        if self._operations is None:
            module = await asyncio.to_thread(importlib.import_module, "memweave.api.operations")
            self._operations = self._operations or module.Operations(
                self.index, self.indexer, self.searcher, self.search
            )
        return self._operations

    async def learner(self) -> Learner:
        if self._learner is None:
            module = await asyncio.to_thread(importlib.import_module, "memweave.learning.learner")
            parts, model = await self.operations(), self._extensions.language_model
            self._learner = self._learner or module.Learner(
                parts.writer, parts.catalog, parts.rememberer, self.indexer, model
            )
        return self._learner

    async def search(
        self, text: str, keywords: Mapping[str, Any], *, is_prompt: bool = False
    ) -> SearchResults:
        """Search this workspace, and those that the option or the setting `also` names."""
        query = await asyncio.to_thread(make_query, text, keywords, self.config)
        require_user(self.config.require_user, query.filters)
        query = query.as_prompt() if is_prompt else query
        with collected_caveats() as caveats:
            found, also = [await self._search_here(query)], query.options.also
            for root in await asyncio.to_thread(self._roots, also) if also or self.config.also else ():
                other = await self._other(root)
                found.append(await with_recovery(other.index, functools.partial(other._search_here, query)))
        results = merged(found, query.options.max_results)
        results.warnings = tuple(caveats)
        return results

    async def _search_here(self, query: Query) -> SearchResults:
        """What was forgotten does not come back as a turn that once said it."""
        results = await self.searcher.search(query)
        if not query.options.history and any(is_chat(line) for hit in results for line in (hit, *hit.later)):
            forgotten = await retractions.forgotten_memories(self.index.view, query.filters)
            share = retractions.LOOSELY if query.is_prompt else retractions.CLOSELY
            results[:] = await asyncio.to_thread(retractions.without_retracted, results, forgotten, share)
        return results

    def _roots(self, named: Sequence[str | Path] | None) -> list[Path]:
        if named and remote.get():  # a server opens no folder on a request's word
            raise DeclinedError
        own, roots = Path(os.path.realpath(self.workspace.root)), []
        for folder in self.config.also if named is None else named:
            root = Path(os.path.realpath((own if named is None else Path()) / os.path.expanduser(folder)))
            if named is None and self.workspace.boundary.blocked(os.path.expanduser(folder)):
                continue  # it has become a link since the settings were loaded
            if root.is_dir():
                roots.append(root)
            elif named is None:  # a shared setting may name a folder that only some people have
                caveat(f"the workspace {root} in the setting `also` does not exist; left out")
            else:
                raise StorageError(f"the workspace {root} does not exist")
        return [root for root in dict.fromkeys(roots) if root != own]

    async def _other(self, root: Path) -> Runtime:
        async with self._opening_other:
            if root not in self._others:
                overrides: dict[str, object] = {"progress": self.config.progress, "db_path": None}
                if not self.config.embedding.background_download:
                    overrides["embedding.background_download"] = False
                if self.config.unattended:
                    overrides |= {"unattended": True, "lock_timeout": self.config.lock_timeout}
                if self.config.workspace_id == os.environ.get(variable("workspace_id"), ""):
                    overrides["workspace_id"] = None  # that variable names this workspace, not the other
                config = await asyncio.to_thread(load_config, root, overrides)
                self._others[root] = await Runtime.opened(config, self._extensions)
            return self._others[root]
