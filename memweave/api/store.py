"""`MemWeave`, the async API."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from memweave.api import health
from memweave.api.runtime import Runtime
from memweave.config import DEFAULT_CONTEXT_TOKENS, MemoryConfig
from memweave.core import validation
from memweave.core.arguments import Changes, RememberArguments, make_selection
from memweave.core.protocols import EmbeddingProvider, LanguageModel, PostProcessor, SearchStrategy
from memweave.core.scope import Filters, ScopeArguments, make_filters
from memweave.core.validation import require
from memweave.search.plugins import Plugins
from memweave.search.query import make_query
from memweave.types import (
    Change,
    Commit,
    Excerpt,
    FileInfo,
    Finding,
    Graph,
    IndexResult,
    LearnResult,
    Memory,
    Removal,
    SearchResults,
    Session,
    Status,
    StoreStatus,
    Task,
)

if TYPE_CHECKING:
    from memweave.api.operations import Operations
    from memweave.learning.learner import Learner

T = TypeVar("T")


class MemWeave:
    """A folder of Markdown as memory. Opens on first use; any number of calls may run at once."""

    def __init__(
        self,
        config: MemoryConfig | None = None,
        *,
        embedding_provider: EmbeddingProvider | None = None,
        language_model: LanguageModel | None = None,
    ) -> None:
        require(isinstance(config, MemoryConfig | None), "config", "a MemoryConfig", config)
        self.config = config or MemoryConfig()
        self.embedding_provider, self.language_model = embedding_provider, language_model
        self._plugins = Plugins()
        self._runtime: Runtime | None = None
        self._opening = asyncio.Lock()
        self._calls: set[asyncio.Future[None]] = set()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        await self._opened()

    async def close(self) -> None:
        """Wait for the calls and summaries under way, then free the index and the model."""
        async with self._opening:
            runtime, self._runtime = self._runtime, None
            calls = list(self._calls)
        if runtime:
            if calls:
                await asyncio.wait(calls)
            await runtime.close()

    async def search(
        self,
        /,
        query: str,
        *,
        max_results: int | None = None,
        min_score: float | None = None,
        strategy: str | None = None,
        source_filter: str | None = None,
        mmr_lambda: float | None = None,
        decay_half_life_days: float | None = None,
        decay: bool | None = None,
        as_of: dt.date | None = None,
        since: dt.date | None = None,
        until: dt.date | None = None,
        user: str | None = None,
        agent: str | None = None,
        namespace: str | None = None,
        type: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        all_scopes: bool = False,
        also: Sequence[str | Path] | None = None,
        rerank: bool | None = None,
        explain: bool = False,
        **extra: Any,
    ) -> SearchResults:
        """The lines that best answer `query`, as the files are now. `extra` goes to post-processors."""
        scope = ScopeArguments(user=user, agent=agent, namespace=namespace, type=type, all_scopes=all_scopes)

        async def run(runtime: Runtime) -> SearchResults:
            asked = await asyncio.to_thread(
                make_query,
                query,
                self._filters(
                    scope, as_of=as_of, source=source_filter, since=since, until=until, metadata=metadata
                ),
                runtime.config,
                max_results=max_results,
                min_score=min_score,
                strategy=strategy,
                mmr_lambda=mmr_lambda,
                decay=decay,
                decay_half_life_days=decay_half_life_days,
                as_of=as_of,
                rerank=rerank,
                explain=explain,
                extra=extra,
            )
            return await runtime.search(asked, also)

        return await self._call(run)

    async def context(
        self,
        query: str | None = None,
        *,
        max_tokens: int = DEFAULT_CONTEXT_TOKENS,
        as_of: dt.date | None = None,
        min_score: float | None = None,
        also: Sequence[str | Path] | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> str:
        """Preferences, pinned memories and the relevant or latest ones as a block for a prompt, or ""."""
        require(isinstance(query, str | None), "the query", "a text", query)

        async def run(runtime: Runtime) -> str:
            filters = self._filters(scope, as_of=as_of)

            async def search(most: int) -> SearchResults:
                options: dict[str, Any] = {"max_results": most, "min_score": min_score, "as_of": as_of}
                return await runtime.search(
                    await asyncio.to_thread(make_query, query or "", filters, self.config, **options), also
                )

            asked = search if query and query.strip() else None
            return await (await runtime.operations()).briefing.block(
                asked, filters, self._day(as_of), max_tokens, str(runtime.workspace.root)
            )

        return await self._call(run)

    async def get(
        self,
        path: str | Path,
        start_line: int | None = None,
        end_line: int | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> Excerpt:
        """A memory file's lines: all of them, or a range with both ends included."""
        return await self._operate(lambda parts: parts.get(path, start_line, end_line, self._filters(scope)))

    async def list_memories(
        self,
        *,
        metadata: Mapping[str, Any] | None = None,
        since: dt.date | None = None,
        until: dt.date | None = None,
        as_of: dt.date | None = None,
        tasks: Task | None = None,
        pinned: bool = False,
        status: Status = "active",
        limit: int | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> list[Memory]:
        """Bullets, whether written or typed, the oldest first. `limit` keeps the newest."""
        narrowing = {"metadata": metadata, "since": since, "until": until, "as_of": as_of}
        selection = make_selection(status, tasks, pinned, limit)
        return await self._operate(
            lambda parts: parts.catalog.listed(self._filters(scope, **narrowing), selection, self._day(as_of))
        )

    async def remember(self, text: str, **arguments: Unpack[RememberArguments]) -> Memory:
        """Store a memory, or return the one that already says this. It may outdate those in `related`."""
        return await self._operate(lambda parts: parts.rememberer.remember(text, arguments))

    async def remember_many(
        self, memories: Iterable[str | Mapping[str, Any]], **common: Unpack[RememberArguments]
    ) -> list[Memory]:
        """Store all or none, in one write. An item is a text, or "text" with `remember`'s arguments."""
        require(not isinstance(memories, str | Mapping), "the memories", "a list", memories)
        items = await asyncio.to_thread(list, memories)
        return await self._operate(lambda parts: parts.rememberer.remember_many(items, common))

    async def update(
        self,
        id: str,
        text: str | None = None,
        *,
        user: str | None = None,
        agent: str | None = None,
        namespace: str | None = None,
        type: str | None = None,
        all_scopes: bool = False,
        **changes: Unpack[Changes],
    ) -> Memory:
        """Rewrite a memory in place; it keeps its id."""
        scope = ScopeArguments(user=user, agent=agent, namespace=namespace, type=type, all_scopes=all_scopes)
        return await self._operate(
            lambda parts: parts.reviser.update(id, text, self._filters(scope), changes)
        )

    async def forget(self, id: str, *, reason: str | None = None, **scope: Unpack[ScopeArguments]) -> Memory:
        """Strike a memory: it stays in its file for review, and is not recalled."""
        return await self._operate(lambda parts: parts.reviser.forget(id, self._filters(scope), reason))

    async def prune(
        self,
        *,
        max_age: Mapping[str, str | dt.timedelta] | None = None,
        duplicates: bool = False,
        dry_run: bool = False,
        as_of: dt.date | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> Removal:
        """Remove expired memories, those older than their type's `max_age`, and with `duplicates` repeats."""
        return await self._operate(
            lambda parts: parts.retention.prune(
                self._filters(scope, as_of=as_of), max_age, duplicates, dry_run
            )
        )

    async def purge(
        self, id: str | None = None, *, dry_run: bool = False, **scope: Unpack[ScopeArguments]
    ) -> Removal:
        """Erase from files and index: one memory; else all of the user or agent; else the forgotten ones."""
        return await self._operate(lambda parts: parts.retention.purge(id, self._filters(scope), dry_run))

    async def preferences(self, user: str | None = None) -> dict[str, Any]:
        return await self._operate(lambda parts: parts.preferences.read(user))

    async def set_preference(self, user: str | None, key: str, value: Any) -> dict[str, Any]:
        """Returns all of the user's preferences, as the next two do."""
        return await self.set_preferences(user, {key: value})

    async def set_preferences(self, user: str | None, values: Mapping[str, Any]) -> dict[str, Any]:
        return await self._operate(lambda parts: parts.preferences.set(user, values))

    async def unset_preference(self, user: str | None, key: str) -> dict[str, Any]:
        return await self._operate(lambda parts: parts.preferences.unset(user, key))

    async def learn(
        self,
        messages: Sequence[Any],
        *,
        conversation: str | None = None,
        dry_run: bool = False,
        pending: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> LearnResult:
        """Draw facts and relations from the messages that this conversation has not been learned from."""
        return await self._teach(
            lambda learner: learner.learn(
                messages, self._filters(scope), conversation, dry_run=dry_run, pending=pending
            )
        )

    async def approve(self, id: str, **scope: Unpack[ScopeArguments]) -> Memory:
        """Carry out a pending change. `forget` turns one down."""
        return await self._teach(lambda learner: learner.approve(id, self._filters(scope)))

    async def flush(
        self, conversation: Sequence[Any], *, model: str | None = None, system_prompt: str | None = None
    ) -> str | None:
        """Append a conversation's lasting facts to today's file, and return the model's list of them."""
        return await self._teach(lambda learner: learner.flush(conversation, model, system_prompt))

    async def graph(
        self,
        entity: str | None = None,
        *,
        depth: int = 1,
        as_of: dt.date | None = None,
        history: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Graph:
        """The relations around an entity, or all, that hold today or on `as_of`; `history` adds the rest."""
        return await self._operate(
            lambda parts: parts.graph(
                entity, self._filters(scope, as_of=as_of), None if history else self._day(as_of), depth
            )
        )

    async def diff(self, rev: str | None = None) -> list[Change]:
        """The memories added, changed and forgotten since `rev`, or since the last commit."""
        return await self._operate(lambda parts: parts.review.diff(rev))

    async def commit(self, message: str | None = None) -> Commit | None:
        """Commit the memory files and nothing else. None where none has changed."""
        return await self._operate(lambda parts: parts.review.commit(message))

    async def log(self, limit: int = 20) -> list[Commit]:
        return await self._operate(lambda parts: parts.review.log(limit))

    async def history(self, id: str, **scope: Unpack[ScopeArguments]) -> list[Commit]:
        """Each change of one memory, the newest first."""
        return await self._operate(lambda parts: parts.review.history(id, self._filters(scope)))

    async def revert(self, rev: str) -> Commit:
        """Undo what one commit did to the memory."""
        return await self._operate(lambda parts: parts.review.revert(rev))

    async def restore(self, id: str) -> Memory:
        """Undo what happened to one memory since the last commit."""
        return await self._operate(lambda parts: parts.review.restore(id))

    @asynccontextmanager
    async def session(self, name: str) -> AsyncIterator[Session]:
        """One commit for the files that change inside the block, unless it raises."""
        validation.nonempty_text("the session's name", name)
        session, before = Session(name), await self._operate(lambda parts: parts.review.fingerprints())
        yield session
        await self._operate(lambda parts: parts.review.end_session(session, before))

    async def start_watching(self, on_change: Callable[[IndexResult], None] | None = None) -> None:
        """Index edits in the background until `stop_watching` or `close`. Returns at once."""
        watcher = (await (await self._opened()).operations()).watcher
        watcher.on_change = on_change or watcher.on_change
        await watcher.start()

    async def stop_watching(self) -> None:
        await self._operate(lambda parts: parts.watcher.stop("watch"))

    async def index(self, *, force: bool = False) -> IndexResult:
        """Read the files that changed, or all with `force`, and embed all that lacks a vector."""
        return await self._call(lambda runtime: runtime.indexer.index(force=force))

    async def add(self, path: str | Path, *, force: bool = False) -> IndexResult:
        """Index one file, which stays in the memory even if it lies outside the workspace."""
        return await self._call(lambda runtime: runtime.indexer.add(path, force=force))

    async def rebuild_index(self, *, take_over: bool = False) -> IndexResult:
        """Build the index from the files alone. Searches use the old one until the new is whole."""
        return await self._call(lambda runtime: runtime.indexer.rebuild(take_over=take_over))

    async def files(self, *, source: str | None = None, refresh: bool = False) -> list[FileInfo]:
        """The files in the index. With `refresh`, first read those that changed."""
        return await self._call(lambda runtime: health.list_files(runtime, source, refresh))

    async def status(self) -> StoreStatus:
        return await self._call(health.status)

    async def doctor(self) -> list[Finding]:
        """Check the index, the files, the model and git."""
        return await self._call(health.diagnose)

    async def init(self, *, union_merge: bool = True) -> list[str]:
        """Write memweave.toml, a first note if there is none, and git's merge rule. Returns the paths."""
        return await self._operate(lambda parts: parts.init(union_merge))

    def register_strategy(self, name: str, strategy: SearchStrategy) -> None:
        self._plugins.strategies[name] = strategy

    def register_postprocessor(self, processor: PostProcessor) -> None:
        self._plugins.postprocessors.append(processor)

    def _filters(self, scope: ScopeArguments, **narrowing: Any) -> Filters:
        validation.known_names("this call", scope, ScopeArguments.__annotations__)
        return make_filters(self.config.now(), **scope, **narrowing)

    def _day(self, as_of: dt.date | None) -> dt.date:
        return validation.as_day("as_of", as_of) or self.config.now().date()

    async def _opened(self) -> Runtime:
        async with self._opening:
            if self._runtime is None:
                self._runtime = await Runtime.opened(self.config, self.embedding_provider, self._plugins)
                self.config = self._runtime.config
            return self._runtime

    async def _operate(self, work: Callable[[Operations], Awaitable[T]]) -> T:
        async def run(runtime: Runtime) -> T:
            return await work(await runtime.operations())

        return await self._call(run)

    async def _teach(self, work: Callable[[Learner], Awaitable[T]]) -> T:
        async def run(runtime: Runtime) -> T:
            return await work(await runtime.learner(self.language_model))

        return await self._call(run)

    async def _call(self, work: Callable[[Runtime], Awaitable[T]]) -> T:
        runtime = await self._opened()
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._calls.add(done)
        try:
            return await runtime.healing(work)
        finally:
            self._calls.discard(done)
            done.set_result(None)
