"""Erase what deleted chunks have left in the index."""

from __future__ import annotations

import apsw

from memweave.core.limits import SMALL_INDEX_CHUNKS
from memweave.exceptions import IndexUnavailableError
from memweave.index.sqlite.documents import rows, writing

_RELEASED_VECTORS = """
    WITH RECURSIVE every (space) AS (
        SELECT min(space) FROM vectors UNION ALL
        SELECT (SELECT min(space) FROM vectors WHERE space > every.space) FROM every WHERE space IS NOT NULL)
    DELETE FROM vectors WHERE space IN every
    AND hash IN (SELECT hash FROM released r WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE hash = r.hash))"""


def erase_traces(db: apsw.Connection, compact: bool) -> bool:
    """Return whether the file was rewritten, which in a large index takes too long to do unasked.

    SQLite overwrites what it deletes, but not the old place of a row that it once moved within a page.
    """
    [(chunks, has_remains)] = rows(db, "SELECT chunks, has_remains FROM state")
    compact = compact or has_remains or chunks <= SMALL_INDEX_CHUNKS
    with writing(db):
        if compact:
            db.execute("DELETE FROM vectors WHERE hash NOT IN (SELECT hash FROM chunks)")
            db.execute("INSERT INTO keywords (keywords) VALUES ('rebuild')")
        else:
            db.execute(_RELEASED_VECTORS)
        db.execute("DELETE FROM released")
    rewrite = "VACUUM; UPDATE state SET has_remains = 0;" if compact else ""
    [(busy, _, _)] = rows(db, f"{rewrite} PRAGMA wal_checkpoint(TRUNCATE)")  # the log has the old pages
    if busy:
        raise IndexUnavailableError(f"another process is still reading the old text in {db.filename}-wal")
    return bool(compact)
