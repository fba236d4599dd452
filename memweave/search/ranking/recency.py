"""Dated notes fade with age. Evergreen notes do not."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit, best_first


def weigh_by_age(hits: Sequence[Hit], query: Query) -> list[Hit]:
    if not query.options.decay:
        return best_first(hits)
    if half_life := query.options.decay_half_life_days:
        return best_first(
            hit.rescored("age", hit.score * 0.5 ** (_age(hit, query.today) / half_life)) for hit in hits
        )
    most = tuning.LATEST_FADE if query.question.timing.latest else tuning.FADE
    return best_first(hit.strengthened("age", _faded(_age(hit, query.today), most)) for hit in hits)


def _age(hit: Hit, today: dt.date) -> int:
    date = hit.chunk.date
    return max((today - date).days, 0) if date and hit.chunk.fades else 0


def _faded(age: int, most: float) -> float:
    # Unlike a half-life, this still tells one year from two.
    return 1 - most * age / (age + tuning.FADE_DAYS)
