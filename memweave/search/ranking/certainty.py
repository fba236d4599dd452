"""Keep high scores for lines that answer the query, as against lines that are only on its topic."""

from __future__ import annotations

from collections.abc import Sequence

from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit, ramp


def calibrated(hits: Sequence[Hit]) -> list[Hit]:
    """Pull toward the default threshold the scores of lines that match only a part of the query.

    `hits` come best first. Their order stays, and so does the side of the threshold on which each lies.
    """
    result, certainty = [], 0.0
    for hit in reversed(hits):
        certainty = max(certainty, _certainty(hit))  # never less than that of a weaker hit
        excess = max(hit.score - tuning.SCORE_AT_NOISE, 0)
        result.append(hit.rescored("certainty", hit.score - (1 - certainty) * excess))
    return result[::-1]


def _certainty(hit: Hit) -> float:
    """Either sign is enough: a very close meaning, or nearly all of the query's words."""
    if min(hit.parts.get("speaker", 0), hit.parts.get("other_code", 0)) < 0:
        return tuning.ON_TOPIC
    close = ramp(hit.parts.get("meaning", 0), *tuning.ANSWERING_MEANING)
    return tuning.ON_TOPIC + (1 - tuning.ON_TOPIC) * max(close, ramp(hit.coverage, *tuning.ANSWERING_WORDS))
