"""Put under a hit the later notes that may well update it. Whether they do is for the reader to judge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from memweave.search.ranking import tuning
from memweave.search.ranking.hits import Hit
from memweave.search.ranking.recency import is_later
from memweave.search.ranking.repeats import without_repeats
from memweave.search.updates import Updates, states_a_fact


async def with_later_notes(hits: Sequence[Hit], updates: Updates) -> list[Hit]:
    found = list(hits)
    for place, hit in enumerate(hits[: tuning.LATER_UNDER]):
        if states_a_fact(hit):
            most = tuning.UPDATES_WEIGHED if place == 0 else tuning.LATER_NOTES
            least = tuning.LATER_EVIDENCE if place == 0 else tuning.SAME_FACT
            versions = await updates.versions(hit, later_than(hit, updates.pool), most)
            notes = (version.note for version in versions if version.evidence >= least)
            found[place] = replace(hit, later=without_repeats(notes, tuning.LATER_NOTES))
    return found


def later_than(hit: Hit, pool: Sequence[Hit]) -> list[Hit]:
    """Talk returns to a topic without changing it, so one turn is not taken to update another."""
    old = hit.chunk
    return [note for note in pool if is_later(note.chunk, old) and not (old.is_turn and note.chunk.is_turn)]
