"""Find the notes that may be other versions of a hit's fact."""

from __future__ import annotations

import asyncio
import datetime as dt
import heapq
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from memweave.core.protocols import IndexView
from memweave.core.records import Candidate, QueryVector, Selection, VectorSpace, pair_key
from memweave.core.scope import share_a_reader
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import DIGITS, Hit
from memweave.search.ranking.likeness import believable, content_terms, likeness
from memweave.search.ranking.recency import is_later, moment
from memweave.search.ranking.repeats import repeat_key
from memweave.search.ranking.speakers import role_of
from memweave.search.ranking.updates import evidence_in_words, is_restated, predicates

Embed = Callable[[VectorSpace, Sequence[str]], Awaitable[list[bytes | None]]]


class Version(NamedTuple):
    note: Hit
    evidence: float
    restates: bool = False  # the same words with another value, which needs no model


class Updates:
    """`pool` holds all candidates of one search, including those below the threshold."""

    def __init__(
        self, view: IndexView, pool: Sequence[Hit], query: Query, model: QueryVector | None, embed: Embed
    ) -> None:
        self._view, self._query, self._model, self._embed = view, query, model, embed
        self._pool = {hit.chunk.id: hit for hit in pool}
        self._vectors: dict[str, bytes | None] = {}

    @property
    def pool(self) -> list[Hit]:
        return list(self._pool.values())

    async def gather(self, hit: Hit, since: dt.date, until: dt.date, limit: int) -> None:
        """Add the hit's nearest notes of these days, since a version may share nothing with the query."""
        model, view = self._model, self._view.between(since, until)
        terms = sorted(content_terms(hit.chunk.text))[: tuning.MAX_QUERY_TERMS]
        vector, near = believable(hit.chunk, model) if model else None, []
        if model and vector:
            near += await view.by_vector(replace(model, vector=vector), limit)
        if not (model and vector) or model.emptiness:
            near += await view.by_keyword(terms, limit)
        chunks = await self._view.load({*near} - self._pool.keys(), model.space if model else None)
        self._pool |= {chunk.id: Hit(chunk, 0.0) for chunk in chunks}

    async def versions(self, hit: Hit, notes: Sequence[Hit], most: int) -> list[Version]:
        """Weigh the `most` likely of `notes`. Return those that may well be versions, the best first."""
        found = await asyncio.to_thread(self._shortlist, hit, notes, most)
        found = await self._undecided(hit, found)
        pairs = [predicates(version.note.chunk, hit.chunk, self._query.question) for version in found]
        await self._read([chunk.text for pair in pairs for chunk in pair])
        alike = [self._likeness(*pair) for pair in pairs]
        found = [
            version._replace(evidence=version.evidence + value)
            for version, value in zip(found, alike, strict=True)
            if version.restates
            or value >= tuning.LATER_LIKENESS
            or version.evidence + value >= tuning.SAME_FACT
        ]
        beyond_doubt = tuning.SAME_FACT + tuning.UPDATE_RIVAL_MOST
        sure = [hit, *(v.note for v in found if v.restates or v.evidence >= beyond_doubt)]
        found = await asyncio.to_thread(lambda: [self._less_rivalry(version, sure) for version in found])
        found.sort(key=lambda v: (-round(v.evidence, DIGITS), v.note.chunk.path, v.note.chunk.position))
        return [version for version in found if version.evidence >= tuning.LATER_EVIDENCE]

    def _shortlist(self, hit: Hit, notes: Sequence[Hit], most: int) -> list[Version]:
        """Each with the evidence of its words alone. The stored vectors choose, since they cost nothing."""
        chunk, question = hit.chunk, self._query.question
        notes = [note for note in notes if self._may_pair(note, hit)]
        alike = zip(likeness(chunk, [note.chunk for note in notes], self._model), notes, strict=True)
        found, read = [], tuning.UPDATES_READ[question.timing.asks is not None]
        for value, note in heapq.nlargest(read, alike, key=lambda pair: pair[0]):
            words = evidence_in_words(note.chunk, chunk, question)
            if words is not None and repeat_key(note.chunk) != repeat_key(chunk):
                if question.timing.asks == "latest" and words >= 0 and note.score >= tuning.UPDATE_HIT_SCORE:
                    words += tuning.UPDATE_HIT
                restates = is_later(note.chunk, chunk) and is_restated(chunk, note.chunk, question)
                if restates or value + words >= tuning.LATER_EVIDENCE:
                    found.append((value + words, Version(note, words, restates)))
        best = heapq.nlargest(most, found, key=lambda pair: pair[0])
        # Among many versions, such as weekly readings, the last and the first need not be the most alike.
        many = sorted((p for p in found if p[0] >= tuning.SAME_FACT), key=lambda p: moment(p[1].note.chunk))
        return list({v.note.chunk.id: v for _, v in (*best, *many[-most:], *many[:1])}.values())

    def _may_pair(self, note: Hit, hit: Hit) -> bool:
        one, other = note.chunk, hit.chunk
        return (
            states_a_fact(note)
            and (one.date or dt.date.min) <= self._query.today
            and (is_later(one, other) or is_later(other, one))
            and share_a_reader(one.facet, other.facet)
            and (one.speaker == other.speaker or not (one.is_turn and other.is_turn))
        )

    async def _undecided(self, hit: Hit, found: list[Version]) -> list[Version]:
        """Leave out the notes of which someone has said that both hold."""
        keys = tuple(pair_key(hit.chunk.memory or "", v.note.chunk.memory or "") for v in found)
        verdicts = await self._view.records(Selection(("verdict",), facts=keys)) if keys else []
        decided = {record.fact for record in verdicts}
        return [version for version, key in zip(found, keys, strict=True) if key not in decided]

    async def _read(self, texts: Sequence[str]) -> None:
        unread = sorted({text for text in texts if text} - self._vectors.keys())
        if unread and self._model:
            self._vectors.update(zip(unread, await self._embed(self._model.space, unread), strict=True))

    def _likeness(self, *pair: Candidate) -> float:
        one, other = (replace(chunk, vector=self._vectors.get(chunk.text)) for chunk in pair)
        return max(likeness(one, [other], self._model)[0], 0)

    def _less_rivalry(self, version: Version, sure: Sequence[Hit]) -> Version:
        """A note that is nearer to some other earlier note than to this fact is more likely about that."""
        if version.restates:
            return version._replace(evidence=max(version.evidence, tuning.SAME_FACT))
        note = version.note.chunk
        own = [hit.chunk for hit in sure if hit.chunk.id != note.id]
        ids = {chunk.id for chunk in own}
        rivals = [hit.chunk for hit in self.pool if hit.chunk.id not in ids and is_later(note, hit.chunk)]
        lead = max(likeness(note, rivals, self._model), default=0) - max(likeness(note, own, self._model))
        doubt = min(tuning.UPDATE_RIVAL * max(lead, 0), tuning.UPDATE_RIVAL_MOST)
        return version._replace(evidence=version.evidence - doubt)


def states_a_fact(hit: Hit) -> bool:
    """Relations carry their own dates, and a question or an assistant's reply settles nothing."""
    chunk = hit.chunk
    is_other = chunk.facet.type == "relation" or chunk.is_question or role_of(chunk) == "assistant"
    return not (chunk.facet.replaced or is_other)
