"""SQL for one search."""

from __future__ import annotations

import datetime as dt
import json
import operator
from collections.abc import Collection, Sequence
from typing import Any

import apsw

from memweave.core.filters import Filters
from memweave.core.records import Candidate, QueryVector, Record, Selection, TermStatistics, VectorSpace
from memweave.core.validation import SMALL_INDEX_CHUNKS, SMALL_SCOPE_CHUNKS
from memweave.index.bm25 import CONTEXT_WEIGHT, best_by_bm25
from memweave.index.quantization import compacted, distances, expanded
from memweave.index.rows import (
    CANDIDATE_COLUMNS,
    FACET_COLUMNS,
    FORGOTTEN,
    FOUND_RECORD_COLUMNS,
    PAGE_KEYS,
    PAGE_ORDER,
    facet_test,
    of,
    read_candidate,
    read_record,
    resolved,
    vector_in,
)
from memweave.index.sqlite.cache import IndexCache
from memweave.index.sqlite.connection import Connection
from memweave.index.sqlite.writer import LISTED, rows

_PLACED = "CROSS JOIN facets x ON x.id = c.facet CROSS JOIN files f ON f.id = c.file"
_OF_SCOPE = "FROM facets x CROSS JOIN {} c ON c.facet = x.id"
_HAS_METADATA = """NOT EXISTS (
    SELECT key, value FROM json_each(:metadata) EXCEPT SELECT key, value FROM json_each(x.metadata))"""
_NOT_FORGOTTEN = f"NOT EXISTS ({FORGOTTEN})"
_FACET = of("x", FACET_COLUMNS)


class SqliteView:
    """Two connections that read the same state, so that both sides of a search run at once."""

    def __init__(
        self, for_keywords: Connection, for_vectors: Connection, kept: IndexCache, filters: Filters
    ) -> None:
        self._keywords, self._vectors = for_keywords, for_vectors
        self._kept, self._filters = kept, filters
        self._visible, self._values = facet_test(filters, ":{}", _HAS_METADATA)
        if filters.facets is not None:
            self._visible += " AND +x.id IN (SELECT value FROM json_each(:facets))"
            self._values["facets"] = json.dumps(filters.facets)
        self._narrow: bool | None = None

    async def with_conditions(self) -> SqliteView:
        """Find the facets that meet the filters' operators, so that every query can test for them."""
        if not self._filters.conditions:
            return self
        query = f"SELECT id, metadata FROM facets x WHERE {self._visible}"
        filters = await self._keywords.run(lambda db: resolved(self._filters, rows(db, query, self._values)))
        return self.under(filters)

    # Ties go by path and position, never by id, so that a rebuilt index answers alike.
    async def by_keyword(self, terms: Sequence[str], limit: int) -> list[int]:
        return await self._keywords.run(self._matching, terms, limit) if terms else []

    async def by_vector(self, query: QueryVector, limit: int) -> list[int]:
        return await self._vectors.run(self._nearest, query, limit)

    async def statistics(self, terms: Collection[str]) -> TermStatistics:
        return await self._keywords.run(_statistics, terms)

    async def load(self, ids: Collection[int], space: VectorSpace | None = None) -> list[Candidate]:
        query = f"""
            SELECT {CANDIDATE_COLUMNS},
                (SELECT vector FROM vectors v WHERE v.space = :space AND v.hash = c.hash), {_FACET}
            FROM chunks c {_PLACED}
            WHERE c.id IN (SELECT value FROM json_each(:ids)) AND {self._visible}
            AND (x.replaced OR {_NOT_FORGOTTEN}) ORDER BY f.path, c.position"""
        values = self._values | {"ids": json.dumps(list(ids)), "space": space and space.key}

        def candidates(db: apsw.Connection) -> list[Candidate]:
            found = rows(db, query, values)
            stored = list(filter(None, map(vector_in, found)))
            unpack = dict(
                zip(stored, expanded(stored, space.dimensions if space else 0), strict=True)
            ).__getitem__
            return [read_candidate(row, unpack) for row in found]

        return await self._keywords.run(candidates) if ids else []

    async def newest(self, limit: int) -> list[int]:
        query = f"""
            SELECT c.id FROM facets x CROSS JOIN files f ON f.id = x.file CROSS JOIN chunks c
            ON c.facet = x.id
            WHERE {self._visible} ORDER BY x.date DESC, f.path, c.position LIMIT :limit"""
        return await self._ids(self._keywords, query, limit=limit)

    async def sample(self, limit: int) -> list[int]:
        query = f"SELECT c.id FROM chunks c {_PLACED} WHERE {self._visible} ORDER BY c.hash LIMIT :limit"
        return await self._ids(self._keywords, query, limit=limit)

    async def neighbours(self, ids: Collection[int], distance: int) -> list[int]:
        query = f"""
            SELECT DISTINCT c.id FROM chunks own CROSS JOIN chunks c
                ON c.file = own.file AND c.position BETWEEN own.position - :far AND own.position + :far
                {_PLACED}
            WHERE own.id IN (SELECT value FROM json_each(:ids)) AND {self._visible}"""
        return await self._ids(self._keywords, query, ids=json.dumps(list(ids)), far=distance)

    async def chunks_of(self, memories: Collection[str]) -> list[int]:
        query = f"""
            SELECT c.id FROM records r CROSS JOIN chunks c ON c.file = r.file AND c.memory = r.memory
            {_PLACED}
            WHERE r.memory IN (SELECT value FROM json_each(:ids)) AND {self._visible}"""
        return await self._ids(self._keywords, query, ids=json.dumps(list(memories)))

    async def records(self, selection: Selection) -> list[Record]:
        return await self._keywords.run(self._records, selection)

    async def has_links(self) -> bool:
        return bool(await self._keywords.run(rows, "SELECT 1 FROM records WHERE subject IS NOT NULL LIMIT 1"))

    async def paths(self) -> list[str]:
        query = (
            f"SELECT DISTINCT f.path FROM facets x CROSS JOIN files f ON f.id = x.file WHERE {self._visible}"
        )
        return [path for (path,) in await self._keywords.run(rows, query, self._values)]

    async def owners(self) -> list[tuple[str | None, str | None]]:
        query = f"SELECT DISTINCT user_name, agent FROM facets x WHERE {self._visible} AND type <> ''"
        return await self._keywords.run(rows, query, self._values)

    def under(self, filters: Filters) -> SqliteView:
        return SqliteView(self._keywords, self._vectors, self._kept, filters)

    def between(self, since: dt.date, until: dt.date) -> SqliteView:
        return self.under(self._filters.between(since, until))

    def _is_narrow(self, db: apsw.Connection) -> bool:
        """Whether the caller sees a few chunks of many, as one of a service's users does."""
        if self._narrow is None:
            some = f"SELECT 1 {_OF_SCOPE.format('chunks')} WHERE {self._visible} LIMIT :most"
            count = f"SELECT count(*) FROM ({some})"
            self._narrow = (
                not self._filters.all_scopes
                and db.execute("SELECT chunks FROM state").get > SMALL_INDEX_CHUNKS
                and db.execute(count, self._values | {"most": SMALL_SCOPE_CHUNKS}).get < SMALL_SCOPE_CHUNKS
            )
        return self._narrow

    def _records(self, db: apsw.Connection, selection: Selection) -> list[Record]:
        tests, values = [self._visible], self._values | {"limit": selection.limit or -1}
        tests += [] if "forgotten" in selection.statuses else [_NOT_FORGOTTEN]
        # A look-up by key must use that key's index, so + keeps the planner off the others.
        is_keyed = not selection.columns().keys() <= {"kind", "status", "pinned", "task", "path"}
        by_scope = selection.ids is None and self._is_narrow(db)
        for column, wanted in selection.columns().items():
            name = "f.path" if column == "path" else f"c.{column}"
            name = f"+{name}" if by_scope or (column == "kind" and is_keyed) else name
            tests.append(f"{name} IN (SELECT value FROM json_each(:{column}))")
            values[column] = json.dumps(wanted)
        if selection.other_than:
            tests.append("c.memory NOT IN (SELECT value FROM json_each(:other_than))")
            values["other_than"] = json.dumps(selection.other_than)
        order = "x.date DESC, c.at DESC, f.path, c.start_line DESC, c.position DESC"
        if selection.after:
            order = PAGE_ORDER
            values = values | dict(zip(PAGE_KEYS, selection.after, strict=True))
            tests.append(f"({order}) > ({', '.join(f':{key}' for key in PAGE_KEYS)})")
        tables = f"FROM records c {_PLACED}"
        if by_scope:
            tables = f"{_OF_SCOPE.format('records')} CROSS JOIN files f ON f.id = c.file"
        query = f"""
            SELECT {FOUND_RECORD_COLUMNS}, {_FACET} {tables}
            WHERE {" AND ".join(tests)} ORDER BY {order} LIMIT :limit"""
        return list(map(read_record, rows(db, query, values)))

    def _matching(self, db: apsw.Connection, wanted: Sequence[str], limit: int) -> list[int]:
        if self._is_narrow(db):  # FTS5 would score the matches of every scope
            query = f"""
                SELECT c.id, c.terms, c.context {_OF_SCOPE.format("chunks")}
                CROSS JOIN files f ON f.id = c.file WHERE {self._visible} ORDER BY f.path, c.position"""
            return best_by_bm25(rows(db, query, self._values), _statistics(db, wanted), limit)
        if (ranked := self._kept.postings.ranked(db, _statistics(db, wanted), 2 * limit)) is not None:
            for best in ranked:
                if len(found := self._first_visible(db, best, limit)) == limit:
                    break
            return found
        terms = " OR ".join('"' + term.replace('"', '""') + '"' for term in wanted)
        scored = f"SELECT rowid AS id, bm25(keywords, 1, {CONTEXT_WEIGHT}) AS score FROM keywords(:terms)"
        # Looking up a match's facet costs more than scoring it, so try the best few first.
        for most in (6 * limit, 100 * limit):
            best = rows(db, f"{scored} ORDER BY score LIMIT :most", {"terms": terms, "most": most})
            found = self._first_visible(db, best, limit)
            if len(best) < most or (len(found) == limit and dict(best)[found[-1]] < best[-1][1]):
                return found
        visible = f"SELECT c.id FROM facets x CROSS JOIN chunks c ON c.facet = x.id WHERE {self._visible}"
        every = rows(
            db, f"{scored} WHERE +rowid IN ({visible}) ORDER BY score", self._values | {"terms": terms}
        )
        return self._first_visible(db, every, limit)

    def _nearest(self, db: apsw.Connection, query: QueryVector, limit: int) -> list[int]:
        if (best := self._kept.matrix.nearest(db, query, limit, self._visible, self._values)) is not None:
            return self._first(db, best, limit)
        is_narrow = self._is_narrow(db)
        shortlist = (
            None
            if is_narrow
            else self._kept.sketches.shortlist(db, query, limit, self._visible, self._values)
        )
        if shortlist is None:
            size = query.space.dimensions
            distance = "vec_distance_cosine(vec_int8(substr(v.vector, 1, :size)), vec_int8(:coarse))"
            scan = f"""
                SELECT c.id, v.vector {_OF_SCOPE.format("chunks")} CROSS JOIN files f ON f.id = c.file
                CROSS JOIN vectors v ON v.space = :space AND v.hash = c.hash
                WHERE {self._visible} ORDER BY coalesce({distance}, 2), f.path, c.position LIMIT :most"""
            values = {"space": query.space.key, "size": size, "coarse": compacted([query.vector])[0][:size]}
            near = rows(db, scan, self._values | values | {"most": 2 * limit})
        else:
            listed = """
                SELECT s.chunk, v.vector FROM json_each(?)
                CROSS JOIN sketches s ON s.id = value CROSS JOIN vectors v ON v.id = s.vector"""
            near = rows(db, listed, (json.dumps(shortlist),))
        scored = zip((row[0] for row in near), distances([row[1] for row in near], query.vector), strict=True)
        return self._first(db, sorted(scored, key=operator.itemgetter(1)), limit)

    def _first(self, db: apsw.Connection, scored: list[tuple[int, float]], limit: int) -> list[int]:
        """Like `_first_visible` for chunks that have passed the filters. Only a tie at the cut needs SQL."""
        if len(scored) > limit and scored[limit - 1][1] == scored[limit][1]:
            return self._first_visible(db, scored, limit)
        return [chunk for chunk, _ in scored[:limit]]

    def _first_visible(self, db: apsw.Connection, scored: list[tuple[int, float]], limit: int) -> list[int]:
        """Return the best `limit` chunks that pass the filters.

        `scored` must be sorted, best (lowest) first.
        """
        scores = dict(scored)
        found: list[tuple[Any, ...]] = []  # score, path, position, id
        query = f"""
            SELECT f.path, c.position, c.id FROM json_each(:ids) CROSS JOIN chunks c ON c.id = value {_PLACED}
            WHERE {self._visible}"""
        start = 0
        while start < len(scored) and (len(found) < limit or scored[start][1] <= found[limit - 1][0]):
            end = 2 * start + limit + 1  # doubling keeps a long run of ties linear
            ids, start = json.dumps([chunk for chunk, _ in scored[start:end]]), end
            found = sorted(
                found + [(scores[row[2]], *row) for row in rows(db, query, self._values | {"ids": ids})]
            )
        return [row[3] for row in found[:limit]]

    async def _ids(self, connection: Connection, query: str, **values: Any) -> list[int]:
        return [chunk_id for (chunk_id,) in await connection.run(rows, query, self._values | values)]


def _statistics(db: apsw.Connection, terms: Collection[str]) -> TermStatistics:
    [(chunks, length)] = rows(db, "SELECT chunks, term_count FROM state")
    frequency = dict(
        rows(db, f"SELECT term, chunks FROM frequencies WHERE term IN {LISTED}", (json.dumps(list(terms)),))
    )
    return TermStatistics(chunks, length / chunks if chunks else 1.0, frequency)
