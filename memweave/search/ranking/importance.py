"""Rank important memories higher. An event's importance decreases with its age."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from memweave.core.scope import is_chat
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit, best_first
from memweave.types import DEFAULT_IMPORTANCE, EPISODIC


def importance_on(today: dt.date, importance: float, memory_type: str, date: dt.date | None) -> float:
    if memory_type != EPISODIC or date is None:
        return importance
    days = max((today - date).days - tuning.EPISODE_FRESH_DAYS, 0)
    return float(importance * 0.5 ** (days / tuning.EPISODE_HALF_LIFE_DAYS))


def weigh_by_importance(hits: Sequence[Hit], query: Query) -> list[Hit]:
    # A query with a period or a half-life has its own rule for age.
    wears = (
        query.options.decay and not query.options.decay_half_life_days and not query.question.timing.period
    )
    weighed = []
    for hit in hits:
        chunk = hit.chunk
        importance = importance_on(
            query.today, chunk.importance, chunk.facet.type, chunk.date if wears else None
        )
        factor = 1 + tuning.IMPORTANCE * (importance - DEFAULT_IMPORTANCE)
        hit = hit if factor == 1 else hit.strengthened("importance", factor)
        weighed.append(hit.strengthened("chat", tuning.CHAT) if is_chat(chunk.facet) else hit)
    return best_first(weighed)
