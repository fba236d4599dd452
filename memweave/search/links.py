"""Find the relations of the entities that a query names."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from memweave.core.protocols import IndexView
from memweave.core.records import Record, Selection
from memweave.markdown.links import name_key
from memweave.search.question import Question
from memweave.search.ranking import tuning
from memweave.types import Relation

_LINKED = Selection(("relation", "memory"))
_LONGEST_NAME = 6  # words, or pairs of characters
_MOST_WORDS = 60


async def named_in(view: IndexView, question: Question) -> set[str]:
    """The keys of the entities that the query names, under each of their names."""
    words = question.words[:_MOST_WORDS]
    spans = {
        name_key(question.text[first.start : last.end].removesuffix("'s"))
        for number, first in enumerate(words)
        for last in words[number : number + _LONGEST_NAME]
        if first.is_content or last.is_content
    }
    found = await view.records(Selection(("entity",), objects=tuple(spans)))
    return {
        name_key(link.target)
        for link in await names_of(view, {name_key(link.source) for link in links(found)})
    }


async def names_of(view: IndexView, entities: Collection[str]) -> list[Relation]:
    """List these entities' names as relations: the source is the entity, the predicate its kind, the target
    a name.
    """
    return links(await view.records(Selection(("entity",), subjects=tuple(entities)))) if entities else []


async def touching(view: IndexView, keys: Collection[str], limit: int | None = None) -> list[Record]:
    """The relations from or to any of `keys`."""
    if not keys:
        return []
    ways = (
        replace(_LINKED, subjects=tuple(keys), limit=limit),
        replace(_LINKED, objects=tuple(keys), limit=limit),
    )
    return list({record.memory.id: record for way in ways for record in await view.records(way)}.values())


async def steps_from(view: IndexView, question: Question) -> dict[str, int]:
    """For each relation near a named entity, by its id: 1 if it touches one, 2 if it is a step further."""
    named = await named_in(view, question)
    near = links(await touching(view, named, tuning.MOST_RELATIONS))
    ends = {name_key(name) for link in near for name in (link.source, link.target)} - named
    further = links(await touching(view, ends, tuning.MOST_RELATIONS))
    return {link.id: 2 for link in further} | {link.id: 1 for link in near}


def links(records: Sequence[Record]) -> list[Relation]:
    return [record.link for record in records if record.link]
