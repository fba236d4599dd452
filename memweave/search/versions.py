"""Find the other versions of a hit's fact, order them as the query asks, and attach the later ones."""

from __future__ import annotations

import datetime as dt
import functools
import heapq
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from memweave.core.concurrency import off_loop
from memweave.core.filters import share_a_reader
from memweave.core.protocols import IndexView
from memweave.core.records import Candidate, QueryVector, Selection, VectorSpace, pair_key
from memweave.markdown.inline import plain_text
from memweave.search.query import ParsedQuery, Query
from memweave.search.ranking import params
from memweave.search.ranking.boosts import is_later, moment, role_of
from memweave.search.ranking.rerank import repeat_key, without_repeats
from memweave.search.ranking.score import DIGITS, Hit
from memweave.search.ranking.similarity import believable, content_terms, similarities_to
from memweave.text.fingerprint import fact_key
from memweave.text.intent import asks_for_news, asks_who, focus_of, topic_of
from memweave.text.statements import SELF, Statement, has_other_subject, restates, shared_subject, statement

Embed = Callable[[VectorSpace, Sequence[str]], Awaitable[list[bytes | None]]]


@functools.lru_cache(maxsize=16)
def _subject_of(question: str) -> Statement:
    """A number is part of the subject in "room 12", but only the value that may have changed in "at 12"."""
    pairs = itertools.pairwise((asked := statement(question)).tokens)
    return statement(asked.without({b.term for a, b in pairs if (a.kind, b.kind) == ("grammar", "number")}))


def may_be_version(note: Candidate, hit: Candidate, question: ParsedQuery) -> bool:
    one, other, asked = _said(note), _said(hit), _subject_of(question.timeless)
    is_only_proposed = one.is_proposal and not (other.is_proposal or asked.is_proposal)
    return not (
        is_only_proposed or has_other_subject(one, other, asked) or repeat_key(note) == repeat_key(hit)
    )


def evidence_in_words(note: Candidate, hit: Candidate, question: ParsedQuery) -> float:
    """What the words add to the similarity of the two."""
    one, other, asked = _said(note), _said(hit), _subject_of(question.timeless)
    wanted = _terms(statement(topic_of(asked.text))) & _terms(other)
    shared = wanted & _terms(one)
    if shared == wanted and shared and asks_for_news(question.text):
        return params.SAME_FACT + params.UPDATE_RIVAL_MOST
    known, values = asked.terms | other.terms, other.values(asked.terms)
    gives_value = not other.measures(values).isdisjoint(_measures_given(one, known, asked))
    qualified = {head for head, word in one.qualified if word not in known}
    is_narrowed = any(head in qualified and word not in one.terms for head, word in asked.qualified)
    signs = (
        (params.UPDATE_WORD, bool(shared)),
        (params.UPDATE_FOCUS, _names_focus(one, asked, qualified)),
        (params.UPDATE_VALUE, bool(shared) and gives_value),
        (params.UPDATE_OLD_VALUE, any(token.term in one.terms for token in values)),
        (params.UPDATE_CHANGE, "change" in (one if is_later(note, hit) else other).kinds),
        (-params.UPDATE_NO_VALUE, bool(values) and not gives_value),
        (-params.UPDATE_QUALIFIER, is_narrowed),
    )
    share = len(shared) / max(len(wanted), 2)  # one word, such as a name, is never the whole of a subject
    return params.UPDATE_WORDS * share + sum(weight for weight, holds in signs if holds)


def is_restated(old: Candidate, new: Candidate, question: ParsedQuery) -> bool:
    """The heading is part of the subject, unless it is only a date."""
    headings = {chunk.heading.removeprefix(str(chunk.date)).lstrip(" >") for chunk in (old, new)} - {""}
    return len(headings) < 2 and restates(_said(new), _said(old), statement(question.timeless))


def predicates(note: Candidate, hit: Candidate, question: ParsedQuery) -> tuple[Candidate, Candidate]:
    """The two without their numbers and common subject, which make unrelated notes look alike."""
    one, other = _said(note), _said(hit)
    subject = shared_subject(one, other, statement(question.timeless))
    subject |= {token.term for token in (*one.tokens, *other.tokens) if token.kind in ("number", "day")}
    return (
        replace(note, text=one.without(subject), vector=None),
        replace(hit, text=other.without(subject), vector=None),
    )


def _may_add_to(note: Candidate, hit: Candidate) -> bool:
    """Whether it opens with the same subject and has no word of change, as any further fact does."""
    one, other = _said(note), _said(hit)
    return _opening(one) == _opening(other) and "change" not in one.kinds


def _opening(said: Statement) -> str:
    """Only English opens with an article; in Vietnamese, "An" is a name."""
    return next((token.term for token in said.tokens if token.is_content or not said.text.isascii()), "")


def _measures_given(said: Statement, known: Set[str], asked: Statement) -> set[str]:
    """A capital does not show that a first word is a name, but it may be one if the query asks who."""
    may_name = asks_who(asked.text) and any(t.is_content and t.term not in known for t in said.tokens[:1])
    return said.measures(said.values(known)) | ({"name"} if may_name else set())


def _names_focus(said: Statement, asked: Statement, qualified: Set[str]) -> bool:
    """Whether it names the kind of thing asked for. Chinese shows a kind in a word's last character."""
    focus = [token for token in statement(focus_of(asked.text)).tokens if token.is_content]
    heads = focus[-1:] if len(focus) == len(focus_of(asked.text)) else focus
    return bool(heads) and all(token.term in said.terms - qualified for token in heads)


def _said(chunk: Candidate) -> Statement:
    return _statement_in(chunk.text, chunk.facet.type, chunk.is_turn)


@functools.lru_cache(maxsize=256)
def _statement_in(line: str, kind: str, is_turn: bool) -> Statement:
    text = plain_text(line).removeprefix(f"[{kind}] ")
    return statement((is_turn and text.partition(": ")[2]) or text)


def _terms(said: Statement) -> frozenset[str]:
    return content_terms(said.text) | (said.terms & {SELF})


class Version(NamedTuple):
    note: Hit
    evidence: float
    restates: bool = False  # the same words with another value, which needs no model

    @property
    def is_sure(self) -> bool:
        return self.restates or self.evidence >= params.SAME_FACT_UNASKED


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
        terms = sorted(content_terms(hit.chunk.text))[: params.MAX_QUERY_TERMS]
        vector = believable(hit.chunk, model) if model else None
        near = await view.by_vector(replace(model, vector=vector), limit) if model and vector else []
        matching = await view.by_keyword(terms, limit)
        chunks = await self._view.load({*near, *matching} - self._pool.keys(), model.space if model else None)
        self._pool |= {chunk.id: Hit(chunk, 0.0) for chunk in chunks}

    async def versions(self, hit: Hit, notes: Sequence[Hit], most: int, least: float) -> list[Version]:
        """Weigh the `most` likely of `notes`. Return those that reach the `least` evidence, best first."""
        if not notes:
            return []
        found = await off_loop(lambda: self._shortlist(hit, notes, most, least))
        found = await self._undecided(hit, found)
        pairs = [predicates(version.note.chunk, hit.chunk, self._query.question) for version in found]
        await self._read([chunk.text for pair in pairs for chunk in pair])
        alike = [self._likeness(*pair) for pair in pairs]
        found = [
            version._replace(evidence=version.evidence + value)
            for version, value in zip(found, alike, strict=True)
            if version.restates
            or version.evidence + value >= params.SAME_FACT
            or value >= params.LATER_LIKENESS
            or not _may_add_to(version.note.chunk, hit.chunk)
        ]
        beyond_doubt = params.SAME_FACT + params.UPDATE_RIVAL_MOST
        sure = [hit, *(v.note for v in found if v.restates or v.evidence >= beyond_doubt)]
        found = await off_loop(lambda: [self._less_rivalry(version, sure) for version in found])
        found.sort(key=lambda v: (-round(v.evidence, DIGITS), v.note.chunk.path, v.note.chunk.position))
        return [version for version in found if version.evidence >= least or version.restates]

    def _shortlist(self, hit: Hit, notes: Sequence[Hit], most: int, least: float) -> list[Version]:
        """Each with the evidence of its words alone. The stored vectors choose, since they cost nothing."""
        chunk, question = hit.chunk, self._query.question
        notes = [note for note in notes if self._may_pair(note, hit)]
        alike = zip(similarities_to(chunk, [note.chunk for note in notes], self._model), notes, strict=True)
        found, read = [], params.UPDATES_READ[question.timing.asks is not None]
        for value, note in heapq.nlargest(read, alike, key=lambda pair: pair[0]):
            words = evidence_in_words(note.chunk, chunk, question)
            if question.timing.asks == "latest" and words >= 0 and note.score >= params.UPDATE_HIT_SCORE:
                words += params.UPDATE_HIT
            restates = is_later(note.chunk, chunk) and is_restated(chunk, note.chunk, question)
            if restates or value + words >= least:
                found.append((value + words, Version(note, words, restates)))

        def first(pairs: Iterable[tuple[float, Version]], number: int) -> list[Version]:
            """The costliest test is made only on those that would be taken."""
            possible = (v for _, v in pairs if may_be_version(v.note.chunk, chunk, question))
            return list(itertools.islice(possible, number))

        best = first(sorted(found, key=lambda pair: -pair[0]), most)
        # Among many versions, such as weekly readings, the last and the first need not be the most alike.
        many = sorted((p for p in found if p[0] >= params.SAME_FACT), key=lambda p: moment(p[1].note.chunk))
        return list(
            {v.note.chunk.id: v for v in (*best, *first(many[::-1], most)[::-1], *first(many, 1))}.values()
        )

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
        if unread and (model := self._model):
            self._vectors.update(zip(unread, await self._embed(model.space, unread), strict=True))

    def _likeness(self, *pair: Candidate) -> float:
        one, other = (replace(chunk, vector=self._vectors.get(chunk.text)) for chunk in pair)
        return max(similarities_to(one, [other], self._model)[0], 0)

    def _less_rivalry(self, version: Version, sure: Sequence[Hit]) -> Version:
        """A note that is nearer to some other earlier note than to this fact is more likely about that."""
        if version.restates:
            return version._replace(evidence=max(version.evidence, params.SAME_FACT))
        note = version.note.chunk
        own = [hit.chunk for hit in sure if hit.chunk.id != note.id]
        ids = {chunk.id for chunk in own}
        rivals = [hit.chunk for hit in self.pool if hit.chunk.id not in ids and is_later(note, hit.chunk)]
        lead = max(similarities_to(note, rivals, self._model), default=0) - max(
            similarities_to(note, own, self._model)
        )
        doubt = min(params.UPDATE_RIVAL * max(lead, 0), params.UPDATE_RIVAL_MOST)
        return version._replace(evidence=version.evidence - doubt)


def states_a_fact(hit: Hit) -> bool:
    """Relations carry their own dates, and a question or an assistant's reply settles nothing."""
    chunk = hit.chunk
    is_other = chunk.facet.type == "relation" or chunk.is_question or role_of(chunk) == "assistant"
    return not (chunk.facet.replaced or is_other)


async def with_later_notes(
    hits: Sequence[Hit], updates: Updates, query: Query, *, may_guess: bool = True
) -> list[Hit]:
    found, is_ordered = list(hits), query.question.timing.asks == "latest"
    for place, hit in enumerate(hits[: params.LATER_UNDER]):
        if states_a_fact(hit):
            least = params.LATER_EVIDENCE if place == 0 and may_guess else params.SAME_FACT
            versions = await updates.versions(
                hit,
                later_than(hit, updates.pool),
                params.UPDATES_WEIGHED if place == 0 else params.LOWER_WEIGHED,
                least,
            )
            # Lines of one day are seldom each other's updates, least of all once the latest has been sought.
            versions = [
                v for v in versions if (v.is_sure and not is_ordered) or v.note.chunk.date != hit.chunk.date
            ]
            guess = [version.note for version in versions[:1] if place == 0 and hit.chunk.date]
            notes = _convincing(versions) or guess
            found[place] = replace(hit, later=without_repeats(notes, params.LATER_NOTES))
    return found


def later_than(hit: Hit, pool: Sequence[Hit]) -> list[Hit]:
    """Talk returns to a topic without changing it, so one turn is not taken to update another."""
    old = hit.chunk
    return [note for note in pool if is_later(note.chunk, old) and not (old.is_turn and note.chunk.is_turn)]


async def in_order_asked(hits: Sequence[Hit], updates: Updates, query: Query) -> list[Hit]:
    """Put the wanted version in the best hit's place, however much better that one's words match."""
    place = next((n for n, hit in enumerate(hits) if states_a_fact(hit) or hit.replaced_by), None)
    if place is None:
        return list(hits)
    best, timing = hits[place], query.question.timing
    since = dt.date.min if timing.earlier else best.chunk.date or dt.date.min
    # Unasked, no turn updates another, so where the search found only talk there is nothing to look for.
    is_talk = not timing.asks and all(hit.chunk.is_turn for hit in updates.pool)
    if since <= query.today and not is_talk:
        await updates.gather(best, since, query.today, params.UPDATES_NEAR[timing.asks is not None])
    is_updated = False
    if timing.earlier:
        leading = await _earlier_first(best, updates, query)
    elif timing.period or not query.options.decay or best.replaced_by:
        leading = [best]
    elif timing.asks:
        leading = _latest_first(best, await _same_fact(best, updates, query), hits)
        is_updated = leading[0] is not best
    else:
        leading = await _restated_first(best, updates, query)
    ranked = {hit.chunk.id: hit for hit in hits}
    leading = [replace(ranked.get(hit.chunk.id, hit), past=hit.past) for hit in leading]
    moved = {hit.chunk.id for hit in leading}
    before, after = ([h for h in part if h.chunk.id not in moved] for part in (hits[:place], hits[place:]))
    after = [hit for hit in after if not (is_updated and _would_mislead(hit, leading[0]))]
    leading = _descending(leading, after[0].score if after else min(best.score, query.options.min_score))
    return without_repeats([*before, *leading, *after], len(hits) + len(leading))


def _latest_first(best: Hit, found: Sequence[Hit], hits: Sequence[Hit]) -> list[Hit]:
    shown = {hit.chunk.id for hit in hits}
    return [hit for hit in reversed(found) if hit.chunk.id in shown or is_later(hit.chunk, best.chunk)]


def _would_mislead(hit: Hit, newest: Hit) -> bool:
    """A note as new as the answer, with no word of the question, would be read as a still newer answer."""
    return not hit.coverage and (hit.chunk.date or dt.date.min) >= (newest.chunk.date or dt.date.max)


async def _earlier_first(best: Hit, updates: Updates, query: Query) -> list[Hit]:
    """A recorded replacement says what is past. Without one, all versions but the newest are."""
    found = _replacements(best, updates.pool)
    if len(found) == 1 and not best.replaced_by:
        found = await _same_fact(best, updates, query)
    *past, present = found
    past = [replace(hit, past=hit.chunk.date is not None) for hit in past]
    return [*(past if query.question.timing.asks == "first" else reversed(past)), present]


async def _restated_first(best: Hit, updates: Updates, query: Query) -> list[Hit]:
    """Unasked, only a safe guess is made. A line with no date may be the newer one, so it stays."""
    is_quoted = fact_key(_said(best.chunk).text) == fact_key(query.text)  # then this very line is wanted
    notes = later_than(best, updates.pool) if best.chunk.date and not is_quoted else []
    versions = await updates.versions(best, notes, params.UPDATES_WEIGHED, params.SAME_FACT_UNASKED)
    found = [best, *(version.note for version in versions if version.is_sure)]
    return sorted(found, key=lambda hit: moment(hit.chunk), reverse=True)


async def _same_fact(best: Hit, updates: Updates, query: Query) -> list[Hit]:
    """The best hit and its other versions, the earliest first.

    With many versions the wanted one need not be among the candidates, so that end is searched again.
    """
    found, searched = [best], None
    for _ in range(params.UPDATE_ROUNDS):
        versions = await updates.versions(best, updates.pool, params.UPDATES_WEIGHED, params.LATER_EVIDENCE)
        found = sorted([best, *_convincing(versions)], key=lambda hit: moment(hit.chunk))
        days = [hit.chunk.date for hit in found if hit.chunk.date]
        if len(days) < 2:
            break
        end = (dt.date.min, days[0]) if query.question.timing.asks == "first" else (days[-2], query.today)
        if end == searched:
            break
        searched = end
        await updates.gather(best, *end, params.UPDATES_NEAR[True])
    return found


def _convincing(versions: Sequence[Version]) -> list[Hit]:
    """Beside a clear version, a note with much less evidence is only on the same subject."""
    clearest = max((version.evidence for version in versions if not version.restates), default=0)
    least = max(params.SAME_FACT, clearest - params.SAME_FACT_MARGIN)
    return [version.note for version in versions if version.restates or version.evidence >= least]


def _replacements(best: Hit, pool: Sequence[Hit]) -> list[Hit]:
    """The chain of replacements that the best hit is part of, the earliest first."""
    chain, others = [best], [hit for hit in pool if hit.chunk.memory and hit.chunk.id != best.chunk.id]
    for one in chain:  # it grows as it is read
        linked = [hit for hit in others if _replaces(hit, one) or _replaces(one, hit)]
        chain += linked
        others = [hit for hit in others if hit not in linked]
    return sorted(chain, key=lambda hit: (not hit.replaced_by, moment(hit.chunk)))


def _replaces(new: Hit, old: Hit) -> bool:
    return old.replaced_by is not None and old.replaced_by == new.chunk.memory


def _descending(leading: Sequence[Hit], floor: float) -> list[Hit]:
    """Raise each score to that of the hit after it, so that scores still fall down the list."""
    raised = []
    for hit in reversed(leading):
        floor = max(floor, hit.score)
        raised.append(hit if hit.score == floor else hit.rescored("version", floor))
    return raised[::-1]
