"""Propose as a rule a correction that the user has had to make in several sessions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from memweave.core.filters import Filters, is_chat
from memweave.core.paths import PROPOSED_RULES
from memweave.core.protocols import IndexView
from memweave.core.records import ANY_STATUS, Selection
from memweave.memories.remember import store_requests
from memweave.memories.request import Request
from memweave.memories.store import Store
from memweave.search.ranking import params
from memweave.search.ranking.evidence import Corpus, Terms
from memweave.text.utterances import corrections
from memweave.transcripts.turns import PROMPT, REFUSAL, exchanges_of, spoken
from memweave.types import EPISODIC, Memory

_SESSIONS = 3  # in which it must have been said
_LONGEST_CHARS = 400


async def propose_rules(store: Store, filters: Filters, ids: Sequence[str]) -> None:
    """`ids` are those of turns that were just stored. A proposal stays in the personal folder, as they do."""
    stored = [record.memory for record in await store.catalog.records(filters, Selection(ids=tuple(ids)))]
    for turn in (turn for one in exchanges_of(stored) if not one.is_scheduled for turn in one.turns):
        if not (text := _correction(turn)):
            continue
        async with store.catalog.view(filters) as view:
            sessions = await _sessions_with(view, filters, text)
        if sessions >= _SESSIONS:
            values = {
                "pending": True,
                "src": f"{turn.origin}#{turn.start_line}",
                "why": f"said in {sessions} sessions",
            }
            rule = replace(filters, type="rule")
            request = Request(text, rule, (None, None), store.config.now(), values, PROPOSED_RULES, None, ())
            await store_requests(store, [request])


async def _sessions_with(view: IndexView, filters: Filters, correction: str) -> int:
    """In how many sessions the user said this. It is 0 if a memory or an earlier proposal says it."""
    corpus, said = Corpus(view), Terms.of(correction)
    await corpus.read([said])
    if len(said.exact) < 2:
        return 0
    turns = await _holding(view.under(replace(filters, type=EPISODIC)), corpus.rarest(said.exact))
    others = await _holding(view.under(replace(filters, chats=False)), corpus.rarest(said.exact))
    others += [
        r.memory
        for r in await view.under(replace(filters, type="rule")).records(Selection(statuses=ANY_STATUS))
    ]
    texts = {m: Terms.of(_correction(m) if is_chat(m) else m.text) for m in [*turns, *others]}
    await corpus.read(texts.values())
    alike = [m for m, terms in texts.items() if corpus.overlap(said, terms).cosine >= params.SAME_CORRECTION]
    return len({memory.origin for memory in alike}) if all(map(is_chat, alike)) else 0


async def _holding(view: IndexView, terms: Sequence[str]) -> list[Memory]:
    chunks = await view.load(await view.by_keyword(terms, params.MIN_CANDIDATES)) if terms else []
    ids = tuple(chunk.memory for chunk in chunks if chunk.memory)
    return [record.memory for record in await view.records(Selection(("memory", "prose"), ids=ids))]


def _correction(turn: Memory) -> str:
    """A short turn is taken whole, since "No." is often followed by what is meant."""
    text = spoken(turn.text)
    found = corrections(text) if turn.text.startswith(PROMPT) else []
    is_whole = (found or turn.reason == REFUSAL) and len(text) <= _LONGEST_CHARS / 2 and "\n" not in text
    return text if is_whole else " ".join(found)[:_LONGEST_CHARS]
