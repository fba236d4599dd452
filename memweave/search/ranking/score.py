"""Fuse a line's keyword score and cosine into a strength, and calibrate that into a hit's score."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from memweave.core.records import Candidate, QueryVector
from memweave.embeddings.base import cosines
from memweave.search.query import ParsedQuery
from memweave.search.ranking import params
from memweave.search.ranking.bm25 import KeywordScorer
from memweave.search.ranking.similarity import legibility, relevances
from memweave.text.language import alphabet, is_vietnamese

DIGITS = 6  # finer differences are rounding noise


class Match(NamedTuple):
    chunk: Candidate
    term_scores: list[float] | None  # by query word
    cosine: float | None
    by_keyword: float
    by_meaning: float
    coverage: float
    strength: float


def noise_level(chunks: int, question: ParsedQuery, best: Sequence[Match]) -> float:
    """Return the strength that the best unrelated line reaches by chance. It grows with their number."""
    growth = params.NOISE_GROWTH * math.sqrt(math.log(max(chunks, params.FEWEST_LINES)))
    if best and is_vietnamese(question.text) and is_vietnamese(best[0].chunk.text):
        growth *= params.VIETNAMESE_GROWTH
    return (params.NOISE + growth) * (params.REQUEST_NOISE if question.about == "user" else 1)


def fuse(
    chunks: Sequence[Candidate],
    keywords: KeywordScorer | None,
    vector: QueryVector | None,
    vector_share: float,
    question: ParsedQuery,
) -> list[Match]:
    vectors = [chunk.vector for chunk in chunks]
    found = cosines(vector.vector, vectors) if vector else [None for _ in chunks]
    # "What happened yesterday?" resembles any note.
    is_browsing = question.timing.period and not question.has_topic
    alike = (
        relevances(vector, question, found, vectors) if vector and not is_browsing else [0.0] * len(chunks)
    )
    matches, asked_in = [], alphabet(question.text)
    for chunk, cosine, similarity in zip(chunks, found, alike, strict=True):
        trust = meaning = 0.0
        if vector and cosine is not None:
            legible = min(vector.readable, legibility(chunk.text, vector))
            trust = legible * min(1, 2 * vector_share) if keywords else 1.0
            is_across = alphabet(chunk.text) != asked_in
            meaning = trust * max(similarity + params.ACROSS_LANGUAGES * is_across, 0)
        term_scores = keywords.term_scores(chunk) if keywords else None
        words = sum(term_scores or ())
        weight, alone = min(1, 2 - 2 * vector_share), params.KEYWORDS_ALONE * words**1.5
        beside_cosine = weight * params.KEYWORD_WEIGHT * words**4 / (words**3 + params.KEYWORD_KNEE**3)
        by_keyword = trust * beside_cosine + (1 - trust) * alone
        coverage = keywords.coverage(term_scores) if keywords and term_scores else 0.0
        matches.append(Match(chunk, term_scores, cosine, by_keyword, meaning, coverage, by_keyword + meaning))
    return matches


@dataclass(slots=True)  # never changed, but a frozen one takes three times as long to make
class Hit:
    chunk: Candidate
    score: float
    vector_score: float | None = None
    text_score: float | None = None
    parts: Mapping[str, float] = field(default_factory=dict)  # what --explain shows
    previous_turn: str = ""
    coverage: float = 0.0  # the share of the query's words that the line holds, weighed by their IDF
    noise: float = 1.0  # the strength that chance gives in its workspace
    ended: bool = False  # a relation that no longer holds
    replaced_by: str | None = None
    past: bool = False  # a later note seems to have changed it, though nobody has said so
    later: Sequence[Hit] = ()

    @property
    def strength(self) -> float:
        """The inverse of `score_of`, in multiples of the noise level.

        Unlike scores, strengths do not bunch up near 1.
        """
        score = min(max(self.score, 0), 1 - 1e-9)
        return math.sqrt(score / (1 - score) / _ODDS_AT_NOISE)

    def rescored(self, cause: str, score: float) -> Hit:
        factor = score / self.score if self.score else 1.0
        hit = Hit(*_fields_of(self))
        hit.score, hit.parts = score, {**self.parts, cause: factor * self.parts.get(cause, 1)}
        return hit

    def strengthened(self, cause: str, factor: float) -> Hit:
        return self.rescored(cause, self.score if factor == 1 else score_of(self.strength * factor, 1))


_fields_of = operator.attrgetter(*(item.name for item in fields(Hit)))
_ODDS_AT_NOISE = params.SCORE_AT_NOISE / (1 - params.SCORE_AT_NOISE)


def score_of(strength: float, noise: float) -> float:
    """Map a strength to a score from 0 to 1. The noise level maps to the default `min_score`."""
    odds = _ODDS_AT_NOISE * (max(strength, 0) / noise) ** 2
    return odds / (1 + odds)


def best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-round(hit.score, DIGITS), hit.chunk.path, hit.chunk.position))


def one_for_each_place(hits: Iterable[Hit]) -> list[Hit]:
    """If a long line was cut into several chunks, keep only the first hit among them."""
    places: dict[tuple[str, int, int], Hit] = {}
    for hit in hits:
        places.setdefault((hit.chunk.path, hit.chunk.start_line, hit.chunk.end_line), hit)
    return list(places.values())


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and a straight line between them."""
    return 0.0 if value <= low else 1.0 if value >= high else (value - low) / (high - low)


def calibrated(hits: Sequence[Hit]) -> list[Hit]:
    """Pull toward the default threshold the scores of lines that match only a part of the query.

    `hits` come best first. Their order stays, and so does the side of the threshold on which each lies.
    """
    result, certainty = [], 0.0
    for hit in reversed(hits):
        certainty = max(certainty, _certainty(hit))  # never less than that of a weaker hit
        excess = max(hit.score - params.SCORE_AT_NOISE, 0)
        result.append(hit.rescored("certainty", hit.score - (1 - certainty) * excess))
    return result[::-1]


def _certainty(hit: Hit) -> float:
    """Either sign is enough: a very close meaning, or nearly all of the query's words."""
    if min(hit.parts.get("speaker", 0), hit.parts.get("other_code", 0)) < 0:
        return params.ON_TOPIC
    close = ramp(hit.parts.get("meaning", 0), *params.ANSWERING_MEANING)
    return params.ON_TOPIC + (1 - params.ON_TOPIC) * max(close, ramp(hit.coverage, *params.ANSWERING_WORDS))
