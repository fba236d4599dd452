"""Put under a hit the later notes that may update it. Whether they do is for the reader to judge."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from memweave.core.protocols import IndexView
from memweave.core.records import Candidate, QueryVector, Selection, pair_key
from memweave.core.scope import is_chat, share_a_reader
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import DIGITS, Hit
from memweave.search.ranking.likeness import believable, content_terms, likeness
from memweave.search.ranking.repeats import without_repeats
from memweave.search.ranking.speakers import role_of

_NEIGHBOURS = 10  # of the first hit, since its update may share nothing with the query
_MOST_HITS = 50


async def with_later_notes(
    view: IndexView, hits: Sequence[Hit], pool: Sequence[Hit], query: Query, model: QueryVector | None
) -> list[Hit]:
    """`pool` holds all candidates of the search, including those below the threshold."""
    if not hits:
        return []
    first, known = hits[0].chunk, {hit.chunk.id for hit in pool}
    if (since := first.date or dt.date.min) <= query.today:
        after = view.between(since, query.today)
        vector, near = believable(first, model) if model else None, []
        if model and vector:
            near += await after.by_vector(replace(model, vector=vector), _NEIGHBOURS)
        if not (model and vector) or model.emptiness:
            terms = sorted(content_terms(first.text))[: tuning.MAX_QUERY_TERMS]
            near += await after.by_keyword(terms, _NEIGHBOURS)
        chunks = await view.load({*near} - known, model.space if model else None)
        pool = [*pool, *(Hit(chunk, 0.0) for chunk in chunks)]
    nominated = await asyncio.to_thread(_nominate, hits[:_MOST_HITS], pool, query.today, model)
    pairs = tuple(_pair(hit, note) for hit, notes in zip(hits, nominated, strict=False) for note in notes)
    decided = (
        {record.fact for record in await view.records(Selection(("verdict",), facts=pairs))}
        if pairs
        else set()
    )
    found = [
        replace(hit, later=[note for note in notes if _pair(hit, note) not in decided][: tuning.LATER_NOTES])
        for hit, notes in zip(hits, nominated, strict=False)
    ]
    return [*found, *hits[_MOST_HITS:]]


def is_later(new: Candidate, old: Candidate) -> bool:
    """A line with no date counts as earlier than any that has one."""
    if new.date is None or new.date != old.date:
        return new.date is not None and (old.date is None or new.date > old.date)
    if new.at and old.at and new.at != old.at:
        return new.at > old.at
    return new.path == old.path and new.start_line > old.end_line


def _nominate(
    hits: Sequence[Hit], pool: Sequence[Hit], today: dt.date, model: QueryVector | None
) -> list[list[Hit]]:
    notes = [
        hit
        for hit in pool
        if hit.chunk.date and hit.chunk.date <= today and _is_current(hit) and not hit.chunk.is_question
    ]
    return [_best(hit, notes, model, hit is hits[0]) if _is_current(hit) else [] for hit in hits]


def _best(hit: Hit, notes: Sequence[Hit], model: QueryVector | None, is_first: bool) -> list[Hit]:
    old = hit.chunk
    if not (notes := [note for note in notes if _may_update(note.chunk, old)]):
        return []
    alike = likeness(old, [note.chunk for note in notes], model)
    least = tuning.LATER_IN_TALK if old.is_turn else tuning.LATER_LIKENESS
    weighed = [
        (value + tuning.LATER_RELEVANCE * min(note.strength, hit.strength), note)
        for note, value in zip(notes, alike, strict=True)
        if value >= max(least, tuning.LATER_IN_CHAT * is_chat(note.chunk.facet))
    ]
    weighed.sort(key=lambda pair: (-round(pair[0], DIGITS), pair[1].chunk.path, pair[1].chunk.position))
    best = (note for evidence, note in weighed if evidence >= tuning.LATER_EVIDENCE[not is_first])
    return without_repeats([hit, *best], 1 + _NEIGHBOURS)[1:]  # spares, since some may have been decided


def _may_update(new: Candidate, old: Candidate) -> bool:
    if old.is_turn and (new.speaker != old.speaker or new.date == old.date):
        return False
    return is_later(new, old) and share_a_reader(new.facet, old.facet)


def _is_current(hit: Hit) -> bool:
    """Relations carry their own dates, and what an assistant said settles nothing."""
    chunk = hit.chunk
    return not chunk.facet.replaced and chunk.facet.type != "relation" and role_of(chunk) != "assistant"


def _pair(old: Hit, new: Hit) -> str:
    return pair_key(old.chunk.memory or "", new.chunk.memory or "")
