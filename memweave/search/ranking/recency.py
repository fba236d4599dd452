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
            hit.rescored("age", hit.score * 0.5 ** (_age(hit, query.today, hit.chunk.fades) / half_life))
            for hit in hits
        )
    most = tuning.LATEST_FADE if query.question.timing.latest else tuning.FADE
    # This bounded fading also orders the facts of an evergreen file, if each was recorded with its time.
    ages = [_age(hit, query.today, hit.chunk.fades or hit.chunk.at is not None) for hit in hits]
    if query.question.timing.latest:  # among the notes found, however long ago they all are
        newest = min((age for hit, age in zip(hits, ages, strict=True) if hit.chunk.date), default=0)
        ages = [max(age - newest, 0) for age in ages]
    return best_first(hit.strengthened("age", _faded(age, most)) for hit, age in zip(hits, ages, strict=True))


def _age(hit: Hit, today: dt.date, counts: bool) -> int:
    date = hit.chunk.date
    return max((today - date).days, 0) if date and counts else 0


def _faded(age: int, most: float) -> float:
    # Unlike a half-life, this still tells one year from two.
    return 1 - most * age / (age + tuning.FADE_DAYS)
