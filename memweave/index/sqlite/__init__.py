"""The index in one SQLite file, with FTS5 and sqlite-vec."""
