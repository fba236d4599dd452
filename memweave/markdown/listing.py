"""Turn a note into the records that are listed, and looked up by id."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from memweave.core.places import ENTITIES
from memweave.core.records import Record, pair_key
from memweave.core.scope import facet_of
from memweave.markdown.links import name_key
from memweave.markdown.note import Note, Part
from memweave.text.display import storable
from memweave.text.facts import fact_key
from memweave.types import Memory, Relation


def records_of(note: Note, source: str) -> list[Record]:
    records = [
        Record(part.kind, part.memory, facet_of(part.memory, source), _key(part), part.link)
        for part in note.memories()
        if part.kind
    ]
    is_entity = note.path.startswith(f"{ENTITIES}/") or any(record.link for record in records)
    return [*records, *_names(note, source)] if is_entity and not note.hidden else records


def _names(note: Note, source: str) -> Iterator[Record]:
    front, (user, agent) = note.front, note.owner
    kind = storable(front.first("kind") or "")
    entity = Memory("", note.title, note.path, 1, max(front.end, 1), user=user, agent=agent)
    names = {name_key(name): name for name in map(storable, (*front.values.get("aliases", ()), note.title))}
    for number, name in enumerate(names.values()):
        named = replace(entity, id=f"{note.path}#{number}")
        yield Record("entity", named, facet_of(entity, source), "", Relation(note.title, kind, name))


def _key(part: Part) -> str:
    return storable(pair_key(*part.pair))[:200] if part.kind == "verdict" else fact_key(part.memory.text)
