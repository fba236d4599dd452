"""A note that changes a fact goes above the note that first stated it, which tends to match better."""

from __future__ import annotations

import itertools

from memweave.records import Candidate, QueryVector
from memweave.search import tuning
from memweave.search.hits import Hit
from memweave.search.likeness import likeness
from memweave.search.query import Query
from memweave.search.question import Question
from memweave.text.cues import announces_change
from memweave.text.function_words import is_function_word
from memweave.text.words import words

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
    """The best of the hits that are newer than `leader` and about the same thing."""
    if leader.chunk.evergreen or (day := leader.chunk.date) is None:
        return None
    newer = [hit for hit in rest if not hit.chunk.evergreen and day < (hit.chunk.date or day) <= query.as_of]
    for hit, alike in zip(newer, likeness(leader.chunk, [hit.chunk for hit in newer], model), strict=True):
        least_alike, least_share = tuning.UPDATE_PLAIN
        if query.question.timing.latest:
            least_alike, least_share = tuning.UPDATE_ASKED
        elif announces_change(hit.chunk.text):
            least_alike, least_share = tuning.UPDATE_ANNOUNCED
        if alike < least_alike or hit.strength <= least_share * leader.strength:
            continue
        if hit.chunk.is_turn:  # talk returns to a topic without changing it
            least_alike += tuning.UPDATE_IN_TALK
        elif _share_only_names(query.question, leader.chunk, hit.chunk):
            least_alike += tuning.SHARED_NAME
        if alike >= least_alike and not _is_about_another(query.question, leader.chunk, hit.chunk):
            return hit
    return None


def _share_only_names(question: Question, old: Candidate, new: Candidate) -> bool:
    """Two short lines on one person look alike to the model, whatever they say."""
    shared = set(old.terms.split()).intersection(new.terms.split())
    both = [word for word in words(old.text) if word.exact in shared and not is_function_word(word)]
    names = {item.word.exact for item in question.words if item.is_name}
    return bool(both) and all(word.exact in names for word in both)


def _is_about_another(question: Question, old: Candidate, new: Candidate) -> bool:
    """Whether the newer note drops a name that was asked for, or puts "production" for "staging"."""
    old_terms, new_terms = (set(f"{chunk.terms} {chunk.context}".split()) for chunk in (old, new))
    dropped = [
        item for item in question.words if item.is_content and item.word.exact in old_terms - new_terms
    ]
    if any(item.is_name for item in dropped):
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
