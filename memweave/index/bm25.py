"""BM25 as FTS5 computes it, for a scope that is small enough to read whole."""

from __future__ import annotations

import math
from collections.abc import Iterable

from memweave.core.records import TermStatistics

K1, B = 1.2, 0.75
CONTEXT_WEIGHT = 0.5  # a word in a heading counts for less than one in the line


def idf(term: str, statistics: TermStatistics) -> float:
    holding = statistics.frequency.get(term, 0)
    return max(math.log((statistics.chunks - holding + 0.5) / (holding + 0.5)), 1e-6)


def best_by_bm25(chunks: Iterable[tuple[int, str, str]], statistics: TermStatistics, limit: int) -> list[int]:
    """Each chunk is its id, terms and context. `statistics` has the query's terms. Ties keep their order."""
    weights = {term: idf(term, statistics) for term in statistics.frequency}
    scores = {}
    for chunk, terms, context in chunks:
        own, around = terms.split(), context.split()
        if found := sorted(weights.keys() & {*own, *around}):
            saturation = K1 * (1 - B + B * (len(own) + len(around)) / statistics.average_length)
            counts = ((term, own.count(term) + CONTEXT_WEIGHT * around.count(term)) for term in found)
            scores[chunk] = sum(weights[term] * count / (count + saturation) for term, count in counts)
    return sorted(scores, key=lambda chunk: -scores[chunk])[:limit]
