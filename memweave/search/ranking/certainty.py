"""Keep high scores for lines that answer the query, as against lines that are only on its topic."""

from __future__ import annotations

from collections.abc import Sequence

from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit


def calibrated(hits: Sequence[Hit]) -> list[Hit]:
    """Pull scores toward the default threshold where part of the query is missing from the line.

    `hits` come best first. Their order stays, and so does the side of the threshold on which each lies.
    """
    result, certainty = [], 0.0
    for hit in reversed(hits):
        certainty = max(certainty, _certainty(hit))  # never less than that of a weaker hit
        excess = max(hit.score - tuning.SCORE_AT_NOISE, 0)
        result.append(hit.rescored("certainty", hit.score - (1 - certainty) * excess))
    return result[::-1]


def _certainty(hit: Hit) -> float:
    low, high = tuning.COVERAGE
    share = min(max((hit.coverage - low) / (high - low), 0), 1)
    return tuning.ON_TOPIC + (1 - tuning.ON_TOPIC) * share
