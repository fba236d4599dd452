"""An open workspace: its parts, put together once."""

from __future__ import annotations

import asyncio
from pathlib import Path

from memweave.config import MemoryConfig
from memweave.index.sqlite import SqliteIndex
from memweave.indexer import Indexer
from memweave.protocols import EmbeddingProvider, Index
from memweave.providers.embedder import make_embedder
from memweave.providers.rerank import Reranker
from memweave.search.pipeline import Searcher
from memweave.search.plugins import Plugins
from memweave.settings import with_inherited
from memweave.workspace.folder import Workspace


class Runtime:
    def __init__(self, config: MemoryConfig, provider: EmbeddingProvider | None, plugins: Plugins) -> None:
        """Reads the disk; call it in a thread."""
        self.config = config = with_inherited(config)
        self.workspace = Workspace(config)
        self.embedder = make_embedder(config, provider)
        self.workspace.create()
        self.index: Index = SqliteIndex(Path(config.resolved_db_path).absolute(), config.vector)
        self.indexer = Indexer(self.workspace, self.index, self.embedder)
        self.reranker = Reranker(config.query.rerank.model, progress=config.progress)
        model = self.embedder.name if self.embedder else None
        self.searcher = Searcher(self.index, self.indexer, plugins, model, self.reranker)

    async def close(self) -> None:
        await self.index.close()
        self.reranker.close()
        if self.embedder:
            await asyncio.to_thread(self.embedder.close)
