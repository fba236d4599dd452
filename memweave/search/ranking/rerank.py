"""Reorder the best hits: with a cross-encoder, for variety (MMR), and without repeats."""

from __future__ import annotations

import logging
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from memweave.core.records import Candidate, QueryVector
from memweave.embeddings.cross_encoder import Reranker
from memweave.exceptions import EmbeddingError
from memweave.markdown.inline import plain_text
from memweave.search.ranking import params
from memweave.search.ranking.score import Hit, Ranking, column, score_of
from memweave.search.ranking.similarity import similarities_to
from memweave.text.fingerprint import fact_key
from memweave.text.language import english_share
from memweave.types import EPISODIC

log = logging.getLogger(__name__)


def without_repeats(hits: Iterable[Hit], wanted: int) -> list[Hit]:
    """Keep the first of equal lines, up to `wanted` hits."""
    kept: dict[Hashable, Hit] = {}
    for hit in hits:
        if len(kept) == wanted:
            break
        kept.setdefault(repeat_key(hit.chunk), hit)
    return list(kept.values())


def repeat_key(chunk: Candidate) -> Hashable:
    facet = chunk.facet
    day = chunk.date if chunk.is_turn or facet.type == EPISODIC else None  # the same words, but another event
    setting = (chunk.context, chunk.path) if len(chunk.terms.split()) < params.SELF_CONTAINED else None
    scope = (facet.user, facet.agent, facet.namespace, facet.metadata, facet.replaced)
    return fact_key(plain_text(chunk.text).removeprefix(f"[{facet.type}] ")), scope, day, setting


def diversify(hits: Sequence[Hit], relevance: float, wanted: int, model: QueryVector | None) -> list[Hit]:
    """Reorder the first `wanted` places. Scores stay as they are."""
    waiting = [(hit, 0.0) for hit in hits]  # each with its similarity to the nearest one chosen
    chosen: list[Hit] = []
    while waiting and len(chosen) < min(wanted, params.MMR_PLACES):
        worths = [relevance * hit.score - (1 - relevance) * alike for hit, alike in waiting]
        best, alike = waiting.pop(worths.index(max(worths)))
        chosen.append(replace(best, parts={**best.parts, "mmr_likeness": alike}))
        to_best = similarities_to(best.chunk, [hit.chunk for hit, _ in waiting], model)
        waiting = [(hit, max(old, new)) for (hit, old), new in zip(waiting, to_best, strict=True)]
    return [*chosen, *(hit for hit, _ in waiting)]


def rerank(ranking: Ranking, query: str, model: Reranker) -> Ranking:
    """Add the model's score to each strength instead of replacing it, since it knows no dates or speakers."""
    if model.english_only and english_share(query) < 1:
        log.warning("the reranker %s reads only English; the order is left as it is", model.name)
        return ranking
    texts = {(chunk.path, chunk.heading, chunk.position + 1): chunk.text for chunk in ranking.chunks}
    head = ranking.chunks[: params.RERANKED]
    try:
        logits = model.logits(
            query, [_passage(c, texts.get((c.path, c.heading, c.position), "")) for c in head]
        )
    except EmbeddingError as error:
        log.warning("%s; the results are not reranked", error)
        return ranking
    read = column([*logits, *[math.nan] * (len(ranking.chunks) - len(head))])
    gains = params.RERANK_WEIGHT * (read - params.RERANK_FLOOR).clip(0)
    ranking.rescore("rerank", score_of(ranking.strength + gains, 1))
    return ranking.take(ranking.order())


def _passage(chunk: Candidate, previous: str) -> str:
    topic = chunk.heading.rpartition(" > ")[2]
    lead = plain_text(previous)[-params.RERANK_PREVIOUS_CHARS :] if chunk.is_turn else topic and f"{topic}:"
    return f"{lead} {plain_text(chunk.text)}".strip()
