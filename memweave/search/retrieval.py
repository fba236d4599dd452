"""Get candidates by keyword, by vector and along relations, and swap replaced ones for their successors."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from memweave.core.concurrency import both, off_loop
from memweave.core.protocols import IndexView
from memweave.core.records import ANY_STATUS, EDITABLE, QueryVector, Record, Selection
from memweave.markdown.wikilinks import name_key
from memweave.search.query import ParsedQuery, Query
from memweave.search.ranking import params
from memweave.search.ranking.bm25 import KeywordScorer
from memweave.search.ranking.boosts import has_assistant, has_ended, in_context, is_wanted
from memweave.search.ranking.fusion import fuse, noise_level
from memweave.search.ranking.score import Ranking, best_of_each_place, column
from memweave.search.ranking.similarity import topic_vector
from memweave.types import Memory, Relation

EmbedQuery = Callable[[str], Awaitable[QueryVector | None]]

_LINKED = Selection(("relation", "memory"))
_MENTIONS = Selection(("mention",))


async def named_in(view: IndexView, question: ParsedQuery) -> set[str]:
    """The keys of the entities that the query names, under each of their names."""
    found = await view.records(Selection(("entity",), objects=tuple(_spans(question))))
    return {
        name_key(link.target)
        for link in await names_of(view, {name_key(link.source) for link in links(found)})
    }


async def names_of(view: IndexView, entities: Collection[str]) -> list[Relation]:
    """List these entities' names as relations: the source is the entity, the predicate its kind, the target
    a name.
    """
    return links(await view.records(Selection(("entity",), subjects=tuple(entities)))) if entities else []


async def touching(
    view: IndexView, keys: Collection[str], limit: int | None = None, among: Selection = _LINKED
) -> list[Record]:
    """The relations from or to any of `keys`."""
    if not keys:
        return []
    ways = (
        replace(among, subjects=tuple(keys), limit=limit),
        replace(among, objects=tuple(keys), limit=limit),
    )
    return list({record.memory.id: record for way in ways for record in await view.records(way)}.values())


async def steps_from(view: IndexView, question: ParsedQuery) -> dict[str, int]:
    """For each relation near a named entity, by its id: 1 if it touches one, 2 if it is a step further.

    A line that links to or from a note that the query names is weaker evidence, and counts as 2.
    """
    if not await view.has_links():
        return {}
    named = await named_in(view, question)
    near = links(await touching(view, named, params.MOST_RELATIONS))
    mentions = links(await touching(view, named | _spans(question), params.MOST_RELATIONS, _MENTIONS))
    ends = {name_key(name) for link in (*near, *mentions) for name in (link.source, link.target)} - named
    further = links(await touching(view, ends, params.MOST_RELATIONS))
    return {link.id: 2 for link in (*mentions, *further)} | {link.id: 1 for link in near}


async def named_among(view: IndexView, question: ParsedQuery, ids: Collection[str]) -> set[str]:
    """Of these relations, those with an end that the query names, even if that entity has no file."""
    found = links(await view.records(replace(_LINKED, ids=tuple(ids)))) if ids else []
    spans = _spans(question) if found else set()
    return {link.id for link in found if spans & {name_key(link.source), name_key(link.target)}}


def _spans(question: ParsedQuery) -> set[str]:
    """The key of each run of words that could be a name."""
    words = question.words[: params.NAMING_WORDS]
    return {
        name_key(question.text[first.start : last.end].removesuffix("'s"))
        for number, first in enumerate(words)
        for last in words[number : number + params.NAME_WORDS]
        if first.is_content or last.is_content
    }


def links(records: Sequence[Record]) -> list[Relation]:
    return [record.link for record in records if record.link]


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


def with_successors(ranking: Ranking, chains: Mapping[str, Succession], *, history: bool) -> Ranking:
    """Give each successor the score of its best predecessor. The predecessors stay only with `history`."""
    is_replaced = column((chunk.facet.replaced for chunk in ranking.chunks), bool)
    best: dict[str | None, int] = {}
    for row in sorted(is_replaced.nonzero()[0].tolist(), key=ranking.score.__getitem__):
        if chain := chains.get(name := ranking.chunks[row].memory or ""):
            best |= {chain.last: row} if chain.last else {}
            ranking.replaced_by |= {name: chain.next} if history else {}
    for row, chunk in enumerate(ranking.chunks if best else ()):
        if (
            not chunk.facet.replaced
            and ranking.score[old := best.get(chunk.memory, row)] > ranking.score[row]
        ):
            for values in (ranking.score, ranking.coverage, *ranking.parts.values()):
                values[row] = values[old]
            ranking.parts.setdefault("successor", ranking.score * math.nan)[row] = 1
    return ranking.where(
        ~is_replaced | column((chunk.memory in ranking.replaced_by for chunk in ranking.chunks), bool)
    )


def _is_replaced(memory: Memory) -> bool:
    return memory.status == "forgotten" and bool(memory.replaced_by)


async def find(view: IndexView, query: Query, embed: EmbedQuery) -> tuple[Ranking, QueryVector | None]:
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
        topic = topic_vector(vector, question)
        return vector, [chunk for part in views for chunk in await part.by_vector(topic, limit)]

    async def by_words() -> tuple[list[int], dict[str, int]]:
        return await by_keyword(), await steps_from(view, question)

    (matching, steps), (vector, nearest) = await both(by_words(), by_meaning())
    scorer = None if vector and query.options.strategy == "vector" else keywords
    ids = {*nearest, *(matching if scorer else ())}
    if steps := steps if scorer else {}:
        ids.update(await view.chunks_of(steps))
    if period and not question.has_topic:
        ids.update(await views[1].newest(limit))

    async def scored(ids: set[int]) -> Ranking:
        chunks = await view.load(ids, vector.space if vector else None)
        share = query.settings.hybrid.vector_weight
        return await off_loop(lambda: fuse(chunks, scorer, vector, share, question))

    ranking = await scored(ids)
    rows = (-ranking.score).argsort(kind="stable")[: max(query.options.max_results, params.MIN_EXPANDED)]
    best = [ranking.chunks[row] for row in rows]
    if near := {*await view.neighbours([int(chunk.id) for chunk in best], max(params.NEARBY))} - ids:
        ranking = ranking.joined(await scored(near))
    chains = await successions(view, {c.memory for c in ranking.chunks if c.facet.replaced and c.memory})
    if holders := {chain.last for chain in chains.values() if chain.last}:
        ranking = ranking.joined(await scored({*await view.chunks_of(holders)} - ids - near))
    if relations := [chunk for chunk in ranking.chunks if chunk.facet.type == "relation"]:
        ended = {chunk.memory for chunk in relations if chunk.memory and has_ended(chunk, query)}
        steps |= dict.fromkeys(await named_among(view, question, ended), 1)
        ranking = ranking.where(column((is_wanted(chunk, query, steps) for chunk in ranking.chunks), bool))
        ranking.ended.update(ended)
    ranking.noise = noise_level(statistics.chunks, question, best[0] if best else None)

    def ranked() -> Ranking:
        in_context(ranking, question, speakers, steps, vector)
        return best_of_each_place(with_successors(ranking, chains, history=query.wants_history))

    return await off_loop(ranked), vector
