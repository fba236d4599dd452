"""Long-term memory for AI agents, kept in Markdown."""

import logging

from memweave.api.blocking import SyncMemWeave
from memweave.api.store import MemWeave
from memweave.config import (
    CacheConfig,
    ChunkingConfig,
    EmbeddingConfig,
    FlushConfig,
    HybridConfig,
    LanguageModelConfig,
    MemoryConfig,
    MMRConfig,
    PostgresConfig,
    QueryConfig,
    RerankConfig,
    SyncConfig,
    TemporalDecayConfig,
    VectorConfig,
)
from memweave.core.protocols import EmbeddingProvider, LanguageModel, PostProcessor, SearchStrategy
from memweave.exceptions import (
    ConfigError,
    EmbeddingError,
    FlushError,
    GitError,
    IndexError,
    IndexUnavailableError,
    LanguageModelError,
    MemoryNotFoundError,
    MemWeaveError,
    ReadOnlyError,
    ScopeError,
    SearchError,
    SecretError,
    StorageError,
    StrategyError,
    UntrustedError,
)
from memweave.types import (
    Change,
    Commit,
    Conflict,
    Entity,
    Excerpt,
    Failure,
    FileInfo,
    Finding,
    Graph,
    IndexResult,
    LearnResult,
    Memory,
    ModelReply,
    Operation,
    RawSearchRow,
    Relation,
    Removal,
    Resolution,
    SearchResult,
    SearchResults,
    Session,
    StoreStatus,
    TidyResult,
)
from memweave.workspace.settings import load_config

__version__ = "1.0.0"

__all__ = [
    "CacheConfig",
    "Change",
    "ChunkingConfig",
    "Commit",
    "ConfigError",
    "Conflict",
    "EmbeddingConfig",
    "EmbeddingError",
    "EmbeddingProvider",
    "Entity",
    "Excerpt",
    "Failure",
    "FileInfo",
    "Finding",
    "FlushConfig",
    "FlushError",
    "GitError",
    "Graph",
    "HybridConfig",
    "IndexError",
    "IndexResult",
    "IndexUnavailableError",
    "LanguageModel",
    "LanguageModelConfig",
    "LanguageModelError",
    "LearnResult",
    "MMRConfig",
    "MemWeave",
    "MemWeaveError",
    "Memory",
    "MemoryConfig",
    "MemoryNotFoundError",
    "ModelReply",
    "Operation",
    "PostProcessor",
    "PostgresConfig",
    "QueryConfig",
    "RawSearchRow",
    "ReadOnlyError",
    "Relation",
    "Removal",
    "RerankConfig",
    "Resolution",
    "ScopeError",
    "SearchError",
    "SearchResult",
    "SearchResults",
    "SearchStrategy",
    "SecretError",
    "Session",
    "StorageError",
    "StoreStatus",
    "StrategyError",
    "SyncConfig",
    "SyncMemWeave",
    "TemporalDecayConfig",
    "TidyResult",
    "UntrustedError",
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
