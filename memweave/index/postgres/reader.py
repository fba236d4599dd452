"""`IndexView` on PostgreSQL: keyword search with BM25, vector search, and look-ups of records."""

from __future__ import annotations

import asyncio
import datetime as dt
import itertools
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from memweave.core.filters import Filters
from memweave.core.records import Candidate, QueryVector, Record, Selection, TermStatistics, VectorSpace
from memweave.core.validation import SMALL_INDEX_CHUNKS, SMALL_SCOPE_CHUNKS
from memweave.index.bm25 import K1, B, best_by_bm25, idf
from memweave.index.postgres import vectors
from memweave.index.postgres.schema import Connection, rows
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
)

_RARE_CHUNKS = 1000  # this many chunks can be scored in a few milliseconds
_MOST_PAIRED = 8

_SATURATION = f"({2 * K1 * (1 - B)} + %(per_keyword)s::float8 * cardinality(keywords))"
_FEW_TERMS = 12

# OFFSET 0 keeps each look-up by key, whatever the planner believes about a workspace that it has not seen.
_FILE = "LATERAL (SELECT * FROM files WHERE (workspace, id) = (c.workspace, c.file) OFFSET 0) f"
_FACET = "LATERAL (SELECT * FROM facets WHERE (workspace, id) = (c.workspace, c.facet) OFFSET 0) x"
_VECTOR = "FROM vectors WHERE (workspace, space, hash) = (c.workspace, %(space)s, c.hash) OFFSET 0"
_IN_FACET = "LATERAL (SELECT * FROM chunks WHERE (workspace, facet) = (x.workspace, x.id) OFFSET 0) c"
_NOT_FORGOTTEN = f"NOT EXISTS ({FORGOTTEN} AND s.workspace = c.workspace OFFSET 0)"
_FACET_COLUMNS = f"{of('x', FACET_COLUMNS)}::text"
_SMALL_SHARE = 50  # a filter that passes less than 1 row in this many is faster with an exact scan
_PRIVATE = "(x.user_name IS NOT NULL OR x.agent IS NOT NULL)"
_FEW_PRIVATE = 1000
_MOST_EF_SEARCH = 1000


def codes(workspace: int, terms: Iterable[str]) -> list[int]:
    """Hash terms to integers. A collision only adds a candidate, which the ranking then drops."""
    return [zlib.crc32(term.encode(), workspace & 0xFFFFFFFF) - 2**31 for term in terms]


def chunk_codes(workspace: int, terms: str, context: str) -> list[int]:
    """List a chunk's own terms twice, so that a term in its heading counts half as much."""
    return 2 * codes(workspace, terms.split()) + codes(workspace, context.split())


def conditions(terms: Iterable[str], statistics: TermStatistics) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield SQL conditions to try in turn, from the most selective to "has any term".

    Each comes with its groups of terms, which are the parameters any0, any1 and so on.
    """
    holds_any = "keywords && %(any{})s::int[]".format
    ordered = sorted(terms, key=lambda term: statistics.frequency.get(term, 0))
    totals = itertools.accumulate(statistics.frequency.get(term, 0) for term in ordered)
    rare = max(sum(total <= _RARE_CHUNKS for total in totals), 1)
    # A chunk with just one common term is seldom among the best, and most matches are such.
    if common := ordered[rare:]:
        pairs = range(min(len(common) - 1, _MOST_PAIRED))
        two_common = (f"{holds_any(2 * n + 1)} AND {holds_any(2 * n + 2)}" for n in pairs)
        groups = (group for n in pairs for group in ([common[n]], common[n + 1 :]))
        yield " OR ".join([holds_any(0), *two_common]), [ordered[:rare], *groups]
    yield holds_any(0), [ordered]


def bm25(terms: int) -> str:
    """SQL for a chunk's BM25 score. Past a few terms, it reads the chunk's keywords once for all of them."""
    code, weight = "(%(codes)s::int[])[{}]".format, "(%(weights)s::float8[])[{}]".format
    if terms <= _FEW_TERMS:
        return " + ".join(
            f"CASE WHEN {code(n)} = ANY (keywords) THEN {weight(n)} / "
            f"(1 + {_SATURATION} / cardinality(array_positions(keywords, {code(n)}))) ELSE 0 END"
            for n in range(1, terms + 1)
        )
    return f"""(
        SELECT sum({weight("array_position(%(codes)s::int[], code)")} / (1 + {_SATURATION} / times))
        FROM (SELECT code, count(*) AS times FROM (SELECT unnest(keywords) AS code) every
            WHERE code = ANY (%(codes)s::int[]) GROUP BY code) counted)"""


@dataclass(slots=True)
class Snapshot:
    """Two connections that read the same state, so that both sides of a search run at once."""

    keywords: Connection
    vectors: Connection
    workspace: int
    chunks: int
    term_count: int
    ef_search: int
    frequency: dict[str, int] = field(default_factory=dict)


class PostgresView:
    def __init__(self, snapshot: Snapshot, filters: Filters) -> None:
        self._at, self._filters = snapshot, filters
        self._visible, self._values = facet_test(filters, "%({})s", "x.metadata @> %(metadata)s::jsonb")
        self._values["workspace"] = snapshot.workspace
        if filters.facets is not None:
            self._visible += " AND x.id + 0 = ANY (%(facets)s::bigint[])"
            self._values["facets"] = list(filters.facets)
        self._narrow: bool | None = None

    async def with_conditions(self) -> PostgresView:
        """Find the facets that meet the filters' operators, so that every query can test for them."""
        if not self._filters.conditions:
            return self
        found = await rows(self._at.keywords, f"SELECT id, metadata::text FROM {self._facets}", self._values)
        return PostgresView(self._at, await asyncio.to_thread(resolved, self._filters, found))

    @property
    def _facets(self) -> str:
        return f"(SELECT * FROM facets x WHERE workspace = %(workspace)s AND {self._visible} OFFSET 0) x"

    async def _is_narrow(self) -> bool:
        """Whether the caller sees a few chunks of many, as one of a service's users does."""
        if self._filters.all_scopes or self._at.chunks <= SMALL_INDEX_CHUNKS:
            return False
        if self._narrow is None:
            query = f"""
                SELECT count(*) + coalesce(sum(chunks), 0) < {SMALL_SCOPE_CHUNKS}
                FROM (SELECT chunks FROM {self._facets} LIMIT {SMALL_SCOPE_CHUNKS}) x"""
            [(self._narrow,)] = await rows(self._at.keywords, query, self._values)
        return bool(self._narrow)

    # Ties go by path and position, never by id, so that a rebuilt index answers alike.
    async def by_keyword(self, terms: Sequence[str], limit: int) -> list[int]:
        if not terms:
            return []
        statistics = await self.statistics(terms)
        if self._at.chunks < SMALL_SCOPE_CHUNKS or await self._is_narrow():
            query = f"""
                SELECT c.id, c.terms, c.context FROM {self._facets}, {_IN_FACET}, {_FILE}
                ORDER BY f.path, c.position"""
            every = await rows(self._at.keywords, query, self._values)
            return await asyncio.to_thread(best_by_bm25, every, statistics, limit)
        score = bm25(len(terms))
        values = {
            "codes": codes(self._at.workspace, terms),
            "weights": [idf(term, statistics) for term in terms],
            "per_keyword": K1 * B / statistics.average_length,
        }
        for matches, groups in conditions(terms, statistics):
            values |= {f"any{n}": codes(self._at.workspace, group) for n, group in enumerate(groups)}
            query = f"""
                SELECT c.id FROM (
                    SELECT c.workspace, c.id, c.file, c.position, c.score FROM (
                        SELECT workspace, id, file, facet, position, {score} AS score FROM chunks c
                        WHERE {matches} ORDER BY score DESC OFFSET 0
                    ) c, {_FACET} WHERE c.workspace = %(workspace)s AND {self._visible}
                    ORDER BY score DESC FETCH FIRST %(limit)s ROWS WITH TIES
                ) c, {_FILE} ORDER BY score DESC, f.path, c.position LIMIT %(limit)s"""
            if len(found := await self._ids(query, limit=limit, **values)) == limit:
                break
        return found

    async def by_vector(self, query: QueryVector, limit: int) -> list[int]:
        db, vector = self._at.vectors, vectors.as_vector(query.vector)
        values = self._values | {"space": query.space.key, "vector": vector, "limit": limit}
        found = (
            await self._approximately(query.space, values) if self._at.chunks > vectors.EXACT_UP_TO else []
        )
        if len(found) < limit:  # HNSW gives up where a scope lies far from the query
            found = await rows(db, self._exact_query("true"), values)
        return list(dict.fromkeys(chunk for _, chunk in found))[:limit]

    async def _approximately(self, space: VectorSpace, values: dict[str, Any]) -> list[tuple[float, int]]:
        """Search the HNSW index. Return nothing if there is none, or the filters pass too few rows for it."""
        survey = f"""
            SELECT coalesce(sum(chunks), 0), coalesce(sum(chunks) FILTER (WHERE {_PRIVATE}), 0),
                to_regclass(%(index)s) IS NOT NULL, set_config('hnsw.ef_search', %(ef_search)s, true),
                set_config('hnsw.iterative_scan', 'relaxed_order', true),
                set_config('enable_sort', 'off', true),
                set_config('plan_cache_mode', 'force_custom_plan', true)
            FROM facets x WHERE workspace = %(workspace)s AND {self._visible}"""
        db, ef_search = self._at.vectors, min(max(self._at.ef_search, values["limit"]), _MOST_EF_SEARCH)
        settings = {"index": vectors.index_name(self._at.workspace, space), "ef_search": str(ef_search)}
        [(visible, private, has_index, *_)] = await rows(db, survey, values | settings)
        if not has_index or visible <= max(vectors.EXACT_UP_TO, self._at.chunks / _SMALL_SHARE):
            return []
        found = await rows(db, self._hnsw_query(space), values)
        # HNSW can miss outliers, which one user's few private rows often are, so those are scanned exactly.
        if len(found) == values["limit"] and 0 < private <= _FEW_PRIVATE:
            found = sorted(
                found + await rows(db, self._exact_query(_PRIVATE), values), key=lambda row: row[0]
            )
        return found

    def _exact_query(self, among: str) -> str:
        return f"""
            SELECT distance, c.id FROM (
                SELECT c.workspace, c.id, c.file, c.position, v.embedding <=> %(vector)s AS distance
                FROM facets x, {_IN_FACET}, LATERAL (SELECT embedding {_VECTOR}) v
                WHERE x.workspace = %(workspace)s AND {self._visible} AND {among}
                ORDER BY distance FETCH FIRST %(limit)s ROWS WITH TIES
            ) c, {_FILE} ORDER BY distance, f.path, c.position LIMIT %(limit)s"""

    def _hnsw_query(self, space: VectorSpace) -> str:
        typed = "{}({})".format(*vectors.indexed_type(space))
        holders = f"""
            SELECT c.workspace, c.id, c.file, c.position FROM chunks c, {_FACET}
            WHERE (c.workspace, c.hash) = (v.workspace, v.hash) AND {self._visible} OFFSET 0"""
        return f"""
            WITH nearest AS MATERIALIZED (
                SELECT workspace, hash, embedding::{typed} <=> %(vector)s::{typed} AS distance FROM vectors v
                WHERE workspace = %(workspace)s AND space = %(space)s AND EXISTS ({holders})
                ORDER BY distance LIMIT %(limit)s)
            SELECT distance, c.id FROM nearest v, LATERAL ({holders}) c, {_FILE}
            ORDER BY distance + 0, f.path, c.position LIMIT %(limit)s"""

    async def statistics(self, terms: Collection[str]) -> TermStatistics:
        at = self._at
        if unknown := [term for term in terms if term not in at.frequency]:
            query = "SELECT term, chunks FROM frequencies WHERE workspace = %s AND term = ANY (%s)"
            at.frequency |= dict.fromkeys(unknown, 0) | dict(
                await rows(at.keywords, query, (at.workspace, unknown))
            )
        frequency = {term: at.frequency[term] for term in terms if at.frequency[term]}
        return TermStatistics(at.chunks, at.term_count / at.chunks if at.chunks else 1.0, frequency)

    async def load(self, ids: Collection[int], space: VectorSpace | None = None) -> list[Candidate]:
        query = f"""
            SELECT {CANDIDATE_COLUMNS}, (SELECT vector_send(embedding) {_VECTOR}), {_FACET_COLUMNS}
            FROM chunks c, {_FACET}, {_FILE}
            WHERE c.workspace = %(workspace)s AND c.id = ANY (%(ids)s::bigint[]) AND {self._visible}
            AND (x.replaced OR {_NOT_FORGOTTEN}) ORDER BY f.path, c.position"""
        values = self._values | {"ids": list(ids), "space": space and space.key}
        return [
            read_candidate(row, vectors.from_wire) for row in await rows(self._at.keywords, query, values)
        ]

    async def newest(self, limit: int) -> list[int]:
        query = f"""
            SELECT c.id FROM (
                SELECT * FROM facets x WHERE workspace = %(workspace)s AND chunks > 0 AND {self._visible}
                ORDER BY date DESC NULLS LAST FETCH FIRST %(limit)s ROWS WITH TIES
            ) x, {_IN_FACET}, {_FILE} ORDER BY x.date DESC NULLS LAST, f.path, c.position LIMIT %(limit)s"""
        return await self._ids(query, limit=limit)

    async def sample(self, limit: int) -> list[int]:
        query = f"""
            SELECT c.id FROM chunks c, {_FACET} WHERE c.workspace = %(workspace)s AND {self._visible}
            ORDER BY c.hash LIMIT %(limit)s"""
        return await self._ids(query, limit=limit)

    async def neighbours(self, ids: Collection[int], distance: int) -> list[int]:
        query = f"""
            SELECT DISTINCT c.id FROM chunks own, LATERAL (
                SELECT * FROM chunks WHERE (workspace, file) = (own.workspace, own.file)
                AND position BETWEEN own.position - %(far)s AND own.position + %(far)s OFFSET 0) c, {_FACET}
            WHERE own.workspace = %(workspace)s AND own.id = ANY (%(ids)s::bigint[]) AND {self._visible}"""
        return await self._ids(query, ids=list(ids), far=distance)

    async def chunks_of(self, memories: Collection[str]) -> list[int]:
        query = f"""
            SELECT c.id FROM records r, LATERAL (
                SELECT * FROM chunks WHERE (workspace, file, memory) = (r.workspace, r.file, r.memory)
                OFFSET 0) c,
                {_FACET} WHERE r.workspace = %(workspace)s AND r.memory = ANY (%(ids)s) AND {self._visible}"""
        return await self._ids(query, ids=list(memories))

    async def records(self, selection: Selection) -> list[Record]:
        wanted = selection.columns()
        tests = " AND ".join(
            f"{'f' if column == 'path' else 'c'}.{column} = ANY (%(any_{column})s)" for column in wanted
        )
        tests += "" if "forgotten" in selection.statuses else f" AND {_NOT_FORGOTTEN}"
        values: dict[str, Any] = {f"any_{column}": allowed for column, allowed in wanted.items()}
        values |= {"limit": selection.limit, "other_than": list(selection.other_than)}
        tests += " AND c.memory <> ALL (%(other_than)s)" if selection.other_than else ""
        order = "x.date DESC NULLS LAST, c.at DESC NULLS LAST, f.path, c.start_line DESC, c.position DESC"
        if selection.after:
            order = PAGE_ORDER
            values = values | dict(zip(PAGE_KEYS, selection.after, strict=True))
            tests += f" AND ({order}) > ({', '.join(f'%({key})s' for key in PAGE_KEYS)})"
        tables = f"records c, {_FACET}"
        if selection.ids is None and await self._is_narrow():
            tables = f"{self._facets}, {_IN_FACET.replace('chunks', 'records')}"
        query = f"""
            SELECT {FOUND_RECORD_COLUMNS}, {_FACET_COLUMNS} FROM {tables}, {_FILE}
            WHERE c.workspace = %(workspace)s AND {tests} AND {self._visible}
            ORDER BY {order} LIMIT %(limit)s"""
        found = await rows(self._at.keywords, query, self._values | values)
        return await asyncio.to_thread(lambda: list(map(read_record, found)))

    async def has_links(self) -> bool:
        query = "SELECT FROM records WHERE workspace = %s AND subject IS NOT NULL ORDER BY subject LIMIT 1"
        return bool(await rows(self._at.keywords, query, (self._at.workspace,)))

    async def paths(self) -> list[str]:
        query = f"SELECT DISTINCT f.path FROM (SELECT * FROM {self._facets}) c, {_FILE}"
        return [path for (path,) in await rows(self._at.keywords, query, self._values)]

    async def owners(self) -> list[tuple[str | None, str | None]]:
        query = f"SELECT DISTINCT user_name, agent FROM {self._facets} WHERE type <> ''"
        return await rows(self._at.keywords, query, self._values)

    def under(self, filters: Filters) -> PostgresView:
        return PostgresView(self._at, filters)

    def between(self, since: dt.date, until: dt.date) -> PostgresView:
        return self.under(self._filters.between(since, until))

    async def _ids(self, query: str, **values: Any) -> list[int]:
        return [chunk for (chunk,) in await rows(self._at.keywords, query, self._values | values)]
