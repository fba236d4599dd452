"""Add to a line's strength for its neighbours, its file, its speaker, its links and its date."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set

from memweave.core.records import Candidate
from memweave.search.question import Question
from memweave.search.ranking import tuning
from memweave.search.ranking.codes import codes_in, weight_of_codes
from memweave.search.ranking.fusion import Match
from memweave.search.ranking.hits import Hit, ramp, score_of
from memweave.search.ranking.relations import held_in
from memweave.search.ranking.speakers import role_of, weight_of_speaker
from memweave.text.labels import label
from memweave.text.periods import Period


def in_context(
    matches: Sequence[Match],
    question: Question,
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
    answerable = ramp(max(file_best.values(), default=0), 0.8 * noise, 1.2 * noise)
    period, browsing = question.timing.period, not question.has_topic

    hits, codes = [], codes_in(question)
    for match in matches:
        chunk = match.chunk
        earned = answerable * ramp(match.strength, 0, tuning.OWN_EVIDENCE * noise)
        in_talk = chunk.is_turn and not role_of(chunk)
        kinship, pull = (1.0, tuning.FILE_BEST) if in_talk else (tuning.UNRELATED_LINES, 0.0)
        nearby = {
            step: near
            for step in tuning.NEARBY
            if (near := places.get((chunk.path, chunk.position + step)))
            and near.chunk.heading == chunk.heading
        }
        is_named = bool(speakers) and not speakers.isdisjoint(label(chunk.text))
        parts = {
            "keyword": match.by_keyword,
            "meaning": match.by_meaning,
            "neighbours": earned * (kinship * _from_neighbours(match, nearby, noise)) / (1 + pull),
            "file": earned * (pull * (file_best[chunk.path] - match.strength)) / (1 + pull),
            "label": earned * (tuning.SPEAKER * is_named) / (1 + pull),
        }
        if step := steps.get(chunk.memory or ""):
            lacking = tuning.NAMED_RELATION * noise - sum(parts.values()) if step == 1 else 0
            parts["graph"] = earned * tuning.LINKED + max(lacking, 0)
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
        text_score = None if match.gains is None else math.tanh(sum(match.gains))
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
    bonus = -tuning.IS_QUESTION if match.chunk.is_question else 0.0
    if (before := nearby.get(-1)) and ("?" in before.chunk.text or "？" in before.chunk.text):
        bonus += tuning.AFTER_QUESTION * max(before.strength - noise / 2, 0)
    if match.gains and nearby:
        best = list(match.gains)
        for step, near in nearby.items():
            for word, gain in enumerate(near.gains or ()):
                if gain and (lent := tuning.NEARBY[step] * gain) > best[word]:
                    best[word] = lent
        bonus += tuning.NEARBY_WORDS * (sum(best) - sum(match.gains))
    return bonus


def _from_period(chunk: Candidate, period: Period, strictly: bool) -> float:
    days = 0 if held_in(chunk, period) else period.days_outside(chunk.date) if chunk.date else -1
    if days <= 0 or strictly:
        return tuning.PERIOD if days == 0 else 0.0
    return float(tuning.PERIOD * tuning.AFTER_PERIOD * 0.5 ** (days / tuning.AFTER_PERIOD_DAYS))
