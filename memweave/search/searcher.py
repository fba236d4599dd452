"""One search, from the query to its results and their snippets."""

from __future__ import annotations

import asyncio
import functools
import heapq
import itertools
import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from memweave.core.filters import FilterAttributes
from memweave.core.protocols import Index, IndexView, PostProcessor
from memweave.core.records import Candidate, QueryVector
from memweave.core.validation import suggestion
from memweave.embeddings.cross_encoder import Reranker
from memweave.exceptions import SearchError, StrategyError
from memweave.indexer.indexer import Indexer
from memweave.search.query import OPTIONS, STRATEGIES, ParsedQuery, Query, all_terms
from memweave.search.ranking.boosts import weigh_by_age, weigh_by_importance, weigh_by_status
from memweave.search.ranking.prompt_filter import BACKGROUND_SENTENCES, filter_for_prompt
from memweave.search.ranking.rerank import diversify, rerank, without_repeats
from memweave.search.ranking.score import DIGITS, Hit, calibrated
from memweave.search.retrieval import find
from memweave.search.versions import Updates, in_order_asked, with_later_notes
from memweave.text.tokenizer import located_words
from memweave.types import RawSearchRow, SearchResult, SearchResults
from memweave.workspace.citations import is_stale

_GAP = "…"

log = logging.getLogger(__name__)


def matches(text: str, question: ParsedQuery) -> list[tuple[int, int, str]]:
    """Start, end and term of each word in `text` that the query asks for."""
    asked = [item for item in question.words if item.is_content]
    exact = {item.word.exact for item in asked}
    # One character of a pair would light up half of a Chinese line.
    wanted = exact | all_terms([item for item in asked if item.word.kind != "pair"])
    found = []
    for start, end, word in located_words(text):
        if word.exact in wanted:
            found.append((start, end, word.exact))
        elif word.kind == "pair":
            found += [(start + n, start + n + 1, part) for n, part in enumerate(word.loose) if part in exact]
        elif shared := wanted.intersection(word.loose):
            found.append((start, end, min(shared)))
    return found


def pieces(text: str, question: ParsedQuery) -> list[str]:
    """`text` cut so that every second piece, from the second on, is a match."""
    cut, position = [], 0
    for start, end, _ in matches(text, question):
        if end > position:
            cut += [text[position:start], text[max(start, position) : end]]
            position = end
    return [*cut, text[position:]]


def snippet(text: str, question: ParsedQuery, limit: int) -> str:
    """At most `limit` characters, around the stretch that holds most of the query's words."""
    room = limit - 2 * len(_GAP)
    if len(text) <= limit or room < 1:
        return text[:limit]
    first, last = _densest(matches(text, question), room)
    start = max(0, min(first - max(room - (last - first), 0) // 3, len(text) - room))
    end = start + room
    # Cut between words where that loses no match.
    if start and (space := text.find(" ", start - 1, first)) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", max(last, end - 20, start + 1), end + 1)) >= 0:
        end = space
    return (_GAP if start else "") + text[start:end] + (_GAP if end < len(text) else "")


def _densest(found: list[tuple[int, int, str]], room: int) -> tuple[int, int]:
    """Find the stretch of `room` characters with the most query words. A repeated word counts for less."""
    repeats = Counter(term for _, _, term in found)
    best, best_weight = (0, 0), 0.0
    for number, (first, end, term) in enumerate(found):
        inside = [(first, end, term), *(match for match in found[number:] if match[1] - first <= room)]
        weight = sum(repeats[term] ** -0.5 for term in sorted({term for _, _, term in inside}))
        if weight > best_weight:
            best, best_weight = (first, inside[-1][1]), weight
    return best


def _check(query: Query, postprocessors: Sequence[PostProcessor]) -> None:
    if query.options.strategy not in STRATEGIES:
        raise StrategyError(
            f"unknown strategy {query.options.strategy!r}; choose from {', '.join(STRATEGIES)}"
        )
    if query.extra and not postprocessors:
        name = next(iter(query.extra))
        raise UnknownArgumentError(
            f"search has no argument {name}{suggestion(name, OPTIONS)}, "
            "and no post-processor is registered that could take it"
        )


async def _postprocess(hits: Sequence[Hit], query: Query, processors: Sequence[PostProcessor]) -> list[Hit]:
    by_id = {str(hit.chunk.id): hit for hit in hits}
    rows = [_row(hit) for hit in hits]
    for processor in processors:
        try:
            rows = list(await processor.apply(rows, query.text, **query.extra))
        except Exception as error:
            raise SearchError(f"the post-processor {type(processor).__name__} failed: {error!r}") from error
    return [_merged(row, place, by_id.get(row.chunk_id)) for place, row in enumerate(rows)]


class UnknownArgumentError(SearchError, TypeError):
    """An unknown keyword argument, which is usually a typing mistake."""


def _row(hit: Hit) -> RawSearchRow:
    chunk = hit.chunk
    place = (chunk.path, chunk.facet.source, chunk.start_line, chunk.end_line)
    return RawSearchRow(str(chunk.id), *place, chunk.text, hit.score, hit.vector_score, hit.text_score)


def _merged(row: RawSearchRow, place: int, before: Hit | None) -> Hit:
    """Turn a post-processor's row into a hit. Fields that a row lacks come from the hit `before`, if any."""
    if before is None:
        from memweave.markdown.dates import day_of_file

        facet = FilterAttributes(row.source, day_of_file(row.path))
        chunk = Candidate(row.chunk_id, row.path, facet, place, 0, 0, "", evergreen=facet.date is None)
        before = Hit(chunk, row.score, None, None, {"relevance": row.score})
    edits = {name: getattr(row, name) for name in ("path", "start_line", "end_line", "text")}
    chunk = replace(before.chunk, facet=replace(before.chunk.facet, source=row.source), **edits)
    return replace(
        before, chunk=chunk, score=row.score, vector_score=row.vector_score, text_score=row.text_score
    )


class Searcher:
    def __init__(
        self, index: Index, indexer: Indexer, postprocessors: Sequence[PostProcessor], reranker: Reranker
    ) -> None:
        self._reranker, self._workspace = reranker, str(indexer.workspace.root)
        self._index, self._indexer, self._postprocessors = index, indexer, postprocessors

    async def search(self, query: Query) -> SearchResults:
        _check(query, self._postprocessors)
        if not query.text:
            return SearchResults(min_score=query.options.min_score)
        async with self._found(query) as (view, found, vector):
            pool = found
            if query.is_prompt:
                background = (
                    await self._indexer.vectors_of(vector.space, BACKGROUND_SENTENCES) if vector else []
                )
                found = await asyncio.to_thread(filter_for_prompt, found, query.question, vector, background)
            if query.options.rerank:
                found = await asyncio.to_thread(rerank, found, query.text, self._reranker)
            found = calibrated(found)
            most = len(found) if self._postprocessors else query.options.max_results
            hits = await asyncio.to_thread(_rank, found, query, vector, most)
            updates = Updates(view, pool if query.is_prompt else found, query, vector, self._indexer.embed)
            hits = await with_later_notes(await in_order_asked(hits, updates, query), updates, query)
        if self._postprocessors:
            hits = await _postprocess(hits, query, self._postprocessors)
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
        if query.options.strategy == "vector" and self._indexer.model is None:
            log.warning("no embedding model is set; searching by keyword")
        space = await self._indexer.prepare_search(vectors=query.options.strategy != "keyword")
        embed = functools.partial(self._indexer.query_vector, space)
        async with self._index.view(replace(query.filters, replaced_too=True)) as view:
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
