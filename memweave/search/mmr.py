"""Maximal marginal relevance: each next result should add something new."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from memweave.search.hits import Hit
from memweave.text.words import terms


def diversify(hits: Sequence[Hit], relevance_weight: float, wanted: int) -> list[Hit]:
    """Reorder the first `wanted` places; scores stay. Likeness is the cosine of two hits' words."""
    words = [set((hit.chunk.terms and hit.chunk.terms.split()) or terms(hit.chunk.text)) for hit in hits]
    holders: dict[str, list[int]] = {}
    for number, own in enumerate(words):
        for word in own:
            holders.setdefault(word, []).append(number)
    likeness = dict.fromkeys(range(len(hits)), 0.0)  # of each hit still open, to the nearest one chosen
    chosen: list[Hit] = []
    while likeness and len(chosen) < wanted:
        best = max(
            likeness, key=lambda n: relevance_weight * hits[n].score - (1 - relevance_weight) * likeness[n]
        )
        chosen.append(replace(hits[best], parts={**hits[best].parts, "mmr_likeness": likeness.pop(best)}))
        for other, shared in Counter(n for word in words[best] for n in holders[word]).items():
            if other in likeness:
                likeness[other] = max(
                    likeness[other], shared / math.sqrt(len(words[best]) * len(words[other]))
                )
    return [*chosen, *(hits[number] for number in likeness)]
