"""Long-term memory for AI agents, kept in Markdown."""

import logging

from memweave.blocking import SyncMemWeave
from memweave.config import (
    CacheConfig,
    ChunkingConfig,
    EmbeddingConfig,
    FlushConfig,
    HybridConfig,
    MemoryConfig,
    MMRConfig,
    QueryConfig,
    RerankConfig,
    SyncConfig,
    TemporalDecayConfig,
    VectorConfig,
)
from memweave.exceptions import (
    ConfigError,
    EmbeddingError,
    FlushError,
    IndexError,
    MemWeaveError,
    SearchError,
    StorageError,
    StrategyError,
)
from memweave.protocols import EmbeddingProvider, PostProcessor, SearchStrategy
from memweave.settings import load_config
from memweave.store import MemWeave
from memweave.types import (
    Excerpt,
    FileInfo,
    Finding,
    IndexResult,
    RawSearchRow,
    SearchResult,
    SearchResults,
    StoreStatus,
)

__version__ = "1.0.0"

__all__ = [
    "CacheConfig",
    "ChunkingConfig",
    "ConfigError",
    "EmbeddingConfig",
    "EmbeddingError",
    "EmbeddingProvider",
    "Excerpt",
    "FileInfo",
    "Finding",
    "FlushConfig",
    "FlushError",
    "HybridConfig",
    "IndexError",
    "IndexResult",
    "MMRConfig",
    "MemWeave",
    "MemWeaveError",
    "MemoryConfig",
    "PostProcessor",
    "QueryConfig",
    "RawSearchRow",
    "RerankConfig",
    "SearchError",
    "SearchResult",
    "SearchResults",
    "SearchStrategy",
    "StorageError",
    "StoreStatus",
    "StrategyError",
    "SyncConfig",
    "SyncMemWeave",
    "TemporalDecayConfig",
    "VectorConfig",
    "__version__",
    "enable_logging",
    "load_config",
]


def enable_logging(level: int = logging.DEBUG) -> None:
    """Print memweave's log from `level` up on standard error. Warnings appear without this."""
    log = logging.getLogger("memweave")
    log.setLevel(level)
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        log.addHandler(handler)
