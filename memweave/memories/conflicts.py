"""Nominate pairs of memories of which the later may have made the earlier untrue."""

from __future__ import annotations

import asyncio
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memweave.core import validation
from memweave.core.limits import MAX_RESULTS
from memweave.core.records import EDITABLE, Candidate, QueryVector, Selection, pair_key
from memweave.core.scope import Filters, share_a_reader
from memweave.indexer import Indexer
from memweave.memories.catalog import Catalog
from memweave.search.ranking import tuning
from memweave.search.ranking.likeness import believable, content_terms, likeness
from memweave.search.ranking.recency import is_later
from memweave.search.ranking.repeats import repeat_key
from memweave.search.ranking.speakers import role_of
from memweave.types import EPISODIC, Conflict, Status

_COMPARED = 20_000  # chunks, the newest first
_AS_NEW = 2_000  # of those, how many are tried as the later of a pair
_FOR_EACH = 3  # earlier memories, for each later one
_SHORTLIST = 30
_COMMON_TERM = 500  # a word on more lines than this says little about any two of them


async def find_conflicts(
    catalog: Catalog,
    indexer: Indexer,
    filters: Filters,
    limit: int,
    decided: tuple[Status, ...] = ("active", "pending"),
    *,
    changeable: bool = False,
) -> list[Conflict]:
    """List the pairs that have no verdict with a status in `decided`, the most alike first.

    With `changeable`, leave out those whose old memory is in a wider scope than the caller's.
    """
    validation.whole_number("limit", limit, 1, MAX_RESULTS)
    model = await indexer.query_vector(await indexer.prepare_search(vectors=True), "any words")
    verdicts = await catalog.records(replace(filters, type=None), Selection(("verdict",), decided))
    settled = {record.fact for record in verdicts}
    async with catalog.view(replace(filters, chats=False)) as view:
        chunks = await view.load(await view.newest(_COMPARED), model.space if model else None)
        pairs = await asyncio.to_thread(lambda: list(_nominated(chunks, model)))
        if changeable and not filters.all_scopes:
            own = {c.memory for c in chunks if (c.facet.user, c.facet.agent) == (filters.user, filters.agent)}
            pairs = [pair for pair in pairs if pair[1] in own]
        best = heapq.nlargest(limit, (pair for pair in pairs if pair_key(*pair[1:]) not in settled))
    ids = tuple(memory_id for pair in best for memory_id in pair[1:])
    found = {r.memory.id: r.memory for r in await catalog.records(filters, Selection(EDITABLE, ids=ids))}
    return [Conflict(found[old], found[new], alike) for alike, old, new in best if {old, new} <= found.keys()]


def _nominated(chunks: Sequence[Candidate], model: QueryVector | None) -> Iterator[tuple[float, str, str]]:
    # A long memory is known by its first chunk. Turns and relations are not facts that one resolves.
    first = {chunk.memory: chunk for chunk in reversed(chunks) if chunk.memory}
    facts = [
        c
        for c in first.values()
        if not c.is_turn and c.facet.type != "relation" and role_of(c) != "assistant"
    ]
    facts.sort(key=lambda chunk: (str(chunk.date or ""), chunk.at or 0, chunk.path, chunk.position))
    for new, shortlist in _shortlists(facts, model):
        others = [old for old in shortlist if _may_outdate(new, old)]
        alike = zip(likeness(new, others, model), (old.memory or "" for old in others), strict=True)
        for value, old in heapq.nlargest(_FOR_EACH, alike):
            if value >= tuning.CONFLICT_LIKENESS:
                yield round(min(value, 1), 6), old, new.memory or ""


def _may_outdate(new: Candidate, old: Candidate) -> bool:
    is_fact = old.facet.type != EPISODIC  # an event stays true
    return (
        is_fact
        and is_later(new, old)
        and share_a_reader(new.facet, old.facet)
        and repeat_key(new) != repeat_key(old)
    )


def _shortlists(
    facts: list[Candidate], model: QueryVector | None
) -> Iterator[tuple[Candidate, list[Candidate]]]:
    """For each of the newest facts, the earlier ones that are nearest by vector or share the most words."""
    import numpy as np

    vectors = [believable(chunk, model) if model else None for chunk in facts]
    blank = bytes(len(model.vector) if model else 4)
    matrix = np.frombuffer(b"".join(vector or blank for vector in vectors), np.float32).reshape(
        -1, len(blank) // 4
    )
    holders: dict[str, list[int]] = defaultdict(list)
    for number, chunk in enumerate(facts):
        terms = content_terms(chunk.text)
        if number >= len(facts) - _AS_NEW and chunk.date:
            shared = Counter(
                n for term in sorted(terms) if len(holders[term]) <= _COMMON_TERM for n in holders[term]
            )
            near = [n for n, _ in shared.most_common(_SHORTLIST)]
            if vectors[number]:
                near += np.argsort(-(matrix[:number] @ matrix[number]), kind="stable")[:_SHORTLIST].tolist()
            yield chunk, [facts[n] for n in sorted(set(near))]
        for term in terms:
            holders[term].append(number)
