"""Collect candidates by keyword and by vector, and score them."""

from __future__ import annotations

import asyncio
import heapq
from collections.abc import Awaitable, Callable
from dataclasses import replace

from memweave.core.concurrency import both
from memweave.core.protocols import IndexView, SearchStrategy
from memweave.core.records import QueryVector
from memweave.search.links import named_among, steps_from
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.fusion import Match, fuse, noise_level
from memweave.search.ranking.hits import Hit, best_first, one_for_each_place
from memweave.search.ranking.keywords import KeywordScorer
from memweave.search.ranking.relations import has_ended, is_wanted
from memweave.search.ranking.speakers import has_assistant
from memweave.search.ranking.surroundings import in_context
from memweave.search.successors import successions, with_successors
from memweave.types import RawSearchRow

__all__ = ["RawSearchRow", "SearchStrategy", "find"]


async def find(
    view: IndexView, query: Query, embed: Callable[[str], Awaitable[QueryVector | None]]
) -> tuple[list[Hit], QueryVector | None]:
    question, limit = query.question, max(query.candidates, tuning.MIN_CANDIDATES)
    statistics = await view.statistics(question.terms())
    speakers = question.speakers(statistics.frequency)
    limit *= tuning.ASSISTANT_CANDIDATES if has_assistant(statistics.frequency) else 1
    keywords = KeywordScorer(question.words, statistics)
    # The best of a named period need not be among the best of all time.
    period = question.timing.period
    views = [view, view.between(period.first, period.last)] if period else [view]

    async def by_keyword() -> list[int]:
        return [chunk for part in views for chunk in await part.by_keyword(keywords.lookup_terms(), limit)]

    async def by_meaning() -> tuple[QueryVector | None, list[int]]:
        vector = await embed(question.topic(speakers))
        if vector is None:
            return None, []
        return vector, [chunk for part in views for chunk in await part.by_vector(vector, limit)]

    async def by_words() -> tuple[list[int], dict[str, int]]:
        return await by_keyword(), await steps_from(view, question)

    (matching, steps), (vector, nearest) = await both(by_words(), by_meaning())
    scorer = None if vector and query.options.strategy == "vector" else keywords
    ids = {*nearest, *(matching if scorer else ())}
    if steps := steps if scorer else {}:
        ids.update(await view.chunks_of(steps))
    if period and not question.has_topic:
        ids.update(await views[1].newest(limit))

    async def scored(ids: set[int]) -> list[Match]:
        chunks = await view.load(ids, vector.space if vector else None)
        return await asyncio.to_thread(
            fuse, chunks, scorer, vector, query.settings.hybrid.vector_share, question
        )

    matches = await scored(ids)
    best = heapq.nlargest(
        max(query.options.max_results, tuning.MIN_EXPANDED), matches, key=lambda match: match.strength
    )
    matches += await scored(
        {*await view.neighbours([int(m.chunk.id) for m in best], max(tuning.NEARBY))} - ids
    )
    chains = await successions(
        view, {m.chunk.memory for m in matches if m.chunk.facet.replaced and m.chunk.memory}
    )
    if holders := {chain.last for chain in chains.values() if chain.last}:
        matches += await scored({*await view.chunks_of(holders)} - {int(match.chunk.id) for match in matches})
    ended = {match.chunk.memory for match in matches if match.chunk.memory and has_ended(match.chunk, query)}
    steps |= dict.fromkeys(await named_among(view, question, ended), 1)
    matches = [match for match in matches if is_wanted(match.chunk, query, steps)]
    hits = await asyncio.to_thread(
        in_context, matches, question, speakers, steps, noise_level(statistics.chunks, question)
    )
    hits = [replace(hit, ended=True) if hit.chunk.memory in ended else hit for hit in hits]
    hits = with_successors(hits, chains, history=query.wants_history)
    return one_for_each_place(best_first(hits)), vector
