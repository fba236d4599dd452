"""Create the index backend that the settings name, and repair it when a call finds it damaged."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from memweave.core.protocols import Index
from memweave.exceptions import ConfigError, CorruptIndexError
from memweave.index.sqlite.index import SqliteIndex
from memweave.workspace.state_dir import writable_index
from memweave.workspace.workspace import Workspace

T = TypeVar("T")


def make_index(workspace: Workspace) -> Index:
    config, file = workspace.config, workspace.index_file
    if config.backend == "sqlite":
        return SqliteIndex(file if config.db_path else writable_index(file), config)
    try:
        from memweave.index.postgres.index import PostgresIndex
    except ImportError:
        advice = 'in memweave\'s folder, run pip install ".[postgres]"'
        raise ConfigError(f"the postgres backend needs the postgres extra: {advice}") from None
    return PostgresIndex(workspace)


async def with_recovery(index: Index, work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`. If it finds the index damaged, replace the index with an empty one and run it again."""
    try:
        return await work()
    except CorruptIndexError:
        await index.recover()
        return await work()
