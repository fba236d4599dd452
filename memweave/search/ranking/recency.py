"""Dated notes fade, and a note that updates another goes above it. Evergreen notes do neither."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from memweave.core.records import QueryVector
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit, best_first
from memweave.search.ranking.updates import updates_first
from memweave.text.cues import asks_for_original, looks_back


def weigh_by_age(found: Sequence[Hit], query: Query, model: QueryVector | None) -> list[Hit]:
    """The hits that pass the threshold, best first. It applies before decay, so age never hides a note."""
    hits = [hit for hit in found if hit.score >= query.options.min_score]
    if not query.options.decay:
        return best_first(hits)
    if half_life := query.options.decay_half_life_days:
        return best_first(
            hit.rescored("age", hit.score * 0.5 ** (_age(hit, query.today) / half_life)) for hit in hits
        )
    timing = query.question.timing
    most = tuning.LATEST_FADE if timing.latest else tuning.FADE
    faded = best_first(hit.strengthened("age", _faded(_age(hit, query.today), most)) for hit in hits)
    if timing.period or (looks_back(query.text) and not timing.latest and not asks_for_original(query.text)):
        return faded
    return updates_first(faded, [hit for hit in found if hit.score < query.options.min_score], query, model)


def _age(hit: Hit, today: dt.date) -> int:
    date = hit.chunk.date
    return max((today - date).days, 0) if date and hit.chunk.fades else 0


def _faded(age: int, most: float) -> float:
    # Unlike a half-life, this still tells one year from two.
    return 1 - most * age / (age + tuning.FADE_DAYS)
