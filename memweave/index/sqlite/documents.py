"""SQL for files and their chunks."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apsw

from memweave.records import FileRecord, FileUpdate, IndexTotals

_FILE_COLUMNS = "path, source, size, mtime, hash, stamp, date, evergreen, chunks, warnings"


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


def day(text: str | None) -> dt.date | None:
    return dt.date.fromisoformat(text) if text else None


def stamps(db: apsw.Connection) -> dict[str, str]:
    return dict(rows(db, "SELECT path, stamp FROM files"))


def files(db: apsw.Connection, paths: Collection[str] | None) -> list[FileRecord]:
    named = "" if paths is None else "WHERE path IN (SELECT value FROM json_each(?))"
    values = () if paths is None else (json.dumps(list(paths)),)
    found = rows(db, f"SELECT {_FILE_COLUMNS} FROM files {named} ORDER BY path", values)
    return [
        FileRecord(
            path, source, size, mtime, hash_, stamp, day(date), bool(green), chunks, tuple(json.loads(notes))
        )
        for path, source, size, mtime, hash_, stamp, date, green, chunks, notes in found
    ]


def apply(
    db: apsw.Connection, updates: Sequence[FileUpdate], touched: Sequence[FileRecord], removed: Sequence[str]
) -> None:
    with writing(db):
        _remove(db, [*removed, *(update.file.path for update in updates)])
        before = db.execute("SELECT coalesce(max(id), 0) FROM chunks").get
        for update in updates:
            _insert(db, update)
        # One statement for all: FTS5 writes a segment at the end of each.
        db.execute(
            "INSERT INTO keywords (rowid, terms, context) SELECT id, terms, context FROM chunks WHERE id > ?",
            (before,),
        )
        db.executemany(
            "UPDATE files SET stamp = ?, mtime = ? WHERE path = ?",
            [(file.stamp, file.mtime, file.path) for file in touched],
        )


def count_tokens(db: apsw.Connection, tokens: int) -> None:
    with writing(db):
        db.execute("UPDATE state SET tokens_used = tokens_used + ?", (tokens,))


def totals(db: apsw.Connection) -> IndexTotals:
    query = """
        SELECT count(*), coalesce(sum(chunks), 0), (SELECT count(*) FROM vectors),
            (SELECT tokens_used FROM state),
            (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size)
        FROM files"""
    return IndexTotals(*rows(db, query)[0])


def _remove(db: apsw.Connection, paths: list[str]) -> None:
    named = "SELECT id FROM files WHERE path IN (SELECT value FROM json_each(:paths))"
    db.execute(
        f"""
        INSERT INTO keywords (keywords, rowid, terms, context)
            SELECT 'delete', id, terms, context FROM chunks WHERE file IN ({named}) ORDER BY id;
        DELETE FROM chunks WHERE file IN ({named});
        DELETE FROM files WHERE id IN ({named})""",
        {"paths": json.dumps(paths)},
    )


def _insert(db: apsw.Connection, update: FileUpdate) -> None:
    file = update.file
    term_count = sum(chunk.terms.count(" ") + 1 for chunk in update.chunks)
    db.execute(
        f"INSERT INTO files ({_FILE_COLUMNS}, term_count) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(file.path, file.source, file.size, file.mtime, file.hash, file.stamp),
            *(file.date.isoformat() if file.date else None, file.evergreen, len(update.chunks)),
            *(json.dumps(file.warnings), term_count),
        ),
    )
    file_id = db.last_insert_rowid()
    db.executemany(
        """INSERT INTO chunks
            (file, position, start_line, end_line, hash, text, heading, terms, context, passage)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (
            (
                *(file_id, position, chunk.start_line, chunk.end_line),
                hashlib.blake2b(chunk.passage.encode(), digest_size=16).digest(),
                *(chunk.text, chunk.heading, chunk.terms, chunk.context, chunk.passage),
            )
            for position, chunk in enumerate(update.chunks)
        ),
    )
