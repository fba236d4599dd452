"""Get candidates by keyword and by vector, score them, and swap replaced memories for their successors."""

from __future__ import annotations

import asyncio
import heapq
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from memweave.core.concurrency import both
from memweave.core.protocols import IndexView
from memweave.core.records import ANY_STATUS, EDITABLE, QueryVector, Selection
from memweave.search.graph import named_among, steps_from
from memweave.search.query import Query
from memweave.search.ranking import params
from memweave.search.ranking.bm25 import KeywordScorer
from memweave.search.ranking.boosts import has_assistant, has_ended, in_context, is_wanted
from memweave.search.ranking.fusion import Match, fuse, noise_level
from memweave.search.ranking.score import Hit, best_first, one_for_each_place
from memweave.types import Memory


class Succession(NamedTuple):
    next: str
    last: str | None  # None if the chain ends in a memory that is forgotten or out of the caller's sight


async def successions(view: IndexView, replaced: Collection[str]) -> dict[str, Succession]:
    """Follow each of these memories through any chain of replacements."""
    known: dict[str, Memory | None] = {}
    while wanted := {*replaced, *(m.replaced_by for m in known.values() if m and _is_replaced(m))} - {
        None,
        *known,
    }:
        ids = tuple(filter(None, wanted))
        found = sorted(
            (r.memory for r in await view.records(Selection(EDITABLE, ANY_STATUS, ids))), key=_is_replaced
        )
        known |= dict.fromkeys(ids) | {memory.id: memory for memory in found}
    result = {}
    for name in replaced:
        first = memory = known[name]
        seen = set()
        while memory and _is_replaced(memory) and memory.id not in seen:  # a merge can close a circle
            seen.add(memory.id)
            memory = known[memory.replaced_by or ""]
        if first and first.replaced_by:
            result[name] = Succession(
                first.replaced_by, memory.id if memory and memory.status == "active" else None
            )
    return result


def with_successors(hits: Sequence[Hit], chains: Mapping[str, Succession], *, history: bool) -> list[Hit]:
    """Give each successor the score of its best predecessor. The predecessors stay only with `history`."""
    best: dict[str | None, Hit] = {}
    kept = []
    for hit in sorted(hits, key=lambda hit: hit.score):
        if hit.chunk.facet.replaced and (chain := chains.get(hit.chunk.memory or "")):
            best |= {chain.last: hit} if chain.last else {}
            kept += [replace(hit, replaced_by=chain.next)] if history else []
    for hit in hits:
        if not hit.chunk.facet.replaced:
            old = best.get(hit.chunk.memory)
            if old and old.score > hit.score:
                hit = replace(
                    hit, score=old.score, coverage=old.coverage, parts={**old.parts, "successor": 1.0}
                )
            kept.append(hit)
    return kept


def _is_replaced(memory: Memory) -> bool:
    return memory.status == "forgotten" and bool(memory.replaced_by)


async def find(
    view: IndexView, query: Query, embed: Callable[[str], Awaitable[QueryVector | None]]
) -> tuple[list[Hit], QueryVector | None]:
    question, limit = query.question, max(query.candidates, params.MIN_CANDIDATES)
    statistics = await view.statistics(question.terms())
    speakers = question.speakers(statistics.frequency)
    limit *= params.ASSISTANT_CANDIDATES if has_assistant(statistics.frequency) else 1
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
            fuse, chunks, scorer, vector, query.settings.hybrid.vector_weight, question
        )

    matches = await scored(ids)
    best = heapq.nlargest(
        max(query.options.max_results, params.MIN_EXPANDED), matches, key=lambda match: match.strength
    )
    matches += await scored(
        {*await view.neighbours([int(m.chunk.id) for m in best], max(params.NEARBY))} - ids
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
