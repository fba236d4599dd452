"""Find the turns that say what a forgotten memory said, so that it does not come back from a chat."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from memweave.core.filters import Filters, is_chat, share_a_reader
from memweave.core.protocols import IndexView
from memweave.core.records import Selection
from memweave.text.tokenizer import is_function_word, words
from memweave.transcripts.turns import ANSWER, PROMPT, spoken
from memweave.types import Memory, SearchResult

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。！？]")
_MOST_FORGOTTEN = 1000
_MOST_TERMS = 60  # a longer memory is no one fact


async def forgotten_memories(
    view: Callable[[Filters], AbstractAsyncContextManager[IndexView]], caller: Filters
) -> list[Memory]:
    async with view(caller) as seen:
        return await forgotten_in(seen, caller)


async def forgotten_in(view: IndexView, caller: Filters) -> list[Memory]:
    """The newest of the forgotten and replaced memories that the caller may see. Turns are none."""
    scope = {
        name: getattr(caller, name) for name in ("user", "agent", "namespace", "common_too", "all_scopes")
    }
    seen = view.under(Filters(**scope, chats=False, replaced_too=True))
    found = await seen.records(Selection(("memory", "prose"), ("forgotten",), limit=_MOST_FORGOTTEN))
    return [record.memory for record in found]


def without_retracted(
    hits: Iterable[SearchResult], forgotten: Sequence[Memory], share: float
) -> list[SearchResult]:
    def is_kept(hit: SearchResult) -> bool:
        return not (is_chat(hit) and restates(hit.snippet, forgotten, share))

    def cleaned(hit: SearchResult) -> SearchResult:
        question, answer = (turn if turn and is_kept(turn) else None for turn in (hit.question, hit.answer))
        return replace(hit, later=tuple(filter(is_kept, hit.later)), question=question, answer=answer)

    return [cleaned(hit) for hit in hits if is_kept(hit)]


def restates(turn: str, memories: Sequence[Memory], share: float) -> bool:
    sentences = [terms for piece in _SENTENCE_END.split(spoken(turn)) if (terms := _terms(piece))]
    for memory in memories:
        terms = _terms(spoken(memory.text))
        needed = max(share * len(terms), min(len(terms), 3))
        if 1 < len(terms) <= _MOST_TERMS and any(len(terms & said) >= needed for said in sentences):
            return True
    return False


def is_source_of(turn: Memory, memory: Memory) -> bool:
    """Whether `turn` could repeat `memory`: any turn a fact, but only an answer another turn."""
    if memory.text.startswith((PROMPT, ANSWER)) and memory.origin:
        return turn.origin == memory.origin and turn.text.startswith(ANSWER) and turn.id != memory.id
    return share_a_reader(turn, memory)


@functools.lru_cache(maxsize=4096)
def _terms(text: str) -> frozenset[str]:
    return frozenset(word.exact for word in words(text) if not is_function_word(word))
