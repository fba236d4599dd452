"""The PostgreSQL tables. A change needs a new version, and one step to it from each released one."""

from __future__ import annotations

from typing import Any

from psycopg import AsyncConnection, errors

from memweave.exceptions import ConfigError, StorageError

Connection = AsyncConnection[tuple[Any, ...]]

# Every key starts with the workspace, so the tables can be partitioned or sharded by it.
TABLES = ("files", "facets", "chunks", "records", "frequencies", "spaces", "vectors", "released")
VERSION = 4  # that of release 1.1; release 1.0 had version 1
_ADDED_IN_VERSION_4 = """
CREATE INDEX records_by_file ON records (workspace, file, start_line);
CREATE INDEX records_by_facet ON records (workspace, facet);
-- The passages of deleted chunks, whose vectors are still to be dropped.
CREATE TABLE released (workspace bigint, hash bytea, PRIMARY KEY (workspace, hash));
"""
_CREATE = f"""
CREATE SEQUENCE ids;
CREATE TABLE workspaces (
    id bigint PRIMARY KEY DEFAULT nextval('ids'),  -- a rebuild fills a new id, then gives it the name
    name text NOT NULL UNIQUE,
    checkout text,  -- the one that may index it
    generation bigint NOT NULL DEFAULT nextval('ids'),
    tokens_used bigint NOT NULL DEFAULT 0,
    chunks bigint NOT NULL DEFAULT 0,
    term_count bigint NOT NULL DEFAULT 0,
    scan text
);
CREATE TABLE files (
    workspace bigint, id bigint DEFAULT nextval('ids'), path text COLLATE "C" NOT NULL,
    source text NOT NULL, size bigint NOT NULL, mtime float8 NOT NULL, hash text NOT NULL,
    stamp text NOT NULL, date text, evergreen boolean NOT NULL, chunks int NOT NULL,
    warnings text NOT NULL, labels text NOT NULL DEFAULT '',
    PRIMARY KEY (workspace, id), UNIQUE (workspace, path)
);
CREATE TABLE facets (
    workspace bigint, id bigint DEFAULT nextval('ids'), file bigint NOT NULL, chunks int NOT NULL,
    source text NOT NULL, date text COLLATE "C", user_name text, agent text, namespace text,
    type text NOT NULL, expires float8, metadata jsonb NOT NULL,
    replaced boolean NOT NULL DEFAULT false, via text, cite text,
    PRIMARY KEY (workspace, id)
);
CREATE INDEX facets_by_file ON facets (workspace, file);
CREATE INDEX facets_by_scope ON facets (workspace, user_name, agent, namespace);
CREATE INDEX facets_by_expiry ON facets (workspace, expires) WHERE expires IS NOT NULL;
CREATE INDEX facets_by_metadata ON facets USING gin (metadata jsonb_path_ops);
CREATE TABLE chunks (
    workspace bigint, id bigint DEFAULT nextval('ids'), file bigint NOT NULL,
    fingerprint bigint NOT NULL, position int NOT NULL, start_line int NOT NULL,
    end_line int NOT NULL, facet bigint NOT NULL, hash bytea NOT NULL,
    keywords int[] NOT NULL,  -- see reader.py
    text text NOT NULL, heading text NOT NULL, terms text NOT NULL, context text NOT NULL,
    passage text NOT NULL, memory text, importance float8 NOT NULL, at float8,
    shared int NOT NULL DEFAULT 0,
    PRIMARY KEY (workspace, id)
);
CREATE INDEX chunks_by_file ON chunks (workspace, file, position);
CREATE INDEX chunks_by_facet ON chunks (workspace, facet);
CREATE INDEX chunks_by_hash ON chunks (workspace, hash);
CREATE INDEX chunks_by_keyword ON chunks USING gin (keywords) WITH (gin_pending_list_limit = 256);
CREATE TABLE records (
    workspace bigint, id bigint DEFAULT nextval('ids'), file bigint NOT NULL,
    fingerprint bigint NOT NULL, position int NOT NULL, start_line int NOT NULL,
    end_line int NOT NULL, facet bigint NOT NULL, memory text NOT NULL, kind text NOT NULL,
    status text NOT NULL, pinned boolean NOT NULL, task text, fact text NOT NULL, at float8,
    subject text, object text, origin text, details text NOT NULL,
    PRIMARY KEY (workspace, id)
);
CREATE INDEX records_by_memory ON records (workspace, memory);
CREATE INDEX records_by_fact ON records (workspace, fact);
CREATE INDEX records_by_kind ON records (workspace, kind, pinned);
CREATE INDEX records_by_subject ON records (workspace, subject) WHERE subject IS NOT NULL;
CREATE INDEX records_by_object ON records (workspace, object) WHERE object IS NOT NULL;
CREATE INDEX records_by_origin ON records (workspace, origin) WHERE origin IS NOT NULL;
CREATE TABLE frequencies (
    workspace bigint, term text COLLATE "C", chunks bigint NOT NULL, PRIMARY KEY (workspace, term)
);
CREATE TABLE spaces (
    workspace bigint, key text, name text NOT NULL, dimensions int NOT NULL, probe bytea NOT NULL,
    baseline float8 NOT NULL, last_used bigint NOT NULL, embedded_through bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (workspace, key)
);
CREATE TABLE vectors (
    workspace bigint, space text, hash bytea, id bigint NOT NULL DEFAULT nextval('ids'),
    embedding vector NOT NULL,
    PRIMARY KEY (workspace, space, hash)
);
{_ADDED_IN_VERSION_4}"""
_FROM_VERSION_1 = f"""
ALTER TABLE facets ADD COLUMN replaced boolean NOT NULL DEFAULT false,
    ADD COLUMN via text, ADD COLUMN cite text;
ALTER TABLE files ADD COLUMN labels text NOT NULL DEFAULT '';
ALTER TABLE chunks ADD COLUMN shared int NOT NULL DEFAULT 0;
DROP INDEX records_by_file;
{_ADDED_IN_VERSION_4}
INSERT INTO released SELECT DISTINCT workspace, hash FROM vectors v
WHERE NOT EXISTS (SELECT FROM chunks c WHERE (c.workspace, c.hash) = (v.workspace, v.hash));
"""
_STEPS = {0: _CREATE, 1: _FROM_VERSION_1}  # from each stored version to the current one

_ENABLE = "CREATE EXTENSION IF NOT EXISTS vector"
_MIGRATION_LOCK = 0x4D656D57
_OLDEST_PGVECTOR = (0, 8)  # added iterative scans, without which HNSW finds too few rows for a filter


async def rows(db: Connection, query: Any, values: Any = None) -> list[Any]:
    return await (await db.execute(query, values, binary=True)).fetchall()


async def prepare(db: Connection, *, read_only: bool) -> str:
    """Bring the schema up to date, and return the search path that finds it and pgvector."""
    [(is_replica,)] = await rows(db, "SELECT current_setting('transaction_read_only')::boolean")
    if await stored_version(db) < VERSION:
        if read_only or is_replica:
            raise StorageError(
                "the database has no index of this memweave version yet; run `mem index` where the files are"
            )
        # A session lock: a transaction that began before it was granted would miss the new tables.
        await db.execute("SELECT pg_advisory_lock(%s)", (_MIGRATION_LOCK,))
        try:
            await _migrate(db)
        except errors.InsufficientPrivilege:
            raise ConfigError(
                "this user may not create the schema memweave; GRANT CREATE ON DATABASE to it"
            ) from None
        finally:
            if not db.broken:
                await db.execute("SELECT pg_advisory_unlock(%s)", (_MIGRATION_LOCK,))
    return await _search_path(db)


async def stored_version(db: Connection) -> int:
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = 'memweave' AND tablename = 'migrations'"
    if not await rows(db, exists):
        return 0
    [(version,)] = await rows(db, "SELECT coalesce(max(version), 0) FROM memweave.migrations")
    if version > VERSION:
        raise StorageError(
            "a newer memweave wrote this database's index, which was left alone; upgrade memweave"
        )
    return int(version)


async def _migrate(db: Connection) -> None:
    try:
        await db.execute(_ENABLE)
    except errors.InsufficientPrivilege:
        raise ConfigError(
            "pgvector is not enabled; as a superuser, run CREATE EXTENSION vector in this database"
        ) from None
    except (errors.FeatureNotSupported, errors.UndefinedFile):
        raise ConfigError(
            "the server has no pgvector; install it, or use the image pgvector/pgvector"
        ) from None
    path = await _search_path(db)
    async with db.transaction():
        if not await rows(db, "SELECT 1 FROM pg_namespace WHERE nspname = 'memweave'"):
            await db.execute("CREATE SCHEMA memweave")
        await db.execute("SELECT set_config('search_path', %s, true)", (path,))
        await db.execute("CREATE TABLE IF NOT EXISTS memweave.migrations (version int PRIMARY KEY)")
        if (version := await stored_version(db)) in _STEPS:
            await db.execute(_STEPS[version].encode())
            await db.execute("INSERT INTO migrations VALUES (%s)", (VERSION,))
        elif version < VERSION:
            raise StorageError(
                "an unreleased memweave wrote this index; DROP SCHEMA memweave CASCADE, then run `mem index`"
            )


async def _search_path(db: Connection) -> str:
    found = await rows(
        db, "SELECT extversion, extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    )
    if not found:
        raise ConfigError(
            "pgvector was dropped from this database; DROP SCHEMA memweave CASCADE, then run `mem index`"
        )
    [(version, namespace)] = found
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_PGVECTOR:
        raise ConfigError(
            f"pgvector {version} is too old; install 0.8 or later, then run ALTER EXTENSION vector UPDATE"
        )
    return f"memweave, {namespace}"
