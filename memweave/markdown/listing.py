"""Turn a note into the records that are listed, and looked up by id."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from memweave.core.places import ENTITIES, is_own, is_under
from memweave.core.records import Kind, Record, pair_key
from memweave.core.scope import Facet, facet_of
from memweave.markdown.links import linked_notes, name_key
from memweave.markdown.note import Note, Part
from memweave.text.display import storable
from memweave.text.facts import fact_key
from memweave.types import DEFAULT_TYPE, Memory, Relation

_MENTION_CHARS = 300  # enough to show a backlink


def records_of(note: Note, source: str) -> list[Record]:
    records = [
        Record(part.kind, part.memory, facet_of(part.memory, source), _key(part), part.link)
        for part in note.memories()
        if part.kind
    ]
    is_entity = is_under(ENTITIES, note.path) or any(record.link for record in records)
    records += _mentions(note, source)
    if note.front.names_scope and not is_own(note.path):
        records.append(Record("scoped", _whole(note, f"{note.path}#"), Facet(source), ""))
    if not note.hidden and (is_entity or note.front.values.keys() & {"title", "aliases"}):
        records += _names(note, source, "entity" if is_entity else "name")
    return records


def holders_of(note: Note, source: str) -> tuple[Facet, ...]:
    """A facet with no type for each scope that no record stands for, so that a purge finds the file."""
    unlisted = {part.owner for part in note.parts if not (part.kind and part.counts)} | {note.owner}
    owners = {owner for owner in unlisted - {part.owner for part in note.memories()} if any(owner)}
    owners |= {(None, None)} if any(part.hidden for part in note.parts) else set()
    return tuple(Facet(source, None, user, agent, type="") for user, agent in sorted(owners, key=ascii))


def _whole(note: Note, name: str) -> Memory:
    return Memory(name, note.title, note.path, 1, max(note.front.end, 1), DEFAULT_TYPE, *note.owner)


def _names(note: Note, source: str, kind: Kind) -> Iterator[Record]:
    front = note.front
    entity_kind = storable(front.first("kind") or "")
    names = {name_key(name): name for name in map(storable, (*front.values.get("aliases", ()), note.title))}
    for number, name in enumerate(names.values()):
        named = _whole(note, f"{note.path}#{number}")
        yield Record(kind, named, facet_of(named, source), "", Relation(note.title, entity_kind, name))


def _mentions(note: Note, source: str) -> Iterator[Record]:
    for part in note.parts:
        if part.counts and not part.link and part.block.kind != "code" and part.memory.status == "active":
            for target in linked_notes(part.entry.text):
                memory = replace(part.memory, text=part.memory.text[:_MENTION_CHARS])
                yield Record(
                    "mention", memory, facet_of(memory, source), "", Relation(note.title, "", target)
                )


def _key(part: Part) -> str:
    return storable(pair_key(*part.pair))[:200] if part.kind == "verdict" else fact_key(part.memory.text)
