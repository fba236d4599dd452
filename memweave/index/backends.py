"""Create the index backend that the settings name."""

from __future__ import annotations

from memweave.config import MemoryConfig
from memweave.core.protocols import Index
from memweave.exceptions import ConfigError
from memweave.index.sqlite import SqliteIndex


def make_index(config: MemoryConfig) -> Index:
    if config.backend == "sqlite":
        return SqliteIndex(config.resolved_db_path.absolute(), config.vector)
    try:
        from memweave.index.postgres import PostgresIndex
    except ImportError:
        advice = 'in memweave\'s folder, run pip install ".[postgres]"'
        raise ConfigError(f"the postgres backend needs the postgres extra: {advice}") from None
    return PostgresIndex(config)
