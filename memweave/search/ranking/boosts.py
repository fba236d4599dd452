"""The signals besides keywords and meaning: codes, speakers, nearby lines, status, age and importance."""

from __future__ import annotations

import datetime as dt
import itertools
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Set

from memweave.core.filters import is_chat
from memweave.core.records import SPEAKER_MARK, Candidate, QueryVector
from memweave.markdown.wikilinks import read_period
from memweave.search.query import ParsedQuery, Query
from memweave.search.ranking import params
from memweave.search.ranking.score import Column, Ranking, column, ramp, ramps, score_of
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


def weight_of_speaker(chunk: Candidate, role: str, question: ParsedQuery, named: Collection[str]) -> float:
    """The factor on a line's strength. An assistant's long replies would otherwise crowd out all else."""
    if role == "assistant":
        is_asked = question.about == role or any(name in named for name in chunk.speaker.split())
        return 1.0 if is_asked else params.ASSISTANT_ON_REQUEST if question.about else params.ASSISTANT
    if role == "user" and (question.about == "assistant" or chunk.is_question):
        return params.USER_ASKING
    return params.USER_STATING if role == "user" else 1.0


def add_feedback(ranking: Ranking, by_speaker: Column, model: QueryVector) -> None:
    """What bears on a request is vague, and the lines that resemble its best matches are likelier to."""
    read = ranking.parts["meaning"].nonzero()[0]
    if len(read) > params.FEEDBACK_LINES:
        read = read[(-ranking.score * by_speaker)[read].argsort(kind="stable")]
        gains = feedback([ranking.chunks[row].vector or b"" for row in read], model)
        ranking.parts["meaning"][read] += gains
        ranking.score[read] += gains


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


def weigh_by_status(ranking: Ranking, query: Query) -> None:
    """What holds now goes first, unless the query names a time or asks about earlier ones."""
    if (ranking.ended or ranking.replaced_by) and not query.question.timing.period:
        factor = params.OUTDATED_ASKED if query.question.timing.earlier else params.OUTDATED
        is_outdated = (chunk.memory in ranking.ended or chunk.facet.replaced for chunk in ranking.chunks)
        ranking.strengthen("outdated", column(factor if holds else 1 for holds in is_outdated))


def _dates(chunk: Candidate) -> tuple[dt.date | None, dt.date | None]:
    text = chunk.text.rstrip(".")
    is_dated = chunk.facet.type == "relation" and text.endswith(")")
    return read_period(text[text.rfind("(") + 1 : -1]) if is_dated else (None, None)


def in_context(
    ranking: Ranking,
    question: ParsedQuery,
    speakers: Set[str],
    steps: Mapping[str, int],
    model: QueryVector | None,
) -> None:
    """Turn own strengths into scores. Only candidates lend strength, since they have passed the filters."""
    import numpy as np

    chunks, parts, noise, period = ranking.chunks, ranking.parts, ranking.noise, question.timing.period
    roles = list(map(role_of, chunks))
    by_speaker = column(
        weight_of_speaker(*pair, question, speakers) for pair in zip(chunks, roles, strict=True)
    )
    if model and question.about == "user":
        add_feedback(ranking, by_speaker, model)
    own, files = ranking.score, _numbered(chunk.path for chunk in chunks)
    np.maximum.at(file_best := np.zeros(len(chunks)), files, own)
    # If no line is stronger than chance, its surroundings must not make one look like an answer.
    answerable = ramp(own.max(initial=0), *(share * noise for share in params.ANSWERABLE))
    in_talk = column((chunk.is_turn and not role for chunk, role in zip(chunks, roles, strict=True)), bool)
    needed = np.where(in_talk, params.OWN_EVIDENCE_IN_TALK, params.OWN_EVIDENCE)
    earned, pull = answerable * ramps(own / needed, 0, noise), params.FILE_BEST * in_talk
    share = earned / (1 + pull)

    parts["neighbours"] = share * np.where(in_talk, 1, params.UNRELATED_LINES) * _from_neighbours(ranking)
    parts["file"] = share * pull * (file_best[files] - own)
    is_named = column(bool(speakers) and not speakers.isdisjoint(label(chunk.text)) for chunk in chunks)
    parts["label"] = share * params.SPEAKER * is_named
    if asks_when(question.text):
        is_told = column((tells_time(chunk.text) for chunk in chunks), bool) & (earned > 0)
        parts["time"] = np.where(is_told, share * params.TELLS_TIME, np.nan)
    if question.about == "user":
        parts["request"] = earned.clip(answerable * params.REQUEST_LEAST) * params.REQUEST / (1 + pull)
    if steps:
        step = column(steps.get(chunk.memory or "", 0) for chunk in chunks)
        lacking = (step == 1) * (params.NAMED_RELATION * noise - np.nansum([*parts.values()], axis=0)).clip(0)
        parts["graph"] = np.where(step, earned * params.LINKED + lacking, np.nan)
    if period:
        browsing = not question.has_topic
        fits = column(_from_period(chunk, period, browsing) for chunk in chunks)
        parts["period"] = fits / (1 + pull) if browsing else fits * share
    strength, codes = np.nansum([*parts.values()], axis=0), codes_in(question)
    by_code = column(weight_of_codes(chunk, question, codes) for chunk in chunks)
    for name, factor in (("speaker", by_speaker), ("other_code", by_code)):
        parts[name], strength = np.where(factor == 1, np.nan, strength * (factor - 1)), strength * factor
    ranking.score = score_of(strength, noise)
    parts["relevance"] = ranking.score.copy()


def _numbered(keys: Iterable[Hashable]) -> Column:
    """Equal keys get the same number."""
    return column(map(dict[Hashable, int]().setdefault, keys, itertools.count()), int)


def _from_neighbours(ranking: Ranking) -> Column:
    import numpy as np

    chunks = ranking.chunks
    sections = _numbered((chunk.path, chunk.heading) for chunk in chunks)
    places = (sections << 32) + column((chunk.position for chunk in chunks), int)
    order, wanted = places.argsort(), places + column(params.NEARBY, int)[:, None]
    rows = order.take(places[order].searchsorted(wanted), mode="clip")
    nearby = dict(zip(params.NEARBY, zip(rows, places[rows] == wanted, strict=True), strict=True))

    def of(step: int, values: Column) -> Column:
        """The values of each line's neighbour under the same heading, or 0 if that is no candidate."""
        neighbours, is_there = nearby[step]
        return (values[neighbours].T * is_there).T  # type: ignore[no-any-return]

    asks = column("?" in chunk.text or "？" in chunk.text for chunk in chunks)
    bonus = params.AFTER_QUESTION * of(-1, asks * (ranking.score - ranking.noise / 2).clip(0))
    bonus -= params.IS_QUESTION * column(chunk.is_question for chunk in chunks)
    bonus += params.NEXT_LINE * column(chunk.is_turn for chunk in chunks) * of(1, ranking.parts["meaning"])
    if (own := ranking.term_scores) is not None:
        best = np.max([own, *(share * of(step, own) for step, share in params.NEARBY.items())], axis=0)
        bonus += params.NEARBY_WORDS * (best - own).sum(axis=1)
    return bonus


def _from_period(chunk: Candidate, period: Period, strictly: bool) -> float:
    days = 0 if held_in(chunk, period) else period.days_outside(chunk.date) if chunk.date else -1
    if days <= 0 or strictly:
        return params.PERIOD if days == 0 else 0.0
    return float(params.PERIOD * params.AFTER_PERIOD * 0.5 ** (days / params.AFTER_PERIOD_DAYS))


def weigh_by_age(ranking: Ranking, query: Query) -> None:
    if not query.options.decay:
        return
    if half_life := query.options.decay_half_life_days:
        ages = column(_age(chunk, query.today, chunk.fades) for chunk in ranking.chunks)
        ranking.rescore("age", ranking.score * 0.5 ** (ages / half_life))
        return
    # Unlike a half-life, this bounded fading still tells one year from two. It also orders the facts of an
    # evergreen file, if each was recorded with its time.
    ages = column(_age(chunk, query.today, chunk.fades or chunk.at is not None) for chunk in ranking.chunks)
    ranking.rescore(
        "age", score_of(ranking.strength * (1 - params.FADE * ages / (ages + params.FADE_DAYS)), 1)
    )


def _age(chunk: Candidate, today: dt.date, counts: bool) -> int:
    return max((today - chunk.date).days, 0) if chunk.date and counts else 0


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


def weigh_by_importance(ranking: Ranking, query: Query) -> None:
    # A query with a period or a half-life has its own rule for age.
    wears = (
        query.options.decay and not query.options.decay_half_life_days and not query.question.timing.period
    )
    importance = column(
        importance_on(query.today, chunk.importance, chunk.facet.type, chunk.date if wears else None)
        for chunk in ranking.chunks
    )
    ranking.strengthen("importance", 1 + params.IMPORTANCE * (importance - DEFAULT_IMPORTANCE))
    ranking.strengthen("chat", column(params.CHAT if is_chat(chunk.facet) else 1 for chunk in ranking.chunks))
