"""Create the index backend that the settings name."""

from __future__ import annotations

from memweave.core.protocols import Index
from memweave.exceptions import ConfigError
from memweave.index.sqlite import SqliteIndex
from memweave.workspace.folder import Workspace
from memweave.workspace.state import writable_index


def make_index(workspace: Workspace) -> Index:
    config, file = workspace.config, workspace.index_file
    if config.backend == "sqlite":
        return SqliteIndex(file if config.db_path else writable_index(file), config)
    try:
        from memweave.index.postgres import PostgresIndex
    except ImportError:
        advice = 'in memweave\'s folder, run pip install ".[postgres]"'
        raise ConfigError(f"the postgres backend needs the postgres extra: {advice}") from None
    return PostgresIndex(workspace)
