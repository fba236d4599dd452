"""The index in PostgreSQL with pgvector. Imported only where it is the backend."""

from memweave.index.postgres.index import PostgresIndex

__all__ = ["PostgresIndex"]
