"""Rerank the best hits with a cross-encoder."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from memweave.exceptions import EmbeddingError
from memweave.markdown.plain import plain_text
from memweave.providers.rerank import Reranker
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit, best_first, score_of
from memweave.text.language import english_share

log = logging.getLogger(__name__)

_PROMPT_CHARS = 200  # the end of the turn before, to which a short reply refers


def rerank(hits: Sequence[Hit], query: str, model: Reranker) -> list[Hit]:
    """Add the model's score to each strength instead of replacing it, since it knows no dates or speakers."""
    if model.english_only and english_share(query) < 1:
        log.warning("the reranker %s reads only English; the order is left as it is", model.name)
        return list(hits)
    hits = best_first(hits)
    head, tail = hits[: tuning.RERANKED], hits[tuning.RERANKED :]
    try:
        logits = model.logits(query, [_passage(hit) for hit in head])
    except EmbeddingError as error:
        log.warning("%s; the results are not reranked", error)
        return hits
    gains = (tuning.RERANK_WEIGHT * max(logit - tuning.RERANK_FLOOR, 0) for logit in logits)
    read = [
        hit.rescored("rerank", score_of(hit.strength + gain, 1))
        for hit, gain in zip(head, gains, strict=True)
    ]
    return best_first([*read, *tail])


def _passage(hit: Hit) -> str:
    chunk = hit.chunk
    topic = "" if chunk.is_turn else chunk.heading.rpartition(" > ")[2]
    lead = plain_text(hit.previous_turn)[-_PROMPT_CHARS:] or (topic and f"{topic}:")
    return f"{lead} {plain_text(chunk.text)}".strip()
