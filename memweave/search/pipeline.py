"""One search, from the query to its results."""

from __future__ import annotations

import asyncio
import functools
import heapq
import itertools
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from memweave.core.protocols import Index, IndexView
from memweave.core.records import QueryVector
from memweave.indexer import Indexer
from memweave.providers.rerank import Reranker
from memweave.search.later import with_later_notes
from memweave.search.plugins import Plugins
from memweave.search.query import Query
from memweave.search.ranking.bearing import SHOP_TALK, bearing
from memweave.search.ranking.certainty import calibrated
from memweave.search.ranking.hits import DIGITS, Hit
from memweave.search.ranking.importance import weigh_by_importance
from memweave.search.ranking.mmr import diversify
from memweave.search.ranking.recency import weigh_by_age
from memweave.search.ranking.relations import weigh_by_status
from memweave.search.ranking.repeats import without_repeats
from memweave.search.ranking.rerank import rerank
from memweave.search.snippets import snippet
from memweave.search.strategy import find
from memweave.search.updates import Updates
from memweave.search.versions import in_order_asked
from memweave.text.language import is_foreign
from memweave.types import SearchResult, SearchResults
from memweave.workspace.citations import is_stale

log = logging.getLogger(__name__)


class Searcher:
    def __init__(self, index: Index, indexer: Indexer, plugins: Plugins, reranker: Reranker) -> None:
        self._reranker, self._workspace = reranker, str(indexer.workspace.root)
        self._index, self._indexer, self._plugins = index, indexer, plugins

    async def search(self, query: Query) -> SearchResults:
        self._plugins.check(query)
        if not query.text:
            return SearchResults(min_score=query.options.min_score)
        async with self._found(query) as (view, found, vector):
            pool = found
            if query.is_prompt:
                shop_talk = await self._indexer.vectors_of(vector.space, SHOP_TALK) if vector else []
                found = await asyncio.to_thread(bearing, found, query.question, vector, shop_talk)
            if query.options.rerank:
                found = await asyncio.to_thread(rerank, found, query.text, self._reranker)
            if query.options.strategy not in self._plugins.strategies:
                found = calibrated(found)
            most = len(found) if self._plugins.postprocessors else query.options.max_results
            hits = await asyncio.to_thread(_rank, found, query, vector, most)
            updates = Updates(view, pool if query.is_prompt else found, query, vector, self._indexer.embed)
            hits = await with_later_notes(await in_order_asked(hits, updates, query), updates)
        if self._plugins.postprocessors:
            hits = await self._plugins.postprocess(hits, query)
        results = await asyncio.to_thread(
            lambda: [_present(hit, query, self._workspace) for hit in hits[: query.options.max_results]]
        )
        best = round(max((hit.score for hit in found), default=0.0), DIGITS)
        log.debug("search: %d candidates, best %.3f, %d results", len(found), best, len(results))
        return SearchResults(results, best_score=best, min_score=query.options.min_score)

    async def ranked(self, query: Query) -> list[Hit]:
        """Every candidate that passes the threshold, by relevance alone, for memweave's own look-ups."""
        async with self._found(query) as (_, found, _):
            return [hit for hit in found if hit.score >= query.options.min_score]

    @asynccontextmanager
    async def _found(self, query: Query) -> AsyncIterator[tuple[IndexView, list[Hit], QueryVector | None]]:
        custom = query.options.strategy in self._plugins.strategies
        if query.options.strategy == "vector" and self._indexer.model is None and not custom:
            log.warning("no embedding model is set; searching by keyword")
        space = await self._indexer.prepare_search(
            vectors=custom or query.options.strategy != "keyword",
            foreign=not custom and not query.text.isascii() and is_foreign(query.text),
        )
        embed = functools.partial(self._indexer.query_vector, space)
        async with self._index.view(replace(query.filters, replaced_too=not custom)) as view:
            if custom:
                vector = await embed(query.text)
                yield view, await self._plugins.find(view, query, vector, self._indexer.model or ""), vector
            else:
                yield view, *await find(view, query, embed)


def merged(found: list[SearchResults], limit: int) -> SearchResults:
    """Merge several workspaces' results by score, which is comparable between them."""
    hits = heapq.merge(*found, key=lambda hit: -hit.score)
    best = max(results.best_score for results in found)
    return SearchResults(itertools.islice(hits, limit), best_score=best, min_score=found[0].min_score)


def _rank(found: list[Hit], query: Query, vector: QueryVector | None, most: int) -> list[Hit]:
    """The threshold comes first, so the steps after it reorder and never hide."""
    hits = [hit for hit in found if hit.score >= query.options.min_score]
    hits = weigh_by_importance(weigh_by_age(weigh_by_status(hits, query), query), query)
    if query.options.mmr_lambda is not None:
        hits = diversify(hits, query.options.mmr_lambda, query.options.max_results, vector)
    return without_repeats(hits, most)


def _present(hit: Hit, query: Query, workspace: str) -> SearchResult:
    chunk = hit.chunk
    return SearchResult(
        path=chunk.path,
        start_line=chunk.start_line,
        end_line=chunk.end_line,
        score=round(hit.score, DIGITS),
        snippet=snippet(chunk.text, query.question, query.settings.snippet_max_chars),
        source=chunk.facet.source,
        id=chunk.memory,
        type=chunk.facet.type,
        user=chunk.facet.user,
        agent=chunk.facet.agent,
        namespace=chunk.facet.namespace,
        workspace=workspace,
        vector_score=None if hit.vector_score is None else round(hit.vector_score, DIGITS),
        text_score=None if hit.text_score is None else round(hit.text_score, DIGITS),
        date=chunk.date,
        heading=chunk.heading,
        later=tuple(_present(note, query, workspace) for note in hit.later),
        status="replaced" if hit.replaced_by else "ended" if hit.ended else "past" if hit.past else "active",
        replaced_by=hit.replaced_by,
        via=chunk.facet.via,
        stale=is_stale(Path(workspace), chunk.facet.cite),
        explanation={name: round(part, DIGITS) for name, part in hit.parts.items()}
        if query.options.explain
        else None,
    )
