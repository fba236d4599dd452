"""Fuse a line's keyword score and cosine into its strength, which is comparable between queries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from memweave.core.records import Candidate, QueryVector
from memweave.embeddings.base import cosines
from memweave.search.query import Question
from memweave.search.ranking import params
from memweave.search.ranking.bm25 import KeywordScorer
from memweave.search.ranking.similarity import legibility, meanings


class Match(NamedTuple):
    chunk: Candidate
    gains: list[float] | None  # by query word
    cosine: float | None
    by_keyword: float
    by_meaning: float
    coverage: float
    strength: float


def noise_level(chunks: int, question: Question) -> float:
    """Return the strength that the best unrelated line reaches by chance.

    It grows with the number of lines.
    """
    level = params.NOISE + params.NOISE_GROWTH * math.log(max(chunks, 1))
    return level * (params.REQUEST_NOISE if question.about == "user" else 1)


def fuse(
    chunks: Sequence[Candidate],
    keywords: KeywordScorer | None,
    vector: QueryVector | None,
    vector_share: float,
    question: Question,
) -> list[Match]:
    vectors, blank = [chunk.vector for chunk in chunks], [None] * len(chunks)
    similarities: Sequence[float | None] = cosines(vector.vector, vectors) if vector else blank
    alike = meanings(vector.vector, vectors, vector, similarities) if vector else blank
    matches, knee = [], params.REQUEST_KNEE if question.about == "user" else params.KEYWORD_KNEE
    for chunk, cosine, likeness in zip(chunks, similarities, alike, strict=True):
        trust = meaning = 0.0
        if vector and likeness is not None:
            legible = min(vector.readable, legibility(chunk.text, vector))
            trust = legible * min(1, 2 * vector_share) if keywords else 1.0
            meaning = trust * max(likeness, 0)
        gains = keywords.gains(chunk) if keywords else None
        words = sum(gains or ())
        weight, alone = min(1, 2 - 2 * vector_share), params.KEYWORDS_ALONE * words**1.5
        beside_cosine = weight * params.KEYWORD_WEIGHT * words**4 / (words**3 + knee**3)
        by_keyword = trust * beside_cosine + (1 - trust) * alone
        coverage = keywords.coverage(gains) if keywords and gains else 0.0
        if vector and vector.emptiness and math.isclose(coverage, 1):
            # The multilingual model reads bare terms poorly, so it cannot sink a line that has them all.
            by_keyword = max(by_keyword, weight * alone - meaning)
        matches.append(Match(chunk, gains, cosine, by_keyword, meaning, coverage, by_keyword + meaning))
    return matches
