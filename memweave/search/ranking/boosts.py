"""The signals besides keywords and meaning: codes, speakers, nearby lines, status, age and importance."""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Collection, Mapping, Sequence, Set

from memweave.core.filters import is_chat
from memweave.core.records import SPEAKER_MARK, Candidate, QueryVector
from memweave.markdown.wikilinks import read_period
from memweave.search.query import ParsedQuery, Query
from memweave.search.ranking import params
from memweave.search.ranking.score import Hit, Match, best_first, ramp, score_of
from memweave.search.ranking.similarity import feedback
from memweave.text.date_ranges import Period, tells_time
from memweave.text.intent import asks_when
from memweave.text.speakers import ROLES, label
from memweave.types import DEFAULT_IMPORTANCE, EPISODIC


def codes_in(question: ParsedQuery) -> list[str]:
    names = (item.word.exact for item in question.words if item.weight == params.IDENTIFIER)
    return [name for name in names if re.search(r"[a-z]\D?\d", name)]


def weight_of_codes(chunk: Candidate, question: ParsedQuery, codes: list[str]) -> float:
    """The factor on a line's strength: the share of the query apart from codes that the line gets wrong."""
    if not codes:
        return 1.0
    terms = {*chunk.terms.split(), *chunk.context.split()}
    shapes = {_shape(term) for term in terms if term not in codes}
    wrong = sum(code not in terms and _shape(code) in shapes for code in codes)
    # Squared, since a model takes the wrong code for a match too.
    return (1 - wrong * params.IDENTIFIER / sum(item.weight for item in question.words)) ** 2


def _shape(term: str) -> str:
    return re.sub(r"\d+", "0", term)


def role_of(chunk: Candidate) -> str:
    """Return "assistant" or "user" by the line's label or its type, or "" if neither says."""
    if chunk.facet.type == "preference":
        return "user"
    # Outside a conversation, "Model:" or "Agent:" is more likely the label of a fact.
    name = chunk.speaker or (" ".join(label(chunk.text)) if chunk.facet.type == EPISODIC else "")
    return ROLES.get(name, "") if name else ""


def has_assistant(indexed: Collection[str]) -> bool:
    """Whether an assistant speaks in the workspace. `indexed` holds those of `Question.terms` that occur."""
    return any(
        role == "assistant" and SPEAKER_MARK + name.split()[0] in indexed for name, role in ROLES.items()
    )


def weight_of_speaker(chunk: Candidate, question: ParsedQuery, named: Collection[str]) -> float:
    """The factor on a line's strength. An assistant's long replies would otherwise crowd out all else."""
    role = role_of(chunk)
    if role == "assistant":
        is_asked = question.about == role or any(name in named for name in chunk.speaker.split())
        return 1.0 if is_asked else params.ASSISTANT_ON_REQUEST if question.about else params.ASSISTANT
    if role == "user" and (question.about == "assistant" or chunk.is_question):
        return params.USER_ASKING
    return params.USER_STATING if role == "user" else 1.0


def with_feedback(
    matches: Sequence[Match], question: ParsedQuery, speakers: Set[str], model: QueryVector
) -> list[Match]:
    """What bears on a request is vague, and the lines that resemble its best matches are likelier to."""
    read = [(match, match.chunk.vector) for match in matches if match.chunk.vector and match.by_meaning]
    if len(read) <= params.FEEDBACK_LINES:
        return list(matches)
    read.sort(key=lambda pair: -pair[0].strength * weight_of_speaker(pair[0].chunk, question, speakers))
    changed = {
        match.chunk.id: match._replace(by_meaning=match.by_meaning + gain, strength=match.strength + gain)
        for (match, _), gain in zip(read, feedback([vector for _, vector in read], model), strict=True)
    }
    return [changed.get(match.chunk.id, match) for match in matches]


def has_ended(chunk: Candidate, query: Query) -> bool:
    return (until := _dates(chunk)[1]) is not None and until <= query.today


def is_wanted(chunk: Candidate, query: Query, steps: Mapping[str, int]) -> bool:
    """False for a relation that starts later, or has ended unasked. `steps` is 1 for a named entity's."""
    period, since = query.question.timing.period, _dates(chunk)[0]
    if since and since > (period.last if period else query.today):
        return False
    if not has_ended(chunk, query) or query.wants_history:
        return True
    return steps.get(chunk.memory or "") == 1 or bool(period and held_in(chunk, period))


def held_in(chunk: Candidate, period: Period) -> bool:
    since, until = _dates(chunk)
    return (
        bool(since or until)
        and (since or period.last) <= period.last
        and period.first < (until or dt.date.max)
    )


def weigh_by_status(hits: Sequence[Hit], query: Query) -> list[Hit]:
    """What holds now goes first, unless the query names a time or asks about earlier ones."""
    if query.question.timing.period:
        return list(hits)
    factor = params.OUTDATED_ASKED if query.question.timing.earlier else params.OUTDATED
    return [hit.strengthened("outdated", factor) if hit.ended or hit.replaced_by else hit for hit in hits]


def _dates(chunk: Candidate) -> tuple[dt.date | None, dt.date | None]:
    text = chunk.text.rstrip(".")
    is_dated = chunk.facet.type == "relation" and text.endswith(")")
    return read_period(text[text.rfind("(") + 1 : -1]) if is_dated else (None, None)


def in_context(
    matches: Sequence[Match],
    question: ParsedQuery,
    speakers: Set[str],
    steps: Mapping[str, int],
    noise: float,
) -> list[Hit]:
    """Turn matches into scored hits. Only `matches` lend strength, since they have passed the filters."""
    places = {(match.chunk.path, match.chunk.position): match for match in matches}
    file_best: dict[str, float] = {}
    for match in matches:
        file_best[match.chunk.path] = max(match.strength, file_best.get(match.chunk.path, 0))
    # If no line is stronger than chance, its surroundings must not make one look like an answer.
    answerable = ramp(max(file_best.values(), default=0), *(share * noise for share in params.ANSWERABLE))
    period, browsing = question.timing.period, not question.has_topic

    hits, codes, wants_time = [], codes_in(question), asks_when(question.text)
    for match in matches:
        chunk = match.chunk
        in_talk = chunk.is_turn and not role_of(chunk)
        needed = params.OWN_EVIDENCE_IN_TALK if in_talk else params.OWN_EVIDENCE
        earned = answerable * ramp(match.strength, 0, needed * noise)
        kinship, pull = (1.0, params.FILE_BEST) if in_talk else (params.UNRELATED_LINES, 0.0)
        nearby = {
            step: near
            for step in params.NEARBY
            if (near := places.get((chunk.path, chunk.position + step)))
            and near.chunk.heading == chunk.heading
        }
        is_named = bool(speakers) and not speakers.isdisjoint(label(chunk.text))
        parts = {
            "keyword": match.by_keyword,
            "meaning": match.by_meaning,
            "neighbours": earned * (kinship * _from_neighbours(match, nearby, noise)) / (1 + pull),
            "file": earned * (pull * (file_best[chunk.path] - match.strength)) / (1 + pull),
            "label": earned * (params.SPEAKER * is_named) / (1 + pull),
        }
        if wants_time and earned and tells_time(chunk.text):
            parts["time"] = earned * params.TELLS_TIME / (1 + pull)
        if question.about == "user":
            parts["request"] = max(earned, answerable * params.REQUEST_LEAST) * params.REQUEST / (1 + pull)
        if step := steps.get(chunk.memory or ""):
            lacking = params.NAMED_RELATION * noise - sum(parts.values()) if step == 1 else 0
            parts["graph"] = earned * params.LINKED + max(lacking, 0)
        if period:
            parts["period"] = (1 if browsing else earned) * _from_period(chunk, period, browsing) / (1 + pull)
        strength = sum(parts.values())
        factors = {
            "speaker": weight_of_speaker(chunk, question, speakers),
            "other_code": weight_of_codes(chunk, question, codes),
        }
        for name, factor in factors.items():
            if factor != 1:
                parts[name], strength = strength * (factor - 1), strength * factor
        score = score_of(strength, noise)
        text_score = None if match.term_scores is None else math.tanh(sum(match.term_scores))
        vector_score = None if match.cosine is None else min(max(match.cosine, 0), 1)
        prompt = nearby[-1].chunk.text if chunk.is_turn and -1 in nearby else ""
        hits.append(
            Hit(
                chunk,
                score,
                vector_score,
                text_score,
                parts | {"relevance": score},
                prompt,
                match.coverage,
                noise,
            )
        )
    return hits


def _from_neighbours(match: Match, nearby: dict[int, Match], noise: float) -> float:
    bonus = -params.IS_QUESTION if match.chunk.is_question else 0.0
    if (before := nearby.get(-1)) and ("?" in before.chunk.text or "？" in before.chunk.text):
        bonus += params.AFTER_QUESTION * max(before.strength - noise / 2, 0)
    if match.chunk.is_turn and (after := nearby.get(1)):
        bonus += params.NEXT_LINE * after.by_meaning
    if match.term_scores and nearby:
        best = list(match.term_scores)
        for step, near in nearby.items():
            for word, gain in enumerate(near.term_scores or ()):
                if gain and (lent := params.NEARBY[step] * gain) > best[word]:
                    best[word] = lent
        bonus += params.NEARBY_WORDS * (sum(best) - sum(match.term_scores))
    return bonus


def _from_period(chunk: Candidate, period: Period, strictly: bool) -> float:
    days = 0 if held_in(chunk, period) else period.days_outside(chunk.date) if chunk.date else -1
    if days <= 0 or strictly:
        return params.PERIOD if days == 0 else 0.0
    return float(params.PERIOD * params.AFTER_PERIOD * 0.5 ** (days / params.AFTER_PERIOD_DAYS))


def weigh_by_age(hits: Sequence[Hit], query: Query) -> list[Hit]:
    if not query.options.decay:
        return best_first(hits)
    if half_life := query.options.decay_half_life_days:
        return best_first(
            hit.rescored("age", hit.score * 0.5 ** (_age(hit, query.today, hit.chunk.fades) / half_life))
            for hit in hits
        )
    # This bounded fading also orders the facts of an evergreen file, if each was recorded with its time.
    ages = [_age(hit, query.today, hit.chunk.fades or hit.chunk.at is not None) for hit in hits]
    return best_first(hit.strengthened("age", _faded(age)) for hit, age in zip(hits, ages, strict=True))


def _age(hit: Hit, today: dt.date, counts: bool) -> int:
    date = hit.chunk.date
    return max((today - date).days, 0) if date and counts else 0


def _faded(age: int) -> float:
    # Unlike a half-life, this still tells one year from two.
    return 1 - params.FADE * age / (age + params.FADE_DAYS)


def is_later(new: Candidate, old: Candidate) -> bool:
    """A line with no date counts as earlier than any that has one."""
    if new.date is None or new.date != old.date:
        return new.date is not None and (old.date is None or new.date > old.date)
    if new.at and old.at and new.at != old.at:
        return new.at > old.at
    return new.path == old.path and new.start_line > old.end_line


def moment(chunk: Candidate) -> tuple[dt.date, float, int]:
    """A key that sorts notes from the earliest to the latest."""
    return chunk.date or dt.date.min, chunk.at or 0, chunk.start_line


def importance_on(today: dt.date, importance: float, memory_type: str, date: dt.date | None) -> float:
    if memory_type != EPISODIC or date is None:
        return importance
    days = max((today - date).days - params.EPISODE_FRESH_DAYS, 0)
    return float(importance * 0.5 ** (days / params.EPISODE_HALF_LIFE_DAYS))


def weigh_by_importance(hits: Sequence[Hit], query: Query) -> list[Hit]:
    # A query with a period or a half-life has its own rule for age.
    wears = (
        query.options.decay and not query.options.decay_half_life_days and not query.question.timing.period
    )
    weighed = []
    for hit in hits:
        chunk = hit.chunk
        importance = importance_on(
            query.today, chunk.importance, chunk.facet.type, chunk.date if wears else None
        )
        factor = 1 + params.IMPORTANCE * (importance - DEFAULT_IMPORTANCE)
        hit = hit if factor == 1 else hit.strengthened("importance", factor)
        weighed.append(hit.strengthened("chat", params.CHAT) if is_chat(chunk.facet) else hit)
    return best_first(weighed)
