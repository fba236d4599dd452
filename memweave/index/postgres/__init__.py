"""The index in PostgreSQL with pgvector. Imported only where it is the backend."""
