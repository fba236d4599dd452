"""SQL that stores files with their chunks and records, and erases what deleted ones leave behind."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apsw

from memweave.core.filters import FilterAttributes
from memweave.core.records import FileRecord, FileRows, IndexState, IndexTotals
from memweave.core.validation import SMALL_INDEX_CHUNKS
from memweave.exceptions import IndexUnavailableError
from memweave.index.rows import (
    CHUNK_COLUMNS,
    FACET_COLUMNS,
    FILE_COLUMNS,
    PLACE_COLUMNS,
    RECORD_COLUMNS,
    Row,
    TermChanges,
    blanks,
    facet_row,
    file_row,
    first_position,
    of,
    placed,
    plan,
    read_file,
    restricted,
    unused_facet,
)

LISTED = "(SELECT value FROM json_each(?))"

_RELEASED_VECTORS = """
    WITH RECURSIVE every (space) AS (
        SELECT min(space) FROM vectors UNION ALL
        SELECT (SELECT min(space) FROM vectors WHERE space > every.space) FROM every WHERE space IS NOT NULL)
    DELETE FROM vectors WHERE space IN every
    AND hash IN (SELECT hash FROM released r WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE hash = r.hash))"""


@contextmanager
def writing(db: apsw.Connection) -> Iterator[None]:
    # Taking the write lock at the start lets SQLite wait for it; an upgrade would fail at once.
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("UPDATE state SET generation = random(); COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def rows(db: apsw.Connection, sql: str, values: Any = ()) -> list[Any]:
    return db.execute(sql, values).fetchall()


def stamps(db: apsw.Connection) -> dict[str, str]:
    return dict(rows(db, "SELECT path, stamp FROM files"))


def files(db: apsw.Connection, paths: Collection[str] | None = None) -> list[FileRecord]:
    named, values = ("", ()) if paths is None else (f"WHERE path IN {LISTED}", (json.dumps(list(paths)),))
    return [
        read_file(row) for row in rows(db, f"SELECT {FILE_COLUMNS} FROM files {named} ORDER BY path", values)
    ]


def apply(
    db: apsw.Connection, updates: Sequence[FileRows], touched: Sequence[FileRecord], removed: Sequence[str]
) -> None:
    with writing(db):
        before = db.execute("SELECT coalesce(max(id), 0) FROM chunks").get
        vacated: list[int] = []
        gone = [chunk for update in updates for chunk in _update(db, update, vacated)]
        gone += _remove_files(db, removed)
        terms = TermChanges()
        terms.count(
            rows(db, f"SELECT terms, context FROM chunks WHERE id IN {LISTED}", (json.dumps(gone),)), -1
        )
        terms.count(rows(db, "SELECT terms, context FROM chunks WHERE id > ?", (before,)), 1)
        # One statement for all chunks: FTS5 writes a segment at the end of each.
        db.execute(
            """
            INSERT INTO keywords (keywords, rowid, terms, context) SELECT 'delete', id, terms, context
                FROM chunks WHERE id IN (SELECT value FROM json_each(:gone)) ORDER BY id;
            INSERT OR IGNORE INTO released SELECT hash FROM chunks
                WHERE id IN (SELECT value FROM json_each(:gone));
            DELETE FROM chunks WHERE id IN (SELECT value FROM json_each(:gone));
            DELETE FROM sketches WHERE chunk IN (SELECT value FROM json_each(:gone));
            INSERT INTO keywords (rowid, terms, context) SELECT id, terms, context FROM chunks
            WHERE id > :before;
            UPDATE state SET chunks = chunks + :chunks, term_count = term_count + :length,
                context_count = context_count + :around,
                dropped = dropped + json_array_length(:gone), scan = NULL""",
            {
                "gone": json.dumps(gone),
                "before": before,
                "chunks": terms.chunks,
                "length": terms.length,
                "around": terms.context_length,
            },
        )
        db.executemany(
            f"DELETE FROM facets AS x WHERE id = ? AND {unused_facet('facet = x.id')}", zip(vacated)
        )
        changed = terms.changed()
        count = "INSERT INTO frequencies VALUES (?, ?) ON CONFLICT DO UPDATE SET chunks = chunks + ?2"
        db.executemany(count, changed)
        db.executemany(
            "DELETE FROM frequencies WHERE term = ? AND chunks = 0", [(t,) for t, by in changed if by < 0]
        )
        db.executemany(
            "UPDATE files SET stamp = ?, mtime = ? WHERE path = ?",
            [(file.stamp, file.mtime, file.path) for file in touched],
        )


def state(db: apsw.Connection) -> IndexState:
    return IndexState(*rows(db, "SELECT generation, scan, NULL, epoch FROM state")[0])


def note_scan(db: apsw.Connection, fingerprint: str, generation: int) -> None:
    db.execute("UPDATE state SET scan = ? WHERE generation = ?", (fingerprint, generation))


def repeated_ids(db: apsw.Connection) -> dict[str, list[str]]:
    query = """
        SELECT memory, json_group_array(DISTINCT path) FROM records JOIN files ON files.id = file
        GROUP BY memory HAVING count(DISTINCT file) > 1"""
    return {memory: sorted(json.loads(paths)) for memory, paths in rows(db, query)}


def count_tokens(db: apsw.Connection, tokens: int) -> None:
    with writing(db):
        db.execute("UPDATE state SET tokens_used = tokens_used + ?", (tokens,))


def totals(db: apsw.Connection) -> IndexTotals:
    query = """
        SELECT (SELECT count(*) FROM files), chunks, (SELECT count(*) FROM vectors), tokens_used,
            (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size)
        FROM state"""
    return IndexTotals(*rows(db, query)[0])


def _remove_files(db: apsw.Connection, paths: Sequence[str]) -> list[int]:
    """Returns their chunks, which the caller deletes."""
    found = rows(db, f"SELECT id FROM files WHERE path IN {LISTED}", (json.dumps(list(paths)),))
    ids = (json.dumps([file for (file,) in found]),)
    for table, column in (("records", "file"), ("facets", "file"), ("files", "id")):
        db.execute(f"DELETE FROM {table} WHERE {column} IN {LISTED}", ids)
    return [chunk for (chunk,) in rows(db, f"SELECT id FROM chunks WHERE file IN {LISTED}", ids)]


def _update(db: apsw.Connection, update: FileRows, vacated: list[int]) -> list[int]:
    """Returns the chunks that the file no longer has. The caller deletes them, and then unused facets."""
    upsert = f"""
        INSERT INTO files ({FILE_COLUMNS}) VALUES ({blanks(FILE_COLUMNS, "?")}) ON CONFLICT (path)
        DO UPDATE SET ({FILE_COLUMNS}) =
        ({of("excluded", FILE_COLUMNS)})
        RETURNING id"""
    [(file,)] = rows(db, upsert, file_row(update.file))
    facets, first, span = _facets(db, file, update, vacated), 0, update.span
    if span:
        first = db.execute(first_position("file = ?", span), (file,)).get or 0
    stale = _store(db, "records", RECORD_COLUMNS, file, update, placed(update, update.records, facets))
    db.executemany("DELETE FROM records WHERE id = ?", [(row,) for row in stale])
    return _store(
        db, "chunks", CHUNK_COLUMNS, file, update, placed(update, update.chunks, facets, first), first
    )


def _facets(
    db: apsw.Connection, file: int, update: FileRows, vacated: list[int]
) -> dict[FilterAttributes, int]:
    stored = {
        row[1:]: row[0] for row in rows(db, f"SELECT id, {FACET_COLUMNS} FROM facets WHERE file = ?", (file,))
    }
    insert = f"""
        INSERT INTO facets (file, {FACET_COLUMNS})
        VALUES (?, {blanks(FACET_COLUMNS, "?")}) RETURNING id"""
    ids = {}
    for facet in update.facets:
        row = facet_row(facet)
        ids[facet] = stored.pop(row, None) or rows(db, insert, (file, *row))[0][0]
    if update.span:
        vacated += filter(None, (stored.get(facet_row(facet)) for facet in update.vacated()))
    else:
        db.executemany("DELETE FROM facets WHERE id = ?", [(facet,) for facet in stored.values()])
    return ids


def _store(
    db: apsw.Connection,
    table: str,
    columns: str,
    file: int,
    update: FileRows,
    present: Iterable[Row],
    first: int = 0,
) -> list[int]:
    within, shifting = restricted(table, update, first)
    stored = rows(
        db, f"SELECT id, fingerprint, {PLACE_COLUMNS} FROM {table} WHERE file = ? AND {within}", (file,)
    )
    if shifting:
        db.execute(f"{shifting} AND file = ?", (file,))
    planned = plan(stored, present)
    written = f"fingerprint, {PLACE_COLUMNS}, {columns}"
    db.executemany(
        f"INSERT INTO {table} (file, {written}) VALUES (?, {blanks(written, '?')})",
        [(file, *row) for row in planned.added],
    )
    db.executemany(f"UPDATE {table} SET ({PLACE_COLUMNS}) = (?, ?, ?) WHERE id = ?", planned.moved)
    return planned.removed


def drop_unused_vectors(db: apsw.Connection) -> None:
    with writing(db):
        db.execute(f"{_RELEASED_VECTORS}; DELETE FROM released")


def erase_traces(db: apsw.Connection, compact: bool) -> None:
    """Rewrite the file, since SQLite leaves the old bytes of a row that it once moved within a page."""
    with writing(db):
        if compact or db.execute("SELECT has_remains OR chunks <= ? FROM state", (SMALL_INDEX_CHUNKS,)).get:
            db.execute("DELETE FROM vectors WHERE hash NOT IN (SELECT hash FROM chunks)")
            db.execute("INSERT INTO keywords (keywords) VALUES ('rebuild'); UPDATE state SET has_remains = 0")
        else:
            db.execute(_RELEASED_VECTORS)
        db.execute("DELETE FROM released")
    [(busy, _, _)] = rows(db, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")  # the log has the old pages
    if busy:
        raise IndexUnavailableError(f"another process is still reading the old text in {db.filename}-wal")
