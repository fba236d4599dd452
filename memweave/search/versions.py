"""Order the versions of the best hit's fact by date, as the question asks."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from memweave.search.later import later_than
from memweave.search.query import Query
from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit
from memweave.search.ranking.recency import is_later, moment
from memweave.search.ranking.repeats import without_repeats
from memweave.search.updates import Updates, states_a_fact


async def in_order_asked(hits: Sequence[Hit], updates: Updates, query: Query) -> list[Hit]:
    """Put the wanted version in the best hit's place, however much better that one's words match."""
    place = next((n for n, hit in enumerate(hits) if states_a_fact(hit) or hit.replaced_by), None)
    if place is None:
        return list(hits)
    best, timing = hits[place], query.question.timing
    since = dt.date.min if timing.earlier else best.chunk.date or dt.date.min
    if since <= query.today:
        await updates.gather(best, since, query.today, tuning.UPDATES_NEAR[timing.asks is not None])
    is_updated = False
    if timing.earlier:
        leading = await _earlier_first(best, updates, query)
    elif timing.period or not query.options.decay or best.replaced_by:
        leading = [best]
    elif timing.asks:
        leading = _latest_first(best, await _same_fact(best, updates, query), hits)
        is_updated = leading[0] is not best
    else:
        leading = await _restated_first(best, updates)
    ranked = {hit.chunk.id: hit for hit in hits}
    leading = [replace(ranked.get(hit.chunk.id, hit), past=hit.past) for hit in leading]
    moved = {hit.chunk.id for hit in leading}
    before, after = ([h for h in part if h.chunk.id not in moved] for part in (hits[:place], hits[place:]))
    after = [hit for hit in after if not (is_updated and _would_mislead(hit, leading[0]))]
    leading = _descending(leading, after[0].score if after else min(best.score, query.options.min_score))
    return without_repeats([*before, *leading, *after], len(hits) + len(leading))


def _latest_first(best: Hit, found: Sequence[Hit], hits: Sequence[Hit]) -> list[Hit]:
    shown = {hit.chunk.id for hit in hits}
    return [hit for hit in reversed(found) if hit.chunk.id in shown or is_later(hit.chunk, best.chunk)]


def _would_mislead(hit: Hit, newest: Hit) -> bool:
    """A note as new as the answer, with no word of the question, would be read as a still newer answer."""
    return not hit.coverage and (hit.chunk.date or dt.date.min) >= (newest.chunk.date or dt.date.max)


async def _earlier_first(best: Hit, updates: Updates, query: Query) -> list[Hit]:
    """A recorded replacement says what is past. Without one, all versions but the newest are."""
    found = _replacements(best, updates.pool)
    if len(found) == 1 and not best.replaced_by:
        found = await _same_fact(best, updates, query)
    *past, present = found
    past = [replace(hit, past=hit.chunk.date is not None) for hit in past]
    return [*(past if query.question.timing.asks == "first" else reversed(past)), present]


async def _restated_first(best: Hit, updates: Updates) -> list[Hit]:
    """Unasked, only a safe guess is made. A line with no date may be the newer one, so it stays."""
    notes = later_than(best, updates.pool) if best.chunk.date else []
    versions = await updates.versions(best, notes, tuning.UPDATES_WEIGHED)
    found = [best, *(version.note for version in versions if version.restates)]
    return sorted(found, key=lambda hit: moment(hit.chunk), reverse=True)


async def _same_fact(best: Hit, updates: Updates, query: Query) -> list[Hit]:
    """The best hit and its other versions, the earliest first.

    With many versions the wanted one need not be among the candidates, so that end is searched again.
    """
    found, searched = [best], None
    for _ in range(tuning.UPDATE_ROUNDS):
        versions = await updates.versions(best, updates.pool, tuning.UPDATES_WEIGHED)
        found = [best, *(version.note for version in versions if version.evidence >= tuning.SAME_FACT)]
        found.sort(key=lambda hit: moment(hit.chunk))
        days = [hit.chunk.date for hit in found if hit.chunk.date]
        if len(days) < 2:
            break
        end = (dt.date.min, days[0]) if query.question.timing.asks == "first" else (days[-2], query.today)
        if end == searched:
            break
        searched = end
        await updates.gather(best, *end, tuning.UPDATES_NEAR[True])
    return found


def _replacements(best: Hit, pool: Sequence[Hit]) -> list[Hit]:
    """The chain of replacements that the best hit is part of, the earliest first."""
    chain, others = [best], [hit for hit in pool if hit.chunk.memory and hit.chunk.id != best.chunk.id]
    for one in chain:  # it grows as it is read
        linked = [hit for hit in others if _replaces(hit, one) or _replaces(one, hit)]
        chain += linked
        others = [hit for hit in others if hit not in linked]
    return sorted(chain, key=lambda hit: (not hit.replaced_by, moment(hit.chunk)))


def _replaces(new: Hit, old: Hit) -> bool:
    return old.replaced_by is not None and old.replaced_by == new.chunk.memory


def _descending(leading: Sequence[Hit], floor: float) -> list[Hit]:
    """Raise each score to that of the hit after it, so that scores still fall down the list."""
    raised = []
    for hit in reversed(leading):
        floor = max(floor, hit.score)
        raised.append(hit if hit.score == floor else hit.rescored("version", floor))
    return raised[::-1]
