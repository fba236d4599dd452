"""Read the part of the graph around an entity."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from dataclasses import replace

from memweave.core import validation
from memweave.core.filters import Filters
from memweave.core.protocols import IndexView
from memweave.core.records import Selection
from memweave.core.validation import MAX_GRAPH_DEPTH
from memweave.markdown.wikilinks import name_key, read_day, read_relation, write_relation
from memweave.memories.store import Store, revise
from memweave.search.retrieval import links, names_of, touching
from memweave.text.display import storable
from memweave.types import Entity, Graph, Memory, Relation
from memweave.workspace.transaction import ChangeSet, FileEdit


async def neighbourhood(
    store: Store, name: str | None, filters: Filters, day: dt.date | None, depth: int
) -> Graph:
    """Collect relations up to `depth` steps away.

    No `name` means all entities; no `day` includes ended relations.
    """
    if name is not None:
        validation.nonempty_text("the entity", name)
    validation.whole_number("depth", depth, 1, MAX_GRAPH_DEPTH)
    entities: dict[str, Entity] = {}  # by the key of each name
    relations: dict[str, Relation] = {}
    await store.indexer.sync()
    async with store.index.view(replace(filters, type=None)) as view:
        if name is None:
            start = sorted({link.source for link in links(await view.records(Selection(("entity",))))})
        else:
            start = [storable(name).strip()]
        frontier = await _meet(view, start, entities)
        known = {name_key(link.target) for link in await names_of(view, frontier)}
        is_known = not known.isdisjoint(map(name_key, start))
        for _ in range(depth):
            found = [
                link for link in links(await touching(view, frontier)) if day is None or link.holds_on(day)
            ]
            relations |= {link.id: link for link in found}
            frontier = await _meet(
                view, [end for link in found for end in (link.source, link.target)], entities
            )
    if not relations and not is_known:
        return Graph((), ())
    named = (
        replace(
            link, source=entities[name_key(link.source)].name, target=entities[name_key(link.target)].name
        )
        for link in relations.values()
    )
    return Graph(
        tuple(dict.fromkeys(entities.values())), tuple(sorted(named, key=lambda link: (link.path, link.line)))
    )


def as_entities(names: list[Relation]) -> dict[str, Entity]:
    """Group the result of `names_of` into entities, by the key of each name.

    A name wins over another's alias.
    """
    grouped: dict[str, list[Relation]] = {}
    for link in sorted(names, key=lambda link: (link.path, link.target)):
        grouped.setdefault(name_key(link.source), []).append(link)
    own = {
        key: Entity(
            group[0].source,
            next((link.relation for link in group if link.relation), None),
            tuple(dict.fromkeys(link.target for link in group if name_key(link.target) != key)),
        )
        for key, group in grouped.items()
    }
    return {name_key(alias): entity for entity in own.values() for alias in entity.aliases} | own


async def _meet(view: IndexView, names: Collection[str], entities: dict[str, Entity]) -> set[str]:
    """Add the entities with these names, and return the keys that are new."""
    before, new = set(entities), {name_key(name): name for name in names if name_key(name) not in entities}
    hits = links(await view.records(Selection(("entity",), objects=tuple(new))))
    known = as_entities(await names_of(view, {name_key(link.source) for link in hits}))
    for key, name in new.items():
        entity = known.get(key) or Entity(name)
        for each in (entity.name, *entity.aliases):
            entities.setdefault(name_key(each), entity)
    return set(entities) - before


def settle(
    edit: ChangeSet, new: Relation, fact: Memory, targets: set[str], said_on: dt.date, *, exclusive: bool
) -> tuple[list[Relation], Relation | None]:
    """End the relations that `new` conflicts with.

    Returns them, and `new` as it should be written, or None if the file has it already. One with no dates
    gets a start only where it ends another.
    """
    day = new.since or new.until or said_on
    ended, needed, begins = [], True, bool(new.since or not new.until)
    for old, memory, known_from in _present(edit.draft(new.path), new, fact):
        same = name_key(old.target) in targets
        if exclusive and not same and begins and known_from and known_from > day:  # the other is later
            new = replace(new, until=min(known_from, new.until or known_from))
        elif old.holds_on(day) and (exclusive and not same if begins else same):
            ended.append(replace(old, until=day))
            revise(edit, [memory], text=write_relation(ended[-1]))
            new = replace(new, since=day) if begins else new
        needed = needed and not (same and (old.holds_on(day) or not begins))
    return ended, new if needed else None


def _present(draft: FileEdit, like: Relation, fact: Memory) -> list[tuple[Relation, Memory, dt.date | None]]:
    """List the file's relations with this predicate and scope, including the changes of the current write.

    Each comes with the first day on which it is known to have held.
    """
    scope = (fact.user, fact.agent, fact.namespace)
    stored = [
        (draft.replaced.get(part.block.start, part.entry), part.memory)
        for part in draft.note.memories()
        if (*part.owner, part.memory.namespace) == scope
    ]
    added = [(entry, replace(fact, id=entry.fields["id"], path=draft.path)) for entry in draft.added]
    found = []
    for entry, memory in (*stored, *added):
        holds = entry and not entry.struck and "pending" not in entry.fields
        link = read_relation(like.source, entry.text) if entry and holds else None
        if entry and link and link.relation == like.relation and memory.id != like.id:
            found.append(
                (
                    replace(link, id=memory.id, path=draft.path),
                    memory,
                    link.since or read_day(entry.fields.get("at", "")[:10]),
                )
            )
    return found
