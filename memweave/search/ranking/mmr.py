"""Maximal marginal relevance: each next result should add something new."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from memweave.core.records import QueryVector
from memweave.search.ranking.hits import Hit
from memweave.search.ranking.likeness import likeness

_MOST_PLACES = 100  # each position costs a pass over all hits, and variety matters only near the top


def diversify(hits: Sequence[Hit], relevance: float, wanted: int, model: QueryVector | None) -> list[Hit]:
    """Reorder the first `wanted` places. Scores stay as they are."""
    waiting = [(hit, 0.0) for hit in hits]  # each with its likeness to the nearest one chosen
    chosen: list[Hit] = []
    while waiting and len(chosen) < min(wanted, _MOST_PLACES):
        worths = [relevance * hit.score - (1 - relevance) * alike for hit, alike in waiting]
        best, alike = waiting.pop(worths.index(max(worths)))
        chosen.append(replace(best, parts={**best.parts, "mmr_likeness": alike}))
        to_best = likeness(best.chunk, [hit.chunk for hit, _ in waiting], model)
        waiting = [(hit, max(old, new)) for (hit, old), new in zip(waiting, to_best, strict=True)]
    return [*chosen, *(hit for hit, _ in waiting)]
