"""Dated notes fade; evergreen ones do not."""

from __future__ import annotations

import re
from collections.abc import Sequence

from memweave.search import tuning
from memweave.search.hits import Hit
from memweave.search.query import Query

_LATEST = re.compile(r"\b(latest|newest|recent(ly)?|current(ly)?|now)\b", re.IGNORECASE)


def weigh_by_age(hits: Sequence[Hit], query: Query) -> list[Hit]:
    if not query.decay:
        return list(hits)
    floor = tuning.LATEST_FLOOR if _LATEST.search(query.text) else tuning.FADE_FLOOR

    def factor(hit: Hit) -> float:
        if hit.chunk.evergreen or hit.chunk.date is None:
            return 1.0
        age = max((query.as_of - hit.chunk.date).days, 0)
        if query.half_life_days is not None:
            return float(0.5 ** (age / query.half_life_days))
        return floor + (1 - floor) / (1 + age / tuning.FADE_DAYS)

    return [hit.scaled("age", factor(hit)) for hit in hits]
