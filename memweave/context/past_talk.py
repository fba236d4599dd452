"""Tell how an earlier talk about the same problem ended.

It gives what the assistant concluded and what the user stated, and never what the user asked for.
"""

from __future__ import annotations

import asyncio
import itertools
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from memweave.context.budget import Line, Sections
from memweave.core.filters import Filters, is_chat
from memweave.core.protocols import IndexView
from memweave.core.records import QueryVector, Selection
from memweave.core.turns import ANSWER, PROMPT, ChatExchange, by_session, spoken
from memweave.memories.retractions import forgotten_in, restates
from memweave.search.ranking import params
from memweave.search.ranking.evidence import Corpus, Terms
from memweave.search.ranking.similarity import believable, content_terms
from memweave.text.prompts import is_order, is_question, statements
from memweave.types import EPISODIC, Memory

PAST = "an unreviewed record that asks for nothing and may no longer hold"

_COMPARED_CHARS = 1500  # the start of a long turn names its subject
_TALK_CHARS, _TURN_CHARS = 2100, 1400
_LEAST_TERMS = 3  # "Done." and "The commit was successful" tell a later session nothing
# What the assistant asked or offered is over.
_OFFER = re.compile(
    r"(?:^|(?<=[.!:。！] ))(?:(?:[^.!?。！？\n]|[.!](?=\S)){1,400}[?？]\W*?(?=\s|$)|Let me [^\n]{1,400}$)",
    re.MULTILINE,
)
_MARKUP = re.compile(r"\*\*|^#{1,6} |^[-|: ]{3,}$", re.MULTILINE)


async def past_talk(
    view: IndexView,
    filters: Filters,
    corpus: Corpus,
    prompt: str,
    vector: QueryVector | None,
    known: Collection[str],
) -> Sections:
    """The end of the earlier talk that is clearly about the prompt's problem, and of a later one on the same."""
    if is_order(prompt):
        return {}
    talks = _Talks(view.under(replace(filters, type=EPISODIC)), corpus, vector, known)
    asked = Terms.of(prompt[:_COMPARED_CHARS])
    for turn in (await talks.about(prompt, vector, 0))[: params.TALKS_TRIED]:
        if not (lines := await unretracted(view, filters, await talks.ending(turn, asked, _TALK_CHARS))):
            continue
        if sequel := await talks.sequel(turn, lines[-1]):  # it may have changed what was settled
            later = await unretracted(view, filters, await talks.ending(sequel, asked, _TALK_CHARS * 3 // 4))
            lines = [*_fitting(lines, _TALK_CHARS - sum(len(line.text) for line in later)), *later]
        return {f"How earlier talk about this ended, the oldest first, {PAST}": lines}
    return {}


@dataclass(frozen=True, slots=True)
class _Talks:
    view: IndexView
    corpus: Corpus
    vector: QueryVector | None  # the prompt's
    known: Collection[str]

    async def about(self, text: str, vector: QueryVector | None, margin: float) -> list[Memory]:
        """The turns that are clearly about the same as `text`, the best first."""
        view, corpus = self.view, self.corpus
        await corpus.read([terms := Terms.of(text[:_COMPARED_CHARS])])
        ids = await view.by_vector(vector, params.MIN_CANDIDATES) if vector else []
        if rarest := corpus.rarest(terms.exact):
            ids += await view.by_keyword(rarest, params.MIN_CANDIDATES)
        meanings = await self._meanings(ids, vector)
        near = sorted(meanings.keys() - self.known, key=lambda name: (-(meanings[name] or 0), name))
        turns = await self._turns(Selection(ids=tuple(near[: params.TALK_CANDIDATES if vector else None])))
        pairs = await asyncio.to_thread(lambda: [_compared(text, spoken(turn.text)) for turn in turns])
        await corpus.read(terms for pair in pairs for terms in pair)
        evidence = {
            turn.id: _evidence(corpus, *pair, meanings[turn.id], is_question(text) and _tells(turn))
            for turn, pair in zip(turns, pairs, strict=True)
        }
        return sorted((turn for turn in turns if evidence[turn.id] >= margin), key=lambda t: -evidence[t.id])

    async def ending(self, turn: Memory, asked: Terms, room: int) -> list[Line]:
        """What can be told of the talk that goes on from `turn`. Without its end, it would mislead."""
        thread = _thread(turn, await self._turns(Selection(origins=(turn.origin,))) if turn.origin else [turn])
        chunks = await self.view.chunks_of([one.id for exchange in thread for one in exchange.turns])
        thread = _on_topic(thread, await self._meanings(chunks, self.vector))
        lines = [line for exchange in thread for line in told(exchange, _TURN_CHARS, asked)]
        return [] if any(line.name in self.known for line in lines[-1:]) else _fitting(lines, room)

    async def sequel(self, turn: Memory, end: Line) -> Memory | None:
        """The turn of a later session that is nearest to how the talk of `turn` ended, if one is near."""
        vector = self.vector
        if vector:
            [chunk, *_] = await self.view.load(await self.view.chunks_of([end.name]), vector.space)
            vector = replace(vector, vector=chunk.vector) if chunk.vector else None
        found = await self.about(spoken(end.text), vector, params.TALK_SEQUEL)
        later = (one for one in found if one.at and turn.at and one.at > turn.at)
        return next((one for one in later if one.origin != turn.origin), None)

    async def _turns(self, selection: Selection) -> list[Memory]:
        return [record.memory for record in await self.view.records(selection) if is_chat(record.memory)]

    async def _meanings(self, ids: Iterable[int], vector: QueryVector | None) -> dict[str, float | None]:
        """By the id of each turn, how near its nearest chunk among these is to `vector`."""
        chunks = [c for c in await self.view.load(set(ids), vector.space if vector else None) if is_chat(c.facet)]
        own = [believable(chunk, vector) if vector else None for chunk in chunks]
        found = self.corpus.meanings(vector.vector if vector else None, own)
        pairs = sorted(zip(chunks, found, strict=True), key=lambda pair: pair[1] or 0)
        return {chunk.memory: meaning for chunk, meaning in pairs if chunk.memory}


def told(exchange: ChatExchange, most: int, asked: Terms | None = None) -> list[Line]:
    """What may be repeated of an exchange, with each turn cut to `most` characters.

    What the user said is left out if it is only `asked` again.
    """
    lines = []
    for turn in [] if exchange.is_scheduled else exchange.turns:
        if turn.text.startswith(ANSWER):
            speaker, text = ANSWER, _MARKUP.sub("", _OFFER.sub("", spoken(turn.text))).strip()
        else:
            speaker, text = PROMPT, " ".join(statements(spoken(turn.text)))
        terms = content_terms(text)
        is_repeat = asked is not None and speaker == PROMPT and len(terms - asked.loose) < len(terms) / 4
        if len(terms) >= _LEAST_TERMS and not is_repeat:
            text = text if len(text) <= most else f"{text[:most].rpartition(' ')[0] or text[:most]}…"
            lines.append(Line(speaker + text, turn.date, id=turn.id, via=turn.via, is_cut=text[-1] == "…"))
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


def _evidence(corpus: Corpus, asked: Terms, said: Terms, meaning: float | None, may_answer: bool) -> float:
    """How far a turn lies above what it needs. An answer need only hold its question's words."""
    overlap = corpus.overlap(asked, said)
    share = corpus.weight(asked.exact & said.loose) / (corpus.weight(asked.exact) or 1)
    if overlap.words < 2 or overlap.cosine < params.TALK_LEAST_WORDS:
        return -1.0
    words = max(overlap.cosine, params.TALK_ANSWER * share * may_answer)
    doubt = params.TALK_DOUBT * max(1 - overlap.weight / params.TALK_WEIGHT, 0)
    return (words if meaning is None else meaning) + words - doubt - params.TALK_EVIDENCE


def _tells(turn: Memory) -> bool:
    return turn.text.startswith(ANSWER) or bool(statements(spoken(turn.text)))


def _thread(turn: Memory, session: Sequence[Memory]) -> list[ChatExchange]:
    """The turn's exchange and those after it, up to the first in which the agent finished some work."""
    thread: list[ChatExchange] = []
    for exchange in next((one for one in by_session(session) if any(turn in e.turns for e in one)), []):
        if thread or turn in exchange.turns:
            thread.append(exchange)
        if thread and ((exchange.files and exchange.answer) or len(thread) == params.TALK_EXCHANGES):
            break
    return thread


def _on_topic(thread: Sequence[ChatExchange], meanings: Mapping[str, float | None]) -> list[ChatExchange]:
    """Without the asides in it. Where meaning cannot tell, a talk goes on as long as words come again."""
    kept, asides = list(thread[:1]), 0
    for exchange in thread[1:]:
        found = [value for turn in exchange.turns if (value := meanings.get(turn.id)) is not None]
        shared = _words_in([exchange]) & _words_in(kept)
        if max(found) >= params.TALK_TOPIC if found else len(shared) > 1:
            kept, asides = [*kept, exchange], 0
        elif (asides := asides + 1) > params.TALK_ASIDES:
            break
    return kept


def _words_in(exchanges: Sequence[ChatExchange]) -> set[str]:
    return {term for one in exchanges for turn in one.turns for term in content_terms(spoken(turn.text))}


def _fitting(lines: Sequence[Line], room: int) -> list[Line]:
    """The last lines that fit, in their order. Answers come before statements, and a long first one stays."""
    answers = [line for line in lines if line.text.startswith(ANSWER)]
    first = answers[:1] if answers and len(answers[0].text) > _TURN_CHARS / 3 else []
    kept: set[Line] = set()
    for line in dict.fromkeys([*answers[-1:], *first, *answers[::-1], *lines[::-1]]):
        if len(line.text) <= room:
            room, kept = room - len(line.text), {*kept, line}
    return [line for line in lines if line in kept] if kept.issuperset(answers[-1:]) else []
