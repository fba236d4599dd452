"""An open workspace: build the index, the models and the searcher, run calls on them, and close them."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from memweave.config import MemoryConfig
from memweave.core.concurrency import abandon
from memweave.core.filters import is_chat, require_user
from memweave.core.protocols import EmbeddingProvider, LanguageModel, PostProcessor
from memweave.core.request_context import DeclinedError, caveat, collected_caveats, remote
from memweave.core.validation import require
from memweave.embeddings.cross_encoder import Reranker
from memweave.embeddings.download import Downloads
from memweave.embeddings.embedder import make_embedder
from memweave.exceptions import StorageError
from memweave.index.factory import make_index, with_recovery
from memweave.indexer.indexer import Indexer
from memweave.indexer.watcher import Watcher
from memweave.memories import retractions
from memweave.search.query import Query, make_query
from memweave.search.ranking import params
from memweave.search.searcher import Searcher, merged
from memweave.types import SearchResults
from memweave.workspace.settings import load_config, variable, with_inherited
from memweave.workspace.workspace import Workspace

if TYPE_CHECKING:
    from memweave.learning.learn import Learner
    from memweave.memories.store import Store

P = ParamSpec("P")
T = TypeVar("T")

_SHORT_QUERY_CHARS = 200  # is parsed sooner than it is handed to a thread, once the word lists are loaded


class Extensions(NamedTuple):
    """The objects that a program has plugged in."""

    embedding_provider: EmbeddingProvider | None
    language_model: LanguageModel | None
    postprocessors: list[PostProcessor]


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
        self.indexer = Indexer(self.workspace, self.index, embedder)
        self.indexer.files.successors = self._successors
        self.searcher = Searcher(self.index, self.indexer, extensions.postprocessors, self.reranker)
        self._store: Store | None = None
        self.watcher = Watcher(self.index, self.indexer)
        self._learner: Learner | None = None
        self._has_searched = False
        self._others: dict[Path, Runtime] = {}
        self._opening_other = asyncio.Lock()

    @classmethod
    async def opened(cls, config: MemoryConfig, extensions: Extensions) -> Runtime:
        runtime = await asyncio.to_thread(cls, config, extensions)
        try:
            await runtime.index.open()
        except BaseException:
            await runtime.close()
            raise
        return runtime

    async def close(self) -> None:
        if self._learner:
            await self._learner.close()
        for other in self._others.values():
            await other.close()
        await self.watcher.stop()
        await self.indexer.tracker.close()
        if self.indexer.models:
            await self.indexer.models.close()
        await self.index.close()
        self.reranker.close()

    def _successors(self) -> Mapping[str, Mapping[str, str]]:
        if not self.workspace.last_arrival():
            return {}
        from memweave.history.merges import successors

        return successors(self.workspace)

    # The next two import on first use and in a thread, so that neither a search nor the event loop waits.

    async def store(self) -> Store:
        def make() -> Store:
            from memweave.api.operations import Store

            return Store(self.index, self.indexer, self.searcher)

        made = self._store or await asyncio.to_thread(make)
        self._store = self._store or made
        return self._store

    async def learner(self) -> Learner:
        def make(store: Store) -> Learner:
            from memweave.learning.learn import Learner

            return Learner(store, self._extensions.language_model)

        made = self._learner or await asyncio.to_thread(make, await self.store())
        self._learner = self._learner or made
        return self._learner

    async def search(self, text: str, keywords: Mapping[str, Any]) -> SearchResults:
        parse = functools.partial(make_query, text, keywords, self.config)
        is_short = isinstance(text, str) and len(text) <= _SHORT_QUERY_CHARS and self._has_searched
        query, self._has_searched = parse() if is_short else await asyncio.to_thread(parse), True
        require_user(self.config.require_user, query.filters)
        with collected_caveats() as caveats:
            found = await self.in_each(lambda runtime: runtime._search_here(query), query.options.also)
        results = merged(found, query.options.max_results)
        results.warnings = tuple(caveats)
        return results

    async def in_each(
        self, work: Callable[[Runtime], Awaitable[T]], also: Sequence[str | Path] | None = None
    ) -> list[T]:
        """Run `work` on this workspace, and on those that `also`, or else the setting of that name, names."""
        found = [await work(self)]
        for root in await asyncio.to_thread(self._roots, also) if also or self.config.also else ():
            other = await self._other(root)
            found.append(await with_recovery(other.index, functools.partial(work, other)))
        return found

    async def _search_here(self, query: Query) -> SearchResults:
        """What was forgotten does not come back as a turn that once said it."""
        results = await self.searcher.search(query)
        if not query.options.history and any(is_chat(line) for hit in results for line in (hit, *hit.later)):
            forgotten = await retractions.forgotten_memories(self.index.view, query.filters)
            results[:] = await asyncio.to_thread(
                retractions.without_retracted, results, forgotten, params.RESTATES_CLOSELY
            )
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
                if self.config.unattended:
                    overrides |= {"unattended": True, "lock_timeout": self.config.lock_timeout}
                if self.config.workspace_id == os.environ.get(variable("workspace_id"), ""):
                    overrides["workspace_id"] = None  # that variable names this workspace, not the other
                config = await asyncio.to_thread(load_config, root, overrides)
                self._others[root] = await Runtime.opened(config, self._extensions)
            return self._others[root]


class Openable:
    """The lifetime of a `MemWeave`: it opens on first use, and again after `close`."""

    def __init__(
        self,
        config: MemoryConfig | None = None,
        *,
        embedding_provider: EmbeddingProvider | None = None,
        language_model: LanguageModel | None = None,
    ) -> None:
        """Prepare a workspace for use. Nothing is read until the first call.

        `embedding_provider` and `language_model` replace the models that `config` names.
        """
        require(isinstance(config, MemoryConfig | None), "config", "a MemoryConfig", config)
        self.config = config or MemoryConfig()
        self.embedding_provider, self.language_model = embedding_provider, language_model
        self._postprocessors: list[PostProcessor] = []
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = os.getpid()
        self._runtime: Runtime | None = None
        self._opening = asyncio.Lock()
        self._calls: set[asyncio.Future[None]] = set()

    async def open(self) -> None:
        """Open the workspace now instead of at the first call, and create its folder if there is none.

        Raises `ConfigError` for a bad setting, and `StorageError` if the folder cannot be used.
        """
        await self._opened()

    async def close(self) -> None:
        """Wait for running calls, then release the index and the model."""
        self._notice_fork()
        async with self._opening:
            runtime, self._runtime = self._runtime, None
            calls = list(self._calls)
        if runtime:
            if calls:
                await asyncio.wait(calls)
            await runtime.close()

    def _notice_fork(self) -> None:
        if self._process != os.getpid():
            abandon(self._runtime)
            self._start_afresh()

    async def _opened(self) -> Runtime:
        self._notice_fork()
        async with self._opening:
            if self._runtime is None:
                extensions = Extensions(self.embedding_provider, self.language_model, self._postprocessors)
                self._runtime = await Runtime.opened(self.config, extensions)
                self.config = self._runtime.config
            return self._runtime


async def with_runtime(
    memory: Openable,
    work: Callable[Concatenate[Runtime, P], Awaitable[T]],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run `work` on the open workspace. It is run again if it finds the index damaged."""
    runtime, done = await memory._opened(), asyncio.get_running_loop().create_future()
    memory._calls.add(done)  # `close` waits for these
    try:
        return await with_recovery(runtime.index, lambda: work(runtime, *args, **kwargs))
    finally:
        memory._calls.discard(done)
        done.set_result(None)


async def with_store(
    memory: Openable,
    work: Callable[Concatenate[Store, P], Awaitable[T]],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Like `with_runtime`, for an operation on memories."""

    async def on_store(runtime: Runtime) -> T:
        return await work(await runtime.store(), *args, **kwargs)

    return await with_runtime(memory, on_store)


async def with_learner(memory: Openable, work: Callable[[Learner], Awaitable[T]]) -> T:
    async def on_learner(runtime: Runtime) -> T:
        return await work(await runtime.learner())

    return await with_runtime(memory, on_learner)
