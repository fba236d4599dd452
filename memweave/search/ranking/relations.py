"""When a relation holds. One that has ended is returned only if the query asks for it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from memweave.core.records import Candidate
from memweave.markdown.links import read_period
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit
from memweave.text.periods import Period


def in_their_time(hits: Sequence[Hit], query: Query, steps: Mapping[str, int]) -> Iterator[Hit]:
    """Mark ended relations, and drop those not asked for. `steps` is 1 for those of a named entity."""
    period = query.question.timing.period
    for hit in hits:
        since, until = _dates(hit.chunk)
        if since and since > (period.last if period else query.today):
            continue
        if until is None or until > query.today:
            yield hit
        elif (
            query.options.history
            or steps.get(hit.chunk.memory or "") == 1
            or (period and held_in(hit.chunk, period))
        ):
            yield replace(hit, ended=True)


def held_in(chunk: Candidate, period: Period) -> bool:
    since, until = _dates(chunk)
    return (
        bool(since or until)
        and (since or period.last) <= period.last
        and period.first < (until or dt.date.max)
    )


def weigh_by_status(hits: Sequence[Hit], query: Query) -> list[Hit]:
    """What holds now goes first, unless the query names a time."""
    if query.question.timing.period:
        return list(hits)
    return [
        hit.strengthened("outdated", tuning.OUTDATED) if hit.ended or hit.replaced_by else hit for hit in hits
    ]


def _dates(chunk: Candidate) -> tuple[dt.date | None, dt.date | None]:
    text = chunk.text.rstrip(".")
    is_dated = chunk.facet.type == "relation" and text.endswith(")")
    return read_period(text[text.rfind("(") + 1 : -1]) if is_dated else (None, None)
