"""SQL for one search."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import Any

import apsw

from memweave.index.sqlite.connection import Connection
from memweave.index.sqlite.documents import day, rows
from memweave.records import Candidate, Filters, QueryVector, TermStatistics

_CONTEXT_WEIGHT = 0.5  # a word in a heading counts for less than one in the line


class SqliteView:
    """Two connections that read the same state, so that both sides of a search run at once."""

    def __init__(self, for_keywords: Connection, for_vectors: Connection, filters: Filters) -> None:
        self._keywords, self._vectors = for_keywords, for_vectors
        self._visible, self._values = _conditions(filters)

    # Ties go by path and position, never by id, so that a rebuilt index answers alike.
    async def by_keyword(self, terms: Sequence[str], limit: int) -> list[int]:
        if not terms:
            return []
        query = f"""
            SELECT c.id FROM keywords CROSS JOIN chunks c ON c.id = keywords.rowid
            JOIN files f ON f.id = c.file
            WHERE keywords MATCH :terms AND {self._visible}
            ORDER BY bm25(keywords, 1, {_CONTEXT_WEIGHT}), f.path, c.position LIMIT :limit"""
        quoted = " OR ".join('"' + term.replace('"', '""') + '"' for term in terms)
        found = await self._keywords.run(rows, query, self._values | {"terms": quoted, "limit": limit})
        return [chunk_id for (chunk_id,) in found]

    async def by_vector(self, query: QueryVector, limit: int) -> list[int]:
        nearest = f"""
            SELECT c.id FROM chunks c JOIN files f ON f.id = c.file
            CROSS JOIN vectors v ON v.space = :space AND v.hash = c.hash
            WHERE {self._visible}
            ORDER BY vec_distance_cosine(v.vector, :vector) NULLS LAST, f.path, c.position LIMIT :limit"""
        values = {"space": query.space.key, "vector": query.vector, "limit": limit}
        return [chunk_id for (chunk_id,) in await self._vectors.run(rows, nearest, self._values | values)]

    async def statistics(self, terms: Collection[str]) -> TermStatistics:
        return await self._keywords.run(_statistics, terms)

    async def load(self, ids: Collection[int], query: QueryVector | None = None) -> list[Candidate]:
        return await self._keywords.run(self._load, ids, query)

    def _load(self, db: apsw.Connection, ids: Collection[int], query: QueryVector | None) -> list[Candidate]:
        values = self._values | {"ids": json.dumps(list(ids))}
        cosine = "NULL"
        if query:
            cosine = """(SELECT coalesce(1 - vec_distance_cosine(v.vector, :vector), 0) FROM vectors v
                WHERE v.space = :space AND v.hash = c.hash)"""
            values |= {"space": query.space.key, "vector": query.vector}
        chunks = f"""
            SELECT c.id, f.path, f.source, c.position, c.start_line, c.end_line, c.text, c.heading,
                c.terms, c.context, f.date, f.evergreen, {cosine}
            FROM chunks c JOIN files f ON f.id = c.file
            WHERE c.id IN (SELECT value FROM json_each(:ids)) AND {self._visible}
            ORDER BY f.path, c.position"""
        return [_candidate(list(row)) for row in rows(db, chunks, values)]


def _candidate(row: list[Any]) -> Candidate:
    row[10:12] = day(row[10]), bool(row[11])
    return Candidate(*row)


def _statistics(db: apsw.Connection, terms: Collection[str]) -> TermStatistics:
    chunks, length = rows(db, "SELECT total(chunks), total(term_count) FROM files")[0]
    query = "SELECT term, doc FROM json_each(?) CROSS JOIN vocabulary ON term = value"
    frequency = dict(rows(db, query, (json.dumps(list(terms)),)))
    return TermStatistics(int(chunks), length / chunks if chunks else 1.0, frequency)


def _conditions(filters: Filters) -> tuple[str, dict[str, Any]]:
    tests: list[str] = ["1"]
    values: dict[str, Any] = {}
    for name, test, value in (
        ("source", "f.source = :source", filters.source),
        ("since", "f.date >= :since", filters.since and filters.since.isoformat()),
        ("until", "f.date <= :until", filters.until and filters.until.isoformat()),
    ):
        if value is not None:
            tests.append(test)
            values[name] = value
    return " AND ".join(tests), values
