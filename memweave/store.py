"""`MemWeave`, the async API."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from memweave import health
from memweave.config import MemoryConfig
from memweave.exceptions import CorruptIndexError
from memweave.protocols import EmbeddingProvider, PostProcessor, SearchStrategy
from memweave.runtime import Runtime
from memweave.search.plugins import Plugins
from memweave.search.query import make_filters, make_query
from memweave.types import Excerpt, FileInfo, Finding, IndexResult, SearchResults, StoreStatus
from memweave.validation import require

T = TypeVar("T")


class MemWeave:
    """A folder of Markdown as memory. Opens on first use; any number of calls may run at once."""

    def __init__(
        self, config: MemoryConfig | None = None, *, embedding_provider: EmbeddingProvider | None = None
    ) -> None:
        require(isinstance(config, MemoryConfig | None), "config", "a MemoryConfig", config)
        self.config = config or MemoryConfig()
        self.embedding_provider = embedding_provider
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
        """Wait for the calls under way, then free the index and the model."""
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
        rerank: bool | None = None,
        explain: bool = False,
        **extra: Any,
    ) -> SearchResults:
        """The lines that best answer `query`, as the files are now. `extra` goes to post-processors."""

        async def run(runtime: Runtime) -> SearchResults:
            asked = await asyncio.to_thread(
                make_query,
                query,
                make_filters(source_filter, since, until),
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
            return await runtime.searcher.search(asked)

        return await self._call(run)

    async def index(self, *, force: bool = False) -> IndexResult:
        """Read the files that changed, or all with `force`, and embed all that lacks a vector."""
        return await self._call(lambda runtime: runtime.indexer.index(force=force))

    async def add(self, path: str | Path, *, force: bool = False) -> IndexResult:
        """Index one file, which stays in the memory even if it lies outside the workspace."""
        return await self._call(lambda runtime: runtime.indexer.add(path, force=force))

    async def rebuild_index(self) -> IndexResult:
        """Build the index from the files alone. Searches use the old one until the new is whole."""
        return await self._call(lambda runtime: runtime.indexer.rebuild())

    async def get(
        self, path: str | Path, start_line: int | None = None, end_line: int | None = None
    ) -> Excerpt:
        """A memory file's lines: all of them, or a range with both ends included."""
        return await self._call(
            lambda runtime: asyncio.to_thread(runtime.workspace.excerpt, path, start_line, end_line)
        )

    async def files(self, *, source: str | None = None, refresh: bool = False) -> list[FileInfo]:
        """The files in the index. With `refresh`, first read those that changed."""
        return await self._call(lambda runtime: health.list_files(runtime, source, refresh))

    async def status(self) -> StoreStatus:
        return await self._call(health.status)

    async def doctor(self) -> list[Finding]:
        """Check the index, the files, the model and git."""
        return await self._call(health.diagnose)

    async def init(self) -> list[str]:
        """Write memweave.toml and, where there are no notes, a first one. Returns the paths created."""
        return await self._call(lambda runtime: asyncio.to_thread(runtime.workspace.initialize))

    def register_strategy(self, name: str, strategy: SearchStrategy) -> None:
        self._plugins.strategies[name] = strategy

    def register_postprocessor(self, processor: PostProcessor) -> None:
        self._plugins.postprocessors.append(processor)

    async def _opened(self) -> Runtime:
        async with self._opening:
            if self._runtime is None:
                runtime = await asyncio.to_thread(
                    Runtime, self.config, self.embedding_provider, self._plugins
                )
                try:
                    await runtime.index.open()
                except BaseException:
                    await runtime.close()
                    raise
                self._runtime, self.config = runtime, runtime.config
            return self._runtime

    async def _call(self, work: Callable[[Runtime], Awaitable[T]]) -> T:
        runtime = await self._opened()
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._calls.add(done)
        try:
            return await work(runtime)
        except CorruptIndexError:
            await runtime.index.recover()
            return await work(runtime)
        finally:
            self._calls.discard(done)
            done.set_result(None)
