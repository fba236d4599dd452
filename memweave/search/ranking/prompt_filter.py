"""Keep only the hits that are worth putting in front of an agent unasked.

A search may return what is merely on the topic, since someone asked for it. A prompt is no such question.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from memweave.core.filters import is_chat
from memweave.core.records import Candidate, QueryVector
from memweave.search.query import ParsedQuery
from memweave.search.ranking import params
from memweave.search.ranking.boosts import role_of
from memweave.search.ranking.score import Hit
from memweave.search.ranking.similarity import believable, content_terms, similarities
from memweave.text.intent import points_at_something, states_something

# All talk about software resembles these, and so it all resembles itself. That similarity is discounted.
BACKGROUND_SENTENCES = (
    "Change the source code of this program.",
    "Help me with a programming problem.",
    "There is a bug, and the software shows an error.",
    "A function, a class and a variable in a file.",
    "Edit the file and run it.",
    "User: do it now. Assistant: done.",
)
_ASKING = ("?", "？")
_SENTENCE = re.compile(r"(?:[^.!?。！？\n]|[.!?](?=\S))+[.!?。！？]*")


def filter_for_prompt(
    hits: Sequence[Hit], question: ParsedQuery, vector: QueryVector | None, background: Sequence[bytes]
) -> list[Hit]:
    asked = content_terms(question.text)
    return [
        hit
        for hit in hits
        if (not is_chat(hit.chunk.facet) or _is_lasting(hit, asked, question))
        and (_lead(hit, vector, background) >= 0 or _is_asked_for(hit, asked, question))
    ]


def _lead(hit: Hit, vector: QueryVector | None, background: Sequence[bytes]) -> float:
    """How far a line's own evidence lies above what it needs."""
    own = believable(hit.chunk, vector) if vector and vector.readable == 1 else None
    doubt = params.BEARING_DOUBT.get(role_of(hit.chunk), 0.0) if is_chat(hit.chunk.facet) else 0.0
    if not (vector and own and background):
        return hit.parts["keyword"] + hit.parts["meaning"] - params.BEARING_BY_WORDS * hit.noise - doubt
    similarity = (sum(filter(None, similarities(one, background, vector))) for one in (vector.vector, own))
    generic = sum(max(total / len(background), 0) for total in similarity)
    evidence = (
        hit.parts["meaning"]
        - params.BACKGROUND_SHARE * generic
        + params.BEARING_WORDS * (hit.text_score or 0)
    )
    return evidence - params.BEARING * hit.noise - doubt


def _is_asked_for(hit: Hit, asked: frozenset[str], question: ParsedQuery) -> bool:
    """Whether the prompt names the line's day, or the line holds its identifier or nearly all of its words.

    The vector of a long line says little about any one fact in it.
    """
    if hit.parts.get("period", 0) > 0 and not question.has_topic:
        return True
    least = params.BEARING_SHARED - question.text.endswith(_ASKING)
    if hit.coverage >= params.ANSWERING_WORDS[0] and len(asked & content_terms(hit.chunk.text)) >= least:
        return True
    codes = {item.word.exact for item in question.words if item.weight == params.IDENTIFIER}
    return hit.parts["keyword"] >= hit.noise and not codes.isdisjoint(hit.chunk.terms.split())


def _is_lasting(hit: Hit, asked: frozenset[str], question: ParsedQuery) -> bool:
    """Most turns are orders and reports of the moment. They resemble later prompts, and tell them nothing."""
    text = _words_of(hit.chunk)
    terms = content_terms(text)
    if terms <= asked:
        return False
    if (
        question.text.endswith(_ASKING)
        and not hit.chunk.is_question
        and 2 * len(asked & terms) >= len(asked) > 1
    ):
        return True  # it has the question's words, and more
    if role_of(hit.chunk) == "assistant":
        return len(terms) >= params.LASTING_REPORT
    return any(map(_stands_alone, _SENTENCE.findall(text)))


def _stands_alone(sentence: str) -> bool:
    is_asking = sentence.endswith(_ASKING)
    least = params.LASTING_STATEMENT if states_something(sentence) and not is_asking else params.LASTING_ORDER
    return len(content_terms(sentence)) >= least + params.LASTING_POINTING * (
        is_asking or points_at_something(sentence)
    )


def _words_of(chunk: Candidate) -> str:
    """Only the first chunk of a long turn starts with its speaker."""
    return chunk.text.partition(": ")[2] if chunk.text.startswith("- [") else chunk.text
