"""When a relation holds. One that has ended is returned only if the query asks for it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence

from memweave.core.records import Candidate
from memweave.markdown.links import read_period
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit
from memweave.text.periods import Period


def has_ended(chunk: Candidate, query: Query) -> bool:
    return (until := _dates(chunk)[1]) is not None and until <= query.today


def is_wanted(chunk: Candidate, query: Query, steps: Mapping[str, int]) -> bool:
    """False for a relation that starts later, or has ended unasked. `steps` is 1 for a named entity's."""
    period, since = query.question.timing.period, _dates(chunk)[0]
    if since and since > (period.last if period else query.today):
        return False
    if not has_ended(chunk, query) or query.wants_history:
        return True
    return steps.get(chunk.memory or "") == 1 or bool(period and held_in(chunk, period))


def held_in(chunk: Candidate, period: Period) -> bool:
    since, until = _dates(chunk)
    return (
        bool(since or until)
        and (since or period.last) <= period.last
        and period.first < (until or dt.date.max)
    )


def weigh_by_status(hits: Sequence[Hit], query: Query) -> list[Hit]:
    """What holds now goes first, unless the query names a time or asks about earlier ones."""
    if query.question.timing.period:
        return list(hits)
    factor = tuning.OUTDATED_ASKED if query.question.timing.earlier else tuning.OUTDATED
    return [hit.strengthened("outdated", factor) if hit.ended or hit.replaced_by else hit for hit in hits]


def _dates(chunk: Candidate) -> tuple[dt.date | None, dt.date | None]:
    text = chunk.text.rstrip(".")
    is_dated = chunk.facet.type == "relation" and text.endswith(")")
    return read_period(text[text.rfind("(") + 1 : -1]) if is_dated else (None, None)
