"""Keyword and vector evidence into one score that means the same for every query."""

from __future__ import annotations

from collections.abc import Sequence

from memweave.records import Candidate, QueryVector
from memweave.search import tuning
from memweave.search.hits import Hit
from memweave.search.keywords import KeywordScorer


def fuse(
    chunks: Sequence[Candidate], keywords: KeywordScorer | None, vector: QueryVector | None, share: float
) -> list[Hit]:
    hits = []
    for chunk in chunks:
        text = keywords.score(chunk) if keywords else None
        meaning = 0.0
        if vector and chunk.cosine is not None:
            cosine = (chunk.cosine - vector.space.baseline) / (1 - vector.space.baseline)
            meaning = (cosine - tuning.UNRELATED_COSINE) / (tuning.CERTAIN_COSINE - tuning.UNRELATED_COSINE)
            meaning = min(max(meaning, 0), 0.99)
        score = 1 - (1 - (text or 0)) ** min(1, 2 - 2 * share) * (1 - meaning) ** min(1, 2 * share)
        parts = {"keyword": text or 0.0, "meaning": meaning, "relevance": score}
        hits.append(Hit(chunk, score, None if chunk.cosine is None else max(chunk.cosine, 0), text, parts))
    return hits
