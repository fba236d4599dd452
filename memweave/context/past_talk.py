"""Tell how an earlier talk about the same problem ended.

It gives what the assistant concluded and what the user stated, and never what the user asked for.
"""

from __future__ import annotations

import asyncio
import itertools
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from memweave.context.budget import Line, Sections
from memweave.core.filters import Filters, is_chat
from memweave.core.protocols import IndexView
from memweave.core.records import QueryVector, Selection
from memweave.memories.retractions import forgotten_in, restates
from memweave.search.ranking import params
from memweave.search.ranking.evidence import Corpus, Overlap, Terms
from memweave.search.ranking.similarity import believable, content_terms
from memweave.text.utterances import (
    conclusion,
    is_order,
    is_question,
    statements,
    subject_of,
    tells_of_trouble,
)
from memweave.transcripts.turns import ANSWER, PROMPT, ChatExchange, by_session, spoken
from memweave.types import EPISODIC, Memory

PAST = "an unreviewed record that asks for nothing and may no longer hold"

_COMPARED_CHARS = 1500  # the start of a long turn names its subject
_TALK_CHARS, _TURN_CHARS, _REPORT_CHARS = 2300, 1800, 450
_LEAST_TERMS = 3  # "Done." and "The commit was successful" tell a later session nothing


async def past_talk(
    view: IndexView,
    filters: Filters,
    corpus: Corpus,
    prompt: str,
    vector: QueryVector | None,
    known: Collection[str],
    *,
    is_first: bool,
) -> Sections:
    """The end of the earlier talk that is clearly about the prompt's problem, and of a later one on it."""
    if is_order(prompt := subject_of(prompt)):
        return {}
    talks = _Talks(view.under(replace(filters, type=EPISODIC)), corpus, vector, known)
    least = params.TALK_EVIDENCE + params.TALK_UNDER_WAY * (not is_first)
    found = [match for match in await talks.near(prompt, vector) if _is_about(match, prompt, least)]
    asked = Terms.of(prompt[:_COMPARED_CHARS])
    for match in found[: params.TALKS_TRIED]:
        if not (lines := await unretracted(view, filters, await talks.ending(match.turn, asked))):
            continue
        # A later session may have changed what was settled.
        rivals = [other for other in found if other.evidence >= match.evidence - params.TALK_TIE]
        sequels = [other.turn for other in [*await talks.after(lines[-1]), *rivals] if other.follows(match)]
        later = await unretracted(view, filters, await talks.ending(sequels[0], asked)) if sequels else []
        later = _fitting(later, _TALK_CHARS * 3 // 4)
        lines = _fitting(lines, _TALK_CHARS - sum(len(line.text) for line in later))
        return {f"How earlier talk about this ended, the oldest first, {PAST}": [*lines, *later]}
    return {}


class _Match(NamedTuple):
    turn: Memory
    evidence: float
    overlap: Overlap
    share: float  # of the asked words, that the turn holds

    def follows(self, other: _Match) -> bool:
        own, first = self.turn, other.turn
        return own.origin != first.origin and bool(own.at and first.at and own.at >= first.at)


def _is_about(match: _Match, prompt: str, least: float) -> bool:
    """A few shared words are mostly those of a routine order, unless they name a failure or ask."""
    overlap = match.overlap
    if overlap.words < 2 or overlap.cosine < params.TALK_LEAST_COSINE:
        return False
    tells = match.turn.text.startswith(ANSWER) or statements(spoken(match.turn.text))
    if tells and is_question(prompt) and min(match.share, overlap.weight) >= params.TALK_ANSWER:
        return match.evidence + match.share / 2 >= least
    if overlap.weight < params.TALK_LEAST_WEIGHT:
        return tells_of_trouble(prompt) and match.evidence >= params.TALK_SAME_TROUBLE
    return match.evidence >= least


@dataclass(frozen=True, slots=True)
class _Talks:
    view: IndexView
    corpus: Corpus
    vector: QueryVector | None  # the prompt's
    known: Collection[str]

    async def near(self, text: str, vector: QueryVector | None) -> list[_Match]:
        """The turns that are nearest to `text`, the best first."""
        view, corpus = self.view, self.corpus
        await corpus.read([terms := Terms.of(text[:_COMPARED_CHARS])])
        ids = await view.by_vector(vector, params.MIN_CANDIDATES) if vector else []
        if rarest := corpus.rarest(terms.exact):
            ids += await view.by_keyword(rarest, params.MIN_CANDIDATES)
        meanings = await self._meanings(ids, vector)
        near = sorted(meanings.keys() - self.known, key=lambda name: (-(meanings[name] or 0), name))
        turns = await self._turns(Selection(ids=tuple(near[: params.TALK_CANDIDATES if vector else None])))
        pairs = await asyncio.to_thread(
            lambda: [_compared(text, subject_of(spoken(turn.text))) for turn in turns]
        )
        await corpus.read(terms for pair in pairs for terms in pair)
        found = []
        for turn, (asked, said) in zip(turns, pairs, strict=True):
            overlap, meaning = corpus.overlap(asked, said), meanings[turn.id]
            words = overlap.cosine + params.TALK_WEIGHT * min(overlap.weight, params.MOST_WEIGHT)
            share = corpus.weight(asked.exact & said.loose) / (corpus.weight(asked.exact) or 1)
            found.append(
                _Match(turn, words + (overlap.cosine if meaning is None else meaning), overlap, share)
            )
        return sorted(found, key=lambda match: -match.evidence)

    async def ending(self, turn: Memory, asked: Terms) -> list[Line]:
        """What can be told of the talk that goes on from `turn`. Without its end, it would mislead."""
        session = await self._turns(Selection(origins=(turn.origin,))) if turn.origin else [turn]
        thread = _from(turn, session)[: params.TALK_EXCHANGES]
        chunks = await self.view.chunks_of([one.id for exchange in thread for one in exchange.turns])
        first, *rest = _on_topic(thread, await self._meanings(chunks, self.vector))
        lines = told(first, _TURN_CHARS, asked)
        for exchange in rest:  # a report of work says at its start what was done
            is_report = exchange.files and sum(len(line.text) for line in lines) > _TURN_CHARS - _REPORT_CHARS
            lines += told(exchange, _REPORT_CHARS if is_report else _TURN_CHARS, asked)
        return [] if any(line.name in self.known for line in lines[-1:]) else lines

    async def after(self, end: Line) -> list[_Match]:
        """The turns that take up the words with which a talk ended."""
        found = await self.near(spoken(end.text), None)
        return [
            match
            for match in found
            if match.overlap.cosine >= params.TALK_SEQUEL and match.overlap.weight >= params.TALK_LEAST_WEIGHT
        ]

    async def _turns(self, selection: Selection) -> list[Memory]:
        return [record.memory for record in await self.view.records(selection) if is_chat(record.memory)]

    async def _meanings(self, ids: Iterable[int], vector: QueryVector | None) -> dict[str, float | None]:
        """By the id of each turn, how near its nearest chunk among these is to `vector`."""
        chunks = [
            c for c in await self.view.load(set(ids), vector.space if vector else None) if is_chat(c.facet)
        ]
        own = [believable(chunk, vector) if vector else None for chunk in chunks]
        found = self.corpus.meanings(vector.vector if vector else None, own)
        pairs = sorted(zip(chunks, found, strict=True), key=lambda pair: pair[1] or 0)
        return {chunk.memory: meaning for chunk, meaning in pairs if chunk.memory}


def told(exchange: ChatExchange, most: int, asked: Terms | None = None) -> list[Line]:
    """What may be repeated of an exchange, with each turn cut to `most` characters.

    What the user stated is left out if a full answer takes it up, or if it is only `asked` again.
    """
    is_taken_up = sum(len(answer.text) for answer in exchange.answers) > _REPORT_CHARS
    lines = []
    for turn in [] if exchange.is_scheduled else exchange.answers if is_taken_up else exchange.turns:
        if turn.text.startswith(ANSWER):
            speaker, text = ANSWER, conclusion(spoken(turn.text))
        else:
            speaker, text = PROMPT, " ".join(statements(spoken(turn.text)))
        terms = content_terms(text)
        is_repeat = asked is not None and speaker == PROMPT and len(terms - asked.loose) < len(terms) / 4
        if len(terms) >= _LEAST_TERMS and not is_repeat:
            text = text if len(text) <= most else f"{text[:most].rpartition(' ')[0] or text[:most]}…"
            lines.append(
                Line(
                    speaker + text, turn.date, id=turn.id, via=turn.via, is_cut=text[-1] == "…", is_past=True
                )
            )
    return lines


async def unretracted(view: IndexView, filters: Filters, lines: Sequence[Line]) -> list[Line]:
    """What was forgotten does not come back as a turn that once said it."""
    forgotten = await forgotten_in(view, filters) if lines else []
    return await asyncio.to_thread(
        lambda: [line for line in lines if not restates(line.text, forgotten, params.RESTATES_LOOSELY)]
    )


def _compared(prompt: str, turn: str) -> tuple[Terms, Terms]:
    """Two texts that open and close with the same lines were made from a template, which is left out."""
    one, other = prompt.splitlines(), turn.splitlines()
    opening, closing = (
        sum(itertools.takewhile(bool, map(operator.eq, one[::way], other[::way]))) for way in (1, -1)
    )
    if opening and closing and opening + closing < min(len(one), len(other)):
        prompt, turn = "\n".join(one[opening:-closing]), "\n".join(other[opening:-closing])
    return Terms.of(prompt[:_COMPARED_CHARS]), Terms.of(turn[:_COMPARED_CHARS])


def _from(turn: Memory, session: Sequence[Memory]) -> list[ChatExchange]:
    """The turn's exchange, and those after it."""
    exchanges = next(
        (one for one in by_session(session) if any(turn in e.turns for e in one)), [ChatExchange(turn)]
    )
    return list(itertools.dropwhile(lambda exchange: turn not in exchange.turns, exchanges))


def _on_topic(thread: Sequence[ChatExchange], meanings: Mapping[str, float | None]) -> list[ChatExchange]:
    """Follow a talk past its asides. Once files were changed, only more work on them belongs to it."""
    kept, asides = list(thread[:1]), 0
    for exchange in thread[1:]:
        if kept[-1].answer and kept[-1].files and set(kept[-1].files).isdisjoint(exchange.files):
            break
        found = [value for turn in exchange.turns if (value := meanings.get(turn.id)) is not None]
        if max(found) >= params.TALK_TOPIC if found else len(_words_in([exchange]) & _words_in(kept)) > 1:
            kept, asides = [*kept, exchange], 0
        elif kept[-1].files or (asides := asides + 1) > params.TALK_ASIDES:
            break
    return kept


def _words_in(exchanges: Sequence[ChatExchange]) -> set[str]:
    return {term for one in exchanges for turn in one.turns for term in content_terms(spoken(turn.text))}


def _fitting(lines: Sequence[Line], room: int) -> list[Line]:
    """The last lines that fit, in their order. Answers go before statements, and a long first one stays."""
    answers = [line for line in lines if line.text.startswith(ANSWER)]
    first = [line for line in answers[:1] if len(line.text) > _REPORT_CHARS]
    kept: set[Line] = set()
    for line in dict.fromkeys([*answers[-1:], *first, *answers[::-1], *lines[::-1]]):
        if len(line.text) <= room:
            room, kept = room - len(line.text), {*kept, line}
    return [line for line in lines if line in kept] if kept.issuperset(answers[-1:]) else []
