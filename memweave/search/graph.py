"""Find the relations of the entities that a query names."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from memweave.core.protocols import IndexView
from memweave.core.records import Record, Selection
from memweave.markdown.wikilinks import name_key
from memweave.search.query import Question
from memweave.search.ranking import params
from memweave.types import Relation

_LINKED = Selection(("relation", "memory"))
_MENTIONS = Selection(("mention",))
_LONGEST_NAME = 6  # words, or pairs of characters
_MOST_WORDS = 60


async def named_in(view: IndexView, question: Question) -> set[str]:
    """The keys of the entities that the query names, under each of their names."""
    found = await view.records(Selection(("entity",), objects=tuple(_spans(question))))
    return {
        name_key(link.target)
        for link in await names_of(view, {name_key(link.source) for link in links(found)})
    }


async def names_of(view: IndexView, entities: Collection[str]) -> list[Relation]:
    """List these entities' names as relations: the source is the entity, the predicate its kind, the target
    a name.
    """
    return links(await view.records(Selection(("entity",), subjects=tuple(entities)))) if entities else []


async def touching(
    view: IndexView, keys: Collection[str], limit: int | None = None, among: Selection = _LINKED
) -> list[Record]:
    """The relations from or to any of `keys`."""
    if not keys:
        return []
    ways = (
        replace(among, subjects=tuple(keys), limit=limit),
        replace(among, objects=tuple(keys), limit=limit),
    )
    return list({record.memory.id: record for way in ways for record in await view.records(way)}.values())


async def steps_from(view: IndexView, question: Question) -> dict[str, int]:
    """For each relation near a named entity, by its id: 1 if it touches one, 2 if it is a step further.

    A line that links to or from a note that the query names is weaker evidence, and counts as 2.
    """
    if not await view.has_links():
        return {}
    named = await named_in(view, question)
    near = links(await touching(view, named, params.MOST_RELATIONS))
    mentions = links(await touching(view, named | _spans(question), params.MOST_RELATIONS, _MENTIONS))
    ends = {name_key(name) for link in (*near, *mentions) for name in (link.source, link.target)} - named
    further = links(await touching(view, ends, params.MOST_RELATIONS))
    return {link.id: 2 for link in (*mentions, *further)} | {link.id: 1 for link in near}


async def named_among(view: IndexView, question: Question, ids: Collection[str]) -> set[str]:
    """Of these relations, those with an end that the query names, even if that entity has no file."""
    found = links(await view.records(replace(_LINKED, ids=tuple(ids)))) if ids else []
    spans = _spans(question) if found else set()
    return {link.id for link in found if spans & {name_key(link.source), name_key(link.target)}}


def _spans(question: Question) -> set[str]:
    """The key of each run of words that could be a name."""
    words = question.words[:_MOST_WORDS]
    return {
        name_key(question.text[first.start : last.end].removesuffix("'s"))
        for number, first in enumerate(words)
        for last in words[number : number + _LONGEST_NAME]
        if first.is_content or last.is_content
    }


def links(records: Sequence[Record]) -> list[Relation]:
    return [record.link for record in records if record.link]
