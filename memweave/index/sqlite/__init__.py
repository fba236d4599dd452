"""The index in one SQLite file, with FTS5 and sqlite-vec."""

from memweave.index.sqlite.index import SqliteIndex

__all__ = ["SqliteIndex"]
