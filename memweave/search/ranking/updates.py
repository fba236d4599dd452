"""The evidence that two notes are versions of one fact, in units of likeness.

A small model cannot tell an update from a note on the same topic, so most of the evidence is in the words.
"""

from __future__ import annotations

import itertools
from collections.abc import Set
from dataclasses import replace

from memweave.core.records import Candidate
from memweave.markdown.plain import plain_text
from memweave.search.question import Question
from memweave.search.ranking import tuning
from memweave.search.ranking.likeness import content_terms
from memweave.search.ranking.recency import is_later
from memweave.text.cues import asks_for_news, asks_who, focus_of, topic_of
from memweave.text.statements import SELF, Statement, has_other_subject, restates, shared_subject, statement


def evidence_in_words(note: Candidate, hit: Candidate, question: Question) -> float | None:
    """What the words add to the likeness of the two. None if `note` cannot be a version of `hit`."""
    one, other, asked = _said(note), _said(hit), statement(question.timeless)
    # A number is part of the subject in "room 12", but only the value that may have changed in "at 12".
    pairs = itertools.pairwise(asked.tokens)
    asked = statement(asked.without({b.term for a, b in pairs if (a.kind, b.kind) == ("grammar", "number")}))
    is_only_proposed = one.is_proposal and not (other.is_proposal or asked.is_proposal)
    if is_only_proposed or has_other_subject(one, other, asked):
        return None
    wanted = _terms(statement(topic_of(asked.text))) & _terms(other)
    shared = wanted & _terms(one)
    if shared == wanted and shared and asks_for_news(question.text):
        return tuning.SAME_FACT + tuning.UPDATE_RIVAL_MOST
    known, values = asked.terms | other.terms, other.values(asked.terms)
    gives_value = not other.measures(values).isdisjoint(_measures_given(one, known, asked))
    qualified = {head for head, word in one.qualified() if word not in known}
    is_narrowed = any(head in qualified and word not in one.terms for head, word in asked.qualified())
    signs = (
        (tuning.UPDATE_WORD, bool(shared)),
        (tuning.UPDATE_FOCUS, _names_focus(one, asked, qualified)),
        (tuning.UPDATE_VALUE, bool(shared) and gives_value),
        (tuning.UPDATE_OLD_VALUE, any(token.term in one.terms for token in values)),
        (tuning.UPDATE_CHANGE, "change" in (one if is_later(note, hit) else other).kinds),
        (-tuning.UPDATE_NO_VALUE, bool(values) and not gives_value),
        (-tuning.UPDATE_QUALIFIER, is_narrowed),
    )
    share = len(shared) / max(len(wanted), 2)  # one word, such as a name, is never the whole of a subject
    return tuning.UPDATE_WORDS * share + sum(weight for weight, holds in signs if holds)


def is_restated(old: Candidate, new: Candidate, question: Question) -> bool:
    """The heading is part of the subject, unless it is only a date."""
    headings = {chunk.heading.removeprefix(str(chunk.date)).lstrip(" >") for chunk in (old, new)} - {""}
    return len(headings) < 2 and restates(_said(new), _said(old), statement(question.timeless))


def predicates(note: Candidate, hit: Candidate, question: Question) -> tuple[Candidate, Candidate]:
    """The two without their numbers and common subject, which make unrelated notes look alike."""
    one, other = _said(note), _said(hit)
    subject = shared_subject(one, other, statement(question.timeless))
    subject |= {token.term for token in (*one.tokens, *other.tokens) if token.kind in ("number", "day")}
    return (
        replace(note, text=one.without(subject), vector=None),
        replace(hit, text=other.without(subject), vector=None),
    )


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
    text = plain_text(chunk.text).removeprefix(f"[{chunk.facet.type}] ")
    return statement((chunk.is_turn and text.partition(": ")[2]) or text)


def _terms(said: Statement) -> frozenset[str]:
    return content_terms(said.text) | (said.terms & {SELF})
