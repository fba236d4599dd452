"""How old a note is. Dated notes fade with age, and evergreen notes do not."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from memweave.core.records import Candidate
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
    # This bounded fading also orders the facts of an evergreen file, if each was recorded with its time.
    ages = [_age(hit, query.today, hit.chunk.fades or hit.chunk.at is not None) for hit in hits]
    return best_first(hit.strengthened("age", _faded(age)) for hit, age in zip(hits, ages, strict=True))


def _age(hit: Hit, today: dt.date, counts: bool) -> int:
    date = hit.chunk.date
    return max((today - date).days, 0) if date and counts else 0


def _faded(age: int) -> float:
    # Unlike a half-life, this still tells one year from two.
    return 1 - tuning.FADE * age / (age + tuning.FADE_DAYS)


def is_later(new: Candidate, old: Candidate) -> bool:
    """A line with no date counts as earlier than any that has one."""
    if new.date is None or new.date != old.date:
        return new.date is not None and (old.date is None or new.date > old.date)
    if new.at and old.at and new.at != old.at:
        return new.at > old.at
    return new.path == old.path and new.start_line > old.end_line


def moment(chunk: Candidate) -> tuple[dt.date, float, int]:
    """A key that sorts notes from the earliest to the latest."""
    return chunk.date or dt.date.min, chunk.at or 0, chunk.start_line
