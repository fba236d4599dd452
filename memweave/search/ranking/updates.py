"""A note that changes a fact goes above the note that first stated it, which tends to match better."""

from __future__ import annotations

import datetime as dt
import functools
import itertools
import math

from memweave.core.records import Candidate, QueryVector
from memweave.search.query import Query
from memweave.search.question import Question, all_terms
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit
from memweave.search.ranking.likeness import likeness
from memweave.text.cues import announces_change, asks_for_original
from memweave.text.function_words import is_function_word
from memweave.text.words import Word, words

_JUST_ABOVE = 1.02


def updates_first(hits: list[Hit], weak: list[Hit], query: Query, model: QueryVector | None) -> list[Hit]:
    """`hits` come best first, and only the top place is at stake.

    An update in other words may be among the `weak` hits, below the threshold. It is then as relevant as
    the note that it updates.
    """
    for _ in range(tuning.UPDATE_STEPS):
        if not hits or (update := _update_of(hits[0], [*hits[1:], *weak], query, model)) is None:
            break
        lifted = update.strengthened("update", _JUST_ABOVE * hits[0].strength / update.strength)
        hits = [lifted, *(hit for hit in hits if hit is not update)]
    return hits


def _update_of(leader: Hit, rest: list[Hit], query: Query, model: QueryVector | None) -> Hit | None:
    """The best hit that gives a later version of `leader`, or an earlier one if the query asks for that."""
    if (then := _written(leader.chunk)) is None:
        return None
    question, backward = query.question, asks_for_original(query.text)
    if set(leader.chunk.terms.split()) <= all_terms(question.words):
        return None  # the query quotes this very note
    first, last = ((dt.date.min, 0.0), then) if backward else (then, (query.today, math.inf))
    others = [
        hit
        for hit in rest
        if first < (_written(hit.chunk) or then) < last
        and hit.strength > tuning.UPDATE_LEAST_MATCH * leader.strength
    ]
    for hit, alike in zip(others, likeness(leader.chunk, [hit.chunk for hit in others], model), strict=True):
        old, new = (hit.chunk, leader.chunk) if backward else (leader.chunk, hit.chunk)
        evidence = alike + tuning.UPDATE_MATCH * min(hit.strength / leader.strength, 1)
        if evidence < tuning.UPDATE_EVIDENCE - tuning.UPDATE_ASKED - tuning.UPDATE_NAMES_OLD:
            continue  # no sign could make up for it, and reading them takes time
        evidence += _signs(question, old, new, asked=backward or question.timing.latest)
        if evidence >= tuning.UPDATE_EVIDENCE and not _is_about_another(question, leader.chunk, hit.chunk):
            return hit
    return None


def _written(chunk: Candidate) -> tuple[dt.date, float] | None:
    """An evergreen line has a time only where it was recorded with one."""
    return (chunk.date, chunk.at or 0.0) if chunk.date and (chunk.at or chunk.fades) else None


def _signs(question: Question, old: Candidate, new: Candidate, *, asked: bool) -> float:
    signs = tuning.UPDATE_ASKED if asked else tuning.UPDATE_ANNOUNCED * announces_change(new.text)
    if new.is_turn:
        return signs + tuning.UPDATE_IN_TALK
    new_terms = set(new.terms.split())
    content = _content_words(old.text)
    shared = {word.exact for word in content} & new_terms
    if shared and shared <= {item.word.exact for item in question.words if item.is_name}:
        return signs + tuning.UPDATE_SHARED_NAME
    # The answer is what the note adds to the query: a name, or the one word that is left.
    in_query = {item.word.exact for item in question.words}
    added = [word for word in content if word.exact not in in_query]
    answers = (
        added if len(added) == 1 else [w for w in added if w is not content[0] and w.written[0].isupper()]
    )
    return signs + tuning.UPDATE_NAMES_OLD * any(word.exact in new_terms for word in answers)


@functools.lru_cache(maxsize=8)  # one leader meets many rivals
def _content_words(text: str) -> tuple[Word, ...]:
    return tuple(word for word in words(text) if not is_function_word(word))


def _is_about_another(question: Question, old: Candidate, new: Candidate) -> bool:
    """Whether the newer note drops a name that was asked for, or puts "production" for "staging"."""
    old_terms, new_terms = (set(f"{chunk.terms} {chunk.context}".split()) for chunk in (old, new))
    dropped = [
        item for item in question.words if item.is_content and item.word.exact in old_terms - new_terms
    ]
    if any(item.is_name or item.word.exact.isdigit() for item in dropped):
        return True
    qualifiers: dict[str, str] = {}
    for one, two in itertools.pairwise(question.words):
        qualifier, noun = (two, one) if "accented" in (one.word.kind, two.word.kind) else (one, two)
        if qualifier in dropped and noun.is_content:  # Vietnamese puts the qualifier last
            qualifiers[noun.word.exact] = "after" if qualifier is two else "before"
    for left, right in itertools.pairwise(words(new.text)):
        for noun_word, other, side in ((right, left, "before"), (left, right, "after")):
            plain = not is_function_word(other) and not announces_change(other.written)
            if qualifiers.get(noun_word.exact) == side and plain and other.exact not in old_terms:
                return True
    return False
