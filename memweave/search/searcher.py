"""One search, from the query to its results and their snippets."""

from __future__ import annotations

import functools
import heapq
import itertools
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from memweave.core.concurrency import off_loop
from memweave.core.filters import FilterAttributes, Filters, is_chat
from memweave.core.protocols import Index, IndexView, PostProcessor
from memweave.core.records import Candidate, QueryVector, Selection
from memweave.core.validation import suggestion
from memweave.embeddings.cross_encoder import Reranker
from memweave.exceptions import SearchError, StrategyError
from memweave.indexer.indexer import Indexer
from memweave.search.query import OPTIONS, STRATEGIES, ParsedQuery, Query, all_terms, make_query
from memweave.search.ranking import params
from memweave.search.ranking.boosts import weigh_by_age, weigh_by_importance, weigh_by_status
from memweave.search.ranking.evidence import BACKGROUND_SENTENCES, Corpus
from memweave.search.ranking.rerank import diversify, rerank, without_repeats
from memweave.search.ranking.score import DIGITS, Hit, Ranking, calibrate
from memweave.search.retrieval import EmbedQuery, find
from memweave.search.versions import Updates, in_order_asked, with_later_notes
from memweave.text.tokenizer import located_words
from memweave.transcripts.turns import ANSWER, PROMPT, ChatExchange, by_session
from memweave.types import EPISODIC, RawSearchRow, SearchResult, SearchResults
from memweave.workspace.citations import is_stale

T = TypeVar("T")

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


class _Found(NamedTuple):
    hits: list[Hit]
    exchanges: dict[str | None, ChatExchange]
    best_score: float


class Searcher:
    def __init__(
        self, index: Index, indexer: Indexer, postprocessors: Sequence[PostProcessor], reranker: Reranker
    ) -> None:
        self._reranker, self.root = reranker, str(indexer.workspace.root)
        self._index, self._indexer, self._postprocessors = index, indexer, postprocessors

    async def search(self, query: Query) -> SearchResults:
        _check(query, self._postprocessors)
        if not query.text:
            return SearchResults(min_score=query.options.min_score)
        filters, embed = await self._prepare(query)

        async def results(view: IndexView) -> SearchResults:
            found = await self._search(view, query, embed)
            return await off_loop(lambda: self._results(found, query))

        if not self._postprocessors:
            return await self._index.with_view(filters, results)
        # Post-processors may search too, so they get their hits once the snapshot is released.
        found = await self._index.with_view(filters, lambda view: self._search(view, query, embed))
        hits = await _postprocess(found.hits, query, self._postprocessors)
        return await off_loop(lambda: self._results(found._replace(hits=hits), query))

    async def _search(self, view: IndexView, query: Query, embed: EmbedQuery) -> _Found:
        ranking, vector = await find(view, query, embed)
        if query.options.rerank:
            ranking = await off_loop(lambda: rerank(ranking, query.text, self._reranker))
        most = len(ranking.chunks) if self._postprocessors else query.options.max_results
        found, hits = await off_loop(lambda: _rank(ranking, query, vector, most))
        updates = Updates(view, found, query, vector, self._indexer.embed)
        hits = await with_later_notes(await in_order_asked(hits, updates, query), updates, query)
        exchanges = await _exchanges(view, hits[: min(query.options.max_results, params.PAIRED_HITS)])
        final = _Found(hits, exchanges, round(max((hit.score for hit in found), default=0.0), DIGITS))
        log.debug("search: %d candidates, best %.3f, %d hits", len(found), final.best_score, len(hits))
        return final

    def _results(self, found: _Found, query: Query) -> SearchResults:
        results = (_present(hit, query, self.root) for hit in found.hits[: query.options.max_results])
        paired = (
            _paired(hit, found.exchanges.get(hit.id), query.settings.snippet_max_chars) for hit in results
        )
        return SearchResults(paired, best_score=found.best_score, min_score=query.options.min_score)

    async def ranked(self, query: Query) -> list[Hit]:
        """Every candidate that passes the threshold, by relevance alone, for memweave's own look-ups."""
        async with self.candidates(query) as (_, found, _):
            return [hit for hit in found if hit.score >= query.options.min_score]

    @asynccontextmanager
    async def candidates(
        self, query: Query
    ) -> AsyncIterator[tuple[IndexView, list[Hit], QueryVector | None]]:
        """Every candidate with its relevance, and the snapshot that they come from."""
        filters, embed = await self._prepare(query)
        async with self._index.view(filters) as view:
            ranking, vector = await self._index.in_one_go(find(view, query, embed))
            yield view, list(ranking.hits(range(len(ranking.chunks)))), vector

    async def _prepare(self, query: Query) -> tuple[Filters, EmbedQuery]:
        """Bring the index up to date."""
        if query.options.strategy == "vector" and self._indexer.model is None:
            log.warning("no embedding model is set; searching by keyword")
        user = None if query.filters.all_scopes else query.filters.user
        space = await self._indexer.prepare_search(user, vectors=query.options.strategy != "keyword")
        return replace(query.filters, replaced_too=True), functools.partial(self._indexer.query_vector, space)

    @asynccontextmanager
    async def view(self, filters: Filters) -> AsyncIterator[IndexView]:
        """A snapshot for look-ups that need no vector. Changed files are indexed first."""
        await self._indexer.sync()
        async with self._index.view(filters) as view:
            yield view

    async def with_view(self, filters: Filters, work: Callable[[IndexView], Awaitable[T]]) -> T:
        """Like `view`, with the fewest hand-offs."""
        await self._indexer.sync()
        return await self._index.with_view(filters, work)

    async def corpus(self, view: IndexView, vector: QueryVector | None) -> Corpus:
        if vector is None:
            return Corpus(view)
        background = await self._indexer.vectors_of(vector.space, BACKGROUND_SENTENCES)
        sample = await view.load(await view.sample(params.USUAL_LINES), vector.space)
        return Corpus(view, background * params.BACKGROUND_LINES + [c.vector for c in sample if c.vector])

    async def presented(
        self,
        view: IndexView,
        hits: Sequence[Hit],
        pool: Sequence[Hit],
        query: Query,
        vector: QueryVector | None,
    ) -> list[SearchResult]:
        """Results for some of the candidates in `pool`, each with the later notes that surely update it."""
        updates = Updates(view, pool, query, vector, self._indexer.embed)
        hits = await self._index.in_one_go(with_later_notes(hits, updates, query, may_guess=False))
        return await off_loop(lambda: [_present(hit, query, self.root) for hit in hits])

    def result_of(self, chunk: Candidate) -> SearchResult:
        return _present(Hit(chunk, 0.0), make_query("", {}, self._indexer.workspace.config), self.root)


def merged(found: list[SearchResults], limit: int) -> SearchResults:
    """Merge several workspaces' results by score, which is comparable between them."""
    hits = heapq.merge(*found, key=lambda hit: -hit.score)
    best = max(results.best_score for results in found)
    return SearchResults(itertools.islice(hits, limit), best_score=best, min_score=found[0].min_score)


def _rank(
    ranking: Ranking, query: Query, vector: QueryVector | None, most: int
) -> tuple[list[Hit], list[Hit]]:
    """All candidates, and the best hits. The threshold comes first, so later steps reorder and never hide."""
    calibrate(ranking)
    passing = ranking.take((ranking.score >= query.options.min_score).nonzero()[0].tolist())
    for weigh in (weigh_by_status, weigh_by_age, weigh_by_importance):
        weigh(passing, query)
    hits: Iterable[Hit] = passing.hits(passing.order())
    if query.options.mmr_lambda is not None:
        hits = diversify(list(hits), query.options.mmr_lambda, query.options.max_results, vector)
    return list(ranking.hits(range(len(ranking.chunks)))), without_repeats(hits, most)


async def _exchanges(view: IndexView, hits: Sequence[Hit]) -> dict[str | None, ChatExchange]:
    """The exchanges of the chats that these hits stand in, by the id of each turn."""
    if not (ids := tuple(hit.chunk.memory or "" for hit in hits if is_chat(hit.chunk.facet))):
        return {}
    origins = tuple({record.memory.origin or "" for record in await view.records(Selection(ids=ids))})
    turns = (r.memory for r in await view.records(Selection(origins=origins)) if is_chat(r.memory))
    return {turn.id: one for session in by_session(turns) for one in session for turn in one.turns}


def _paired(hit: SearchResult, exchange: ChatExchange | None, limit: int) -> SearchResult:
    """Give an answer its question, and a prompt its answer."""
    is_answer = exchange is not None and any(turn.id == hit.id for turn in exchange.answers)
    if not (other := exchange and (exchange.prompt if is_answer else exchange.answer)):
        return hit
    text = other.text if len(other.text) <= limit else other.text[: limit - 1] + _GAP
    place = (other.path, other.start_line, other.end_line)
    scope = {
        name: getattr(other, name) for name in ("id", "date", "type", "user", "agent", "namespace", "via")
    }
    result = SearchResult(*place, hit.score, text, hit.source, workspace=hit.workspace, **scope)
    return replace(hit, question=result) if is_answer else replace(hit, answer=result)


def _with_speaker(chunk: Candidate, piece: str) -> str:
    """A piece from the middle of a turn, such as a pasted log, must not read as a note."""
    speaker = {"user": PROMPT, "assist": ANSWER}.get(chunk.speaker) if is_chat(chunk.facet) else None
    if speaker is None or piece.startswith(f"- [{EPISODIC}] "):
        return piece
    return f"{speaker}{_GAP}{piece.removeprefix(_GAP).lstrip()}"


def _present(hit: Hit, query: Query, workspace: str) -> SearchResult:
    chunk = hit.chunk
    return SearchResult(
        path=chunk.path,
        start_line=chunk.start_line,
        end_line=chunk.end_line,
        score=round(hit.score, DIGITS),
        snippet=_with_speaker(chunk, snippet(chunk.text, query.question, query.settings.snippet_max_chars)),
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
