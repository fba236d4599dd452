"""SQL for one search."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import apsw

from memweave.index.sqlite.connection import Connection
from memweave.index.sqlite.documents import day, rows
from memweave.records import Candidate, Filters, QueryVector, TermStatistics, VectorSpace

_CONTEXT_WEIGHT = 0.5  # a word in a heading counts for less than one in the line


class SqliteView:
    """Two connections that read the same state, so that both sides of a search run at once."""

    def __init__(self, for_keywords: Connection, for_vectors: Connection, filters: Filters) -> None:
        self._keywords, self._vectors = for_keywords, for_vectors
        self._filters = filters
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
        return await self._ids(self._keywords, query, terms=quoted, limit=limit)

    async def by_vector(self, query: QueryVector, limit: int) -> list[int]:
        nearest = f"""
            SELECT c.id FROM chunks c JOIN files f ON f.id = c.file
            CROSS JOIN vectors v ON v.space = :space AND v.hash = c.hash
            WHERE {self._visible}
            ORDER BY vec_distance_cosine(v.vector, :vector) NULLS LAST, f.path, c.position LIMIT :limit"""
        return await self._ids(
            self._vectors, nearest, space=query.space.key, vector=query.vector, limit=limit
        )

    async def statistics(self, terms: Collection[str]) -> TermStatistics:
        return await self._keywords.run(_statistics, terms)

    async def load(self, ids: Collection[int], space: VectorSpace | None = None) -> list[Candidate]:
        query = f"""
            SELECT c.id, f.path, f.source, c.position, c.start_line, c.end_line, c.text, c.heading,
                c.terms, c.context, f.date, f.evergreen,
                (SELECT vector FROM vectors v WHERE v.space = :space AND v.hash = c.hash)
            FROM chunks c JOIN files f ON f.id = c.file
            WHERE c.id IN (SELECT value FROM json_each(:ids)) AND {self._visible}
            ORDER BY f.path, c.position"""
        values = self._values | {"ids": json.dumps(list(ids)), "space": space and space.key}
        return await self._keywords.run(
            lambda db: [_candidate(list(row)) for row in db.execute(query, values)]
        )

    async def newest(self, limit: int) -> list[int]:
        query = f"""
            SELECT c.id FROM files f CROSS JOIN chunks c ON c.file = f.id WHERE {self._visible}
            ORDER BY f.date DESC, f.path, c.position LIMIT :limit"""
        return await self._ids(self._keywords, query, limit=limit)

    async def sample(self, limit: int) -> list[int]:
        query = f"""
            SELECT c.id FROM chunks c JOIN files f ON f.id = c.file WHERE {self._visible}
            ORDER BY c.hash LIMIT :limit"""
        return await self._ids(self._keywords, query, limit=limit)

    async def neighbours(self, ids: Collection[int], distance: int) -> list[int]:
        query = f"""
            SELECT DISTINCT c.id FROM chunks own CROSS JOIN files f ON f.id = own.file CROSS JOIN chunks c
                ON c.file = own.file AND c.position BETWEEN own.position - :far AND own.position + :far
            WHERE own.id IN (SELECT value FROM json_each(:ids)) AND {self._visible}"""
        return await self._ids(self._keywords, query, ids=json.dumps(list(ids)), far=distance)

    def between(self, since: dt.date, until: dt.date) -> SqliteView:
        old = self._filters
        narrowed = replace(old, since=max(since, old.since or since), until=min(until, old.until or until))
        return SqliteView(self._keywords, self._vectors, narrowed)

    async def _ids(self, connection: Connection, query: str, **values: Any) -> list[int]:
        return [chunk_id for (chunk_id,) in await connection.run(rows, query, self._values | values)]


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
