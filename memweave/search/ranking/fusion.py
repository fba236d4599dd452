"""Fuse each candidate's keyword score and cosine into its own strength."""

from __future__ import annotations

import math

from memweave.core.records import Candidate, QueryVector
from memweave.search.query import ParsedQuery
from memweave.search.ranking import params
from memweave.search.ranking.bm25 import KeywordScorer
from memweave.search.ranking.score import Ranking, column
from memweave.search.ranking.similarity import legibility, relevances
from memweave.text.language import alphabet, is_vietnamese


def fuse(
    chunks: list[Candidate],
    keywords: KeywordScorer | None,
    vector: QueryVector | None,
    vector_share: float,
    question: ParsedQuery,
) -> Ranking:
    import numpy as np

    trust = meaning = words = coverage = np.zeros(len(chunks))
    cosine, term_scores = trust + np.nan, None
    if vector:
        cosine, similarity = relevances(vector, question, [chunk.vector for chunk in chunks])
        # "What happened yesterday?" resembles any note.
        if question.timing.period and not question.has_topic:
            similarity = np.zeros(len(chunks))
        legible = column(min(vector.readable, legibility(chunk.text, vector)) for chunk in chunks)
        trust = ~np.isnan(cosine) * (legible * min(1, 2 * vector_share) if keywords else 1.0)
        asked_in = alphabet(question.text)
        is_across = column(alphabet(chunk.text) != asked_in for chunk in chunks)
        meaning = trust * np.fmax(similarity + params.ACROSS_LANGUAGES * is_across, 0)
    if keywords:
        term_scores = keywords.term_scores(chunks)
        words, coverage = term_scores.sum(axis=1), keywords.coverage(term_scores)
    weight = min(1, 2 - 2 * vector_share) * params.KEYWORD_WEIGHT
    beside_cosine = weight * words**4 / (words**3 + params.KEYWORD_KNEE**3)
    keyword = trust * beside_cosine + (1 - trust) * params.KEYWORDS_ALONE * words**1.5
    return Ranking(
        chunks, term_scores, cosine, coverage, {"keyword": keyword, "meaning": meaning}, keyword + meaning
    )


def noise_level(chunks: int, question: ParsedQuery, best: Candidate | None) -> float:
    """Return the strength that the best unrelated line reaches by chance. It grows with their number."""
    growth = params.NOISE_GROWTH * math.sqrt(math.log(max(chunks, params.FEWEST_LINES)))
    if best and is_vietnamese(question.text) and is_vietnamese(best.text):
        growth *= params.VIETNAMESE_GROWTH
    return (params.NOISE + growth) * (params.REQUEST_NOISE if question.about == "user" else 1)
