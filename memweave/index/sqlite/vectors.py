"""SQL for the embedding cache."""

from __future__ import annotations

from collections.abc import Mapping

import apsw

from memweave.core.records import Backlog, Passage, VectorSpace
from memweave.index.compact import compacted
from memweave.index.rows import PASSAGE
from memweave.index.sqlite import sketches
from memweave.index.sqlite.documents import rows, writing

_HAS_VECTOR = "EXISTS (SELECT 1 FROM vectors v WHERE v.space = :space AND v.hash = c.hash)"
_EMBEDDED_THROUGH = "coalesce((SELECT embedded_through FROM spaces WHERE key = :space), 0)"


def spaces(db: apsw.Connection) -> list[VectorSpace]:
    found = rows(db, "SELECT key, name, probe, baseline FROM spaces ORDER BY last_used DESC")
    return [VectorSpace(*row) for row in found]


def use_space(db: apsw.Connection, space: VectorSpace) -> None:
    with writing(db):
        db.execute(
            """INSERT INTO spaces (key, name, probe, baseline, last_used)
            VALUES (?, ?, ?, ?, (SELECT coalesce(max(last_used), 0) + 1 FROM spaces))
            ON CONFLICT (key) DO UPDATE SET last_used = excluded.last_used""",
            (space.key, space.name, space.probe, space.baseline),
        )


def backlog(db: apsw.Connection, space: VectorSpace) -> Backlog:
    query = f"""
        SELECT count(*), coalesce(sum({_HAS_VECTOR}), 0)
        FROM chunks c WHERE c.id > {_EMBEDDED_THROUGH}"""
    unchecked, cached = rows(db, query, {"space": space.key})[0]
    return Backlog(cached, unchecked - cached)


def passages(db: apsw.Connection, space: VectorSpace, before: int | None, limit: int) -> list[Passage]:
    query = f"""
        SELECT c.id, c.hash, {PASSAGE} FROM chunks c
        WHERE c.id > {_EMBEDDED_THROUGH} AND c.id < coalesce(:before, 1 << 62) AND NOT {_HAS_VECTOR}
        ORDER BY c.id DESC LIMIT :limit"""
    return [Passage(*row) for row in rows(db, query, {"space": space.key, "before": before, "limit": limit})]


def store(db: apsw.Connection, space: VectorSpace, vectors: Mapping[Passage, bytes]) -> None:
    stored = zip(vectors, compacted(list(vectors.values())), strict=True)
    with writing(db):
        db.executemany(
            """INSERT OR IGNORE INTO vectors (space, hash, vector)
            SELECT ?, hash, ? FROM chunks WHERE id = ? AND hash = ?""",
            [(space.key, vector, passage.chunk_id, passage.hash) for passage, vector in stored],
        )


def mark_embedded(db: apsw.Connection, space: VectorSpace) -> None:
    with writing(db):
        sketches.add_missing(db, space)
        db.execute(
            f"""UPDATE spaces SET embedded_through = coalesce(
                (SELECT c.id - 1 FROM chunks c
                 WHERE c.id > embedded_through AND NOT {_HAS_VECTOR} ORDER BY c.id LIMIT 1),
                (SELECT max(id) FROM chunks), 0)
            WHERE key = :space""",
            {"space": space.key},
        )


def trim(db: apsw.Connection, capacity: int) -> None:
    with writing(db):
        db.execute(
            """
            DELETE FROM vectors
            WHERE id NOT IN (SELECT id FROM vectors ORDER BY id DESC LIMIT :capacity) AND (
                hash NOT IN (SELECT hash FROM chunks)
                OR space != (SELECT key FROM spaces ORDER BY last_used DESC LIMIT 1));
            DELETE FROM sketches WHERE space != (SELECT key FROM spaces ORDER BY last_used DESC LIMIT 1);
            UPDATE spaces SET embedded_through = 0, centre = NULL
            WHERE last_used < (SELECT max(last_used) FROM spaces)""",
            {"capacity": capacity},
        )


def drop(db: apsw.Connection) -> None:
    with writing(db):
        db.execute(
            "DELETE FROM vectors; DELETE FROM sketches; UPDATE spaces SET embedded_through = 0, centre = NULL"
        )
