"""The SQLite tables, and checks of whether a file holds them."""

from __future__ import annotations

import contextlib
import re
from typing import Literal, cast

import apsw

from memweave.index.quantization import compacted
from memweave.text.tokenizer import JOINERS

APPLICATION_ID = 0x4D656D57  # "MemW"
VERSION = 4  # that of release 1.1; version 1, of release 1.0, is migrated, and any other is rebuilt


def count_of(column: str) -> str:
    """SQL for the number of terms in a column."""
    return f"length({column}) - length(replace({column}, ' ', '')) + ({column} <> '')"


_ADDED_IN_VERSION_4 = """
CREATE TABLE released (hash BLOB PRIMARY KEY) WITHOUT ROWID;  -- the passages of deleted chunks
CREATE INDEX facets_by_scope ON facets (user_name, agent);
CREATE INDEX chunks_by_hash ON chunks (hash);
CREATE INDEX records_by_file ON records (file, start_line);
CREATE INDEX records_by_facet ON records (facet);
CREATE VIRTUAL TABLE occurrences USING fts5vocab (keywords, instance);
INSERT INTO keywords (keywords, rank) VALUES ('secure-delete', 1);
"""
_TABLES = f"""
CREATE TABLE state (
    generation INTEGER NOT NULL,  -- new with each write, so two readers can tell that they see the same
    tokens_used INTEGER NOT NULL DEFAULT 0,
    chunks INTEGER NOT NULL DEFAULT 0,
    term_count INTEGER NOT NULL DEFAULT 0,
    dropped INTEGER NOT NULL DEFAULT 0,  -- chunks, ever
    scan TEXT,  -- the fingerprint of a scan that found nothing to do, until a file is next indexed
    epoch INTEGER NOT NULL DEFAULT 0,
    has_remains INTEGER NOT NULL DEFAULT 0,  -- of text that was not overwritten
    context_count INTEGER NOT NULL DEFAULT 0
);
INSERT INTO state (generation, epoch) VALUES (random(), random());

CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    size INTEGER NOT NULL,
    mtime REAL NOT NULL,
    hash TEXT NOT NULL,
    stamp TEXT NOT NULL,
    date TEXT,
    evergreen INTEGER NOT NULL,
    chunks INTEGER NOT NULL,
    warnings TEXT NOT NULL,
    labels TEXT NOT NULL DEFAULT ''
);

-- What filters test. Lines of a file that agree in all of it share a row, so there are few to test.
CREATE TABLE facets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    file INTEGER NOT NULL,
    source TEXT NOT NULL,
    date TEXT,
    user_name TEXT,
    agent TEXT,
    namespace TEXT,
    type TEXT NOT NULL,
    expires REAL,
    metadata TEXT NOT NULL,
    replaced INTEGER NOT NULL DEFAULT 0,
    via TEXT,
    cite TEXT
);
CREATE INDEX facets_by_file ON facets (file);

CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- only ever grows: see spaces.embedded_through
    file INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,  -- of all but its place
    position INTEGER NOT NULL,
    start_line INTEGER NOT NULL,
    end_line INTEGER NOT NULL,
    facet INTEGER NOT NULL,
    hash BLOB NOT NULL,  -- of the passage
    text TEXT NOT NULL,
    heading TEXT NOT NULL,
    terms TEXT NOT NULL,
    context TEXT NOT NULL,
    passage TEXT NOT NULL,
    memory TEXT,
    importance REAL NOT NULL,
    at REAL,
    shared INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX chunks_by_file ON chunks (file, position);
CREATE INDEX chunks_by_facet ON chunks (facet);

CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    file INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    position INTEGER NOT NULL,
    start_line INTEGER NOT NULL,
    end_line INTEGER NOT NULL,
    facet INTEGER NOT NULL,
    memory TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    pinned INTEGER NOT NULL,
    task TEXT,
    fact TEXT NOT NULL,
    at REAL,
    subject TEXT,  -- these three are set for links only
    object TEXT,
    origin TEXT,
    details TEXT NOT NULL
);
CREATE INDEX records_by_memory ON records (memory);
CREATE INDEX records_by_fact ON records (fact);
CREATE INDEX records_by_kind ON records (kind, pinned);
CREATE INDEX records_by_subject ON records (subject) WHERE subject IS NOT NULL;
CREATE INDEX records_by_object ON records (object) WHERE object IS NOT NULL;
CREATE INDEX records_by_origin ON records (origin) WHERE origin IS NOT NULL;

-- How many chunks hold each term. FTS5 would have to count them for each query.
CREATE TABLE frequencies (term TEXT PRIMARY KEY, chunks INTEGER NOT NULL) WITHOUT ROWID;

-- The terms arrive cut and folded, so this tokenizer only splits at spaces.
CREATE VIRTUAL TABLE keywords USING fts5 (
    terms, context, content = chunks, content_rowid = id, tokenize = "ascii tokenchars '{JOINERS}'"
);

CREATE TABLE spaces (
    key TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    probe BLOB NOT NULL,
    baseline REAL NOT NULL,  -- no longer read
    last_used INTEGER NOT NULL,
    embedded_through INTEGER NOT NULL DEFAULT 0,  -- every chunk up to this id has a vector
    centre BLOB,  -- set once there are sketches
    epoch INTEGER  -- new whenever they start over
);

-- Both the embedding cache and what vector search reads.
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY,
    space TEXT NOT NULL,
    hash BLOB NOT NULL,
    vector BLOB NOT NULL,  -- see quantization.py
    UNIQUE (space, hash)
);

CREATE TABLE sketches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- only ever grows, so a process reads just the new ones
    chunk INTEGER NOT NULL,
    space TEXT NOT NULL,
    facet INTEGER NOT NULL,
    vector INTEGER NOT NULL,
    bits BLOB NOT NULL,
    UNIQUE (chunk, space)
);
{_ADDED_IN_VERSION_4}
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
"""
_FROM_VERSION_1 = f"""
ALTER TABLE state ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;
ALTER TABLE state ADD COLUMN has_remains INTEGER NOT NULL DEFAULT 0;
ALTER TABLE state ADD COLUMN context_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN labels TEXT NOT NULL DEFAULT '';
ALTER TABLE facets ADD COLUMN replaced INTEGER NOT NULL DEFAULT 0;
ALTER TABLE facets ADD COLUMN via TEXT;
ALTER TABLE facets ADD COLUMN cite TEXT;
ALTER TABLE chunks ADD COLUMN shared INTEGER NOT NULL DEFAULT 0;
DROP INDEX records_by_file;
{_ADDED_IN_VERSION_4}
UPDATE state SET epoch = random(), has_remains = 1,
    context_count = (SELECT coalesce(sum({count_of("context")}), 0) FROM chunks);
UPDATE vectors SET vector = compacted(vector);
PRAGMA user_version = {VERSION};
"""
_TABLE_NAME = re.compile(r"TABLE (\w+)")


def identify(db: apsw.Connection) -> Literal["current", "earlier", "empty", "outdated", "foreign"]:
    with db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
        if db.pragma("application_id") == APPLICATION_ID:
            version = db.pragma("user_version")
            return "current" if version == VERSION else "earlier" if version == 1 else "outdated"
    return "foreign" if tables else "empty"


def create(db: apsw.Connection) -> None:
    db.pragma("journal_mode", "wal")
    with db:
        db.execute(_TABLES).fetchall()


def migrate(db: apsw.Connection) -> None:
    db.create_scalar_function("compacted", lambda *vectors: compacted(cast(list[bytes], vectors))[0], 1)
    with db:
        if db.pragma("user_version") == 1:
            db.execute(_FROM_VERSION_1)
    with contextlib.suppress(apsw.FullError, apsw.IOError, apsw.BusyError):  # it only gives space back
        db.execute("VACUUM")


def generation(db: apsw.Connection) -> int:
    return int(db.execute("SELECT generation FROM state").get)


def check(db: apsw.Connection) -> list[str]:
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
    missing = [f"the table {name} is missing" for name in _TABLE_NAME.findall(_TABLES) if name not in tables]
    return missing or [str(fault) for (fault,) in db.execute("PRAGMA integrity_check(3)") if fault != "ok"]
